import json

import pytest

from loadbay import Project
from tests.support import query


@pytest.fixture
def run(tmp_path, target_url):
    def run(files, **keys):
        (tmp_path / "in").mkdir(exist_ok=True)
        for name, rows in files.items():
            (tmp_path / "new").write_text(f"id,v\n{rows}\n")
            (tmp_path / "new").rename(tmp_path / "in" / name)
        load = {"kind": "files", "from": "in/*.csv", "to": f"t@{target_url}", "tests": {"not_null": "v"}}
        actions = {"failed_action": "delete", "postload_action": "delete"}
        (tmp_path / "loadbay.yaml").write_text(json.dumps({"loads": {"t": load | actions | keys}}))
        [step] = Project(tmp_path).run().steps
        left = sorted(path.name for path in (tmp_path / "in").iterdir())
        return step.error, left, query(target_url, "select * from t order by 1")

    return run


FILES = {"1.csv": "1,a", "2.csv": "2,", "3.csv": "3,c"}


def test_a_file_that_fails_a_test_stays_and_the_others_are_appended(run):
    for files in (FILES, {}):
        error, left, rows = run(files)
        assert (left, rows) == (["2.csv"], [(1, "a"), (3, "c")])
        assert "id=2, v=NULL" in error and "in/2.csv" in error
    assert run({"2.csv": "2,b"}) == (None, [], [(1, "a"), (2, "b"), (3, "c")])


def test_no_merge_overtakes_a_file_that_fails_a_test(run):
    error, left, rows = run(FILES, mode="merge", key="id")
    assert (left, rows) == (["2.csv", "3.csv"], [(1, "a")])
    assert "any later file" in error


def test_a_replace_that_fails_a_test_leaves_table_and_files(run):
    run({"0.csv": "0,z"}, mode="replace")
    assert run(FILES, mode="replace")[1:] == (list(FILES), [(0, "z")])


def test_a_test_that_cannot_run_costs_no_file(run, tmp_path):
    run({"0.csv": "0,z"})
    (tmp_path / "bad.sql").write_text("select * from t where cast(v as integer) = 0")
    error, left, rows = run({"1.csv": "1,a"}, tests="bad.sql")
    assert "bad.sql" in error
    assert (left, rows) == (["1.csv"], [(0, "z")])


def test_the_tests_of_a_statement_run_after_it(tmp_path, target_url):
    (tmp_path / "none.sql").write_text("select * from t")
    load = {"kind": "execute", "sql": "create table t as select 7 as n", "connection": target_url, "tests": "*.sql"}
    (tmp_path / "loadbay.yaml").write_text(json.dumps({"loads": {"e": load}}))
    errors = {step.name: step.error for step in Project(tmp_path).run().steps}
    assert errors == {"e": None, "e.tests": "The test none.sql found 1 row:\n  n=7"}
