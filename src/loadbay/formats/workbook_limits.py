"""Refuses an XLSX file that is small on disk and huge in memory, before the library would end the process over it."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from loadbay.core.errors import DataError
from loadbay.formats.chunks import MAX_CELLS, MAX_SHEET_TEXT_BYTES

_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")
_STRING_USE = re.compile(rb"""t=["']s["'][^<>]*>\s*<[\w:]*v>(\d{1,10})<""")
_STRING_END = re.compile(rb"</(?:\w+:)?si>")
_LONGEST_TAG = 1024


def check(source: str, parts: Mapping[str, Iterator[bytes]]) -> None:
    """The library stores every cell between a sheet's corners, each with its own copy of a shared string."""
    shared = [name for name in parts if name.lower().endswith("sharedstrings.xml")]
    lengths = np.array([*(length for name in shared for length in _string_lengths(parts[name])), 0])
    for name in parts.keys() - shared:
        rows = width = text = 0
        for xml in _whole_tags(parts[name], b"<c "):
            if cells := _FILLED_CELL.findall(xml):
                letters, numbers = zip(*cells, strict=True)
                rows, width = max(rows, *map(int, numbers)), max(width, *map(_column_number, set(letters)))
            text += int(lengths.take(np.fromiter(map(int, _STRING_USE.findall(xml)), np.int64), mode="clip").sum())
            if rows * width > MAX_CELLS:
                spans = f"{source} spans {rows:,} rows by {width:,} columns"
                raise DataError(f"{spans}, and the limit is {MAX_CELLS:,} cells. Save it as CSV.")
            if text > MAX_SHEET_TEXT_BYTES:
                raise DataError(f"{source} has more text than the limit of {MAX_SHEET_TEXT_BYTES >> 30} GB on a sheet.")


def _string_lengths(blocks: Iterator[bytes]) -> list[int]:
    lengths = [0]
    for xml in _whole_tags(blocks, b"<"):
        first, *others = map(len, _STRING_END.split(xml))
        lengths[-1] += first
        lengths += others
    return lengths


def _whole_tags(blocks: Iterator[bytes], opening: bytes) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        xml = rest + block
        cut = xml.rfind(opening, -_LONGEST_TAG)
        xml, rest = (xml, b"") if cut < 0 else (xml[:cut], xml[cut:])
        yield xml
    yield rest


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters.upper())))
