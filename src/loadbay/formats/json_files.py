"""Finds the records of a JSON file: its lines, the elements of its array, or the objects that follow one another."""

import json
import re
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from loadbay.core.buffers import Positions
from loadbay.core.errors import DataError
from loadbay.formats import json_rows
from loadbay.formats.chunks import MAX_RECORD_BYTES, Piece
from loadbay.formats.json_tokens import COLON, COMMA, LINE_FEED, punctuation, steps

LINES_SUFFIXES = (".jsonl", ".ndjson", ".jsonlines")
SUFFIXES = (".json", *LINES_SUFFIXES)
# `member` for an object that is itself the record.
WHOLE = "."
_START = re.compile(rb'\s*(\[\s*)?\{\s*("([^"\\\n]|\\.)*"\s*:|\}\s*[\n\]])|\s*\[\s*\]\s*\Z')
_TWO_LINES = re.compile(rb"\s*\{[^\n]*[^\s\[{,][ \t\r]*\n\s*(?<=\n)\{")
_RECORDS = re.compile(rb"\s*\[(?=\s*([{\]]))")
# An object is an envelope if its array has one of these names, or if all its other keys are of the second sort.
_CONTENTS = re.compile(r"data|records|rows|results?|value|features", re.IGNORECASE)
_ENVELOPE = re.compile(
    r"[@$_].*|meta(data)?|links|pag(e|ing|ination).*|per_?page|(total|row|record)?_?count|total(_?(rows|pages|results))?"
    r"|next.*|prev(ious)?|has_?more|cursor|offset|limit|status|success|ok|version|schema|(generated|exported).*",
    re.IGNORECASE,
)
# Every row of a piece has a place for every key of it, however few it uses.
_MOST_ROWS = 1 << 14


def is_json(head: bytes) -> bool:
    return bool(_START.match(head[: 1 << 16]))


def pieces(blocks: Iterator[bytes], source: str, member: str | None, *, is_named_lines: bool) -> Iterator[Piece]:
    head = _at_least(b"", blocks, 1 << 20)
    if b"\r" in head[:-1] and b"\n" not in head:
        head, blocks = head.replace(b"\r", b"\n"), (block.replace(b"\r", b"\n") for block in blocks)
    opening = head.lstrip()[:1]
    if opening == b"[" and (is_json(head) or not is_named_lines):
        start = head.index(b"[") + 1
        tail = yield from _elements(head[start:], blocks, source, head.count(b"\n", 0, start) + 1)
        if tail.strip():
            raise DataError(f"{source} is not valid JSON: there is more text after its array.")
    elif opening != b"{" or (is_named_lines and not re.match(rb"\s*\{\s*\n", head)) or _TWO_LINES.match(head):
        yield from _lines(chain([head], blocks), source)
    else:
        yield from _objects(_at_least(head, blocks, MAX_RECORD_BYTES), blocks, source, member)


def _lines(blocks: Iterator[bytes], source: str) -> Iterator[Piece]:
    rest, line = b"", 1
    for block in chain(blocks, [b"\n"]):
        text = rest + block
        end = text.rfind(b"\n") + 1
        count = text.count(b"\n")
        yield from _pieces(source, text[:end], np.arange(line, line + count), "jsonl")
        rest, line = text[end:], line + count
        _check_length(source, rest, line)


def _objects(head: bytes, blocks: Iterator[bytes], source: str, member: str | None) -> Iterator[Piece]:
    if _TWO_LINES.match(head):
        yield from _lines(chain([head], blocks), source)
        return
    keys, arrays = _outline(head, source) if member != WHOLE else ([], {})
    name = _chosen(source, keys, arrays, member) if keys else None
    if name is None:
        yield from _sequence(head, blocks, source)
        return
    start = arrays[name][0]
    others = [key for key in keys if key != name]
    notes = [f"{source}: the rows are those of {_listed([name])}; skipped {_listed(others)}."] if others else []
    tail = yield from _elements(head[start:], blocks, source, head.count(b"\n", 0, start) + 1, notes)
    try:
        json.loads(head[:start] + b"]" + tail, parse_int=len)
    except (ValueError, RecursionError):
        raise DataError(f"{source} is cut off or not valid JSON around the array {_listed([name])}.") from None
    # Only now are the keys after a long array known.
    keys, arrays = _outline(head[:start] + (b"{}]" if arrays[name][1] else b"]") + tail, source)
    if _chosen(source, keys, arrays, member) != name:
        raise _unclear(source, list(arrays))


def _outline(head: bytes, source: str) -> tuple[list[str], dict[str, tuple[int, bool]]]:
    """Return a lone object's keys, and for those with an array of records: where it starts and if it has any."""
    places, kinds, depths = punctuation(np.frombuffer(head, np.uint8), b",:")
    if (depths[:-1] <= 0).any():
        return [], {}
    keys, arrays = [], {}
    for at in np.flatnonzero((kinds == COLON) & (depths == 1))[: 1 << 16]:
        try:
            keys.append(str(json.loads(head[places[at - 1] + 1 : places[at]])))
        except ValueError:
            return [], {}
        if found := _RECORDS.match(head, places[at] + 1):
            if keys[-1] in arrays:
                raise DataError(f"{source} has the key {_listed(keys[-1:])} twice.")
            arrays[keys[-1]] = found.end(), found[1] == b"{"
    return keys, arrays


def _chosen(source: str, keys: list[str], arrays: dict[str, tuple[int, bool]], member: str | None) -> str | None:
    """Return the key whose array holds the rows, or None if the object is itself a row."""
    if member is not None:
        if member not in arrays:
            raise DataError(f"{source} has no array of objects under {_listed([member])}. It has {_listed(keys)}.")
        return member
    filled = [key for key, (_, has_records) in arrays.items() if has_records]
    for name in (filled if len(filled) == 1 else []) if filled else arrays:
        if _CONTENTS.fullmatch(name) or all(_ENVELOPE.fullmatch(key) for key in keys if key != name):
            return name
    if filled:
        raise _unclear(source, filled)
    return None


def _unclear(source: str, arrays: list[str]) -> DataError:
    return DataError(
        f"{source} is one object, with records under {_listed(arrays)}. "
        f'Set `member` to the key that holds the rows, or to "{WHOLE}" to load the object as one row.'
    )


def _elements(
    head: bytes, blocks: Iterator[bytes], source: str, line: int, notes: Sequence[str] = ()
) -> Generator[Piece, None, bytes]:
    """Read from just inside an array, and return what follows it."""
    text = b""
    for block in chain([head], blocks):
        text += block
        places, kinds, depths = punctuation(np.frombuffer(text, np.uint8), b",")
        ends, closing = places[(kinds == COMMA) & (depths == 0)], places[depths < 0][:1]
        if len(closing):
            ends = np.append(ends[ends < closing[0]], closing)
        if len(ends):
            done, text = text[: ends[-1] + 1], text[ends[-1] + 1 :]
            yield from _pieces(source, *_one_to_a_line(done, ends, line), "json", notes)
            line, notes = line + done.count(b"\n"), ()
            if len(closing) and done.endswith(b"]"):
                return _at_least(text, blocks, MAX_RECORD_BYTES) + b"".join(block.strip()[:1] for block in blocks)
        if len(closing):
            break
        _check_length(source, text, line)
    raise _unclosed(source, line)


def _sequence(head: bytes, blocks: Iterator[bytes], source: str) -> Iterator[Piece]:
    text, line = b"", 1
    for block in chain([head], blocks):
        text += block
        data = np.frombuffer(text, np.uint8)
        places, kinds, depths = punctuation(data, b"")
        if len(ends := places[(steps(kinds) < 0) & (depths == 0)] + 1):
            done, text = np.insert(data[: ends[-1]], ends, COMMA).tobytes(), text[ends[-1] :]
            yield from _pieces(source, *_one_to_a_line(done, ends + np.arange(len(ends)), line), "json")
            line += done.count(b"\n")
        _check_length(source, text, line)
    if text.strip():
        raise _unclosed(source, line)


def _one_to_a_line(text: bytes, ends: Positions, line: int) -> tuple[bytes, Positions]:
    """Put line feeds at `ends` and nowhere else, and return the line on which each record started."""
    data = np.frombuffer(text, np.uint8).copy()
    breaks, starts = np.flatnonzero(data == LINE_FEED), np.append(0, ends[:-1] + 1)
    if len(breaks):
        is_filled = data > ord(" ")
        words = np.flatnonzero(is_filled & ~np.append(False, is_filled[:-1]))
        starts = np.where(is_filled[starts], starts, np.append(words, 0)[np.searchsorted(words, starts)])
    # Like a line feed, a tab is a gap outside strings and a fault inside them.
    data[breaks], data[ends] = ord("\t"), LINE_FEED
    return data.tobytes(), line + np.searchsorted(breaks, starts)


def _pieces(source: str, text: bytes, lines: Positions, format: str, notes: Sequence[str] = ()) -> Iterator[Piece]:
    bounds = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == LINE_FEED) + 1)
    for first in range(0, len(lines), _MOST_ROWS):
        last = min(first + _MOST_ROWS, len(lines))
        part = text[bounds[first] : bounds[last]]
        yield Piece(len(part), partial(json_rows.parse, source, part, lines[first:last], {"format": format}, notes))
        notes = ()


def _at_least(head: bytes, blocks: Iterator[bytes], size: int) -> bytes:
    grown = bytearray(head)
    while len(grown) < size and (block := next(blocks, None)) is not None:
        grown += block
    return bytes(grown)


def _check_length(source: str, record: bytes, line: int) -> None:
    if len(record) >= MAX_RECORD_BYTES:
        raise DataError(f"{source}, line {line}: the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MB.")


def _unclosed(source: str, line: int) -> DataError:
    return DataError(f"{source} is cut off or not valid JSON: from line {line}, a bracket or quote is never closed.")


def _listed(keys: list[str]) -> str:
    return ", ".join(json.dumps(key[:80]) for key in keys[:8]) + (" and more" if len(keys) > 8 else "")
