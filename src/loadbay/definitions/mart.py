"""A load of `kind: mart`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from loadbay.core.environment import DEFAULT_CONNECTION, REFERENCE
from loadbay.core.names import parse_table_name
from loadbay.core.uris import DataUri, is_url, parse_data_uri
from loadbay.definitions.assertions import Columns, Word
from loadbay.definitions.problems import Keys, Mistake, as_value_error, suggest
from loadbay.definitions.records import Load, Record


def _distinct(names: list[str]) -> list[str]:
    if not names:
        raise ValueError("It must name a column.")
    if len({name.lower() for name in names}) < len(names):
        raise ValueError("It names a column twice.")
    return names


Names = Annotated[Columns, AfterValidator(_distinct)]


class Part(Record):
    """What dimensions and facts have in common."""

    # A table or view in the mart's own database.
    source: Word = Field(alias="from")
    key: Names
    # None: all. Those that other keys name are taken in any case.
    columns: Names | None = None

    @field_validator("source")
    @classmethod
    def _is_one_table(cls, text: str) -> str:
        with as_value_error():
            path = REFERENCE.sub("x", parse_data_uri(text).path)
            if is_url(text) or "*" in path:
                raise ValueError("It must be one table or view, as in store.customers.")
            parse_table_name(path)
        return text


class Dimension(Part):
    # The project file gives its values as text.
    type: Annotated[Literal[1, 2], BeforeValidator(lambda value: int(value) if value in ("1", "2") else value)] = 1


class Role(Record):
    """One way in which a fact points at a dimension."""

    # None: the one that is named like the role.
    dimension: Word | None = None
    # The fact's columns, in the order of the dimension's key.
    key: Names

    @model_validator(mode="before")
    @classmethod
    def _from_columns(cls, value: object) -> object:
        return {"key": value} if isinstance(value, str | list) else value


class Fact(Part):
    dimensions: dict[Word, Role] = Field(default_factory=dict)
    # The column whose time chooses among the versions of a type 2 dimension. None: the current one.
    as_of: Word | None = None


class MartLoad(Load):
    kind: Literal["mart"]
    # The "*" takes the name of each dimension and fact.
    to: Word = f"*@{DEFAULT_CONNECTION}"
    dimensions: dict[Word, Dimension] = Field(default_factory=dict)
    facts: dict[Word, Fact] = Field(default_factory=dict)

    @field_validator("to")
    @classmethod
    def _is_pattern(cls, text: str) -> str:
        with as_value_error():
            table = None if is_url(text) else parse_table_name(REFERENCE.sub("x", parse_data_uri(text).path))
        if table is None or "*" in (table.schema or "") or "*" not in table.name:
            raise ValueError('It needs a "*" for the name of each dimension and fact, as in star.*@warehouse.')
        return text

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if not self.dimensions and not self.facts:
            raise Mistake((), "A mart needs `dimensions` or `facts`.")
        connection, seen = parse_data_uri(self.to).connection or DEFAULT_CONNECTION, set()
        for section, parts in (("dimensions", self.dimensions), ("facts", self.facts)):
            for name, part in parts.items():
                if name.lower() in seen:
                    raise Mistake((section, name), "Another dimension or fact has this name, and so the same table.")
                seen.add(name.lower())
                if parse_data_uri(part.source).connection not in (None, connection):
                    advice = "A mart reads the database that it is in. Replicate the table there first."
                    raise Mistake((section, name, "from"), advice)
        for name, fact in self.facts.items():
            self._roles_fit(("facts", name, "dimensions"), fact)
        return self

    def _roles_fit(self, keys: Keys, fact: Fact) -> None:
        if len({name.lower() for name in fact.dimensions}) < len(fact.dimensions):
            raise Mistake(keys, "Two roles differ only in their capitals.")
        for name, role in fact.dimensions.items():
            wanted = role.dimension or name
            if (dimension := self.dimensions.get(wanted)) is None:
                advice = suggest(wanted, self.dimensions) or " For a role, write {dimension: NAME, key: COLUMN}."
                raise Mistake((*keys, name), f'The mart has no dimension "{wanted}".{advice}')
            if len(role.key) != len(dimension.key):
                key = ", ".join(dimension.key)
                raise Mistake((*keys, name), f'It needs one column for each in the key of "{wanted}": {key}.')

    def uris(self) -> dict[Keys, DataUri]:
        return {("to",): parse_data_uri(self.to)}
