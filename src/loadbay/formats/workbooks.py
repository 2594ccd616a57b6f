"""Reads one sheet of an Excel workbook. The library holds the whole sheet in memory."""

from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.buffers import Positions, to_mask
from loadbay.core.errors import DataError, DefinitionError
from loadbay.definitions.files import FileFormat
from loadbay.formats import margins
from loadbay.formats.chunks import Chunk, Piece, check_width, mark_for, numbered_chunk

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

XLS_MARK = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
XLSX_PART = "xl/workbook.xml"
_EDGE_ROWS, _NOTE_ROWS, _PIECE_CELLS = 100, 20, 200_000
# Rows of cells, as the library's Python values.
Grid = np.ndarray[Any, np.dtype[np.object_]]


def pieces(file: BinaryIO, source: str, format: FileFormat) -> Iterator[Piece]:
    if (sheet := _open_sheet(file, source, format.sheet)) is None or sheet.start is None:
        return
    check_width(source, sheet.width)
    grid: Grid = np.array(sheet.to_python(preserve_errors=True, empty_as_none=True), object)
    grid[grid == ""] = None
    lines = np.arange(len(grid)) + sheet.start[0] + 1
    is_filled = np.not_equal(grid, None)  # type: ignore[call-overload]
    kept = is_filled.any(axis=1) & (lines > (format.skip or 0))
    if not kept.any():
        return
    first, last = np.flatnonzero(kept)[[0, -1]]
    grid, lines = grid[first : last + 1, is_filled[kept].any(axis=0)], lines[first : last + 1]

    top = _cells(grid[:_EDGE_ROWS])
    header = margins.find_header(source, top) if format.skip is None and format.header is None else 0
    start = 0 if format.header is False else header + 1 + margins.count_subheader(top[header + 1 :])
    filled = np.flatnonzero(kept[first : last + 1])
    filled = filled[filled >= start]
    end = _end(source, grid, filled, margins.Body.of(top[start:]), format.skip_footer)
    notes = [f"{source}: skipped above the header: {text}" for text in _remarks(top[:header])]
    notes += [f"{source}: skipped under the header: {text}" for text in _remarks(top[header + 1 : start])]
    notes += [f"{source}: skipped below the table: {text}" for text in _remarks(_cells(grid[end:][:_EDGE_ROWS]))]
    rows = filled[filled < end]
    names = top[header] if start else [""] * grid.shape[1]
    if start and len(names) > 1:
        rows = rows[(grid[rows] != grid[header]).any(axis=1)]
    if skipped := max(end - start, 0) - len(rows):
        notes.append(f"{source}: skipped {skipped} row{'s' * (skipped != 1)}, blank or repeating the header.")
    used = np.not_equal(grid[rows], None).any(axis=0) | [bool(name.strip()) for name in names]  # type: ignore[call-overload]
    names = [name for name, is_used in zip(names, used, strict=True) if is_used]
    dialect = {"format": "excel", "sheet": sheet.name, "header": bool(start), "skip": int(lines[header]) - 1}
    step = _PIECE_CELLS // max(len(names), 1)
    for at in range(0, max(len(rows), 1), step):
        part = rows[at : at + step]
        cells = grid[part][:, used]
        yield Piece(cells.size * 16, partial(_chunk, source, names, cells, lines[part], dialect, [] if at else notes))


def _open_sheet(file: BinaryIO, source: str, wanted: str | None) -> "CalamineSheet | None":
    try:
        import python_calamine as calamine
    except ImportError:
        raise DefinitionError(f"{source} is a workbook. To read it: pip install 'loadbay[excel]'") from None
    try:
        file.seek(0)
        return _chosen_sheet(calamine.CalamineWorkbook.from_filelike(file), source, wanted)
    except calamine.PasswordError:
        raise DataError(f"{source} is encrypted. Save it without a password.") from None
    except BaseException as error:
        # Some damage makes the library panic, which is no `Exception` and has no name to import.
        if isinstance(error, calamine.CalamineError) or type(error).__name__ == "PanicException":
            raise DataError(f"{source} is damaged or encrypted, and cannot be read as a workbook: {error}") from None
        raise


def _chosen_sheet(book: "CalamineWorkbook", source: str, wanted: str | None) -> "CalamineSheet | None":
    """Without a name, it is the only visible sheet with cells, or the only one with more than a column of notes."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    listed = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        names = [sheet.name for sheet in listed]
        if found := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
            return load(wanted if wanted in found else found[0])
        raise DataError(f'{source} has no sheet "{wanted}". Set `sheet` to one of {_listed(names)}.')
    visible = [sheet.name for sheet in listed if sheet.visible == SheetVisibleEnum.Visible]
    tables: list[CalamineSheet] = []
    notes: list[CalamineSheet] = []
    for sheet in map(load, visible):
        if sheet.start is not None:
            (tables if sheet.width > 1 or sheet.height > _NOTE_ROWS else notes).append(sheet)
        if len(tables) > 1:
            break
    if len(tables or notes) > 1:
        raise DataError(f"{source} has several sheets with data. Set `sheet` to one of {_listed(visible)}.")
    return next(iter(tables or notes), None)


def _end(source: str, grid: Grid, filled: Positions, body: margins.Body, skip_footer: int | None) -> int:
    """Return the place of the first row below the table."""
    if not len(filled) or skip_footer == 0:
        return len(grid)
    if skip_footer is not None:
        return int(filled[max(len(filled) - skip_footer, 0)])
    return len(grid) - margins.count_footer(source, _cells(grid[max(filled[0], len(grid) - _EDGE_ROWS) :]), body)


def _chunk(
    source: str, names: list[str], grid: Grid, lines: Positions, dialect: dict[str, Any], notes: list[str]
) -> Chunk:
    columns = [_column(cells) for cells in grid.T]
    fields = [pa.field(name, pa.string(), metadata=mark) for name, (_, mark) in zip(names, columns, strict=True)]
    rows = pa.RecordBatch.from_arrays([values for values, _ in columns], schema=pa.schema(fields))
    return Chunk(source, rows, lambda: lines, numbered_chunk(source, rows, 1, dialect).texts, dialect, notes=notes)


def _column(cells: Grid) -> tuple[pa.Array, dict[bytes, bytes]]:
    """Return the cells as text, and the mark for their field."""
    sorts, values = np.fromiter(map(id, map(type, cells)), np.int64, len(cells)), pa.nulls(len(cells), pa.string())
    present = set(map(type, cells)) - {type(None)}
    for sort in present:
        is_own = sorts == id(sort)
        values = pc.replace_with_mask(values, is_own, _texts(cells[is_own], sort))
    others = present & {bool, date, datetime, time}
    return values, mark_for(
        texts=bool(present - others - {int, float}), numbers=bool(present & {int, float}), others=bool(others)
    )


def _texts(cells: Grid, sort: type) -> pa.Array:
    if sort is float:
        return _numbers(cells.astype(np.float64))
    if sort in (str, int, bool, date):
        return pa.array(cells).cast(pa.string())
    # What is left after these is an error, such as #N/A.
    spell: Callable[[Any], str] = (
        str if sort in (datetime, time) else _hours if sort is timedelta else attrgetter("value")
    )
    return pa.array(list(map(spell, cells)), pa.string())


def _numbers(numbers: "np.typing.NDArray[np.float64]") -> pa.Array:
    """Whole numbers keep every digit. The others keep the 15 that Excel shows, so 0.1 + 0.2 is 0.3."""
    is_whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) <= 2**53)
    wholes = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
    texts = pc.if_else(is_whole, wholes, pa.array(numbers).cast(pa.string()))
    is_long = ~is_whole & to_mask(pc.greater(pc.binary_length(texts), 15))
    rounded = pa.array(list(map("{:.15g}".format, numbers[is_long].tolist())), pa.string())
    return pc.replace_with_mask(texts, is_long, rounded)


def _hours(span: timedelta) -> str:
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' * (span.days < 0)}{hours:02}{str(rest)[1:]}"


def _cells(grid: Grid) -> list[list[str]]:
    texts = _column(grid.ravel())[0].fill_null("").to_numpy(zero_copy_only=False)
    return list(texts.reshape(grid.shape).tolist())


def _remarks(rows: list[list[str]]) -> list[str]:
    return [", ".join(filter(None, row))[:200] for row in rows if any(row)]


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:20]) + (" and more" if len(names) > 20 else "")
