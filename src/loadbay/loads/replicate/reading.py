"""The one way in which a source's rows become batches for the target: read, hashed, and cast with checks."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice

import pyarrow as pa

from loadbay.connectors.database import Database, RawRows
from loadbay.connectors.source import NeedsText, Source
from loadbay.core.errors import DataError
from loadbay.core.names import TableName
from loadbay.core.threads import map_ahead
from loadbay.core.types import Column
from loadbay.loads.replicate.copies import TableCopy
from loadbay.loads.replicate.hashing import hasher, secret_of
from loadbay.loads.replicate.shape import evolve, in_target, target_columns
from loadbay.writing.casts import as_text, cast

__all__ = ["batches", "checked", "evolve", "in_target", "target_columns", "undecoded"]

_SHOWN_CHARACTERS = 80


def batches(
    source: Source, copy: TableCopy, columns: Sequence[Column], where: str | None = None, order: Sequence[str] = ()
) -> Generator[pa.RecordBatch, None, None]:
    """Yield the rows that meet the copy's own condition and `where`, as `columns`, which are its `target_columns`.

    Another thread reads ahead, so exhaust or close it before using the source again.
    """
    with ExitStack() as stack:
        if copy.hashed:
            hashes = stack.enter_context(hasher(secret_of(copy.hash_key, source.context.environment)))

        def prepared(batch: pa.RecordBatch) -> pa.RecordBatch:
            pairs = zip(batch.columns, copy.columns, strict=True)
            return checked([hashes(v, own) if own.name in copy.hashed else v for v, own in pairs], copy, columns)

        read = stack.enter_context(closing(_read(source, copy, where, order)))
        first = list(islice(read, 2))
        if len(first) < 2:  # Threads would cost a small table more than they save.
            yield from map(prepared, first)
        else:
            yield from stack.enter_context(closing(map_ahead(prepared, chain(first, read), 1)))


def undecoded(
    source: Source,
    copy: TableCopy,
    columns: Sequence[Column],
    database: Database,
    into: TableName,
    where: str | None = None,
) -> RawRows | None:
    """Return the same rows as the source sends them, if the table takes them all as they are."""
    names = [column.name for column in columns]
    # A database's errors may quote what is hidden.
    if copy.hiding or names != [column.name for column in copy.columns]:
        return None
    return source.read_raw(copy.source, names, database, into, copy.condition(where))


def _read(
    source: Source, copy: TableCopy, where: str | None, order: Sequence[str]
) -> Generator[pa.RecordBatch, None, None]:
    try:
        with closing(source.read(copy.source, copy.columns, copy.condition(where), order)) as read:
            yield from filter(len, read)
    except DataError as error:
        if not copy.hiding or isinstance(error, NeedsText):
            raise
        named = [column.name for column in copy.source.columns if f'"{column.name}"' in str(error)]
        raise DataError(
            f"{copy.source.name} has a value that cannot be read{f' in the column {named[0]}' if named else ''}. "
            "The database's words are left out, since they may quote a hidden column."
        ) from None


def checked(values: Sequence[pa.Array], copy: TableCopy, columns: Sequence[Column]) -> pa.RecordBatch:
    """Cast the values of the copy's columns to the target's, or name the first that does not fit."""

    def each() -> Iterator[pa.Array]:
        for given, column in zip(values, columns, strict=True):
            result, misfits = cast(given, column)
            if misfits:
                row = int(misfits[0].rows.argmax())
                by_name = {own.name: own_values for own, own_values in zip(copy.columns, values, strict=True)}
                key = ", ".join(f"{name} = {_shown(by_name[name], row)}" for name in copy.key if name in by_name)
                raise DataError(
                    f'{copy.source.name}{f", the row with {key}" if key else ""}, column "{column.name}": '
                    f"{_shown(given, row)} {misfits[0].reason}. {copy.target} is as it was. "
                    "Mend the value, or widen the target's column."
                )
            yield result

    return pa.record_batch(list(each()), names=[column.name for column in columns])


def _shown(values: pa.Array, row: int) -> str:
    value = values.slice(row, 1)
    text = as_text(value)[0].as_py() if pa.types.is_temporal(value.type) else value[0].as_py()
    return "NULL" if text is None else repr(text[:_SHOWN_CHARACTERS]) if isinstance(text, str | bytes) else str(text)
