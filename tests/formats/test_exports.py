"""Files as databases, spreadsheets and old programs write them."""

import zipfile
from decimal import Decimal

import pytest

from loadbay.core.errors import DataError
from loadbay.definitions.files import FileFormat
from loadbay.formats.delimited import DelimitedReader
from tests.formats.loading import Loaded
from tests.formats.test_margins import read
from tests.formats.test_workbooks import xlsx
from tests.support import loadbay, query

HEADER, ROWS = "item,weight,price\n", "Bolt,1.5,2\nNut,2,3\n"


@pytest.mark.parametrize(
    "line", [",kg,EUR", ",[kg],(EUR/t)", "Unit,kg,€", ",kg,", "----,------,--", "----+---+---", ",kg,EUR\n---,---,---"]
)
@pytest.mark.parametrize("format", [{}, {"skip": 0}])
def test_units_and_rules_under_the_header_are_skipped_and_reported(line, format):
    reader, text = DelimitedReader(FileFormat(**format)), f"{HEADER}{line}\n{ROWS}"
    assert read(HEADER + ROWS, reader) == read(text, reader)
    [piece] = reader.pieces(iter([text.encode()]), "f.csv")
    assert piece.parse().notes == [f"f.csv: skipped under the header: {each}" for each in line.splitlines()]
    assert list(piece.parse().lines()) == [3 + line.count("\n"), 4 + line.count("\n")]


def test_units_in_a_workbook_leave_its_numbers_typed(tmp_path):
    loaded = Loaded(tmp_path, "f.xlsx", xlsx(S=[["item", "weight"], [None, "kg"], ["Bolt", 1.5], ["Nut", 2]]))
    assert loaded.rows == [("Bolt", Decimal("1.5")), ("Nut", 2)]


@pytest.mark.parametrize(
    "text",
    [
        "unit,currency\nkg,EUR\ng,USD\n",
        "unit,qty\nkg,\ng,5\nt,6\n",
        HEADER + "-,-,-\n" + ROWS,
        HEADER + "Washer,kg,3\n" + ROWS,
        HEADER + ROWS + ",7,9\n",
        HEADER + ROWS + ",Total,9\n",
    ],
)
def test_rows_that_resemble_units_or_totals_stay_rows(text):
    assert read(text) == [line.split(",") for line in text.splitlines()]


@pytest.mark.parametrize("end", ["Gesamtergebnis,3.5,5\n", ",Total,5\n", "\x1a", "\ufeff" + HEADER])
def test_what_exporters_add_at_the_end_is_no_row(end):
    assert read(HEADER + ROWS + end) == read(HEADER + ROWS)


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("Account;12345\nPeriod;March\n\nitem;qty\nBolt;1\nNut;2\n", "skip"),
        ("Report,Customers\n\nname,city\nAnn,Paris\nBob,Rome\n", "skip"),
        ("item,qty\nBolt,1\nNut,2\n\nshop,staff\nNorth,4\nSouth,5\n", "skip"),
        ("item,North,,South,\n,qty,price,qty,price\nBolt,1,2,3,4\nNut,2,3,4,5\n", "skip"),
        (HEADER + ",grains,florins\n" + ROWS, "skip"),
        (HEADER + ROWS + ",3.5,5\n", "skip_footer"),
        (HEADER + ROWS + "TRAILER,2,\n", "skip_footer"),
    ],
)
def test_a_doubtful_line_fails_the_file_until_the_setting_decides(text, setting):
    with pytest.raises(DataError, match=f"`{setting}`"):
        read(text)
    assert len(read(text, **{setting: 0})) == len(text.split())


def test_a_stray_separator_is_a_bad_row_where_every_row_ends_with_one():
    with pytest.raises(DataError, match="5 fields"):
        read("id,name,city\n1,Ann,Paris,\n2,Bob, Jr,Rome,\n3,Cy,Oslo,\n")


@pytest.mark.parametrize(
    ("delimiter", "values", "expected"),
    [
        (";", ["192.168.100.200", "172.116.100.100"], None),
        ("\t", ["1.234", "12"], None),
        ("|", ["1.234", "12"], None),
        ("\t", ["1.234", "12.5"], [Decimal("1.234"), Decimal("12.5")]),
        (";", ["1.200.300", "83.000.000"], [1_200_300, 83_000_000]),
    ],
)
def test_points_that_may_mean_two_things_stay_text(tmp_path, delimiter, values, expected):
    text = "".join(f"{key}{delimiter}{value}\n" for key, value in zip("kab", ["v", *values], strict=True))
    assert [value for _, value in Loaded(tmp_path, "f.csv", text).rows] == (expected or values)


def test_copy_picks_a_member_and_a_sheet_by_its_flags(tmp_path):
    with zipfile.ZipFile(tmp_path / "f.zip", "w") as archive:
        archive.writestr("readme.txt", "Hello\nto all\n")
        archive.writestr("out/stock.xlsx", xlsx(North=[["id", "qty"], [1, 2]], South=[["id", "qty"], [3, 4]]))
    url = f"sqlite:///{tmp_path}/t.db"
    copy = ("copy", "f.zip", f"t@{url}", "--member", "*.xlsx")
    assert "`sheet`" in loadbay(*copy, cwd=tmp_path).stderr
    assert loadbay(*copy, "--sheet", "south", cwd=tmp_path).returncode == 0
    assert query(url, "select * from t") == [(3, 4)]
