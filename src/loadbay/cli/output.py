"""Results as text or JSON on standard output, and messages on standard error."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any, TextIO

from loadbay.core.plain import Data, plain
from loadbay.core.secrets import redact

# Control codes, marks that reorder text, and the stray bytes of a file's name.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# One long value should not push the other rows' columns off the screen.
_WIDEST_PADDING = 60


def as_data(rows: Iterable[Sequence[object]]) -> list[list[object]]:
    return [[Data(value) if isinstance(value, str) else value for value in row] for row in rows]


def printable(text: str) -> str:
    """Without secrets, and with nothing that a terminal would take as a command."""
    masked = text if isinstance(text, Data) else redact(text)
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), masked)


def say(text: str) -> None:
    _write(sys.stdout, printable(text))


def tell(text: str) -> None:
    _write(sys.stderr, printable(text))


def say_json(value: object, *, indent: int | None = 2) -> None:
    _write(sys.stdout, json.dumps(plain(value), indent=indent))


def say_json_list(values: Iterable[object]) -> None:
    """One item to a line, as they come."""
    opening = "["
    for value in values:
        sys.stdout.write(f"{opening}\n  {json.dumps(plain(value))}")
        opening = ","
    _write(sys.stdout, "[]" if opening == "[" else "\n]")


def say_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In UTF-8, as they come. Only a terminal gets control codes escaped."""
    # The first row is asked for before anything is printed, since that may fail.
    rest = iter(rows)
    lines = chain([columns], list(islice(rest, 1)), rest)
    while some := list(islice(lines, 1000)):
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(some)
        sys.stdout.buffer.write((printable(text.getvalue()) if sys.stdout.isatty() else text.getvalue()).encode())
    sys.stdout.buffer.flush()


def say_table(columns: Sequence[str], rows: Iterable[Sequence[object]], null: str = "") -> None:
    cells = [[null if value is None else _cell(value) for value in row] for row in (columns, *rows)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    _write(sys.stdout, "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def say_outline(values: Mapping[str, Any], indent: str = "") -> None:
    for key, value in values.items():
        if isinstance(value, list) and value:
            say(f"{indent}{key}:")
            for item in value:
                say(f"{indent}  {_cell(item)}")
        elif value is not None:
            say(f"{indent}{key}: {_cell(value)}")


def local_time(moment: datetime | None) -> str | None:
    return None if moment is None else f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def _cell(value: object) -> str:
    if type(value) is int:
        return str(value)
    shown = plain(value)
    return printable(shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)).replace("\n", "\\n")


def _write(stream: TextIO, text: str) -> None:
    # One write, so that the lines of two threads do not mix, and in letters that the stream has.
    encoding = stream.encoding or "utf-8"
    stream.write(f"{text}\n".encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()
