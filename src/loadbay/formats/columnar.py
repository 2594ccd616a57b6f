"""Reads Parquet and Arrow files, whose columns have types of their own."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa

from loadbay.core.errors import DataError
from loadbay.formats.chunks import PIECE_BYTES, Piece, check_width, numbered_chunk

PARQUET_MARK, ARROW_MARK = b"PAR1", b"ARROW1\0\0"
# An Arrow stream starts with the same four bytes as each of its messages.
ARROW_STREAM_MARK = b"\xff\xff\xff\xff"
_MOST_ROWS = 1 << 16


def parquet_pieces(file: BinaryIO, source: str) -> Iterator[Piece]:
    return _pieces(_parquet_batches(file), source, "parquet")


def arrow_pieces(file: BinaryIO, source: str) -> Iterator[Piece]:
    def batches() -> Iterator[pa.RecordBatch]:
        # An Arrow file is a stream between a mark and an index.
        file.seek(len(ARROW_MARK) if file.read(len(ARROW_MARK)) == ARROW_MARK else 0)
        yield from pa.ipc.open_stream(file)

    return _pieces(batches(), source, "arrow")


def _parquet_batches(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=True)
    for group in range(parquet.num_row_groups):
        facts = parquet.metadata.row_group(group)
        rows = min(max(facts.num_rows * PIECE_BYTES // max(facts.total_byte_size, 1), 1), _MOST_ROWS)
        yield from parquet.iter_batches(rows, row_groups=[group], use_threads=False)


def _pieces(batches: Iterable[pa.RecordBatch], source: str, format: str) -> Iterator[Piece]:
    first = 1
    try:
        for batch in batches:
            check_width(source, batch.num_columns)
            batch.validate(full=True)
            step = max(len(batch) * PIECE_BYTES // max(batch.nbytes, 1), 1)
            for start in range(0, len(batch), step):
                rows = batch.slice(start, step)
                yield Piece(rows.nbytes, partial(numbered_chunk, source, rows, first + start, {"format": format}))
            first += len(batch)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        raise DataError(f"{source} is cut off or damaged, and cannot be read as {format.title()}: {error}") from None
