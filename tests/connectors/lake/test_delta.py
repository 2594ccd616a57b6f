import json
import random
import re
import signal
import subprocess
import threading
from contextlib import contextmanager, nullcontext
from datetime import datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import loadbay
from loadbay.connectors import open_database
from loadbay.connectors.lake import delta, parts, working
from loadbay.connectors.lake.places import LocalPlace
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DataError, DefinitionError, LostSwap, UnavailableError
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.core.types import Column
from loadbay.writing.target import Target
from tests import support


class Site:
    """A project whose load `sales` takes `inbox/*.csv` to the Delta table `main.sales`."""

    def __init__(self, root):
        self.root, self.url, self.folder = root, f"delta:///{root}/lake", root / "lake/main/sales"
        self.project = loadbay.Project(root)
        (root / "inbox").mkdir()
        self.define()

    def define(self, **keys):
        load = {"kind": "files", "from": "inbox/*.csv", "to": "sales@lake", **keys}
        (self.root / "loadbay.yaml").write_text(
            json.dumps({"connections": {"lake": self.url}, "loads": {"sales": load}})
        )

    def deliver(self, name, *ids):
        (self.root / "inbox" / name).write_text("id,note\n" + "".join(f"{id},n{id}\n" for id in ids))

    def run(self, expect="OK"):
        execution = self.project.run()
        assert execution.status == expect, [step.error for step in execution.steps]
        return execution.steps[0]

    def copy(self, mode="append", key=(), **columns):
        return loadbay.copy(pa.table(columns), f"sales@{self.url}", mode=mode, key=key)

    def table(self):
        return DeltaTable(self.folder)

    def ids(self):
        """The Delta library and DuckDB each read the files."""
        table = self.table()
        ids = sorted(pa.table(table.scan())["id"].to_pylist())
        with duckdb.connect() as session:
            assert session.read_parquet(table.file_uris()).select("id").order("id").fetchall() == [(id,) for id in ids]
        return ids

    def strays(self):
        """Return the files that no version has ever had, and the state's beyond one."""
        log = "".join(entry.read_text() for entry in self.folder.glob("_delta_log/*.json"))
        data = [file.name for file in self.folder.glob("*.parquet") if file.name not in log]
        return data + sorted(file.name for file in self.folder.glob("_loadbay/*"))[:-1]

    @contextmanager
    def session(self):
        with open_database(Connection("lake", self.url), StepContext(Environment(self.root))) as lake:
            yield lake


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Site(tmp_path)


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(parts, "_GROUP_ROWS", 10)
    monkeypatch.setattr(parts, "FILE_ROWS", 10)


def append(lake, id, position=None):
    target = Target(lake, TableName(None, "sales"), "feed")
    with target.transaction(target.stream()) as transaction:
        transaction.evolve([Column("id", pa.int64())])
        transaction.write([pa.record_batch({"id": [id]})], "append")
        transaction.advance(position or {})
    return target


def test_the_example_of_the_docs_loads_lists_and_backs_out(site):
    page = (Path(__file__).parents[3] / "docs/lakes.md").read_text(encoding="utf-8")
    [project, script] = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("yaml", "python"))
    (site.root / "loadbay.yaml").write_text(project)
    site.folder = site.root / "lake/raw/sales"
    site.deliver("monday.csv", 1, 2)
    site.deliver("tuesday.csv", 3)
    site.run()
    exec(script, found := {})
    assert found["sales"].num_rows == 3
    site.project.undo("sales", "monday.csv")
    assert site.ids() == [3]
    assert [line["outcome"] for line in site.project.files("sales")] == ["loaded", "loaded", "undone"]


def test_kills_leave_every_row_once_and_no_stray_file(site):
    points = ["before_publish", "after_publish", "in_write", "before_commit"]
    for id, point in enumerate(points):
        site.deliver(f"{id}.csv", id)
        killed = support.loadbay("-C", site.root, "run", env={"LOADBAY_CRASH_AT": point})
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        if point == "before_commit":
            assert site.strays()
            assert site.ids() == [0, 1]
    site.deliver("last.csv", 4)
    site.run()
    assert (site.ids(), site.strays()) == (list(range(5)), [])


def test_racing_processes_load_each_file_once(site):
    site.define(preload_action="none", postload_action="none")
    for id in range(20):
        site.deliver(f"{id}.csv", id)
    # With a catalog each, only the lake keeps them apart.
    command = [support.LOADBAY, "-C", site.root, "run"]
    runs = [subprocess.Popen(command, env={"LOADBAY_STATE_DIR": str(site.root / own)}) for own in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert site.ids() == list(range(20))


@pytest.mark.parametrize("earlier", [[], [0]])
def test_without_a_lock_the_commit_decides_and_a_live_writers_files_stay(site, monkeypatch, earlier):
    monkeypatch.setattr(LocalPlace, "lock", lambda *_: nullcontext())
    monkeypatch.setattr(LocalPlace, "is_exclusive", False)
    with site.session() as slow, site.session() as quick:
        for id in earlier:
            append(quick, id)

        def overtake(*_):
            mine = set(site.folder.glob("*.parquet"))
            append(quick, 1)
            append(quick, 2)
            assert mine < set(site.folder.glob("*.parquet"))

        slow.context.before_commit = overtake
        with pytest.raises(LostSwap):
            append(slow, 9)
    assert (site.ids(), site.strays()) == ([*earlier, 1, 2], [])


@pytest.mark.parametrize("way", ["copy", "model"])
def test_a_writer_that_another_program_overtakes_starts_again(site, monkeypatch, way):
    (site.root / "sales.sql").write_text("SELECT 3::BIGINT AS id")
    load = {"kind": "transform", "sql": "sales.sql", "to": "main.*@lake"}
    (site.root / "loadbay.yaml").write_text(json.dumps({"connections": {"lake": site.url}, "loads": {"m": load}}))
    site.run()
    publish, rivals = delta.Delta.publish, [2]

    def overtaken(*arguments):
        while rivals:
            write_deltalake(site.folder, pa.table({"id": [rivals.pop()]}), mode="append")
        publish(*arguments)

    monkeypatch.setattr(delta.Delta, "publish", overtaken)
    site.copy(id=[4]) if way == "copy" else site.run()
    assert (site.ids(), site.strays(), rivals) == ([2, 3, 4] if way == "copy" else [3], [], [])


def test_a_reader_never_sees_half_a_load(site, small_files):
    site.copy(id=range(30), load=[0] * 30)
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.01):
            rows = pa.table(site.table().scan())
            seen.add((len(rows), len(rows["load"].unique())))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for load, mode in enumerate(["replace", "merge"], 1):
            site.copy(mode, ["id"] * (mode == "merge"), id=range(30), load=[load] * 30)
    finally:
        done.set()
        reader.join()
    assert seen == {(30, 1)}
    assert site.table().version() == 2


def test_a_change_rewrites_only_the_files_that_it_touches(site, small_files):
    def replaced():
        nonlocal files
        before, files = files, set(site.table().file_uris())
        return len(before - files)

    site.copy(id=range(50), v=["a"] * 50)
    files = set(site.table().file_uris())
    site.copy("merge", ["id"], id=[12, 99], v=["b", "b"])
    assert replaced() == 1
    with site.session() as lake:
        target = Target(lake, TableName(None, "sales"), "feed")
        with target.transaction(target.stream()) as transaction:
            transaction.write(list(lake.read("SELECT * FROM sales WHERE id <> 45")), "compare", ["id"])
    assert replaced() == 1
    site.copy(id=[100], at=[datetime(2026, 1, 2)])
    assert replaced() == 0
    assert site.ids() == [*range(45), 46, 47, 48, 49, 99, 100]
    assert support.query(site.url, 'SELECT id FROM sales WHERE "at" IS NOT NULL') == [(100,)]


def test_statements_do_to_a_lake_what_they_do_to_a_database(site, small_files):
    chance = random.Random(1)
    forms = [
        "INSERT INTO sales SELECT range, 'new' FROM range({0}, {0} + 12)",
        "delete from sales where id % 7 = {0} % 7",
        "DELETE FROM main.sales AS t USING range({0}) AS r WHERE t.id = r.range * 3;",
        "UPDATE sales SET v = (v IS DISTINCT FROM 'where')::TEXT WHERE sales.id > {0} -- from here",
        '/* first */ UPDATE "main"."sales" t SET id = id + 1 FROM (SELECT min(id) + {0} AS m FROM sales) WHERE id = m',
        "MERGE INTO sales t USING (SELECT {0} AS n) ON t.id = n WHEN MATCHED THEN DELETE",
    ]
    with site.session() as lake, duckdb.connect() as plain:
        for run in (lake.run, plain.execute):
            run("CREATE TABLE sales AS SELECT range AS id, 'old' AS v FROM range(40)")
        for number in range(3):
            lake.run("BEGIN")
            for form in chance.sample(forms, len(forms)):
                statement = form.format(chance.randrange(20))
                assert lake.run(statement) == plain.execute(statement).fetchone()[0], statement
            lake.run("COMMIT; BEGIN; DELETE FROM sales; ROLLBACK")
            assert site.table().version() == number + 1
        assert support.query(site.url, "FROM sales ORDER BY ALL") == plain.sql("FROM sales ORDER BY ALL").fetchall()


def test_small_commits_are_compacted_and_the_position_outlives_the_log(site, monkeypatch):
    monkeypatch.setattr(working, "_MOST_SMALL", 3)
    monkeypatch.setattr(delta, "_CHECKPOINT_EVERY", 4)
    with site.session() as lake:
        for id in range(7):
            append(lake, id, {"at": id})
    assert len(site.table().file_uris()) == 1
    assert pa.table(DeltaTable(site.folder, version=1).scan()).num_rows == 2
    for version in range(8):
        (site.folder / f"_delta_log/{version:020}.json").unlink()
    with site.session() as lake:
        stream = Target(lake, TableName(None, "sales"), "feed").stream()
    assert (site.ids(), stream.version, stream.position) == (list(range(7)), 7, {"at": 6})


def test_replaced_files_go_when_the_table_keeps_them_no_longer(site, monkeypatch):
    monkeypatch.setattr(delta, "_CHECKPOINT_EVERY", 2)
    brief = {"delta.deletedFileRetentionDuration": "interval 0 seconds"}
    write_deltalake(site.folder, pa.table({"id": [0]}), configuration=brief)
    site.copy("replace", id=[1])
    site.copy(id=[2], more=["a"])
    assert (site.ids(), len(list(site.folder.glob("*.parquet")))) == ([1, 2], 2)
    assert site.table().metadata().configuration == brief


def test_a_failed_file_or_test_commits_no_row_and_a_partition_is_replaced(site):
    site.define(mode="replace", partition=["id"], tests=[{"table": "sales", "not_null": ["note"]}])
    (site.root / "inbox/0.csv").write_text('id,note\n1,"open\n')
    site.run("ERROR")
    assert [line["outcome"] for line in site.project.files("sales")] == ["failed"]
    site.deliver("a.csv", 1, 1, 2)
    site.run()
    site.deliver("b.csv", 1)
    site.run()
    (site.root / "inbox/c.csv").write_text("id,note\n3,\n")
    assert "not_null" in site.run("ERROR").error
    assert (site.ids(), site.strays()) == ([1, 2], [])
    assert [line["outcome"] for line in site.project.files("sales")][:3] == ["failed", "loaded", "loaded"]


def test_a_table_of_others_takes_only_what_it_holds_exactly(site):
    write_deltalake(site.folder, pa.table({"id": [1]}, pa.schema([pa.field("id", pa.int8(), nullable=False)])))
    for columns, reason in (({"id": [2.5]}, "is not"), ({"id": [2, None]}, "is empty"), ({"v": [1]}, '"id"')):
        with pytest.raises(DataError, match=reason):
            site.copy(**columns)
    site.copy(id=["2"])
    assert site.ids() == [1, 2]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"partition_by": "v"}, "partitions"),
        ({"configuration": {"delta.appendOnly": "true"}}, "appendOnly"),
        ({"configuration": {"delta.enableChangeDataFeed": "true"}}, "cannot write"),
    ],
)
def test_a_table_with_rules_that_are_not_kept_is_refused(site, options, named):
    write_deltalake(site.folder, pa.table({"id": [1], "v": ["a"]}), **options)
    with pytest.raises(DefinitionError, match=named):
        site.copy("replace", id=[2], v=["b"])
    assert site.table().version() == 0


def test_what_a_lake_cannot_keep_is_refused_and_a_drop_spares_other_folders(site):
    (site.root / "lake/main/notes").mkdir(parents=True)
    (site.root / "lake/main/notes/mine.txt").touch()
    with site.session() as lake:
        for statement in (
            "CREATE VIEW v AS SELECT 1",
            "CREATE TABLE t (a int PRIMARY KEY)",
            'CREATE TABLE "a/b" (a int)',
        ):
            with pytest.raises(DefinitionError, match=r"lake|folder"):
                lake.run(statement)
        lake.run("DROP TABLE IF EXISTS notes")
    assert (site.root / "lake/main/notes/mine.txt").exists()


def test_a_lost_ledger_stops_the_load(site):
    site.define(postload_action="none")
    site.deliver("a.csv", 1)
    site.run()
    next(site.folder.glob("_loadbay/state-*")).unlink()
    with site.session() as lake, pytest.raises(UnavailableError, match="is missing"):
        append(lake, 2)
    assert "is missing" in site.run("ERROR").error
    assert site.ids() == [1]
