"""What the captured parts of a file's name mean for its delivery."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import pyarrow as pa

from loadbay.core.errors import DataError
from loadbay.core.types import TEXT, TIMESTAMP, Column
from loadbay.formats.spellings import PLAIN, dates
from loadbay.loads.files.pattern import Capture
from loadbay.writing.casts import cast
from loadbay.writing.naming import fold


def check_dates(source: str, captures: Sequence[Capture], captured: Mapping[str, str]) -> None:
    """An impossible date fails the file, and is not left to reject each of its rows."""
    for capture in captures:
        text = captured.get(capture.name)
        if text and capture.date_format and not _is_date(text, capture.date_format):
            raise DataError(
                f'{source}: "{text}" in its name is no possible date for ${{{capture.name}:{capture.date_format}}}. '
                "Deliver it under the right name."
            )


def named_partition(
    key: Sequence[Column], captures: Sequence[Capture], captured: Mapping[str, str]
) -> pa.RecordBatch | None:
    """Return the partition that the name alone gives, as one row in the table's types, if it gives one."""
    by_fold, values = {fold(capture.name): capture for capture in captures}, {}
    for column in key:
        if (capture := by_fold.get(fold(column.name))) is None:
            return None
        spelling = dates(capture.date_format) if capture.date_format else PLAIN
        values[column.name], misfits = cast(pa.array([captured[capture.name]], TEXT), column, spelling)
        if misfits:
            return None
    return pa.record_batch(values)


@lru_cache(maxsize=4096)
def _is_date(text: str, pattern: str) -> bool:
    return not cast(pa.array([text], TEXT), Column("", TIMESTAMP), dates(pattern))[1]
