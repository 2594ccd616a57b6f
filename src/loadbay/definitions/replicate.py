"""A load of `kind: replicate`."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, field_validator, model_validator

from loadbay.core.environment import DEFAULT_CONNECTION, REFERENCE
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.uris import DataUri, is_url, parse_data_uri
from loadbay.definitions.assertions import Columns
from loadbay.definitions.base import parse_duration, write_duration
from loadbay.definitions.files import Text
from loadbay.definitions.problems import Keys, Mistake, as_value_error
from loadbay.definitions.records import Load, Priority, Record


def _lookback(value: object) -> timedelta | int:
    """A number is for a cursor of ids."""
    return int(str(value)) if str(value).isdecimal() else parse_duration(value)


Lookback = Annotated[
    timedelta | int,
    PlainValidator(_lookback, json_schema_input_type=str | int),
    PlainSerializer(lambda value: value if isinstance(value, int) else write_duration(value)),
]
Method = Literal["reload", "compare", "cursor", "cdc"]
# Ends the name of the table in which another's changes are stored.
CHANGES_SUFFIX = "__ct"
Treatment = Literal["exclude", "hash", "keep"]
NewColumns = Literal["add", "ignore", "fail"]


class TableSettings(Record):
    """What is left out is as the load says, and the key as the source does."""

    key: Columns | None = None
    # A condition in the source's own SQL.
    where: Text | None = None
    method: Method | None = None
    cursor: Text | None = None
    lookback: Lookback | None = None
    priority: Priority | None = None

    @field_validator("key")
    @classmethod
    def _is_distinct(cls, key: list[str] | None) -> list[str] | None:
        if key and len(set(key)) < len(key):
            raise ValueError("It names a column twice.")
        return key


class ReplicateLoad(Load):
    kind: Literal["replicate"]
    source: Text = Field(alias="from")
    to: Text = f"*@{DEFAULT_CONNECTION}"
    exclude: Columns = Field(default_factory=list)
    method: Method = "reload"
    cursor: Text | None = None
    # How far behind the cursor a late row is still found. None: the method's default.
    lookback: Lookback | None = None
    # With method: cdc, whether changes are applied to a copy, stored in a change table, or both.
    changes: list[Literal["apply", "store"]] = Field(default=["apply"], min_length=1)
    # PostgreSQL's, if the load is not to make its own.
    slot: Text | None = None
    publication: Text | None = None
    # Whether a service's table that comes back without rows may empty its copy.
    allow_empty: bool = False
    # By `table.column` or `schema.table.column`, with "*" in any part.
    columns: dict[str, Treatment] = Field(default_factory=dict)
    hash_key: Text | None = Field(default=None, repr=False)
    new_columns: NewColumns | None = None
    tables: dict[str, TableSettings] = Field(default_factory=dict)

    @field_validator("source", "to")
    @classmethod
    def _names_tables(cls, text: str) -> str:
        if is_url(text):
            raise ValueError("It needs tables before the connection, as in public.*@erp.")
        with as_value_error():
            parse_table_name(REFERENCE.sub("x", parse_data_uri(text).path))
        return text

    @field_validator("changes", mode="before")
    @classmethod
    def _may_be_one(cls, changes: object) -> object:
        return [changes] if isinstance(changes, str) else changes

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if parse_data_uri(self.source).connection is None:
            raise Mistake(("from",), "It needs a connection after the tables, as in public.*@erp.")
        with as_value_error():
            for pattern in (*self.exclude, *self.tables):
                parse_table_name(pattern)
            for pattern in self.columns:
                column_pattern(pattern)
        if "hash" in self.columns.values() and self.hash_key is None:
            raise Mistake(("columns",), 'To hash a column, give a secret as well: hash_key: "${env:HASH_KEY}".')
        methods = {self.method, *(own.method for own in self.tables.values())}
        if self.cursor and "cursor" not in methods:
            raise Mistake(("cursor",), "Only method: cursor uses it.")
        for key in ("changes", "slot", "publication"):
            if key in self.model_fields_set and "cdc" not in methods:
                raise Mistake((key,), "Only method: cdc uses it.")
        if self.method == "cursor" and not self.cursor and not self.tables:
            raise Mistake(("method",), "It needs the column that grows with each change, as in cursor: updated_at.")
        for name, own in self.tables.items():
            if own.cursor and (own.method or self.method) != "cursor":
                raise Mistake(("tables", name, "cursor"), "Only method: cursor uses it.")
        return self

    @property
    def follows_log(self) -> bool:
        return "cdc" in (self.method, *(own.method for own in self.tables.values()))

    @property
    def on_new_columns(self) -> NewColumns:
        """Once anything is hidden, a column that nobody has looked at may be personal too."""
        return self.new_columns or ("fail" if set(self.columns.values()) - {"keep"} else "add")

    def uris(self) -> dict[Keys, DataUri]:
        return {("from",): parse_data_uri(self.source), ("to",): parse_data_uri(self.to)}


def column_pattern(text: str) -> tuple[TableName, str]:
    """Split a key of `columns` at its last dot outside quotes. A column alone is that of any table."""
    dots = [at for at, character in enumerate(text) if character == "." and not text[:at].count('"') % 2]
    table, column = (text[: dots[-1]], text[dots[-1] + 1 :]) if dots else ("*", text)
    return parse_table_name(table), parse_table_name(column).name
