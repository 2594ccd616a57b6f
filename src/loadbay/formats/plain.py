"""Turns plainly spelled text (12.5, 2026-03-04, true) into typed values, exactly or not at all."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loadbay.core.buffers import Mask, text_buffers, to_mask
from loadbay.core.types import MAX_DIGITS, TIMESTAMP, digits, is_exact_number

# A leading zero marks a code, such as a postcode, which a number would cut.
WHOLE = r"(0|[1-9]\d*)"
EXPONENT = r"[eE][-+]?\d{1,3}"
NUMBER = rf"[-+]?({WHOLE}(\.\d*)?|\.\d+)({EXPONENT})?"
_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_NULL = pa.scalar(None, pa.string())


def parse_quickly(text: pa.Array, type: pa.DataType) -> pa.Array | None:
    """Return the values if every one of them is in the plainest form, and otherwise None."""
    if is_exact_number(type) and not has_only_digits(text, MAX_DIGITS - digits(type)[1]):
        return None
    if types.is_time(type):
        return None
    try:
        values = text.cast(type)
    except pa.ArrowInvalid:
        return None
    return None if types.is_floating(type) and _lost(text, values).any() else values


def parse(text: pa.Array, type: pa.DataType) -> pa.Array:
    """Return the values, with NULL for each text that the type cannot hold exactly."""
    if (values := parse_quickly(text, type)) is not None:
        return values
    if is_exact_number(type):
        return _exact_numbers(text, type)
    if types.is_floating(type):
        return _floats(text, type)
    if types.is_time(type):
        clocks = pc.binary_join_element_wise("1970-01-01", keep(text, _CLOCK), " ")
        return parse(clocks, TIMESTAMP).cast(type)
    if types.is_date(type):
        return _cast_each(keep(pc.replace_substring_regex(text, r"[T ]00:00(:00(\.0+)?)?$", ""), _DATE), type)
    if types.is_timestamp(type):
        return _timestamps(text, type)
    return _cast_each(keep(text, "(?i:true|false|1|0)"), type)


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def has_zone(text: pa.Array) -> pa.Array:
    return matches(text, rf".*:\d\d(\.\d+)?{ZONE}")


def keep(text: pa.Array, pattern: str) -> pa.Array:
    """Return the text with NULL for each value that does not match."""
    return pc.if_else(matches(text, pattern), text, _NULL)


def trimmed(text: pa.Array) -> pa.Array:
    """Return the text without outer spaces, and NULL where nothing else is left."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), _NULL, text)


def has_only_digits(text: pa.Array, longest: int) -> bool:
    """Whether Arrow's casts can be trusted: they read 0x1F and 007, and overflow in silence past 38 digits."""
    starts, data = text_buffers(text)
    if not len(data):
        return True
    lengths = np.diff(starts)
    if lengths.max() > longest or data.min() < ord("-") or data.max() > ord("9"):
        return False
    first = starts[:-1] + (data.take(starts[:-1], mode="clip") == ord("-"))
    first = first[(data.take(first, mode="clip") == ord("0")) & (first + 1 < starts[1:])]
    return bool((data[first + 1] == ord(".")).all())


def written_out(numbers: pa.Array) -> pa.Array:
    """Return valid numbers without a plus sign or an exponent."""
    numbers = pc.utf8_ltrim(numbers, "+")
    if text_buffers(numbers)[1].max(initial=0) <= ord("9"):
        return numbers
    has_exponent = pc.match_substring(numbers, "e", ignore_case=True).fill_null(False)
    expanded = [format(Decimal(number.as_py()), "f") for number in numbers.filter(has_exponent)]
    return pc.replace_with_mask(numbers, has_exponent, pa.array(expanded, pa.string()))


def _exact_numbers(text: pa.Array, type: pa.DataType) -> pa.Array:
    whole, scale = digits(type)
    lead = rf"(0|[1-9]\d{{0,{whole - 1}}})" if whole else "0"
    fitting = rf"-?({lead}(\.\d{{1,{scale}}})?|\.\d{{1,{scale}}})" if scale else f"-?{lead}"
    fits = matches(text, fitting).fill_null(True)
    # The few that do not fit as they stand may do so without their sign, exponent or trailing zeros.
    others = written_out(keep(text.filter(pc.invert(fits)), NUMBER))
    others = pc.replace_substring_regex(pc.replace_substring_regex(others, r"(\.\d*?)0*$", r"\1"), r"^(-?)\.$", r"\10")
    others = keep(pc.utf8_rtrim(others, "."), fitting)
    return _cast_each(pc.replace_with_mask(text, pc.invert(fits), others), type)


def _floats(text: pa.Array, type: pa.DataType) -> pa.Array:
    values = _cast_each(keep(text, rf"{NUMBER}|(?i:[-+]?(inf|infinity|nan))"), type)
    return pc.if_else(_lost(text, values), pa.scalar(None, type), values)


def _lost(text: pa.Array, floats: pa.Array) -> Mask:
    """A fraction becomes the nearest float, but not zero or infinity, and a whole number must keep its digits."""
    sizes = np.abs(floats.to_numpy(zero_copy_only=False))
    lost = np.zeros(len(text), np.bool_)
    if (zeros := sizes == 0).any():
        lost[zeros] = to_mask(pc.match_substring_regex(text.filter(zeros), "^[^eE]*[1-9]"))
    if (large := sizes >= 2 ** (np.finfo(sizes.dtype).nmant + 1)).any():
        lost |= np.isinf(sizes) & to_mask(pc.match_substring_regex(text, r"\d"))
        whole = large & ~lost & to_mask(matches(text, r"[-+]?\d+(\.0*)?"))
        given, found = text.filter(whole).to_pylist(), floats.filter(whole)
        kept = zip(found.to_pylist(), map(Decimal, found.cast(pa.string()).to_pylist()), strict=True)
        lost[whole] = [Decimal(number) not in forms for number, forms in zip(given, kept, strict=True)]
    return lost


def _timestamps(text: pa.Array, type: pa.DataType) -> pa.Array:
    """A time with a zone goes into a column without one as UTC, and the other way round."""
    text = pc.replace_substring_regex(text, r"(\.\d*?)0*(Z|[-+].*)?$", r"\1\2")
    text = pc.replace_substring_regex(text, r"\.(Z|[-+].*)?$", r"\1")
    kept = {"s": 0, "ms": 3, "us": 6, "ns": 9}[type.unit]
    text = pc.if_else(pc.match_substring_regex(text, rf"\.\d{{{kept + 1}}}"), _NULL, text)
    zoned = _cast_each(keep(text, f"{_DATE}[T ]{_CLOCK}{ZONE}"), pa.timestamp(type.unit, "UTC"))
    local = _cast_each(keep(text, f"{_DATE}([T ]{_CLOCK})?"), pa.timestamp(type.unit))
    return pc.coalesce(zoned.view(type), local.view(type))


def _cast_each(text: pa.Array, type: pa.DataType) -> pa.Array:
    """Cast, halving around the few values that fit the pattern and still fail, such as 30 February."""
    try:
        return text.cast(type)
    except pa.ArrowInvalid:
        if len(text) == 1:
            return pa.nulls(1, type)
    half = len(text) // 2
    return pa.concat_arrays([_cast_each(text[:half], type), _cast_each(text[half:], type)])
