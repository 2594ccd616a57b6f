import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from loadbay import Project
from loadbay.connectors import open_database
from loadbay.core.environment import Connection, Environment
from loadbay.core.steps import StepContext
from tests.support import loadbay, query


class Models:
    def __init__(self, root, url):
        self.root, self.url, self.engine = root, url, url.partition(":")[0]
        (root / "models").mkdir()

    def write(self, files, **keys):
        for name, text in files.items():
            (self.root / f"models/{name}.sql").write_text(text)
        load = {"kind": "transform", "sql": "models/*.sql", "to": f"marts.*@{self.url}", **keys}
        (self.root / "loadbay.yaml").write_text(json.dumps({"loads": {"m": load}}))

    def run(self, files, full=False, **keys):
        self.write(files, **keys)
        return {step.name.removeprefix("m."): step for step in Project(self.root).run("m", full=full).steps}

    def ok(self, files, **keys):
        steps = self.run(files, **keys)
        assert {name: step.error for name, step in steps.items() if step.status != "OK"} == {}
        return steps

    def name(self, table):
        return f'"marts.{table}"' if self.engine == "sqlite" else f'marts."{table}"'

    def rows(self, table, columns="*"):
        return query(self.url, f"select {columns} from {self.name(table)} order by 1")


@pytest.fixture
def models(tmp_path, target_url):
    return Models(tmp_path, target_url)


@pytest.mark.parametrize("how", ["table", "view", "compare"])
def test_models_run_after_those_they_read_however_they_name_them(models, how):
    query(models.url, "create table orders as select 1 as n")
    files = {
        "a": "with c as (select * from marts.b) select n + 1 as n from c; -- done",
        "b": 'select big.n + o.n as n from big, "orders" o',
        "Big": "select ORDERS.n + 1 as n from ORDERS",
        "c": "select a.n from MARTS.A",
        "orders": "select n * 10 as n from orders",
    }
    for _ in range(2):
        models.ok(files, materialize=how)
        assert models.rows("c") == [(22,)]


def test_a_cycle_is_refused_with_its_path(models):
    models.write({"a": "select * from b", "b": "select * from marts.a"})
    [problem] = Project(models.root).check(offline=True).problems
    assert "models/a.sql → models/b.sql" in problem.message or "models/b.sql → models/a.sql" in problem.message
    done = loadbay("-C", models.root, "run")
    assert done.returncode and "cycle" in done.stdout + done.stderr


def test_a_model_that_cannot_be_parsed_fails_alone(models):
    steps = models.run({"a": "-- note\nselect 1,\n from where (", "b": "select * from a", "c": "select 1 as n"})
    assert {name: step.status for name, step in steps.items()} == {"a": "ERROR", "b": "DISABLED", "c": "OK"}
    assert "models/a.sql, line 3" in steps["a"].error


@pytest.mark.parametrize("how", ["table", "compare", "view"])
def test_a_model_follows_its_query_through_changes_of_columns(models, how):
    for select, row in [
        ("1 as a, 'x' as b", (1, "x")),
        ("1 as a, 'x' as b, null as c", (1, "x", None)),
        ("cast(2.625 as double precision) as a, 'x' as b, 3 as c", (2.625, "x", 3)),
        ("3 as c, 'y' as b", (3, "y")),
        ("'007' as z", ("007",)),
    ]:
        models.ok({"t": f"select {select}"}, materialize=how)
        assert models.rows("t") == [row]


def test_views_and_indexes_survive_or_are_named(models):
    models.ok({"t": "select 1 as a, 2 as b"})
    query(models.url, f"create view mine as select a from {models.name('t')}")
    query(models.url, f"create index by_b on {models.name('t')} (b)")
    models.ok({"t": "select 3 as a, 4 as b"})
    models.ok({"t": "select 5 as a, 6 as b, 7 as c"})
    assert "by_b" in models.run({"t": "select 8 as a, 9 as c"})["t"].error
    assert "by_b" in models.run({}, materialize="view")["t"].error
    assert query(models.url, "select * from mine") == [(5,)]


def test_grants_survive_every_change(tmp_path, postgres_url):
    models = Models(tmp_path, postgres_url)
    models.ok({"t": "select 1 as a"})
    query(postgres_url, "grant select on marts.t to public")
    for how, column in [("table", "b"), ("view", "b"), ("view", "c"), ("table", "c")]:
        models.ok({"t": f"select 1 as {column}"}, materialize=how)
        assert query(postgres_url, "select has_table_privilege('public', 'marts.t', 'select')") == [(True,)]


def test_a_model_switches_between_view_and_table(models):
    for number, how in enumerate(["table", "view", "view", "compare", "view", "table"]):
        models.ok({"t": f"select {number} as n"}, materialize=how)
        assert models.rows("t") == [(number,)]


def test_a_view_is_mended_after_its_table_lost_a_column(models):
    for column in "ab":
        models.ok({"t": f"select 1 as {column}", "v": f"select {column} from t"}, tables={"v": "view"})
    assert models.rows("v", "b") == [(1,)]


def test_views_follow_every_change_of_the_tables_under_them(models):
    views = dict.fromkeys(["v", "w"], "view")
    for column, value, more in [("a", 1, ""), ("a", 2, "0 as x, "), ("b", 3, "0 as x, "), ("b", 4.5, "")]:
        table = f"select {more}cast({value} as {'real' if value % 1 else 'integer'}) as {column}"
        v, w = f"select t.* from t join u using ({column})", f"select v.{column} from v, t"
        models.ok({"t": table, "u": table, "v": v, "w": w}, tables=views)
        assert models.rows("w") == [(value,)]


def test_a_view_that_still_fits_is_made_again_by_its_table_s_step(tmp_path, postgres_url):
    models = Models(tmp_path, postgres_url)
    models.ok({"t": "select 1 as a", "v": "select * from t"}, tables={"v": "view"})
    query(postgres_url, "grant select on marts.v to public")
    models.write({"t": "select 2 as b"}, tables={"v": "view"})
    assert Project(tmp_path).run("m", select=["m.t"]).status == "OK"
    assert models.rows("v", "b") == [(2,)]
    assert query(postgres_url, "select has_table_privilege('public', 'marts.v', 'select')") == [(True,)]


def test_a_view_that_is_mended_in_a_later_run_gets_its_grants_back(tmp_path, postgres_url):
    models = Models(tmp_path, postgres_url)
    models.ok({"t": "select 1 as a", "v": "select a from t"}, tables={"v": "view"})
    query(postgres_url, "grant select on marts.v to public")
    assert '"a" does not exist' in models.run({"t": "select 2 as b"}, tables={"v": "view"})["v"].error
    models.ok({"v": "select b from t"}, tables={"v": "view"})
    assert query(postgres_url, "select has_table_privilege('public', 'marts.v', 'select')") == [(True,)]


def test_a_view_that_no_step_would_make_again_is_never_lost(tmp_path, postgres_url):
    models = Models(tmp_path, postgres_url)
    models.ok({"t": "select 1 as a", "v": "select a from t"}, tables={"v": "view"})
    query(postgres_url, "create view mine as select * from marts.v")
    assert "view mine" in models.run({"t": "select 2 as b"}, tables={"v": "view"})["t"].error
    query(postgres_url, "drop view mine")
    (tmp_path / "models/v.sql").unlink()
    assert "marts.v would no longer fit" in models.run({})["t"].error
    assert models.rows("v") == [(1,)]


def test_an_expression_that_cannot_be_parsed_runs_once_it_is_marked(tmp_path, postgres_url):
    models = Models(tmp_path, postgres_url)
    select = "select {0}'a' ~<~ s{1} as less\nfrom z order by {0}s using <{1}"
    files = {"z": "select 'b' as s", "a": select.format("", ""), "b": "table a"}
    assert "/*raw*/" in models.run(files)["a"].error
    models.ok({"a": select.format("/*raw*/", "/*end*/")})
    assert models.rows("b") == [(True,)]


def test_duckdb_finds_a_file_of_the_project_from_another_folder(tmp_path):
    models = Models(tmp_path, f"duckdb:///{tmp_path}/w.duckdb")
    (tmp_path / "rates.csv").write_text("n\n7\n")
    models.ok({"t": "select * from 'rates.csv'"})
    assert models.rows("t") == [(7,)]


def test_what_was_made_by_hand_is_never_dropped(models):
    query(models.url, "create table t as select 1 as a")
    query(models.url, "create view v as select 1 as a")
    to = f"*@{models.url}"
    for how in ("table", "view"):
        steps = models.run({"t": "select 2 as b", "v": "select 2 as a"}, to=to, materialize=how)
        assert [step.status for step in steps.values()] == ["ERROR", "ERROR"]
    assert query(models.url, "select * from t, v") == [(1, 1)]
    assert models.run({"t": "select 3 as a"}, to=to)["t"].status == "OK"
    assert models.run({"t": "select 3 as b"}, to=to)["t"].status == "ERROR"


def test_a_table_that_another_load_fills_is_refused(models):
    (models.root / "t.csv").write_text("a\n1\n")
    assert loadbay("copy", "t.csv", f"marts.t@{models.url}", cwd=models.root).returncode == 0
    assert "another load" in models.run({"t": "select cast(2 as bigint) as a"})["t"].error


def test_a_merge_keeps_rows_until_a_full_run(models):
    keys = {"materialize": "merge", "tables": {"t": {"key": "ID"}}}
    twice = "select 1 as id, 'a' as v union all select 1, 'b'"
    assert "id=1, times=2" in models.run({"t": twice}, **keys)["t"].error
    models.ok({"t": "select 1 as id, 'a' as v union all select 2, 'b'"}, **keys)
    assert "id=1, times=2" in models.run({"t": twice}, **keys)["t"].error
    models.ok({"t": "select 2 as id, 5 as n, 'c' as v"}, **keys)
    assert models.rows("t") == [(1, "a", None), (2, "c", 5)]
    assert "--full" in models.run({"t": "select 3 as id"}, **keys)["t"].error
    models.ok({}, full=True, **keys)
    assert models.rows("t") == [(3,)]


def test_variables_are_bound_and_a_view_cannot_have_them(models):
    files = {"t": "select ${who} as who, ${effective_time} as at", "v": "select ${who} as who"}
    models.write(files, tables={"v": "view"})
    for who in ("first", "'); drop table x; --"):
        done = loadbay(
            "-C", models.root, "run", "--json", "--param", f"who={who}", "--effective-time", "2026-04-01T10:00:00Z"
        )
        assert "a view cannot have variables" in done.stdout, done.stderr
        [(stored, at)] = models.rows("t", 'who, cast("at" as text)')
        assert (stored, at[:10]) == (who, "2026-04-01")


def test_a_test_of_one_table_prevents_its_commit_and_others_run_last(models):
    (models.root / "one.sql").write_text("select * from a where n < 0")
    (models.root / "two.sql").write_text("select a.n from a join marts.b on a.n > 5")
    tests = ["*.sql", {"table": "A", "unique": "N", "not_null": "n"}]
    models.ok({"a": "select 1 as n", "b": "select * from a"}, tests=tests)
    for bad, found in [("-1", "n=-1"), ("1", "n=1, times=2"), ("null", "n=NULL")]:
        steps = models.run({"a": f"select 1 as n union all select {bad}"}, tests=tests)
        assert f"found 1 row:\n  {found}" in steps["a"].error
        assert (steps["b"].status, models.rows("a")) == ("DISABLED", [(1,)])
    steps = models.run({"a": "select 6 as n"}, tests=tests)
    assert (steps["b"].status, steps["tests"].error) == ("OK", "The test two.sql found 1 row:\n  n=6")


@pytest.mark.parametrize("test", [{"table": "b", "unique": "n"}, {"not_null": "m"}, "tests/*.sql"])
def test_a_mistyped_test_never_passes(models, test):
    models.write({"a": "select 1 as n"}, tests=test)
    assert loadbay("-C", models.root, "run").returncode in (1, 2)


@pytest.mark.parametrize("name", ["it's", "a.b", "csv", "Order Lines", 'a"b'])
def test_any_name_of_a_file_is_a_name_for_a_model(models, name):
    quoted = name.replace('"', '""')
    for number in (1, 2):
        models.ok({name: f"select {number} as n", "z": f'select * from "{quoted}"'})
        assert models.rows("z") == [(number,)]


def test_a_reader_sees_all_the_old_rows_or_all_the_new(models):
    def select(count):
        return {
            "t": f"with recursive r(n) as (select 1 union all select n + 1 from r where n < {count}) select n from r"
        }

    models.ok(select(200))
    connection, seen = Connection("reader", models.url), set()
    with open_database(connection, StepContext(Environment(models.root))) as reader, ThreadPoolExecutor() as pool:
        runs = pool.submit(lambda: [models.ok(select(count)) for count in (300, 200, 300)])
        while not runs.done():
            seen.update(reader.rows(f"select count(*) from {models.name('t')}")[0])
        runs.result()
    assert seen == {200, 300}
