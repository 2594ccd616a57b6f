"""A load of `kind: transform`."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from loadbay.core.environment import DEFAULT_CONNECTION, REFERENCE
from loadbay.core.names import parse_table_name
from loadbay.core.uris import DataUri, is_url, parse_data_uri
from loadbay.definitions.assertions import Columns
from loadbay.definitions.files import Text
from loadbay.definitions.problems import Keys, Mistake, as_value_error
from loadbay.definitions.records import Load, Record

Materialize = Literal["table", "view", "compare", "merge"]


class ModelSettings(Record):
    # None: as the load says.
    materialize: Materialize | None = None
    key: Columns = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _from_materialize(cls, value: object) -> object:
        return {"materialize": value} if isinstance(value, str) else value


class TransformLoad(Load):
    kind: Literal["transform"]
    sql: Text
    # A "*" takes each file's name.
    to: Text = f"*@{DEFAULT_CONNECTION}"
    materialize: Materialize = "table"
    tables: dict[str, ModelSettings] = Field(default_factory=dict)

    @field_validator("to")
    @classmethod
    def _is_pattern(cls, text: str) -> str:
        if is_url(text):
            raise ValueError("It needs tables before the connection, as in marts.*@warehouse.")
        with as_value_error():
            table = parse_table_name(REFERENCE.sub("x", parse_data_uri(text).path))
        if "*" in (table.schema or ""):
            raise ValueError('The "*" stands for the name of a model, and goes after the schema: marts.*@warehouse.')
        return text

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        for name, own in self.tables.items():
            if own.key and (own.materialize or self.materialize) not in ("merge", "compare"):
                raise Mistake(("tables", name, "key"), "Only materialize: merge and compare use a key.")
            if len({column.lower() for column in own.key}) < len(own.key):
                raise Mistake(("tables", name, "key"), "It names a column twice.")
        return self

    def uris(self) -> dict[Keys, DataUri]:
        return {("to",): parse_data_uri(self.to)}
