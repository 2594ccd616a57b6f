"""A table's columns as the binlog describes them before its rows, with `binlog_row_metadata = FULL`."""

from collections.abc import Iterator
from dataclasses import dataclass

BINARY = 63
_KINDS = {1: "tinyint", 2: "smallint", 9: "mediumint", 3: "int", 8: "bigint", 4: "float", 5: "double", 246: "decimal"}
_KINDS |= {13: "year", 10: "date", 17: "timestamp", 18: "datetime", 19: "time", 16: "bit", 247: "enum", 248: "set"}
_KINDS |= {15: "varchar", 254: "char", 252: "text", 245: "json", 255: "geometry", 242: "vector"}
INTEGERS = {"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}
_WIDTHS = INTEGERS | {"float": 4, "double": 8, "year": 1, "date": 3, "timestamp": 4, "datetime": 5, "time": 3}
_SIGNED = {*INTEGERS, "float", "double", "decimal", "year"}
_SIGNS, _USUAL_COLLATION, _COLLATIONS, _NAMES, _SETS, _ENUMS = range(1, 7)
_USUAL_MEMBERS_COLLATION, _MEMBERS_COLLATIONS = 10, 11


@dataclass
class Field:
    kind: str
    # The bytes of a value or, if it `is_counted`, of the length that stands before it.
    width: int
    is_counted: bool = False
    # The most bytes of a char, the bits of a bit field, or a decimal's digits.
    size: int = 0
    # The digits after the point, also of a second.
    scale: int = 0
    name: str = ""
    is_unsigned: bool = False
    collation: int = BINARY
    members: tuple[bytes, ...] = ()

    @property
    def sql_type(self) -> str:
        """As much of its type in the catalogue as decides how it travels."""
        if self.kind in ("char", "varchar", "text") and self.collation == BINARY:
            return "blob"
        return f"{self.kind}({self.size},{self.scale}){' unsigned' * self.is_unsigned}"


class Cursor:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def __bool__(self) -> bool:
        return self.at < len(self.data)

    def take(self, count: int) -> bytes:
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self) -> int:
        first = self.take(1)[0]
        return first if first < 251 else int.from_bytes(self.take({252: 2, 253: 3, 254: 8}[first]), "little")

    def counted(self) -> bytes:
        return self.take(self.number())


def name_of(body: bytes) -> tuple[str, str]:
    """`body` is what follows the table's number and the flags."""
    schema_end = body[0] + 1
    return body[1:schema_end].decode(), body[schema_end + 2 : schema_end + 2 + body[schema_end + 1]].decode()


def fields_of(body: bytes, is_mariadb: bool) -> list[Field] | None:
    """Return None if there is a type that is not known here. Without the full metadata, fields have no names."""
    cursor = Cursor(body, body[0] + body[body[0] + 2] + 4)
    codes, details = cursor.counted(), Cursor(cursor.counted())
    if not set(codes) <= _KINDS.keys():
        return None
    fields = [_field(_KINDS[code], details) for code in codes]
    cursor.take((len(fields) + 7) // 8)
    parts = {}
    while cursor:
        part = cursor.number()
        parts[part] = Cursor(cursor.counted())
    if _NAMES not in parts:
        return fields

    def those(*kinds: str) -> list[Field]:
        return [field for field in fields if field.kind in kinds]

    for field in fields:
        field.name = parts[_NAMES].counted().decode()
    for place, field in enumerate(those(*_SIGNED)):
        field.is_unsigned = bool(parts[_SIGNS].data[place // 8] & 0x80 >> place % 8)
    for field in those("enum", "set"):
        members = parts[_ENUMS if field.kind == "enum" else _SETS]
        field.members = tuple(members.counted() for _ in range(members.number()))
    for group, usual, each in (
        (those("char", "varchar", "text", "geometry" if is_mariadb else "vector"), _USUAL_COLLATION, _COLLATIONS),
        (those("enum", "set"), _USUAL_MEMBERS_COLLATION, _MEMBERS_COLLATIONS),
    ):
        for field, collation in zip(group, _collations(len(group), parts.get(usual), parts.get(each)), strict=True):
            field.collation = collation
    return fields


def digit_groups(size: int, scale: int) -> Iterator[tuple[int, int]]:
    """Yield the digits and the bytes of each of the numbers in which a decimal is stored."""
    whole = size - scale
    for digits in (whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9):
        if digits:
            yield digits, min((digits + 1) // 2, 4)


def _field(kind: str, details: Cursor) -> Field:
    if kind in ("timestamp", "datetime", "time"):
        scale = details.take(1)[0]
        return Field(kind, _WIDTHS[kind] + (scale + 1) // 2, scale=scale)
    if kind in _WIDTHS:
        details.take(kind in ("float", "double"))
        return Field(kind, _WIDTHS[kind])
    if kind in ("text", "json", "geometry", "vector"):
        return Field(kind, details.take(1)[0], is_counted=True)
    first, second = details.take(2)
    if kind == "decimal":
        return Field(kind, sum(width for _, width in digit_groups(first, second)), size=first, scale=second)
    if kind == "bit":
        return Field(kind, second + bool(first), size=8 * second + first)
    if kind == "varchar":
        return Field(kind, 2 if second else 1, is_counted=True)
    if first in (247, 248):
        return Field(_KINDS[first], second)
    # Two more bits of a char's size are kept, inverted, among those of its type.
    size = second | (~first & 0x30) << 4
    return Field(kind, 2 if size > 255 else 1, is_counted=True, size=size)


def _collations(count: int, usual: Cursor | None, each: Cursor | None) -> list[int]:
    if usual is None:
        return [] if each is None else [each.number() for _ in range(count)]
    collations = [usual.number()] * count
    while usual:
        place = usual.number()
        collations[place] = usual.number()
    return collations
