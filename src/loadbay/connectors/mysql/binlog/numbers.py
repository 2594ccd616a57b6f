"""Numbers from the bytes in which they are stored, one row of a matrix for each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from loadbay.connectors.mysql.binlog.table_map import digit_groups
from loadbay.core.changes import Flags, Numbers
from loadbay.core.types import TEXT

Matrix = NDArray[np.uint8]


def little_endian(matrix: Matrix, is_signed: bool = False) -> Numbers:
    """Eight bytes keep their bits, and so look negative if the highest is set."""
    wide, spare = np.zeros((len(matrix), 8), np.uint8), 64 - 8 * matrix.shape[1]
    wide[:, : matrix.shape[1]] = matrix
    numbers = wide.view("<i8").ravel()
    return numbers << spare >> spare if is_signed else numbers


def big_endian(matrix: Matrix) -> Numbers:
    return little_endian(matrix[:, ::-1])


def padded(numbers: Numbers, digits: int) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(TEXT), digits, "0")


def joined(*texts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*texts, "")


def decimals(matrix: Matrix, size: int, scale: int, nulls: Flags) -> pa.Array:
    if size > 18:
        return decimal_texts(matrix, size, scale, nulls).cast(pa.decimal128(size, scale))
    is_negative, groups = _groups(matrix, size, scale)
    total = np.zeros(len(matrix), np.int64)
    for numbers, digits in groups:
        total = total * 10**digits + numbers
    total = np.where(is_negative, -total, total)
    wide = pa.py_buffer(np.stack([total, total >> 63], axis=1))
    return pa.Array.from_buffers(pa.decimal128(size, scale), len(total), [pa.array(~nulls).buffers()[1], wide])


def decimal_texts(matrix: Matrix, size: int, scale: int, nulls: Flags, is_filled: bool = False) -> pa.Array:
    is_negative, groups = _groups(matrix, size, scale)
    digits = joined(*(padded(*group) for group in groups))
    whole = pc.utf8_slice_codeunits(digits, 0, size - scale)
    whole = pc.ascii_lpad(whole if is_filled else pc.ascii_ltrim(whole, "0"), 1, "0")
    sign = pc.if_else(pa.array(is_negative, mask=nulls), "-", "")
    return joined(sign, whole, "." if scale else "", pc.utf8_slice_codeunits(digits, size - scale, size))


def _groups(matrix: Matrix, size: int, scale: int) -> tuple[Flags, list[tuple[Numbers, int]]]:
    # The first bit is set unless the number is negative, and then all the others are inverted.
    is_negative = matrix[:, 0] < 0x80
    matrix = np.where(is_negative[:, None], ~matrix, matrix)
    matrix[:, 0] &= 0x7F
    groups, at = [], 0
    for digits, width in digit_groups(size, scale):
        groups.append((big_endian(matrix[:, at : at + width]), digits))
        at += width
    return is_negative, groups
