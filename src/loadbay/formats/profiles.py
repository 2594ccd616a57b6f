"""What the texts of a column could be: under each spelling, how many are readable and what type they need."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.buffers import has_byte, text_buffers
from loadbay.core.types import MAX_DIGITS, TEXT, TIME, TIMESTAMP, TIMESTAMPTZ, common_type, decimal
from loadbay.formats import plain
from loadbay.formats.spellings import BOOLEAN_WORDS, Booleans, Dates, Numbers, Spelling

# A spelling that reads none of the first values is not tried on the rest.
_FIRST_VALUES = 64
_NUMERIC = re.compile(r"[-+−]?[\d.,][-+−\d.,eE]*")
_GROUPS = r"\d+( \d{3}){2,}|\d{3}(\.\d{3}){2,}"
_WORDS = frozenset(word for pair in BOOLEAN_WORDS for word in pair)


@dataclass(frozen=True)
class Fit:
    count: int = 0
    # The narrowest that holds them.
    type: pa.DataType = field(default_factory=pa.null)

    def __or__(self, other: "Fit") -> "Fit":
        return Fit(self.count + other.count, common_type(self.type, other.type))


@dataclass(frozen=True)
class Profile:
    # Of the distinct values that are not blank, counted chunk by chunk.
    count: int = 0
    fits: dict[Spelling, Fit] = field(default_factory=dict)
    # What else was seen: the empty text, the words of booleans, and in numbers ".", ",", "-", "exponent",
    # "not a double", "leading zero", "plus" and "groups".
    signs: frozenset[str] = frozenset()
    # The type of values that came typed, not as text.
    typed: pa.DataType = field(default_factory=pa.null)
    example: str = ""

    def __or__(self, other: "Profile") -> "Profile":
        return Profile(
            self.count + other.count,
            {spelling: self.fit(spelling) | other.fit(spelling) for spelling in self.fits | other.fits},
            self.signs | other.signs,
            common_type(self.typed, other.typed),
            self.example or other.example,
        )

    def fit(self, spelling: Spelling) -> Fit:
        return self.fits.get(spelling) or Fit()


def profile(text: pa.Array, spellings: Sequence[Spelling]) -> Profile:
    distinct = text.unique()
    signs = {""} if distinct.index("").as_py() >= 0 else set()
    values = plain.trimmed(distinct).drop_null()
    first, fits = values[:_FIRST_VALUES].to_pylist(), {}
    # Without any mark, every spelling of numbers reads the same.
    is_bare, numbers = plain.has_only_digits(values, MAX_DIGITS) and not has_byte(values, ord(".")), None
    for spelling in spellings:
        if not _may_read(first, spelling):
            continue
        if is_bare and isinstance(spelling, Numbers):
            fit = numbers = numbers or _fit(values, spelling, signs)
        else:
            fit = _fit(values, spelling, signs)
        if fit.count:
            fits[spelling] = fit
    if any(isinstance(spelling, Numbers) for spelling in spellings):
        signs |= _number_signs(values if fits else values[:_FIRST_VALUES])
    example = next((value for value in first if re.search(r"\d\D\d", value)), "")
    return Profile(len(values), fits, frozenset(signs), example=example)


def _may_read(values: list[str], spelling: Spelling) -> bool:
    """A rough look at a few values. In a wide file, Arrow's cost per call would outweigh the rows."""
    if isinstance(spelling, Numbers):
        marks = dict.fromkeys(map(ord, spelling.thousands))
        return any(_NUMERIC.fullmatch(value.translate(marks)) for value in values)
    if isinstance(spelling, Booleans):
        return any(value.lower() in _WORDS for value in values)
    pattern = rf"\d{{4}}-.*|{spelling.regex}" if isinstance(spelling, Dates) else r"\d\d:\d\d:.*"
    return any(map(re.compile(pattern, re.IGNORECASE).fullmatch, values))


def _fit(values: pa.Array, spelling: Spelling, signs: set[str]) -> Fit:
    if isinstance(spelling, Numbers):
        return _number_fit(values, spelling, signs)
    if isinstance(spelling, Dates):
        return _date_fit(values, spelling)
    if isinstance(spelling, Booleans):
        words = pc.utf8_lower(values).filter(spelling.respell(values).is_valid())
        signs.update(word.as_py() for word in words.unique())
        return Fit(len(words), pa.bool_())
    # 10:30 may be minutes or a score, so a time must have its seconds.
    times = plain.keep(values, r"\d\d:\d\d:.*").drop_null()
    return Fit(len(plain.parse(times, TIME).drop_null()) if len(times) else 0, TIME)


def is_boolean(found: Profile) -> bool:
    """Whether its words are surely booleans: "NO" alone may be Norway, "F" a sex, and 0 and 1 are numbers."""
    words = found.signs & _WORDS
    return words <= {"true", "false"} or any(words == set(pair) for pair in BOOLEAN_WORDS if pair != ("1", "0"))


def _number_fit(values: pa.Array, spelling: Numbers, signs: set[str]) -> Fit:
    # Without a point or a sign, 12E3 is likelier a code than a number.
    numbers = plain.keep(spelling.respell(values), plain.NUMBER).drop_null()
    if text_buffers(numbers)[1].max(initial=0) > ord("9"):
        numbers = numbers.filter(pc.invert(plain.matches(numbers, r"\d+[eE]\d+")))
        signs.update(["exponent"] if pc.any(pc.match_substring(numbers, "e", ignore_case=True)).as_py() else [])
    if not len(numbers):
        return Fit()
    written = plain.written_out(numbers)
    unsigned = pc.utf8_ltrim(written, "-")
    length, point = pc.binary_length(unsigned), pc.find_substring(unsigned, ".")
    before = pc.if_else(pc.less(point, 0), length, point)
    whole, scale = pc.max(before).as_py(), max(pc.max(pc.subtract(length, before)).as_py() - 1, 0)
    if whole + scale > 15 and not survives_as_double(numbers):
        signs.add("not a double")
    is_bigint = (whole, scale) == (19, 0) and plain.parse_quickly(written, pa.int64()) is not None
    return Fit(len(numbers), pa.int64() if is_bigint else decimal(whole, scale))


def survives_as_double(numbers: pa.Array) -> bool:
    """Whether each number, made a double and printed again, has the digits it had."""

    def significant(text: pa.Array) -> pa.Array:
        return pc.utf8_trim(pc.replace_substring_regex(text, r"[eE].*|[-+.]", ""), "0")

    printed = numbers.cast(pa.float64()).cast(pa.string())
    changed = pc.not_equal(numbers, printed)
    same = pc.equal(significant(numbers.filter(changed)), significant(printed.filter(changed)))
    return bool(pc.all(same, min_count=0).as_py())


def _number_signs(values: pa.Array) -> set[str]:
    signs = {mark for mark in ".,-" if has_byte(values, ord(mark))}
    if not plain.has_only_digits(values, 38):
        signs.update(["leading zero"] if pc.any(plain.matches(values, r"-?0\d+")).as_py() else [])
        signs.update(["plus"] if has_byte(values, ord("+")) else [])
    # Such as telephone numbers and network addresses. The first value spares most columns the search.
    if all(pc.all(plain.matches(part, _GROUPS)).as_py() for part in (values[:1], values)):
        signs.add("groups")
    return signs


def _plain_moment(values: pa.Array) -> pa.DataType | None:
    # A cast that fails is slow, so each is tried on one value first.
    for type in (pa.date32(), TIMESTAMP, TIMESTAMPTZ):
        if plain.parse_quickly(values[:1], type) is not None and plain.parse_quickly(values, type) is not None:
            return type
    return None


def _date_fit(values: pa.Array, spelling: Dates) -> Fit:
    if spelling.admits_plain and (type := _plain_moment(values)):
        return Fit(len(values), type)
    text = plain.keep(spelling.respell(values), r"\d{4}-.*").drop_null()
    if len(text):
        text = text.filter(plain.parse(text, TIMESTAMP).is_valid())
    if not len(text):
        return Fit()
    zoned = pc.sum(plain.has_zone(text)).as_py()
    if zoned:
        return Fit(len(text), TIMESTAMPTZ if zoned == len(text) else TEXT)
    return Fit(len(text), TIMESTAMP if has_byte(text, ord(":")) else pa.date32())
