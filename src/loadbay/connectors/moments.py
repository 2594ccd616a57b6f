"""Dates and times outside the years 1 to 9999. Arrow carries them as numbers, but cannot spell them.

Infinity is the largest number of the type and minus infinity its negative, as in DuckDB.
"""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loadbay.core.errors import DataError
from loadbay.core.types import TEXT, TIME

_DAY = 86_400_000_000
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896


def numbers_of(values: pa.Array) -> npt.NDArray[np.int64]:
    """NULL counts as zero."""
    plain = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    numbers: npt.NDArray[np.int64] = (plain.fill_null(0) if plain.null_count else plain).to_numpy()
    return numbers


def infinity(type: pa.DataType) -> int:
    return int(2 ** (type.bit_width - 1) - 1)


def finite(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Refuse infinity, for a reader to whom the largest number is no date."""
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        is_moment = types.is_date(values.type) or types.is_timestamp(values.type)
        if is_moment and (abs(numbers_of(values)) == infinity(values.type)).any():
            raise DataError(f'The column "{name}" cannot be read: it holds infinity. Select it as text.')
    return batch


def as_text(values: pa.Array) -> pa.Array:
    """Spell them as Arrow does, and the unusual ones as PostgreSQL does: infinity, 0044-03-15 BC, 24:00:00."""
    type = values.type
    is_fine = types.is_timestamp(type) and type.unit == "ns"
    if type != pa.date32() and getattr(type, "unit", None) != "us" and not is_fine:
        return values.cast(TEXT)
    numbers = numbers_of(values)
    days = numbers if type == pa.date32() else numbers // _DAY
    unusual = days != 0 if type == TIME else (days < _FIRST_DAY) | (days > _LAST_DAY)
    if is_fine:
        unusual = abs(numbers) == infinity(type)
    if not unusual.any():
        return values.cast(TEXT)
    distinct, places = np.unique(numbers[unusual], return_inverse=True)
    spelled = pa.array([_spelled(int(number), type) for number in distinct], TEXT).take(places)
    return pc.replace_with_mask(pc.if_else(unusual, pa.scalar(None, type), values).cast(TEXT), unusual, spelled)


def _spelled(number: int, type: pa.DataType) -> str:
    if type == TIME:
        return "24:00:00.000000"
    if abs(number) == infinity(type):
        return "infinity" if number > 0 else "-infinity"
    text = str(np.datetime64(number, "D") if type == pa.date32() else np.datetime64(number, "us")).replace("T", " ")
    cut = text.index("-", 1)
    year, zone = int(text[:cut]), "Z" * bool(getattr(type, "tz", None))
    return f"{year}{text[cut:]}{zone}" if year > 0 else f"{1 - year:04}{text[cut:]}{zone} BC"
