"""A source without SQL or a log. It sends a table whole, or what has changed since a mark that it gave."""

from abc import abstractmethod
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.source import NeedsText, Source, SourceTable
from loadbay.core.buffers import Mask
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.types import MAX_DIGITS, TEXT, Column
from loadbay.formats import json_rows, plain

# For numbers whose digits are not declared. One that does not fit turns its column into text.
ANY_NUMBER = pa.decimal128(MAX_DIGITS, 18)
Texts = dict[str, pa.Array]


@dataclass(frozen=True)
class Request:
    table: SourceTable
    # In the service's own language.
    where: str | None = None
    # Whether a mark is wanted for the next time.
    is_tracked: bool = False
    # What the last checkpoint gave. Without one, the table is sent whole.
    mark: Any = None


@dataclass(frozen=True)
class Rows:
    """Rows of one table in the order in which they changed."""

    table: str
    # Plainly spelled text or bytes, by column. One that is missing is NULL.
    values: Texts
    deleted: Mask
    # By column, the rows that leave it as it is.
    unsent: dict[str, Mask] = field(default_factory=dict)
    # Tells apart the tries at sending the table whole.
    version: str | None = None
    # The properties that came although the service does not declare them. They have no column.
    undeclared: Collection[str] = ()


@dataclass(frozen=True)
class Checkpoint:
    """The rows so far of the tables in `marks` may be committed, each with its mark: plain data, or None."""

    marks: Mapping[str, Any]
    # The tables whose rows are changes since the mark that they were asked with.
    resumed: Collection[str] = ()
    # Only in the last: the tables that were sent whole, with the version that counts. Rows without one count too.
    whole: Mapping[str, str | None] = field(default_factory=dict)
    is_last: bool = False


# A `SourceTable` says that the table has another shape than was thought. `tables` gives that from then on.
Event = Rows | Checkpoint | SourceTable


class Service(Source):
    dialect = ""
    # Whether all tables must be asked for at once.
    is_one_feed: ClassVar[bool] = False
    takes_where: ClassVar[bool] = True

    @abstractmethod
    def feed(self, requests: Sequence[Request]) -> Generator[Event, None, None]:
        """Yield in bounded memory. Unless it raises, the last event is a checkpoint for every table."""

    def can_track(self, table: SourceTable, key: Sequence[str]) -> bool:
        """Whether changes, if the service gives any, could be applied by this key."""
        return bool(key) and set(key) == set(table.key)

    @property
    def default_schema(self) -> str:
        return ""

    def snapshot(self, joining: str | None = None) -> AbstractContextManager[str | None]:
        return nullcontext()

    def read(
        self, table: SourceTable, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
    ) -> Generator[pa.RecordBatch, None, None]:
        with closing(self.feed([Request(table, where)])) as events:
            for rows in events:
                if isinstance(rows, Rows):
                    yield typed(rows.values, len(rows.deleted), columns).filter(pa.array(~rows.deleted))

    def name(self, table: TableName) -> str:
        return str(table)

    def quote(self, column: str) -> str:
        return quote(column)

    def rows(self, sql: str) -> NoReturn:
        raise DefinitionError(f"{self.connection.name} is a service, which takes no SQL.")

    def text_of(self, expression: str, column: Column) -> NoReturn:
        self.rows(expression)

    def literal(self, text: str, column: Column) -> NoReturn:
        self.rows(text)

    def refresh(self) -> None:
        pass

    def interrupt(self) -> None:
        pass

    def close(self) -> None:
        pass


def typed(values: Texts, count: int, columns: Sequence[Column]) -> pa.RecordBatch:
    """Return the values in exactly these columns' types, or raise `NeedsText`."""
    arrays = []
    for column in columns:
        given = values.get(column.name)
        if given is None or given.type == column.type:
            arrays.append(pa.nulls(count, column.type) if given is None else given)
            continue
        given = plain.trimmed(given)
        arrays.append(plain.parse(given, column.type))
        if arrays[-1].null_count > given.null_count:
            raise NeedsText(column.name, "it has a value that its declared type cannot hold exactly")
    return pa.record_batch(arrays, names=[column.name for column in columns])


def fields(objects: pa.Array, origin: str) -> Texts:
    """Take JSON objects without line breaks apart. Numbers keep their digits, and nested values stay JSON."""
    if not len(objects):
        return {}
    # One more key gives an empty object a row too.
    marked = pc.replace_substring_regex(objects.fill_null("{}"), r"^\s*\{\s*\}\s*$", '{"":null}')
    lines = pc.binary_join_element_wise(marked, "\n", "")
    return fields_of_lines(
        lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()].to_pybytes(), origin, len(lines)
    )


def fields_of_lines(text: bytes, origin: str, count: int | None = None) -> Texts:
    """The same for objects that each end with a line feed. No error quotes them, as they may hold what is hidden."""
    chunk = json_rows.parse(origin, text, np.arange(1, text.count(b"\n") + 1), {}, ())
    if chunk.rejects or count not in (None, len(chunk.rows)):
        reason = chunk.rejects[0].reason if chunk.rejects else "a record is empty"
        raise DataError(f"{origin} sent something that cannot be read: {reason}.")
    return {name: chunk.rows[name] for name in chunk.rows.schema.names if name}


def text_or_null(values: Texts, count: int, *names: str) -> pa.Array:
    """Return the first of these fields that each object has."""
    return pc.coalesce(*(values[name] for name in names if name in values), pa.nulls(count, TEXT))
