"""Values arrive as the file has them, wherever in it they stand."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

import loadbay
from loadbay.core.errors import DataError
from tests.support import query

# More than the rows from which types are first guessed.
MANY = 12_000


@pytest.fixture
def deliver(tmp_path, target_url):
    """Drops a file, runs the load and returns its step."""
    (tmp_path / "inbox").mkdir()

    def run(name, lines, **settings):
        load = {"kind": "files", "from": "inbox/*.csv", "to": f"t@{target_url}", **settings}
        (tmp_path / "loadbay.yaml").write_text(json.dumps({"loads": {"t": load}}))
        (tmp_path / "inbox" / name).write_text("\n".join(lines) + "\n")
        return loadbay.Project(tmp_path).run().steps[0]

    return run


@pytest.fixture
def small_pieces(monkeypatch):
    for module in ("formats.reader", "formats.delimited", "loads.files.feed"):
        monkeypatch.setattr(f"loadbay.{module}.PIECE_BYTES", 1 << 15)


def texts(url):
    return [v for (v,) in query(url, "SELECT CAST(v AS text) FROM t WHERE id < 3 GROUP BY id, v ORDER BY id")]


WIDENING = [
    ("3", "2.6", ["3.0", "2.6"]),
    ("1.5", "1.005", ["1.500", "1.005"]),
    ("2026-01-02", "2026-01-02 10:30:00", ["2026-01-02 00:00:00", "2026-01-02 10:30:00"]),
    ("10115", "00501", ["10115", "00501"]),
    ("7", "1" * 25, ["7", "1" * 25]),
    ("7", "9" * 19, ["7", "9" * 19]),
    ("7", "1" * 45, ["7", "1" * 45]),
    ("", "5", [None, "5"]),
    ("3.0000000000000004e-1", "1.0000000000000000001", ["0.30000000000000004", "1.0000000000000000001"]),
]
OF_ANOTHER_SORT = [
    ("7", "n/a"),
    ("7", "0x1F"),
    ("2026-01-02", "2026-02-30"),
    ("2026-01-02 10:00:00", "2026-01-02 10:00:00+02:00"),
    ("2026-01-02 10:00:00Z", "2026-01-02 10:00:00"),
    ("2026-01-02 10:00:00", "2026-01-02 10:00:00.123456789"),
]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [*WIDENING[:-1], *((*pair, list(pair)) for pair in [*OF_ANOTHER_SORT, ("7", "12E3"), ("4930123", "+4930123")])],
)
def test_a_late_surprise_in_the_first_file_decides_the_type(deliver, target_url, usual, late, expected):
    step = deliver("a.csv", ["id,v", *[f"1,{usual}"] * MANY, f"2,{late}"])
    assert (step.error, step.rows_inserted) == (None, MANY + 1)
    assert texts(target_url) == expected


@pytest.mark.parametrize(("usual", "late", "expected"), WIDENING)
def test_a_later_file_widens_an_inferred_column(deliver, target_url, usual, late, expected):
    deliver("a.csv", ["id,v", f"1,{usual}"])
    step = deliver("b.csv", ["id,v", *["3,"] * MANY, f"2,{late}"])
    assert (step.error, step.rows_inserted) == (None, MANY + 1)
    assert texts(target_url) == expected


@pytest.mark.parametrize(("usual", "late"), OF_ANOTHER_SORT)
def test_a_value_of_another_sort_in_a_later_file_is_a_bad_row(deliver, target_url, usual, late):
    deliver("a.csv", ["id,v", f"1,{usual}"])
    step = deliver("b.csv", ["id,v", f"1,{usual}", f"2,{late}"])
    assert f'b.csv, line 3, column "v": "{late}" is not a' in step.error
    assert query(target_url, "SELECT count(*) FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("type", "usual", "late"),
    [("bigint", "3", "2.6"), ("date", "2026-01-02", "2026-01-02 10:30:00"), ("integer", "10115", "00501")],
)
def test_a_declared_column_rejects_the_row(deliver, target_url, tmp_path, type, usual, late):
    deliver("a.csv", ["id,v", *[f"1,{usual}"] * MANY, f"2,{late}"], columns={"v": type}, reject_limit=1)
    assert texts(target_url) == [usual]
    assert [(kept.line, kept.text) for kept in loadbay.Project(tmp_path).rejects("t")] == [(MANY + 2, f"2,{late}")]


def test_amounts_are_exact(deliver, target_url):
    amounts = ["19.99", "0.10", "1234567890123456.78"]
    deliver("a.csv", ["id,v", *(f"{id},{amount}" for id, amount in enumerate(amounts))])
    assert texts(target_url) == amounts
    if not target_url.startswith("sqlite"):  # It has no decimal arithmetic.
        assert query(target_url, "SELECT sum(v) FROM t") == [(sum(map(Decimal, amounts)),)]


def test_the_first_quotes_may_come_after_several_pieces(deliver, target_url):
    step = deliver("a.csv", ["id,v", *["3," + "x" * 100] * 60_000, '1,"a,b"', '2,"c\nd ""e"""'])
    assert step.rows_inserted == 60_002
    assert texts(target_url) == ["a,b", 'c\nd "e"']


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(("limit", "loaded"), [(20, MANY - 12), (12, MANY - 12), (11, 0), (5, 0)])
def test_bad_rows_are_kept_and_past_the_limit_nothing_loads(deliver, target_url, tmp_path, limit, loaded):
    query(target_url, "CREATE TABLE t (id bigint, v bigint)")
    bad = {line: f"{line},oops" if line % 2 else f"{line},1,extra" for line in range(500, MANY, 1001)}
    step = deliver("a.csv", ["id,v", *(bad.get(n, f"{n},1") for n in range(2, MANY + 2))], reject_limit=limit)
    assert query(target_url, "SELECT count(*) FROM t") == [(loaded,)]
    assert step.status == ("OK" if loaded else "ERROR")
    kept = sorted(loadbay.Project(tmp_path).rejects("t"), key=lambda reject: reject.line)
    assert len(kept) >= min(limit + 1, 12)
    assert [(reject.line, reject.text) for reject in kept] == list(bad.items())[: len(kept)]
    for reject in kept:
        assert reject.file.endswith("a.csv")
        assert ("is not a bigint" if reject.line % 2 else "has 3 fields") in reject.reason


@pytest.mark.usefixtures("small_pieces")
def test_a_value_in_an_unnamed_last_column_costs_a_partition_no_rows(deliver, target_url):
    deliver("a.csv", ["id,v,", *["1,5,"] * MANY, "1,5,note"], mode="replace", partition=["id"])
    assert query(target_url, "SELECT count(*), count(column_3) FROM t") == [(MANY + 1, 1)]


def test_awkward_headers_become_distinct_columns_that_stay_put(deliver, target_url):
    names = ["Fee $", "Fee %", "itemId", "itemid", "select", '"a""b"', "x" * 69 + "1", "x" * 69 + "2"]
    values = [str(place) for place in range(len(names))]
    deliver("a.csv", [",".join(names), ",".join(values)])
    deliver("b.csv", [",".join(names[::-1]), ",".join(values[::-1])])
    assert query(target_url, "SELECT * FROM t") == [tuple(range(len(names)))] * 2


def test_later_typed_values_widen_the_column(target_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loadbay.copy(pa.table({"id": [1], "v": pa.array([1], pa.int16())}), f"t@{target_url}")
    loadbay.copy(pa.table({"id": [2], "v": [2**40]}), f"t@{target_url}", mode="append")
    assert texts(target_url) == ["1", str(2**40)]


def test_a_copy_of_several_files_loads_all_or_none(target_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    query(target_url, "CREATE TABLE t (id bigint, v decimal(12,2))")
    (tmp_path / "a.csv").write_text("id,v\n1,1.5\n")
    (tmp_path / "b.csv").write_text("id,v\n2,2.5\n3,12.5O\n")
    with pytest.raises(DataError, match=r'b\.csv, line 3, column "v": "12.5O" is not a decimal\(12,2\)'):
        loadbay.copy("*.csv", f"t@{target_url}", mode="append")
    assert texts(target_url) == []
    assert sorted(path.name for path in tmp_path.glob("*.csv*")) == ["a.csv", "b.csv"]
