import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.operations.rejects import defused
from tests.loads.files.test_partitions import zipped

LENIENT = {"columns": {"id": "bigint"}, "reject_limit": 5000}


def mend(bay, folder="fixes"):
    exported = bay.project.export_rejects("sales", folder)
    for each in exported:
        bay.put(each.file, Path(each.path).read_bytes().replace(b"two", b"2").replace(b"six", b"6"))
        assert bay.run().rows_rejected == 0
    return exported


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ({}, 'id,n,note\n1,5,a\ntwo,-1.5,"é\nb"\n'.encode()),
        ({}, 'Report\n\nid;n;note\r\n1;5,25;a\r\ntwo;-1,5;"é\nb"\r\n'.encode()),
        ({}, gzip.compress('id,n,note\n1,5,a\ntwo,-1.5,"é\nb"\n'.encode())),
        (
            {"encoding": "cp1252", "skip": 1, "skip_footer": 1, "delimiter": "||"},
            'x\nid||n||note\n1||5||a\ntwo||-1.5||"é\nb"\nend\n'.encode("cp1252"),
        ),
    ],
    ids=["plain", "semicolons", "gzip", "settings"],
)
def test_exported_rows_load_once_they_are_fixed(any_bay, format, content):
    any_bay.define(pattern="${shop}.csv", format=format, **LENIENT)
    any_bay.put("north.csv", content)
    any_bay.run()
    assert [Path(each.path).name for each in mend(any_bay)] == ["north.csv"]
    [(n, *rest)] = any_bay.query("select n, note, shop from sales where id = 2")
    assert (float(n), rest, any_bay.ids()) == (-1.5, ["é\nb", "north"], [1, 2])
    assert any_bay.project.export_rejects("sales", "again") == []


def test_each_member_of_an_archive_is_exported_under_its_own_header(bay):
    bay.define(pattern="*.zip", **LENIENT)
    bay.put("a.zip", zipped(x="id,n\n1,a\ntwo,b\n", y="n;id\nc;3\nd;six\n"))
    bay.run()
    assert len(bay.project.rejects("sales", "a.zip")) == len(mend(bay)) == 2
    assert bay.ids() == [1, 2, 3, 6]


def test_formulas_are_defused_in_the_report_and_survive_the_round_trip(bay):
    bay.define(**LENIENT)
    bay.put("a.csv", "note,id\nx,1\n=1+1,two\n")
    bay.put("aa.csv", "note,id\nx,3\ny,six\n")
    bay.run()
    [row] = csv.DictReader(io.StringIO(bay.command("rejects", "sales", "--csv", "--file", "a.csv").stdout))
    assert (row["line"], row["column"], row["text"]) == ("3", "id", "'=1+1,two")
    assert [Path(each.path).name for each in mend(bay)] == ["a.csv.txt", "aa.csv"]
    assert bay.query("select note from sales where id = 2") == [("=1+1",)]


@settings(derandomize=True)
@given(st.text("'=+-@\t\r1.a", max_size=5))
def test_a_defused_cell_is_no_formula_and_can_be_restored(cell):
    safe = defused(cell)
    assert safe == cell or safe == f"'{cell}"
    assert (safe[1:] if safe.startswith("'") and defused(safe) != safe else safe) == cell
    if safe.startswith(tuple("=+-@\t\r")):
        assert float(safe) == float(cell)


def test_many_rejects_come_whole_and_in_order(bay):
    bay.define(**LENIENT)
    bay.put("a.csv", "id,n\n" + "1,a\ntwo,b\n" * 2500)
    bay.run()
    listed = json.loads(bay.command("rejects", "sales", "--json", "--limit", 2100).stdout)
    assert [reject["line"] for reject in listed] == list(range(803, 5002, 2))
    assert json.loads(bay.command("rejects", "sales", "--json", "--rows", "out").stdout)[0]["rows"] == 2500
    assert "may hold your fixes" in bay.command("rejects", "sales", "--rows", "out").stderr


def test_rows_are_not_exported_where_delivering_them_alone_would_lose_others(bay):
    bay.define(columns={"id": "bigint"})
    bay.put("a.csv", "id,n\n1,a\ntwo,b\n")
    bay.run("ERROR")
    [failed] = bay.project.export_rejects("sales", "fixes")
    assert (failed.path, "whole file" in failed.note) == (None, True)
    bay.define(mode="replace")
    with pytest.raises(DefinitionError, match="would replace the good ones"):
        bay.project.export_rejects("sales", "fixes")


def workbook(*rows):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize("name", ["a.json", "a.xlsx"])
def test_rows_of_json_and_workbooks_load_once_they_are_fixed(bay, name):
    bay.define(pattern=name, reject_limit=2, columns={"id": "bigint", "n": "decimal(9,2)"})
    array = '[{"id": 1, "n": 5.25},\n {"id": "two",\n  "n": -1.5}, {"id": "six", "n": 1}]'
    bay.put(name, array if name == "a.json" else workbook(["id", "n"], [1, 5.25], ["two", -1.5], ["six", 1]))
    bay.run()
    mend(bay)
    assert bay.query("select id, n from sales order by id") == [(1, 5.25), (2, -1.5), (6, 1)]
