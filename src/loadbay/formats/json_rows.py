"""Makes rows of JSON objects that stand one to a line. Each value keeps the text it has in the file."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.buffers import Bytes, Mask, Positions, has_byte, text_buffers, to_mask
from loadbay.core.errors import DataError
from loadbay.core.steps import Reject
from loadbay.formats.chunks import MAX_DEPTH, NUMBERS, Chunk, check_width, mark_for
from loadbay.formats.json_tokens import COLON, LINE_FEED, QUOTE, in_strings, punctuation, steps
from loadbay.formats.streams import not_utf8

_GAP = r"[ \t\r\n]*"
_STRING = r'"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
# NaN and Infinity are not JSON, but Python writes them. Nested values are emptied here and checked apart.
_VALUE = rf"{_STRING}|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|true|false|null|NaN|-?Infinity|\[ *\]|\{{ *\}}"
_PAIR = rf"{_STRING}{_GAP}:{_GAP}({_VALUE}){_GAP}"
_RECORD = rf"^{_GAP}\{{{_GAP}({_PAIR}(,{_GAP}{_PAIR})*)?\}}{_GAP}$"
_CHECKER = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)


def parse(source: str, text: bytes, lines: Positions, dialect: Mapping[str, Any], notes: Sequence[str]) -> Chunk:
    """Each record of `text` ends with a line feed, and `lines` says where it starts in the file."""
    try:
        text.decode()
    except UnicodeDecodeError as error:
        raise not_utf8(source, int(lines[text.count(b"\n", 0, error.start)])) from None
    data = np.frombuffer(text, np.uint8)
    places, kinds, depths = punctuation(data, b",:\n", by_line=True)
    breaks = np.flatnonzero(kinds == LINE_FEED)
    bounds = np.append(0, places[breaks] + 1)
    owners = np.repeat(np.arange(len(breaks)), np.diff(breaks, prepend=-1))
    if depths[breaks].any():
        depths -= np.append(0, depths[breaks])[owners]
    if depths.max() > MAX_DEPTH:
        line = lines[owners[np.argmax(depths > MAX_DEPTH)]]
        raise DataError(f"{source}, line {line}: values are nested deeper than the limit of {MAX_DEPTH} levels.")

    flat = data
    if depths.max() > 1:
        flat = _emptied(data, places, kinds, depths)
        outer = ((depths < 2) & ((depths != 1) | (steps(kinds) >= 0))) | (kinds == LINE_FEED)
        places, kinds, owners = places[outer], kinds[outer], owners[outer]
    is_valid = to_mask(pc.match_substring_regex(_cut(flat, bounds).view(pa.binary()), _RECORD))
    records = _cut(data, bounds)
    is_blank = ~is_valid
    is_blank[~is_valid] = to_mask(pc.equal(pc.ascii_trim_whitespace(records.filter(~is_valid)), ""))

    colons = np.flatnonzero((kinds == COLON) & is_valid[owners])
    # Between each mark and the next: the even ones are the texts, the odd ones the marks.
    between = _cut(data, np.column_stack([places, places + 1]).ravel()[1:])
    names, columns = _names(source, between.take(2 * colons - 2))
    colons, rows = colons[order := np.argsort(columns, kind="stable")], owners[colons][order]
    edges = np.searchsorted(columns[order], np.arange(len(names) + 1))
    fields, arrays = [], []
    for name, start, end in zip(names, edges, edges[1:], strict=False):
        own = rows[start:end]
        values, mark, is_bad = _values(between.take(2 * colons[start:end]))
        is_valid[own[is_bad]] = is_valid[own[1:][np.diff(own) == 0]] = False
        if len(own) != len(lines) or (np.diff(own) != 1).any():
            spread = np.full(len(lines), -1)
            spread[own] = np.arange(len(own))
            values = values.take(pa.array(spread, mask=spread < 0))
        fields.append(pa.field(name, pa.string(), metadata=mark))
        arrays.append(values)

    def texts(at: Positions) -> list[str]:
        return list(pc.ascii_trim_whitespace(records.take(at)).to_pylist())

    batch, kept = pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields)), np.flatnonzero(is_valid)
    bad = np.flatnonzero(~is_valid & ~is_blank)
    rejects = [
        Reject(source, int(lines[at]), None, text, _fault(text)) for at, text in zip(bad, texts(bad), strict=True)
    ]
    if not names and len(kept):
        notes = [*notes, f"{source}: skipped {len(kept)} empty objects."]
    batch = batch.take(kept) if names and len(kept) < len(lines) else batch
    return Chunk(source, batch, lambda: lines[kept], lambda at: texts(kept[at]), dialect, rejects, notes, header="")


def _cut(data: Bytes, bounds: Positions) -> pa.Array:
    return pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data))


def _emptied(data: Bytes, places: Positions, kinds: Bytes, depths: Positions) -> Bytes:
    """Return the records with spaces for all that stands inside their nested values."""
    is_inner = np.append(False, (depths > 1) & (kinds != LINE_FEED))
    inner = np.repeat(is_inner, np.diff(places, prepend=0, append=len(data)))
    inner[places[(depths == 2) & (steps(kinds) > 0)]] = False
    return np.where(inner, np.uint8(ord(" ")), data)


def _names(source: str, keys: pa.Array) -> tuple[list[str], "np.typing.NDArray[np.int16]"]:
    """Return the columns' names in the order of their first use, and the column of each key."""
    encoded = keys.dictionary_encode()
    spelled = json.loads(f"[{','.join(encoded.dictionary.to_pylist())}]")
    names = pa.array([name.encode(errors="backslashreplace") for name in spelled], pa.string()).dictionary_encode()
    check_width(source, len(names.dictionary))
    return names.dictionary.to_pylist(), names.indices.to_numpy().astype(np.int16)[encoded.indices.to_numpy()]


def _values(given: pa.Array) -> tuple[pa.Array, dict[bytes, bytes], Mask]:
    """Return one key's values as text, the mark for their field, and which of them are malformed."""
    values = pc.ascii_trim_whitespace(given)
    starts, data = text_buffers(values)
    first = data[starts[:-1]]
    is_string, is_nested, is_null = first == QUOTE, steps(first) > 0, first == ord("n")
    is_boolean = (first == ord("t")) | (first == ord("f"))
    is_bad = np.zeros(len(values), np.bool_)
    if is_nested.any():
        nested = values.filter(is_nested)
        is_bad[is_nested] = to_mask(_decoded(nested, lambda text: [""] * len(_CHECKER.decode(text))).is_null())
        values = pc.replace_with_mask(values, is_nested, _compact(nested))
    if is_string.any():
        quoted = values
        bare = pc.binary_slice(values.view(pa.binary()), 1, -1).view(pa.string())
        values = bare if (is_string | is_null).all() else pc.if_else(is_string, bare, values)
        if has_byte(values, ord("\\")):
            is_escaped = is_string & to_mask(pc.match_substring(values, "\\"))
            unescaped = _decoded(quoted.filter(is_escaped), json.loads)
            is_bad[is_escaped] = to_mask(unescaped.is_null())
            values = pc.replace_with_mask(values, is_escaped, unescaped)
    if is_null.any():
        values = pc.if_else(is_null, pa.scalar(None, pa.string()), values)
    is_text = is_string | is_nested
    mark = mark_for(
        texts=bool(is_text.any()), numbers=not (is_text | is_null | is_boolean).all(), others=bool(is_boolean.any())
    )
    if mark == NUMBERS and (has_byte(values, ord("e")) or has_byte(values, ord("E"))):
        # Without a sign, 12E3 would be taken for a code.
        values = pc.replace_substring_regex(values, r"^(\d+[eE])(\d)", r"\1+\2")
    return values, mark, is_bad


def _decoded(values: pa.Array, decode: Callable[[str], list[str]]) -> pa.Array:
    """Decode the values as one JSON array, and halve it to find those that fail. They become NULL."""
    try:
        return pa.array(decode(f"[{','.join(values.to_pylist())}]"), pa.string())
    except ValueError:
        if len(values) == 1:
            return pa.nulls(1, pa.string())
        half = len(values) // 2
        return pa.concat_arrays([_decoded(values[:half], decode), _decoded(values[half:], decode)])


def _compact(nested: pa.Array) -> pa.Array:
    """Drop the spaces outside strings, so that a value does not depend on how the file is indented."""
    starts, data = text_buffers(nested)
    is_gap = (data <= ord(" ")) & ~in_strings(data)
    return _cut(data[~is_gap], starts - np.searchsorted(np.flatnonzero(is_gap), starts))


def _fault(record: str) -> str:
    repeated: list[str] = []

    def note_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        last = {key: place for place, (key, _) in enumerate(pairs)}
        repeated[:] = [key for place, (key, _) in enumerate(pairs) if last[key] != place]
        return {}

    try:
        value = json.loads(record, parse_int=len, object_pairs_hook=note_repeats)
    except json.JSONDecodeError as error:
        return f"the record is not valid JSON ({error.msg.removesuffix(' at').lower()} at character {error.pos + 1})"
    if not isinstance(value, dict):
        return "the record is not a JSON object"
    return f"the key {json.dumps(repeated[0])} is there twice" if repeated else "a string has half of a surrogate pair"
