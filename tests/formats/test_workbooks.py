import io
import json
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
import xlsxwriter
import xlwt

from tests.formats.loading import Loaded

STYLES = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
TABLE = [["id", "name"], [1, "a"], [2, "b"]]


def xlsx(corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        styles = {sort: book.add_format({"num_format": style}) for sort, style in STYLES.items()}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows, corner[0]):
                for c, cell in enumerate(row, corner[1]):
                    if cell == "#N/A":
                        sheet.write_formula(r, c, "=NA()", None, cell)
                    else:
                        sheet.write(r, c, cell, styles.get(type(cell)))
    return file.getvalue()


def xls(**sheets):
    book = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for r, row in enumerate(rows):
            for c, cell in enumerate(row):
                sheet.write(r, c, cell, xlwt.easyxf(num_format_str=STYLES.get(type(cell), "General")))
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("write", [xlsx, xls])
def test_cells_keep_their_values(tmp_path, write):
    day, moment = date(2026, 1, 2), datetime(2026, 1, 2, 10, 30)
    first = [1.0, 0.1 + 0.2, "00501", "12", True, day, moment, time(10, 30), 1.5]
    second = [2.0, 1.234, "10115", "13", False, day, datetime(2026, 1, 3), time(0, 0, 1), "n/a"]
    loaded = Loaded(tmp_path, "f.xls", write(S=[list("abcdefghi"), first, second]), format={"decimal": ","})
    assert loaded.rows == [(1, Decimal("0.3"), *first[2:-1], "1.5"), (2, Decimal("1.234"), *second[2:])]
    assert loaded.types["a"] == "BIGINT"


def test_errors_and_durations_arrive_as_shown(tmp_path):
    rows = [["a", "b"], [1, timedelta(hours=25, minutes=30)], ["#N/A", timedelta(hours=1)]]
    assert Loaded(tmp_path, "f.xlsx", xlsx(S=rows)).rows == [("1", "25:30:00"), ("#N/A", "01:00:00")]


def test_titles_gaps_and_footers_are_skipped(tmp_path):
    rows = [["Stock"], [], ["id", None, "name"], [1, None, "a"], [], [2, None, "b"], [], ["Source: our own count"]]
    loaded = Loaded(tmp_path, "f.xlsx", xlsx((2, 1), S=rows), lineage=True)
    assert [(*row[:2], row[3]) for row in loaded.rows] == [(1, "a", 6), (2, "b", 8)]


def test_skip_and_header_settings_count_the_rows_of_the_sheet(tmp_path):
    format = {"skip": 3, "header": False, "skip_footer": 1}
    assert Loaded(tmp_path, "f.xlsx", xlsx((2, 0), S=TABLE), format=format).rows == [(1, "a")]


def test_a_bad_cell_is_named_by_its_row(tmp_path):
    book = xlsx((4, 0), S=[*TABLE, ["x", "c"], [4, "d"]])
    assert 'line 8, column "id"' in Loaded(tmp_path, "f.xlsx", book, columns={"id": {"type": "bigint"}}).error


def test_several_tables_need_sheet(tmp_path):
    book = xlsx(Jan=TABLE, Feb=TABLE[:2])
    assert 'Set `sheet` to one of "Jan", "Feb"' in Loaded(tmp_path, "a.xlsx", book).error
    assert 'no sheet "Mar"' in Loaded(tmp_path, "b.xlsx", book, format={"sheet": "Mar"}).error
    assert Loaded(tmp_path, "c.xlsx", book, format={"sheet": "feb"}).rows == [(1, "a")]


def test_empty_sheets_and_notes_are_passed_over(tmp_path):
    assert len(Loaded(tmp_path, "f.xlsx", xlsx(Notes=[["Read me"]], Empty=[], Data=TABLE)).rows) == 2


@pytest.mark.parametrize("rows", [[], TABLE[:1]])
def test_a_sheet_without_rows_loads_nothing(tmp_path, rows):
    loaded = Loaded(tmp_path, "f.xlsx", xlsx(S=rows))
    assert (loaded.error, loaded.has_table) == (None, False)


@pytest.mark.parametrize("write", [xlsx, xls])
def test_a_cut_off_workbook_fails(tmp_path, write):
    assert "damaged" in Loaded(tmp_path, "f.xls", write(S=TABLE)[:1500]).error


def test_a_far_corner_is_refused_before_memory_is_taken(tmp_path):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    assert "limit is 50,000,000 cells" in Loaded(tmp_path, "f.xlsx", file.getvalue()).error


def test_one_long_string_in_many_cells_is_refused(tmp_path):
    assert "limit of 2 GB" in Loaded(tmp_path, "f.xlsx", xlsx(S=[["x" * 32_000] * 10] * 7000)).error


def test_a_missing_extra_is_named_and_the_file_waits(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "python_calamine", None)
        loaded = Loaded(tmp_path, "f.xlsx", xlsx(S=TABLE))
    assert "pip install 'loadbay[excel]'" in loaded.error
    assert loaded.project.run().steps[0].rows_inserted == 2


def test_a_published_workbook_gives_its_table(tmp_path, shared_data):
    name, folder = "us_surplus_equipment.xlsx", shared_data / "published"
    listed = json.loads((folder / "expected.json").read_text())
    [expected] = [entry for entry in listed if entry["file"] == name]
    rows = Loaded(tmp_path, name, (folder / name).read_bytes()).rows
    assert (len(rows), len(rows[0])) == (expected["rows"], expected["columns"])
    for cell in expected["cells"]:
        assert str(rows[int(cell["cell"][1:]) - 2][ord(cell["cell"][0]) - ord("A")]) == str(cell["value"]).removesuffix(
            "T00:00:00"
        )
