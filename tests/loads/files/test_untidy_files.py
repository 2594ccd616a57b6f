"""Delimited files as suppliers send them."""

import json
import re
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import loadbay
from loadbay.core.errors import DataError
from loadbay.loads.files import surveys
from tests.support import query


@pytest.fixture
def bay(local_bay):
    return local_bay


def load(bay, *contents, expect="OK", **settings):
    """Loads each in a run of its own, and returns the last step."""
    bay.define(**settings)
    for number, content in enumerate(contents, 1):
        bay.put(f"{len(bay.names())}.csv", content)
        step = bay.run(expect if number == len(contents) else "OK")
    return step


def rows(bay):
    return bay.query("select * from sales")


def types(bay):
    return {name: type for name, type, *_ in bay.query("describe sales")}


def values(bay):
    return [value for (value,) in bay.query("select v from sales")]


def column(*texts, delimiter=";"):
    return f"id{delimiter}v\n" + "".join(f"1{delimiter}{text}\n" for text in texts)


CLEAN = "id,name\n1,Zoë\n2,Bo\n"


@pytest.mark.parametrize(
    ("content", "logged"),
    [
        ("Sales report\n\n" + CLEAN, "skipped above the header: Sales report"),
        ("id,name\n\n1,Zoë\n,\n2,Bo\n\n", "skipped 1 row,"),
        (CLEAN + "Source: ours\n", "skipped below the table: Source: ours"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "delimiter ';'"),
        (CLEAN.replace("\n", ",\n"), ""),
        ("id,name\n1,Zoë,\n2,Bo,\n", ""),
        *((CLEAN.encode(encoding), "") for encoding in ("utf-8-sig", "utf-16")),
        (b"\xfe\xff" + CLEAN.encode("utf-16-be"), ""),
        *((CLEAN.replace("\n", end), "") for end in ("\r\n", "\r")),
        (CLEAN[:-1], ""),
    ],
)
def test_an_untidy_file_gives_the_table_of_the_clean_one(bay, content, logged):
    load(bay, content)
    assert (types(bay), rows(bay)) == ({"id": "BIGINT", "name": "VARCHAR"}, [(1, "Zoë"), (2, "Bo")])
    assert logged in bay.log()


def test_other_bytes_get_a_message_naming_the_encoding(bay):
    assert "`encoding`" in load(bay, CLEAN.encode("cp1252"), expect="ERROR").error


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (column("1,5", "1.234,25"), [Decimal("1.5"), Decimal("1234.25")]),
        (column("1 234,5", "1'000"), [Decimal("1234.5"), 1000]),
        (column('"6,718"', "472", delimiter=","), [6718, 472]),
        (column("03/04/2026", "25/04/2026"), [date(2026, 4, 3), date(2026, 4, 25)]),
        (column("03/04/2026", "4/25/2026"), [date(2026, 3, 4), date(2026, 4, 25)]),
        (column("03.04.2026 9:05"), [datetime(2026, 4, 3, 9, 5)]),
        (column("Mar 25, 2026"), [date(2026, 3, 25)]),
        (column("Ja", "nein"), [True, False]),
        (column("NO", "NO"), ["NO", "NO"]),
        (column("+5", "-3"), [5, -3]),
        (column("NA", "null", "None", '""', ""), ["NA", "null", "None", "", None]),
    ],
)
def test_a_column_is_read_by_its_evidence(bay, content, expected):
    load(bay, content)
    assert values(bay) == expected


@pytest.mark.parametrize(
    ("text", "type", "setting"),
    [("03/04/2026", "date", "date_format"), ("6,718", "decimal(9,3)", "decimal"), ("6.718", "double", "decimal")],
)
def test_an_ambiguous_value_is_text_or_names_the_setting(bay, text, type, setting):
    load(bay, column(text))
    assert values(bay) == [text]
    bay.query(f"drop table sales; create table sales (id bigint, v {type})")
    assert f"Set `{setting}`" in load(bay, column(text, text), expect="ERROR").error
    assert rows(bay) == []


def test_a_feed_is_read_one_way_until_a_file_clearly_differs(bay):
    load(bay, "d;v\n25/03/2026;1,5\n")
    assert "delimiter ';'" in bay.log()
    assert 'dates day first in d; decimal "," in v' in bay.log()
    load(bay, "d;v\n03/04/2026;1.234\n", "d;v\n04/25/2026;2.5\n", "v,d\n1.234,2026-05-06\n")
    days = [date(2026, 3, 25), date(2026, 4, 3), date(2026, 4, 25), date(2026, 5, 6)]
    assert rows(bay) == list(zip(days, map(Decimal, ["1.5", "1234", "2.5", "1.234"]), strict=True))


@pytest.mark.parametrize("code", ["+4930123", "12E3"])
def test_a_code_in_a_later_file_does_not_pass_for_a_number(bay, code):
    assert f'line 3, column "v": "{code}"' in load(bay, column(7), column(8, code), expect="ERROR").error
    assert values(bay) == [7]


def test_a_column_that_has_shown_both_signs_takes_a_plus(bay):
    load(bay, column(7), column("+1", "-2"), column("+3"))
    assert values(bay) == [7, 1, -2, 3]


@pytest.mark.parametrize(
    ("format", "content", "expected"),
    [
        ({"delimiter": "::"}, "id::v\n1::a:b\n", "a:b"),
        ({"encoding": "cp1252"}, column("5 €").encode("cp1252"), "5 €"),
        ({"skip": 2}, "a;b\n1;2\n" + column("x"), "x"),
        ({"skip_footer": 1}, column("x", "y"), "x"),
        ({"header": True}, "1;v\n2;3\n", 3),
        ({"quote": "'"}, column("'a;b'"), "a;b"),
        ({"quote": ""}, column('"a'), '"a'),
        ({"escape": "\\"}, column('"a\\"b"'), 'a"b'),
        ({"line_end": "~"}, "id;v~1;x~", "x"),
        ({"null_values": ["NA"]}, column("NA"), None),
        ({"decimal": ","}, column("1,234"), Decimal("1.234")),
        ({"thousands": "."}, column("1.234"), 1234),
        ({"thousands": "_", "decimal": "."}, column("1_234"), 1234),
        ({"date_format": "%m/%d/%y"}, column("03/04/26"), date(2026, 3, 4)),
        ({"date_format": "dd/MM/yyyy"}, column("03/04/2026"), date(2026, 4, 3)),
    ],
)
def test_each_format_key_is_obeyed(bay, format, content, expected):
    load(bay, content, format=format)
    assert values(bay) == [expected]


def test_without_a_header_the_first_row_is_data(bay):
    load(bay, "1,a\n2,b\n", format={"header": False})
    assert (list(types(bay)), rows(bay)) == (["column_1", "column_2"], [(1, "a"), (2, "b")])


def test_each_type_can_be_declared(bay):
    declared = [
        ("text", "7", "VARCHAR", "7"),
        ("varchar(3)", "abc", "VARCHAR", "abc"),
        ("smallint", "7", "SMALLINT", 7),
        ("integer", "+7", "INTEGER", 7),
        ("bigint", "1.000.000", "BIGINT", 10**6),
        ("decimal(6,3)", "1,5", "DECIMAL(6,3)", Decimal("1.5")),
        ("decimal", "1,2345", "DECIMAL(18,4)", Decimal("1.2345")),
        ("real", "1,5", "FLOAT", 1.5),
        ("double", "1,5", "DOUBLE", 1.5),
        ("boolean", "1", "BOOLEAN", True),
        ("date", "20260304", "DATE", date(2026, 3, 4)),
        ("time", "10:30", "TIME", time(10, 30)),
        ("timestamp", "4.3.2026 10:30", "TIMESTAMP", datetime(2026, 3, 4, 10, 30)),
        ("binary", "ab", "BLOB", b"ab"),
        ({"date_format": "%m/%d/%Y"}, "03/04/2026", "DATE", date(2026, 3, 4)),
        ({"type": "bigint", "null_values": ["-"]}, "-", "BIGINT", None),
        ("timestamptz", "2026-03-04T10:30:00+01:00", "TIMESTAMP WITH TIME ZONE", None),
    ]
    settings, texts, stored, expected = zip(*declared, strict=True)
    names = [f"c{place}" for place in range(len(declared))]
    load(bay, f"{';'.join(names)}\n{';'.join(texts)}\n", columns=dict(zip(names, settings, strict=True)))
    assert tuple(types(bay).values()) == stored
    moment = datetime(2026, 3, 4, 9, 30, tzinfo=UTC).timestamp()
    assert bay.query(f"select * replace (epoch({names[-1]}) as {names[-1]}) from sales") == [(*expected[:-1], moment)]


def test_columns_are_matched_by_name_added_and_widened(any_bay):
    load(any_bay, "id,name\n1,a\n", " NAME ,Id\nb,2\n", "id,city\n3,Rome\n", "id\n4.5\n")
    found = [(float(id), *rest) for id, *rest in any_bay.query("select id, name, city from sales order by id")]
    assert found == [(1, "a", None), (2, "b", None), (3, None, "Rome"), (4.5, None, None)]
    assert "no column in common" in load(any_bay, "x,y\n1,2\n", expect="ERROR").error


def test_new_columns_can_be_ignored_or_refused(bay):
    load(bay, "id\n1\n", "id,city\n2,Rome\n", new_columns="ignore")
    assert '"city", which sales lacks' in load(bay, "id,city\n3,Oslo\n", new_columns="fail", expect="ERROR").error
    assert rows(bay) == [(1,), (2,)]


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("Address,address_2", "address\n9", (9, None)),
        ("itemId,itemid", "itemid\n9", (None, 9)),
        ("a,a", "a_2,a,a\n7,8,9", (8, 9, 7)),
        (",a", ",A\n8,9", (8, 9)),
    ],
)
def test_a_header_keeps_its_column(bay, first, later, expected):
    load(bay, f"{first}\n1,2\n", f"{later}\n")
    assert rows(bay)[1] == expected


def test_a_nul_bound_for_postgresql_is_a_bad_row(bay, postgres_url):
    bay.url = postgres_url
    load(bay, column("a", "b\0c"), reject_limit=1)
    [reject] = bay.project.rejects("sales")
    assert (values(bay), reject.line, reject.column) == (["a"], 3, "v")
    assert "U+0000" in reject.reason
    assert "1 row loaded" in bay.log()


def test_a_file_with_bad_rows_is_read_once(bay, monkeypatch):
    monkeypatch.delattr(surveys, "survey_all")
    step = load(bay, column(*([5] * 98 + ["x", "5;6"]) * 200), columns={"v": "bigint"}, reject_limit=400)
    assert (step.rows_inserted, step.rows_rejected) == (19_600, 400)


def test_published_files_give_their_tables(bay, shared_data):
    folder = shared_data / "published"
    files = [file for file in json.loads((folder / "expected.json").read_bytes()) if "delimiter" in file]
    assert len(files) == 6
    for number, file in enumerate(files):
        format = {"encoding": "cp1252"} if file["encoding"] == "cp1252" else {}
        loadbay.copy(folder / file["file"], f"t{number}@{bay.url}", **format)
        names = [name or f"column_{place}" for place, name in enumerate(file["header"], 1)]
        assert [name for name, *_ in bay.query(f"describe t{number}")] == names
        found = bay.query(f"from t{number}")
        assert len(found) == file["rows"]
        for cell in file["cells"]:
            value, text = found[cell["row"] - 1][cell["column"] - 1], cell["text"]
            plain = text.replace(",", "." if file["delimiter"] == ";" else "")
            assert value == (text if isinstance(value, str) else Decimal(plain)), (file["file"], cell)


def test_a_dry_run_shows_the_documented_file_while_the_default_warehouse_is_locked(bay):
    page = (Path(__file__).parents[3] / "docs/delimited-files.md").read_text(encoding="utf-8")
    (bay.root / "stock.csv").write_text(re.search("```csv\n(.*?)```", page, re.DOTALL)[1])
    command = re.search("`loadbay (copy .*?)`", page)[1].split()
    shown = bay.command(*command).stdout
    assert all(part in shown for part in ("day first", "Price (decimal(18,2))", "1234.50"))
    assert not (bay.root / "warehouse.duckdb").exists()

    hold = [sys.executable, "-c", "import duckdb; c = duckdb.connect('warehouse.duckdb'); print(flush=True); input()"]
    with subprocess.Popen(hold, cwd=bay.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        done = bay.command(*command, "--json")
        holder.communicate(b"\n")
    preview = json.loads(done.stdout)
    assert "those of a new table" in done.stderr
    assert preview["dialect"].items() >= {"delimiter": ";", "skip": 2, "decimal": ",", "dates": "day first"}.items()
    assert [each["type"] for each in preview["columns"]] == ["text", "decimal(18,2)", "date", "boolean"]
    assert preview["rows"] == [["Bolt", "1234.50", "2026-03-25", "true"], ["Nut", "0.10", "2026-04-01", "false"]]


def test_an_error_in_an_arrow_stream_names_no_temporary_file(bay):
    query(bay.url, "create table sales (v bigint)")
    with pytest.raises(DataError, match=r'^the Table, line 2, column "v"'):
        loadbay.copy(pa.table({"v": ["1", "x"]}), f"sales@{bay.url}", mode="append")
