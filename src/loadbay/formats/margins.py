"""Tells a table from the titles above it and the notes below it, in text files and workbooks alike.

Nothing is skipped that could be a row. What stays in doubt is read as one, and rejected if it does not fit.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from loadbay.core.errors import DataError

Cells = Sequence[str]

_KINDS = {
    "year": re.compile(r"(19|20)\d\d"),
    "whole": re.compile(r"[-+]?\d+"),
    "date": re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}([T ]\d.*)?"),
    "decimal": re.compile(r"[-+]?[\d.,' \xa0]*\d([eE][-+]?\d+)?"),
}
_RULE = re.compile(r"[-_=*~]{3,}")
_NOTE = re.compile(
    r"[#*©]|\(?\d+ (rows?|records?|lines)\b|(notes?|sources?|quelle|stand|hinweis|rows|records|count|total)\s*:"
    r"|(generated|exported|created|printed|downloaded) (on|at|by|from)\b|end of (file|report|data|export)"
    r"|copyright\b|total (rows|records)|(row|record) count|page \d",
    re.IGNORECASE,
)
TOTAL = r"(grand )?totals?|sum|summe|gesamt(summe)?"
_TOTAL = re.compile(rf"({TOTAL}):?", re.IGNORECASE)


@dataclass(frozen=True)
class Body:
    """What the rows under the header are like."""

    # For each column: the kind of most of its values, "" where it has none, and whether it is always filled.
    kinds: tuple[str, ...]
    filled: tuple[bool, ...]

    @classmethod
    def of(cls, rows: Sequence[Cells]) -> "Body":
        rows = [row for row in rows if _count(row) > 1] or rows
        columns = [[_kind(row[at]) if at < len(row) else "" for row in rows] for at in range(_usual_width(rows))]
        kinds = (Counter(filter(None, column)).most_common(1) or [("", 0)] for column in columns)
        return cls(tuple(kind[0][0] for kind in kinds), tuple(all(column[:-1] or column) for column in columns))

    @property
    def starts_typed(self) -> bool:
        return bool(self.kinds) and self.kinds[0] not in ("", "text")

    def resembles(self, row: Cells) -> list[bool]:
        """For each filled cell over a column of numbers or dates: whether it is of that column's sort."""
        pairs = zip(map(_kind, row), self.kinds, strict=False)
        return [_sort(cell) == _sort(kind) for cell, kind in pairs if cell and kind not in ("", "text")]


def find_header(source: str, rows: Sequence[Cells]) -> int:
    """Return the place of the header among a file's first records, of which at least one is filled."""
    width = _usual_width(rows)
    filled = [place for place, row in enumerate(rows) if _count(row)]
    at = next((n for n, place in enumerate(filled) if not _is_title(rows, place, width)), 0)
    below = [rows[place] for place in filled[at + 1 :]]
    # Statistics offices put units or periods in a second header line. Both leave the labels' column blank.
    while len(below) > 1 and not rows[filled[at]][0].strip() and not below[0][0].strip():
        likeness = Body.of(below[1:]).resembles(below[0])
        if not likeness or any(likeness):
            break
        at, below = at + 1, below[1:]
    if _is_data(rows[filled[at]], Body.of(below or [rows[filled[at]]])):
        raise DataError(
            f"{source}: its first row ({', '.join(rows[filled[at]])[:80]}) looks like data, not like column names. "
            "Set `header` to false or true, and `skip` to the number of lines above the table."
        )
    return filled[at]


def count_footer(rows: Sequence[Cells], body: Body) -> int:
    """Return how many of a table's last records are notes, totals or blank."""
    if len(body.kinds) < 2:
        return 0
    start, footer = len(rows), 0
    while start and (not any(cell.strip() for cell in rows[start - 1][1:]) or _is_remark(rows[start - 1], body)):
        start -= 1
        if _count(rows[start]) and _opens_footer(rows[start], rows[start - 1] if start else None, body):
            footer = len(rows) - start
        elif _count(rows[start]) and _kind(rows[start][0]) != "text":
            break
    return footer


def _opens_footer(row: Cells, above: Cells | None, body: Body) -> bool:
    text = row[0].strip()
    if _RULE.fullmatch(text) or _is_remark(row, body):
        return True
    if _kind(text) != "text":
        return False
    is_short, words = len(row) < len(body.kinds), len(text.split())
    if _NOTE.match(text) and (is_short or body.starts_typed or words > 1):
        return True
    if above is not None and not _count(above):
        return is_short or body.starts_typed or words > 3
    return not is_short and body.starts_typed and words > 1


def _is_remark(row: Cells, body: Body) -> bool:
    """Whether it is a total or a note in several cells, which cannot pass for a row."""
    lacking = any(filled and not cell.strip() for cell, filled in zip(row, body.filled, strict=False))
    is_short = len(row) < len(body.kinds)
    if _TOTAL.fullmatch(row[0].strip()):
        return body.starts_typed or lacking or is_short
    return bool(_NOTE.match(row[0].strip())) and " " in row[0].strip() and (is_short or (lacking and body.starts_typed))


def _is_title(rows: Sequence[Cells], place: int, width: int) -> bool:
    row = rows[place]
    if width > 1 and _used(row) == 1:
        return True
    if _used(row) >= width:
        return False
    # Narrower than the table: a title with separators in it, if a header of the full width follows.
    later = [other for other in rows[place + 1 :] if _count(other)]
    at = next((n for n, other in enumerate(later) if _used(other) >= width), None)
    if at is None or (at > 0 and not all(_count(other) * 2 <= width or len(other) < width for other in later[:at])):
        return False
    likeness = Body.of(later[at + 1 :]).resembles(later[at])
    if likeness:
        return not any(likeness) and _count(later[at]) == width
    return not _count(rows[place + 1]) or row[0].strip().endswith(":") or row[0].startswith("#")


def _is_data(row: Cells, body: Body) -> bool:
    likeness = body.resembles(row)
    kinds = {_kind(cell) for cell in row} - {"", "text"}
    # Years head the columns of many a table.
    return bool(likeness) and all(likeness) and kinds != {"year"}


def _usual_width(rows: Sequence[Cells]) -> int:
    """Return how many columns hold values, among the records that have the most common number of fields."""
    lengths = Counter(len(row) for row in rows if _count(row) > 1) or Counter(len(row) for row in rows if _count(row))
    usual = max(lengths, key=lambda length: (lengths[length], length), default=0)
    return max((_used(row) for row in rows if len(row) == usual), default=0)


def _kind(cell: str) -> str:
    cell = cell.strip()
    return cell and next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(cell)), "text")


def _sort(kind: str) -> str:
    return "number" if kind in ("year", "whole", "decimal") else kind


def _count(row: Cells) -> int:
    return sum(1 for cell in row if cell.strip())


def _used(row: Cells) -> int:
    return next((place + 1 for place in reversed(range(len(row))) if row[place].strip()), 0)
