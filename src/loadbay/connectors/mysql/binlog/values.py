"""A column's stored bytes as the very values that a query gives."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.mysql import types
from loadbay.connectors.mysql.binlog import moments, numbers
from loadbay.connectors.mysql.binlog.images import Cells
from loadbay.connectors.mysql.binlog.json_text import json_text
from loadbay.connectors.mysql.binlog.table_map import Field
from loadbay.connectors.mysql.binlog.texts import Texts
from loadbay.core.types import TEXT, Column, is_moment

# MariaDB logs these as binary strings of these sizes.
OWN_TYPES = {"uuid": 16, "inet6": 16, "inet4": 4}
_HEX = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


def fits(field: Field, column: Column) -> bool:
    """Say whether the field's values can be given as the column's."""
    if column.native in OWN_TYPES:
        return (field.kind, field.sql_type, field.size) == ("char", "blob", OWN_TYPES[column.native])
    own = types.column_of(field.name, field.sql_type).type
    return bool(own == column.type or (column.type == TEXT and is_moment(own)))


def decoded(cells: Cells, field: Field, column: Column, texts: Texts) -> pa.Array:
    if field.is_counted:
        return _counted(cells, field, column, texts)
    matrix, nulls = cells.matrix(field.width), cells.nulls
    match field.kind:
        case "float" | "double":
            return pa.array(matrix.view(f"<f{field.width}").ravel(), mask=nulls)
        case "decimal" if column.type == TEXT:
            return numbers.decimal_texts(matrix, field.size, field.scale, nulls, "zerofill" in (column.native or ""))
        case "decimal":
            return numbers.decimals(matrix, field.size, field.scale, nulls)
        case "date" | "datetime":
            return moments.dates(matrix, field, nulls, column.type)
        case "timestamp":
            return moments.timestamps(matrix, field, nulls, column.type)
        case "time":
            return moments.times(matrix, field, nulls)
        case "enum" | "set":
            return _members(pa.array(numbers.little_endian(matrix), mask=nulls), field, texts)
        case "year":
            whole = numbers.little_endian(matrix)
            whole[whole > 0] += 1900
        case "bit":
            whole = numbers.big_endian(matrix)
        case _:
            whole = numbers.little_endian(matrix, is_signed=not field.is_unsigned)
    return pa.array(whole.view(np.uint64) if pa.types.is_decimal(column.type) else whole, mask=nulls).cast(column.type)


def _counted(cells: Cells, field: Field, column: Column, texts: Texts) -> pa.Array:
    if field.kind == "json":
        documents = cells.binary().to_pylist()
        return pa.array([None if each is None else json_text(each) for each in documents], TEXT)
    if field.kind != "char" or field.sql_type != "blob" or not field.size:
        return cells.binary() if column.type == pa.binary() else texts.decoded(cells.binary(), field.collation)
    # The zeros at the end of a binary string of a fixed size are left out.
    places = np.arange(field.size)
    matrix = cells.octets.take(cells.starts[:, None] + places, mode="clip")
    matrix[places >= (cells.ends - cells.starts)[:, None]] = 0
    if column.native == "uuid":
        matrix = np.insert(_HEX[matrix].view(np.uint8), [8, 12, 16, 20], ord("-"), axis=1)
    buffers = [pa.array(~cells.nulls).buffers()[1], pa.py_buffer(np.ascontiguousarray(matrix))]
    values = pa.Array.from_buffers(pa.binary(matrix.shape[1]), len(matrix), buffers).cast(pa.binary())
    if column.native in ("inet6", "inet4"):
        return texts.spelled(values, f"CAST({{}} AS {column.native})")
    return values.cast(column.type)


def _members(codes: pa.Array, field: Field, texts: Texts) -> pa.Array:
    members = texts.decoded(pa.array(field.members, pa.binary()), field.collation)
    if field.kind == "enum":  # 0 stands for a value that was refused.
        return pa.concat_arrays([pa.array([""]), members]).take(codes)
    sets = codes.dictionary_encode()
    bits = np.unpackbits(sets.dictionary.to_numpy().view(np.uint8), bitorder="little").reshape(-1, 64)
    offsets = np.insert(bits.sum(axis=1, dtype=np.int32), 0, 0).cumsum(dtype=np.int32)
    lists = pa.ListArray.from_arrays(offsets, members.take(bits.nonzero()[1]))
    return pc.binary_join(lists, ",").take(sets.indices)
