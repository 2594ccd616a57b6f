"""Decides from a column's profile how it is spelled and which type it needs. Nothing here reads a file."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types

from loadbay.core.types import MAX_DIGITS, TEXT, common_type, digits, is_exact_number, is_moment, is_number
from loadbay.definitions.files import FileFormat
from loadbay.formats import spellings
from loadbay.formats.profiles import Profile, is_boolean
from loadbay.formats.spellings import BOOLEANS, DECIMAL_COMMA, DECIMAL_POINT, PLAIN, Numbers, Spelling

Family = Sequence[Spelling]
_NARROW_DIGITS = 18


@dataclass(frozen=True)
class Families:
    """The spellings that the settings allow a column. The first of each assumes the least."""

    numbers: Family
    dates: Family
    has_date_format: bool

    @classmethod
    def of(cls, format: FileFormat, date_format: str | None) -> "Families":
        pattern = date_format or format.date_format
        dates: Family = spellings.DATES
        if pattern:
            given = spellings.dates(pattern)
            dates = (given, spellings.YEAR_FIRST) if given.admits_plain else (given,)
        return cls(spellings.numbers(format.decimal, format.thousands), dates, pattern is not None)

    def for_type(self, type: pa.DataType) -> Family:
        if is_number(type):
            return self.numbers
        if is_moment(type):
            return self.dates if self.has_date_format else (*self.dates, spellings.COMPACT_DATES)
        return (BOOLEANS,) if types.is_boolean(type) else (PLAIN,)

    def in_order(self) -> list[Family]:
        first = [self.dates, self.numbers] if self.has_date_format else [self.numbers, self.dates]
        return [*first, (BOOLEANS,), (PLAIN,)]


@dataclass(frozen=True)
class Hints:
    """What speaks for a spelling when a column's own values do not."""

    delimiter: str | None = None
    # The decimal mark that the file's other columns clearly use.
    decimal: str | None = None
    # The name of the spelling that this column had in the feed's other files.
    remembered: str | None = None


def best(found: Profile, family: Family) -> list[Spelling]:
    """Return the spellings that read the most values."""
    most = max(found.fit(spelling).count for spelling in family)
    return [spelling for spelling in family if found.fit(spelling).count == most]


def choose(found: Profile, family: Family, hints: Hints) -> Spelling | None:
    """Return None if the values can be read in two ways and nothing says which."""
    tied = best(found, family)
    if len(tied) == 1:
        return tied[0]
    # Where commas separate the fields, "1,2" elsewhere is as likely a list, and no reason to read 1.234 as 1234.
    decimal = None if (hints.decimal, hints.delimiter) == (",", ",") else hints.decimal
    hinted: list[Spelling] = [
        spelling for spelling in tied if isinstance(spelling, Numbers) and spelling.decimal == decimal
    ]
    hinted += [spelling for spelling in tied if spelling.name == hints.remembered]
    if hinted or tied[0] == family[0]:
        return (hinted or tied)[0]
    if not isinstance(tied[0], Numbers):
        return None
    if "," not in found.signs:
        # Semicolons separate the fields where the comma is the decimal mark, and there 1.234 may be a thousand.
        # Tabs and bars are used everywhere, and there 12 beside 1.234 speaks for it as much as against.
        may_group = hints.delimiter == ";" or (hints.delimiter in ("\t", "|") and found.fit(family[0]).count)
        return None if "." in found.signs and may_group else tied[0]
    # 472 beside "6,718": with decimal commas there would be 472,000, or a value with fewer decimals.
    return tied[0] if hints.delimiter == "," and found.fit(family[0]).count else None


def clear_decimal(profiles: Sequence[Profile]) -> str | None:
    """Return the decimal mark, if columns of nothing but numbers show one and only one."""
    marks = set()
    for found in profiles:
        point, comma = found.fit(DECIMAL_POINT).count, found.fit(DECIMAL_COMMA).count
        if point != comma and max(point, comma) == found.count and "groups" not in found.signs:
            marks.add("." if point > comma else ",")
    return marks.pop() if len(marks) == 1 else None


def fitting_family(found: Profile, families: Families) -> Family | None:
    """Return the first family in which every value can be read. Anything else is text."""
    if "" in found.signs:
        return None
    for family in families.in_order():
        if found.fit(best(found, family)[0]).count < found.count:
            continue
        # +49 and 192.168.100.200 are no quantities.
        is_code = "groups" in found.signs or ("plus" in found.signs and not is_signed(found))
        if (family == families.numbers and is_code) or (family == (BOOLEANS,) and not is_boolean(found)):
            continue
        return family
    return None


def is_signed(found: Profile) -> bool:
    """Whether its plus signs are those of quantities."""
    return bool(found.fits) and "plus" in found.signs and bool(found.signs & {".", ",", "-"})


def first_type(found: Profile, spelling: Spelling) -> pa.DataType:
    """Return the type for a column's first values. An exponent shows that a program printed doubles."""
    is_double = isinstance(spelling, Numbers) and "exponent" in found.signs and "not a double" not in found.signs
    return pa.float64() if is_double else found.fit(spelling).type


def widened(current: pa.DataType, found: Profile, spelling: Spelling) -> pa.DataType:
    """Return the type that an inferred column needs for later values.

    Only values of the same sort widen it. One stray word must not turn a column of amounts into text.
    """
    needed = found.fit(spelling).type
    if types.is_floating(current):
        return TEXT if "not a double" in found.signs else _with_typed(current, found.typed)
    if is_exact_number(current) and (needed == TEXT or ("leading zero" in found.signs and not digits(current)[1])):
        return TEXT
    if is_exact_number(current) and is_exact_number(needed):
        scale = max(digits(current)[1], digits(needed)[1])
        # A column of the greatest precision gives up whole digits, and the database checks that it can.
        is_full = sum(digits(current)) == MAX_DIGITS and digits(needed)[0] + scale <= MAX_DIGITS
        return pa.decimal128(MAX_DIGITS, scale) if is_full else common_type(current, needed)
    return _with_typed(_with_typed(current, needed), found.typed)


def with_room(type: pa.DataType) -> pa.DataType:
    """Return a type for numbers like these and the larger ones that later files will bring."""
    if not types.is_decimal(type):
        return type
    if type.precision <= _NARROW_DIGITS:
        return pa.decimal128(_NARROW_DIGITS, type.scale) if type.scale else pa.int64()
    return pa.decimal128(MAX_DIGITS, type.scale)


def _with_typed(current: pa.DataType, other: pa.DataType) -> pa.DataType:
    common = common_type(current, other)
    return current if common == TEXT else common
