"""Values as text that is the same in every engine, so that checksums of two engines can be compared."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal

from pyarrow import types

from loadbay.core.types import TEXT, Column, is_moment

Family = Literal["integer", "decimal", "boolean", "moment", "time", "text", "binary"]
# Engines limit a function's arguments and an expression's depth.
_MOST_FIELDS = 50


def family_of(column: Column) -> Family | None:
    """Return None for a column whose values have no sure text, such as floats."""
    type = column.type
    if column.native or getattr(type, "unit", None) == "ns":
        return None
    tests: dict[Family, bool] = {
        "integer": types.is_integer(type),
        "decimal": types.is_decimal(type),
        "boolean": types.is_boolean(type),
        "moment": is_moment(type),
        "time": types.is_time(type),
        "text": type == TEXT,
        "binary": types.is_binary(type),
    }
    return next((family for family, holds in tests.items() if holds), None)


class Canonical(ABC):
    """One engine's SQL. Equal values may get different texts, which only costs a read. Different ones never one."""

    # Divides integers, towards zero.
    divide: ClassVar[str] = "/"

    def digest(self, fields: Sequence[tuple[str, Family]]) -> str:
        """Return SQL for a number of 60 bits that stands for these expressions' values, in this order."""
        texts = [f"CASE WHEN {e} IS NULL THEN 'null' ELSE coalesce({self.text(e, f)}, '?') END" for e, f in fields]
        while len(texts) > _MOST_FIELDS:
            texts = [self.md5(self.joined(texts[at : at + _MOST_FIELDS])) for at in range(0, len(texts), _MOST_FIELDS)]
        return self.number(self.md5(self.joined(texts)))

    @abstractmethod
    def text(self, value: str, family: Family) -> str:
        """Spell a value that is not NULL, without a comma.

        A number has no zeros after its last decimal, a boolean is 0 or 1, and a moment or time is microseconds since
        1970 in UTC or since midnight. Text, in UTF-8, and bytes are their MD5.
        """

    @abstractmethod
    def number(self, md5: str) -> str:
        """Read the first 15 hexadecimal digits."""

    def md5(self, text: str) -> str:
        return f"md5({text})"

    def joined(self, texts: Sequence[str]) -> str:
        return f"concat_ws(',', {', '.join(texts)})"

    def total(self, number: str) -> str:
        """Sum exactly."""
        return f"sum({number})"
