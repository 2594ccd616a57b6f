"""Writes a delivery's rejected rows under their header, as a file that its load reads once they are fixed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from loadbay.core.errors import DefinitionError
from loadbay.core.steps import Reject
from loadbay.definitions.files import FileFormat
from loadbay.formats.chunks import Chunk

_TEXT_NAME = re.compile(r"\.(csv|tsv|txt|dat|json|jsonl|ndjson)$", re.IGNORECASE)
# A cell that a spreadsheet may run, whichever separator it assumes. A signed number is none.
_FORMULA = re.compile(r'(?:^|[,;\t|\r\n])[" ]*(?:[=@]|[-+](?![\d.]*"?(?:$|[,;\t|\r\n])))')


@dataclass(frozen=True)
class Exported:
    # The name to deliver it under, which has the parts that the load captures.
    file: str
    # None if it was not written.
    path: str | None
    rows: int
    note: str | None = None


def header_of(chunk: Chunk, format: FileFormat) -> str | None:
    """A sheet's rows are kept as plain CSV, which serves unless the load reads text in another way."""
    if chunk.header is not None or "sheet" not in chunk.dialect:
        return chunk.header
    marks = (format.delimiter or ",", format.decimal or ".", format.thousands or ",", format.quote, format.escape)
    if marks != (",", ".", ",", '"', None):
        return None
    names = [] if chunk.dialect.get("header") is False else chunk.rows.schema.names
    return ",".join('"' + name.replace('"', '""') + '"' for name in names)


def export(rejects: Iterable[Reject], format: FileFormat, name: str, path: Path) -> Exported:
    """The rejects are those of one file or archive member, and the first has their header."""
    rest = iter(rejects)
    first = next(rest)
    if first.header is None:
        return Exported(name, None, 0, "Its rows have no text that this load would read alike. See them with --csv.")
    # The rows must stay as they are to load again, so a formula is made harmless by a name that opens in an editor.
    guarded = path.with_name(f"{path.name}.txt")
    if taken := next((each for each in (path, guarded) if each.exists()), None):
        raise DefinitionError(f"{taken} exists, and may hold your fixes. Choose another folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    end, rows, has_formula, is_masked = format.line_end or "\n", 0, bool(_FORMULA.search(first.header)), False
    # A byte-order mark overrides the load's `encoding`.
    with guarded.open("x", encoding="utf-8-sig" if format.encoding else "utf-8", newline="") as file:
        file.write(f"skipped{end}" * (format.skip or 0) + (first.header and first.header + end))
        for reject in chain([first], rest):
            file.write(reject.text + end)
            rows += 1
            has_formula = has_formula or bool(_FORMULA.search(reject.text))
            is_masked = is_masked or "***" in reject.text
        file.write(f"skipped{end}" * (format.skip_footer or 0))
    notes = ["A cell could run as a formula: edit it as text, not in a spreadsheet."] * has_formula
    notes += ["*** may stand for a value that is spelled like a secret: take it from the original."] * is_masked
    if not has_formula and _TEXT_NAME.search(path.name):
        guarded = guarded.rename(path)
    return Exported(name, str(guarded), rows, " ".join(notes) or None)
