"""Tells a table from the titles above it and the notes below it, in text files and workbooks alike.

Nothing is skipped that could be a row. What stays in doubt is read as one, and rejected if it does not fit.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from loadbay.core.errors import DataError

Cells = Sequence[str]

_KINDS = {
    "year": re.compile(r"(19|20)\d\d"),
    "whole": re.compile(r"[-+]?\d+"),
    "date": re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}([T ]\d.*)?"),
    "decimal": re.compile(r"[-+]?[\d.,' \xa0]*\d([eE][-+]?\d+)?"),
    "time": re.compile(r"\d\d?:\d\d:\d\d"),
    "boolean": re.compile(r"true|false", re.IGNORECASE),
    "address": re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+|https?://\S+"),
}
_RULE = re.compile(r"[-_=*~]{3,}")
_NOTE = re.compile(
    r"[#*]+ |©|\(?\d+ (rows?|records?|lines)(\)|\.|$| [a-z]+ed\b| total)"
    r"|(notes?|sources?|quelle|stand|hinweis|rows|records|count|total|generated|exported|created|printed)\s*:"
    r"|(generated|exported|created|printed|downloaded) (on|at|by|from)\b|end of (file|report|data|export)"
    r"|copyright (©|\(c|\d)|total (rows|records)\b|(row|record) count|page \d+( of \d+|/\d+)?$",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"((grand )?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|gesamt(summe|ergebnis)?):?", re.IGNORECASE
)
_TRAILER = re.compile(r"EOF|TRAILER")
_UNDERLINE = re.compile(r"[-=+:]*[-=][-=+:]*")
_UNIT = re.compile(
    r"[\[(]?(in )?(([kmµc]?[gml]|t|lbs?|oz|ft|mi|in|m?s|sec|min|h|days?|years?|[km]?wh?|[hk]?pa|bar|v|°[cf]?|ppm"
    r"|pcs|pieces|units?|stk|stück|einheit|[%‰€$£¥]|[kmt]?(eur|usd|gbp|chf)|jpy|cny|cad|aud|sek|nok|dkk|pln|czk|inr"
    r"|[ymdh]{2,4}([-./: ][ymdhs]{2,4}){1,5})[²³23]?\.?(/(?=.)|(?=[\])]?$))){1,3}[\])]?",
    re.IGNORECASE,
)
# What a title has and the name of a column seldom does.
_TITLE = re.compile(r"^#|:|\d{4}|(\S+ +){3}\S|\b(report|export|list|table|overview|summary|bericht)\b", re.IGNORECASE)
_MISSING = frozenset(["-", "--", "?", "n/a", "na", "nan", "null", "none", "unknown", "#n/a", "\\n"])
# How many of a table's last records are searched for a footer.
FOOTER_RECORDS = 50
_BODY_CELLS = 2000


@dataclass(frozen=True)
class Body:
    """What the rows under the header are like."""

    # For each column: the kind of most of its values, "" where it has none, and whether it is always filled.
    kinds: tuple[str, ...]
    filled: tuple[bool, ...]

    @classmethod
    def of(cls, rows: Sequence[Cells]) -> "Body":
        rows = [row for row in rows if _count(row) > 1] or rows
        rows = rows[: max(_BODY_CELLS // max([1, *map(len, rows)]), 10)]
        columns = [[_kind(row[at]) if at < len(row) else "" for row in rows] for at in range(_usual_width(rows))]
        kinds = (Counter(filter(None, column)).most_common(1) or [("", 0)] for column in columns)
        return cls(tuple(kind[0][0] for kind in kinds), tuple(all(column[:-1] or column) for column in columns))

    @property
    def starts_typed(self) -> bool:
        return bool(self.kinds) and self.kinds[0] not in ("", "text")

    def resembles(self, row: Cells) -> list[bool]:
        """For each filled cell over a column of numbers or dates: whether it is of that column's sort."""
        pairs = zip(row, self.kinds, strict=False)
        typed = ((cell, kind) for cell, kind in pairs if kind not in ("", "text") and not _is_missing(cell))
        return [_sort(_kind(cell)) == _sort(kind) for cell, kind in typed if cell.strip()]

    def is_named_by(self, row: Cells) -> bool:
        """Whether it has words, and only words, over the columns of numbers or dates."""
        likeness = self.resembles(row)
        return bool(likeness) and not any(likeness)


def find_header(source: str, rows: Sequence[Cells]) -> int:
    """Return the place of the header among a file's first records, of which at least one is filled."""
    width = _usual_width(rows)
    filled = [place for place, row in enumerate(rows) if _count(row)]
    at = next((n for n, place in enumerate(filled) if not _is_title(rows, place, width)), 0)
    titles, below = [rows[place] for place in filled[:at]], [rows[place] for place in filled[at + 1 :]]
    while len(below) > 1 and _continues_header(rows[filled[at]], below):
        at, below = at + 1, below[1:]
    below = below[count_subheader(below) :]
    place, body = filled[at], Body.of(below)
    header = rows[place]
    if _is_data(header, below, body):
        raise DataError(
            f"{source}: its first row ({', '.join(header)[:80]}) looks like data, not like column names. "
            "Set `header` to false or true, and `skip` to the number of lines above the table."
            + (" If the table has one column, set `delimiter` to a character that it lacks." if titles else "")
        )
    top = " ".join(titles[0]).strip() if titles else ""
    is_apart = " " in top and not _count(rows[place - 1])
    # Over nothing but text, "name" above "Smith, John" is as likely the header of one column.
    is_bare = bool(titles) and not (is_apart or body.resembles(header) or _TITLE.search(top))
    if is_bare or _is_table(titles) or _hides_header(rows[place:], below, width) or _starts_again(rows[place:]):
        raise DataError(
            f"{source}: it is unclear which line holds the column names. Set `skip` to the number of lines above "
            "them, which may be 0. If the table has one column, also set `delimiter` to a character that it lacks."
        )
    return place


def may_be_subheader(row: Cells) -> bool:
    """A quick look at the first row: whether it is nothing but dashes and units."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return bool(cells) and all(_UNDERLINE.fullmatch(cell) or _UNIT.fullmatch(cell) for cell in cells)


def count_subheader(below: Sequence[Cells]) -> int:
    """Return how many of the records under the header underline it or give the units of its numbers."""
    if not below or not may_be_subheader(below[0]):
        return 0
    cells = [cell.strip() for cell in below[0] if cell.strip()]
    # One or two dashes may stand for a missing value.
    is_rule = all(map(_UNDERLINE.fullmatch, cells)) and any(map(_RULE.search, cells))
    is_units = any(map(_UNIT.fullmatch, cells)) and Body.of(below[1:]).is_named_by(below[0])
    return 1 + count_subheader(below[1:]) if is_rule or is_units else 0


def may_end_footer(row: Cells) -> bool:
    """A quick look at the last record, which spares most files the search."""
    text = row[0].strip()
    return _used(row) < 2 or not text or bool(_TOTAL.fullmatch(text) or _TRAILER.fullmatch(text) or _NOTE.match(text))


def count_footer(source: str, rows: Sequence[Cells], body: Body) -> int:
    """Return how many of a table's last records are notes, totals or blank."""
    if len(body.kinds) < 2:
        return 0
    footer = 0
    for at in reversed(range(len(rows))):
        row = rows[at]
        if not _count(row):
            continue
        if _is_remark(row, rows[:at], body) or (_used(row) == 1 and _opens_footer(row, rows[:at], body)):
            footer = len(rows) - at
        elif _may_sum_up(row, rows[:at], body):
            raise DataError(
                f"{source}: its last row ({', '.join(row)[:80]}) may be a total or a count of the others. "
                "Set `skip_footer` to the number of lines to drop at the end, which may be 0."
            )
        elif _used(row) > 1 or _kind(row[0]) != "text" or not _may_continue_note(row, body):
            break
    return footer


def _opens_footer(row: Cells, above: Sequence[Cells], body: Body) -> bool:
    text, is_short = row[0].strip(), len(row) < len(body.kinds)
    words = sum(word.strip(".,:;()").isalpha() for word in text.split())
    if _RULE.fullmatch(text):
        return True
    if _kind(text) != "text":
        return False
    # Where other rows have nothing but their first value too, so may the last.
    is_odd = is_short or any(body.filled[1:])
    if _NOTE.match(text):
        return is_short or body.starts_typed or (is_odd and (text[0] not in "#*" or words > 3))
    gaps = [not _count(other) for other in above]
    is_apart = bool(gaps) and gaps[-1] and sum(gaps) * 3 <= len(gaps) + 3
    if body.starts_typed:
        return words > 0 if is_apart else is_odd and not is_short and words > 1
    return is_apart and is_odd and (words > 6 or (words > 2 and text.endswith(".") and is_short))


def _may_continue_note(row: Cells, body: Body) -> bool:
    return body.starts_typed or len(row) < len(body.kinds) or len(row[0].split()) > 4


def _is_remark(row: Cells, above: Sequence[Cells], body: Body) -> bool:
    """Whether it is a total or a note in several cells, which cannot pass for a row."""
    text = row[0].strip()
    if _TOTAL.fullmatch(next(filter(None, map(str.strip, row)))):
        # Among names, "Total" may be a company.
        return (bool(text) and body.starts_typed) or any(_adds_up(row, above, at) for at in range(1, len(row)))
    lacking = any(filled and not cell.strip() for cell, filled in zip(row, body.filled, strict=False))
    is_note = bool(_NOTE.match(text)) and (" " in text or text.endswith(":"))
    return is_note and (len(row) < len(body.kinds) or (lacking and body.starts_typed))


def _may_sum_up(row: Cells, above: Sequence[Cells], body: Body) -> bool:
    """Whether it is a total without a label, or a record that counts the others. Either could be a row, too."""
    numbers = [at for at, cell in enumerate(row) if _sort(_kind(cell)) == "number"]
    if _TRAILER.fullmatch(row[0].strip()):
        return len(numbers) == _count(row) - 1 > 0
    is_bare = not row[0].strip() and body.filled[0] and len(numbers) == _count(row)
    return is_bare and any(_adds_up(row, above, at) for at in numbers)


def _adds_up(row: Cells, above: Sequence[Cells], at: int) -> bool:
    """Whether the cell is the sum of its column, or exceeds it where only the column's end is at hand."""
    cells = [other[at] for other in above if at < len(other) and _sort(_kind(other[at])) == "number"]
    for marks in ({ord(","): None}, {ord("."): None, ord(","): "."}) if len(cells) > 1 else ():
        with suppress(ArithmeticError):
            total, *values = (Decimal(re.sub(r"['\s]", "", cell).translate(marks)) for cell in (row[at], *cells))
            is_larger = len(above) >= FOOTER_RECORDS * 0.8 and total > sum(map(abs, values))
            if any(values) and (total == sum(values) or is_larger):
                return True
    return False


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
    is_apart = not _count(rows[place + 1]) and bool(_TITLE.search(" ".join(row)))
    return is_apart or row[0].strip().endswith(":") or row[0].startswith("#")


def _continues_header(header: Cells, below: Sequence[Cells]) -> bool:
    """Statistics offices put units or periods in a second header line. Both leave the labels' column blank."""
    if header[0].strip() or below[0][0].strip():
        return False
    body = Body.of(below[1:])
    likeness = body.resembles(below[0])
    return len(likeness) == _count(below[0]) and not any(likeness) and body.filled[0]


def _is_table(titles: Sequence[Cells]) -> bool:
    """Whether the lines above the header hold rows of their own."""
    wide = [row for row in titles if _count(row) > 1]
    if any(_kind(row[0]) not in ("", "text") for row in wide):
        return True
    columns = [{_sort(_kind(cell)) for cell in column} for column in zip(*wide[1:], strict=False)]
    return len(wide) > 2 and {"number"} in columns


def _hides_header(rows: Sequence[Cells], below: Sequence[Cells], width: int) -> bool:
    """Whether the real names may stand under the first of these rows."""
    if width == 1:
        text = rows[0][0]
        is_apart = len(rows) > 1 and not _count(rows[1]) and " " in text.strip()
        return bool(below and ((is_apart and _TITLE.search(text)) or re.match(r"#.*: ", text)))
    if len(below) < 3 or below[0] == rows[0] or re.search(r"\d", "".join(below[0])):
        return False
    body = Body.of(below[1:])
    likeness = body.resembles(below[0])
    is_full = _count(below[0]) >= width and len(set(below[0])) >= width
    # A label that spans both lines of a header stands in the first.
    is_second = not below[0][0].strip() and body.filled[0] and len(set(filter(None, below[0]))) > 1
    return len(likeness) > 1 and not any(likeness) and (is_full or is_second)


def _starts_again(rows: Sequence[Cells]) -> bool:
    """Whether another header follows a blank row: the lines above are then titles as wide as the table, or a table."""
    for at in range(2, len(rows) - 1):
        row = rows[at]
        if _count(rows[at - 1]) or row == rows[0] or not 1 < _count(row) == _used(row) <= _count(rows[at + 1]):
            continue
        body = Body.of(rows[at + 1 :])
        is_titled = at == 2 and not body.resembles(rows[0]) and _TITLE.search(rows[0][0])
        if {_kind(cell) for cell in row} <= {"", "text"} and (is_titled or body.is_named_by(row)):
            return True
    return False


def _is_data(row: Cells, below: Sequence[Cells], body: Body) -> bool:
    if not below:
        return any(_kind(cell) not in ("", "text", "year") for cell in row)
    votes = []
    for at, (cell, kind) in enumerate(zip(row, body.kinds, strict=False)):
        if kind not in ("", "text") and cell.strip():
            # Years head the columns of many a table.
            is_heading = _kind(cell) == "year" and kind != "year" and at > 0
            votes.append(None if _is_missing(cell) else _sort(_kind(cell)) == _sort(kind) and not is_heading)
    if votes:
        return votes.count(True) >= votes.count(False)
    columns = zip(row, *(other for other in below if other != row and len(other) >= len(row)), strict=False)
    return any(name.strip() and values.count(name) > 1 for name, *values in columns)


def _is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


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
