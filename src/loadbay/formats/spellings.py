"""The ways people spell numbers, dates and booleans, and how each becomes the plain spelling."""

import re
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.buffers import has_byte, text_buffers
from loadbay.core.date_patterns import MONTHS, date_regex
from loadbay.formats import plain


class Spelling(Protocol):
    @property
    def name(self) -> str:
        """Says it in the words of the settings. It is stored with the stream."""

    def reads_plain(self, text: pa.Array) -> bool:
        """Whether those of these values that look plain mean what they seem to."""

    def respell(self, text: pa.Array) -> pa.Array:
        """Return trimmed text in the plain spelling. What is not of this spelling stays unreadable or is NULL."""


@dataclass(frozen=True)
class Numbers:
    # Empty until there is evidence, so that only whole numbers are read.
    decimal: str
    thousands: str

    @property
    def name(self) -> str:
        return f'decimal "{self.decimal}"' if self.decimal else "whole numbers"

    def reads_plain(self, text: pa.Array) -> bool:
        return self.decimal == "." or not has_byte(text, ord("."))

    def respell(self, text: pa.Array) -> pa.Array:
        if not self.decimal:
            return plain.keep(text, rf"[-+]?{plain.WHOLE}")
        data = text_buffers(text)[1]
        if data.max(initial=0) > 127:
            text = pc.replace_substring(text, "−", "-")
        marks = [mark for mark in self.thousands if (data == mark.encode()[0]).any()]
        if marks:
            point, mark = re.escape(self.decimal), f"[{''.join(marks)}]"
            grouped = rf"[1-9]\d{{0,2}}({mark}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
            text = plain.keep(text, rf"[-+]?({grouped}|\d*)({point}\d*)?({plain.EXPONENT})?")
        for mark in marks:
            text = pc.replace_substring(text, mark, "")
        return _commas_to_points(text) if self.decimal == "," else text


@dataclass(frozen=True)
class Dates:
    name: str
    # With the named groups of `date_patterns`.
    regex: str
    # False for a pattern such as yyyy-dd-MM, whose dates only look like the plain ones.
    admits_plain: bool = True

    def reads_plain(self, text: pa.Array) -> bool:
        return self.admits_plain

    def respell(self, text: pa.Array) -> pa.Array:
        encoded = text.dictionary_encode()
        found = pc.extract_regex(encoded.dictionary, f"^(?i:{self.regex})$")
        respelled = _iso(dict(zip(found.type.names, found.flatten(), strict=True)))
        return pc.coalesce(respelled, encoded.dictionary).take(encoded.indices)


@dataclass(frozen=True)
class Booleans:
    name: str = "booleans"

    def reads_plain(self, text: pa.Array) -> bool:
        return True

    def respell(self, text: pa.Array) -> pa.Array:
        words = pa.array([word for pair in BOOLEAN_WORDS for word in pair])
        return pa.array(["true", "false"] * len(BOOLEAN_WORDS)).take(pc.index_in(pc.utf8_lower(text), words))


@dataclass(frozen=True)
class Plain:
    name: str = "plain"

    def reads_plain(self, text: pa.Array) -> bool:
        return True

    def respell(self, text: pa.Array) -> pa.Array:
        return text


BOOLEAN_WORDS = [
    tuple(pair.split("/"))
    for pair in [
        "true/false",
        "yes/no",
        "y/n",
        "t/f",
        "wahr/falsch",
        "ja/nein",
        "vrai/faux",
        "oui/non",
        "verdadero/falso",
        "on/off",
        "1/0",
    ]
]
_SPACES = " '’\xa0\u202f"
WHOLE_NUMBERS = Numbers("", "")
DECIMAL_POINT = Numbers(".", "," + _SPACES)
DECIMAL_COMMA = Numbers(",", "." + _SPACES)

_CLOCK = (
    r"(?:(?:T|,? +)(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)? ?(?P<p>[AP]M)?"
    r" ?(?P<z>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_DAY, _MONTH, _YEAR, _NAME = r"(?P<d>\d\d?)", r"(?P<m>\d\d?)", r"(?P<Y>\d{4})", r"(?P<b>[a-z]{3,9})\.?"
YEAR_FIRST = Dates("dates year first", rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_CLOCK}")
DAY_FIRST = Dates("dates day first", rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_CLOCK}")
# Nobody writes the month first with dots.
MONTH_FIRST = Dates("dates month first", rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}{_CLOCK}")
DATES = (
    YEAR_FIRST,
    DAY_FIRST,
    MONTH_FIRST,
    Dates("dates like 4 March 2026", rf"{_DAY}(?:st|nd|rd|th|\.)?[- /]?{_NAME},?[- /]?{_YEAR}{_CLOCK}"),
    Dates("dates like March 4, 2026", rf"{_NAME}[- ]{_DAY}(?:st|nd|rd|th)?,?[- ]{_YEAR}{_CLOCK}"),
)
# These are numbers, unless the column is known to hold dates.
COMPACT_DATES = Dates("dates like 20260304", r"(?P<Y>\d{4})(?P<m>\d\d)(?P<d>\d\d)")
BOOLEANS = Booleans()
PLAIN = Plain()


def numbers(decimal: str | None, thousands: str | None) -> tuple[Numbers, ...]:
    """Return the spellings that the settings leave possible."""
    decimal = decimal or {",": ".", ".": ","}.get(thousands or "")
    usual = [spelling for spelling in (DECIMAL_POINT, DECIMAL_COMMA) if decimal in (None, spelling.decimal)]
    given = tuple(usual if thousands is None else (Numbers(spelling.decimal, thousands) for spelling in usual))
    return given if decimal else (WHOLE_NUMBERS, *given)


def dates(pattern: str) -> Dates:
    regex = date_regex(pattern)
    order = re.findall(r"<([Ymd])>", regex)
    return Dates(f'date_format "{pattern}"', regex, admits_plain=order != ["Y", "d", "m"])


def _commas_to_points(text: pa.Array) -> pa.Array:
    validity, offsets, data = text.buffers()
    old = np.frombuffer(data or b"", np.uint8)
    # A point that is left was no thousands mark here, so it must not pass as a decimal one.
    new = np.where(old == ord(","), np.uint8(ord(".")), np.where(old == ord("."), np.uint8(ord(",")), old))
    return pa.StringArray.from_buffers(len(text), offsets, pa.py_buffer(new), validity, offset=text.offset)


def _iso(parts: dict[str, pa.Array]) -> pa.Array:
    """Join the parts of dates. A part that the text left out is empty."""

    def two(name: str, default: str) -> pa.Array | str:
        return pc.utf8_lpad(parts[name], 2, "0") if name in parts else default

    def join(*pieces: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*pieces, "")

    if "b" in parts:
        found = pc.index_in(pc.utf8_lower(parts["b"]), pa.array(list(MONTHS)))
        parts["m"] = pa.array(list(MONTHS.values())).take(found)
    if "y" in parts:  # As POSIX has it: 69 to 99 are in the last century.
        parts["Y"] = join(pc.if_else(pc.less(parts["y"], "69"), "20", "19"), parts["y"])
    date = join(parts["Y"], "-", two("m", "01"), "-", two("d", "01"))
    if "H" not in parts or not len(text_buffers(parts["H"])[1]):
        return date
    has_clock = pc.not_equal(parts["H"], "")
    if "p" in parts and len(text_buffers(parts["p"])[1]):
        parts["H"] = _hours_of_the_day(parts["H"], pc.utf8_upper(parts["p"]))
    clock = [" ", two("H", "00"), ":", two("M", "00"), ":", two("S", "00")]
    if "f" in parts:
        clock += [pc.if_else(pc.equal(parts["f"], ""), "", "."), parts["f"]]
    if "z" in parts:
        clock.append(pc.replace_substring_regex(parts["z"], "(?i:UTC|GMT|z)", "Z"))
    return pc.if_else(has_clock, join(date, *clock), date)


def _hours_of_the_day(hours: pa.Array, half: pa.Array) -> pa.Array:
    twelve = [f"{hour:02}{name}" for name in ("AM", "PM") for hour in (12, *range(1, 12))]
    found = pc.index_in(pc.binary_join_element_wise(pc.utf8_lpad(hours, 2, "0"), half, ""), pa.array(twelve))
    return pc.if_else(pc.equal(half, ""), hours, found.cast(pa.string()))
