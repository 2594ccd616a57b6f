"""The `tests` of a load."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from loadbay.core.names import parse_table_name
from loadbay.definitions.base import Record
from loadbay.definitions.problems import as_value_error

Word = Annotated[str, Field(pattern=r"^[^\x00]+$")]
Columns = Annotated[list[Word], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Assertion(Record):
    """Files of queries that must return no rows, or shorthands for such queries."""

    sql: Word | None = None
    # Columns that together identify a row.
    unique: Columns = Field(default_factory=list)
    not_null: Columns = Field(default_factory=list)
    # None: the one table that the load writes.
    table: Word | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_glob(cls, value: object) -> object:
        return {"sql": value} if isinstance(value, str) else value

    @field_validator("table")
    @classmethod
    def _is_table(cls, text: str | None) -> str | None:
        if text is not None:
            with as_value_error():
                parse_table_name(text)
        return text

    @model_validator(mode="after")
    def _is_one_sort(self) -> Self:
        if bool(self.sql) == bool(self.unique or self.not_null) or (self.sql and self.table):
            raise ValueError("Write files, as in tests/*.sql, or {table: NAME, unique: COLUMNS, not_null: COLUMNS}.")
        return self
