"""Folders of files, as a reader with a pattern finds them."""

import json
import math
import random

import duckdb
import pyarrow as pa
import pytest

import loadbay
from loadbay.connectors import open_source
from loadbay.connectors.lake import folders
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.steps import StepContext
from tests.support import loadbay as command
from tests.support import query


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(ids, mode="append", url="parquet:///lake"):
    return loadbay.copy(pa.table({"id": pa.array(ids, pa.int64())}), f"t@{url}", mode=mode)


def globbed():
    return sorted(id for (id,) in duckdb.sql("SELECT id FROM 'lake/**/*.parquet'").fetchall())


def names(tmp_path, suffix="parquet"):
    return sorted(path.name for path in tmp_path.glob(f"lake/**/*.{suffix}"))


def test_an_append_adds_one_file_and_a_reload_leaves_one(tmp_path):
    put([1])
    put([2, 3])
    assert (names(tmp_path), globbed()) == (["part-0000000000.parquet", "part-0000000001.parquet"], [1, 2, 3])
    assert put([4], "replace").rows_deleted == 3
    assert (names(tmp_path), globbed()) == (["part-0000000000.parquet"], [4])
    query("parquet:///lake", "DELETE FROM t")
    assert globbed() == []
    put([5])
    assert (names(tmp_path), globbed()) == (["part-0000000004.parquet"], [5])


def test_a_file_that_its_reader_has_taken_away_is_not_written_again(tmp_path):
    put([1])
    (tmp_path / "lake/main/t/part-0000000000.parquet").unlink()
    put([2])
    assert (names(tmp_path), globbed()) == (["part-0000000001.parquet"], [2])


@pytest.mark.parametrize(
    ("mode", "point", "between", "after"),
    [
        ("append", "before_showing", [1, 2, 3], [1, 2, 3, 7, 8]),
        ("replace", "in_showing", [1, 2], [7, 8]),
    ],
)
def test_a_kill_leaves_whole_loads_and_the_next_run_ends_it(tmp_path, mode, point, between, after):
    for id in (1, 2, 3):
        put([id])
    (tmp_path / "in.csv").write_text("id\n7\n8\n")
    load = {"kind": "files", "from": "in*.csv", "to": "t@parquet:///lake", "mode": mode, "settle": "0s"}
    (tmp_path / "loadbay.yaml").write_text(json.dumps({"loads": {"t": load}}))
    assert command("run", env={"LOADBAY_CRASH_AT": point}).returncode == -9
    assert globbed() == between
    assert loadbay.Project(tmp_path).run("t").status == "OK"
    assert globbed() == after
    assert list(tmp_path.glob("lake/main/t/_loadbay/drafts/*")) == []


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_any_text_and_number_is_read_back_as_it_was(tmp_path, format):
    draw = random.Random(7)
    pieces = ["", '"', ",", "\n", "\r", "\\", " ", "NULL", "null", "é", "\ufeff", "#", "\0", "'"]
    texts = [None, "", "x" * 3_000_000, *("".join(draw.choices(pieces, k=draw.randrange(4))) for _ in range(300))]
    numbers = [None, math.inf, -math.inf, 5e-324, *(draw.random() * 10 ** draw.randrange(-300, 300) for _ in texts)]
    rows = pa.table({'a "b",\nc': texts, "n": numbers[: len(texts)]})
    loadbay.copy(rows, f"t@{format}:///lake")
    loadbay.copy(f"t@{format}:///lake", "t@duckdb:///back.duckdb")
    assert query("duckdb:///back.duckdb", "FROM t") == list(zip(*rows.to_pydict().values(), strict=True))


def test_null_and_empty_text_are_spelled_apart(tmp_path):
    rows = pa.table({"v": [None, ""], "n": [math.nan, 0.5]})
    for format in ("csv", "jsonl"):
        loadbay.copy(rows, f"t@{format}:///{format}")
    assert (tmp_path / "csv/main/t/part-0000000000.csv").read_text() == 'v,n\n,nan\n"",0.5\n'
    assert (tmp_path / "jsonl/main/t/part-0000000000.jsonl").read_text() == '{"v":null,"n":"nan"}\n{"v":"","n":0.5}\n'


def test_all_csv_files_of_a_table_have_one_header(tmp_path):
    put([1], url="csv:///lake")
    loadbay.copy(pa.table({"id": [2], "v": ["b"]}), "t@csv:///lake", mode="append")
    assert duckdb.sql("FROM 'lake/main/t/*.csv' ORDER BY id").fetchall() == [(1, None), (2, "b")]


def test_a_folder_with_other_files_or_of_another_format_is_not_written(tmp_path):
    put([1])
    with pytest.raises(DefinitionError, match=r"table of \.parquet files"):
        put([2], url="csv:///lake")
    (tmp_path / "lake/main/t/theirs.parquet").touch()
    with pytest.raises(DefinitionError, match=r'"theirs\.parquet", which loadbay did not write'):
        put([2], "replace")
    assert names(tmp_path) == ["part-0000000000.parquet", "theirs.parquet"]


def test_old_commits_are_cleared_away(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_KEPT_SECONDS", -5)
    put([1])
    put([2])
    assert [path.name for path in tmp_path.glob("lake/main/t/_loadbay/commits/*")] == ["0000000001"]


def test_a_read_of_several_files_fails_if_they_are_replaced_meanwhile(tmp_path):
    put([1])
    put([2])
    with open_source(Connection("lake", "parquet:///lake"), StepContext(Environment(tmp_path))) as source:
        [table] = source.tables(lambda name: True)
        batches = source.read(table, table.columns)
        next(batches)
        put([3], "replace")
        with pytest.raises(UnavailableError, match="replaced while it was read"):
            list(batches)
        assert pa.Table.from_batches(source.read(table, table.columns)).to_pydict() == {"id": [3]}
