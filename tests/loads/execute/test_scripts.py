import pytest

from loadbay.core.errors import DefinitionError
from tests.support import query

TABLE = "create table t (a integer primary key, b text)"


def test_a_script_commits_and_counts_its_changes(make, target_url):
    sql = f"{TABLE}; insert into t values (1, 'a;b'), (2, ''); update t set b = 'c' where a = 2;"
    sql += "delete from t where a = 2"
    (step,) = make(url=target_url, job={"sql": sql}).run("job").steps
    assert (step.status, step.rows_inserted, step.rows_updated, step.rows_deleted) == ("OK", 2, 1, 1)
    assert query(target_url, "select * from t") == [(1, "a;b")]


@pytest.mark.parametrize(
    ("ending", "error"),
    [("", "left a transaction open"), ("insert into t values (1, ''); commit", "line 3: "), ("rollback", None)],
)
def test_a_transaction_that_is_not_committed_is_undone_and_not_counted(make, target_url, ending, error):
    sql = f"{TABLE}; insert into t values (1, '');\nbegin; insert into t values (2, '');\n{ending}"
    (step,) = make(url=target_url, job={"sql": sql}).run("job").steps
    assert step.error is None if error is None else error in step.error and "rolled back" in step.error
    assert step.rows_inserted == 1
    assert query(target_url, "select a from t") == [(1,)]


def test_parameters_and_times_are_bound(make, target_url):
    sql = f"{TABLE}; insert into t select ${{n}}, ${{text}} where ${{effective_time}} = ${{load_time}}"
    done = make({"a.sql": sql}, target_url).execute(
        "(a.sql)@warehouse", params={"n": "7", "text": "'); drop table t; --"}
    )
    assert done.rows[0]["error_message"] is None
    assert query(target_url, "select * from t") == [(7, "'); drop table t; --")]


def test_an_unknown_variable_stops_a_script_before_its_first_statement(make):
    project = make(job={"sql": f"{TABLE};\nselect ${{nothing}}"})
    assert "line 2: The variable ${nothing} has no value" in project.run("job").steps[0].error
    assert project.sql("select name from sqlite_master").rows == []


def test_what_one_script_leaves_in_its_session_does_not_reach_the_next(make, target_url):
    files = {f"{number}.sql": "create temporary table scratch (a integer)" for number in (1, 2)}
    assert make(files, target_url, job={"run": "(*.sql)@warehouse"}).run("job").status == "OK"


def test_a_session_that_broke_is_not_handed_on(make, postgres_url):
    files = {"1.sql": "select 1; select pg_terminate_backend(pg_backend_pid())", "2.sql": "select 1"}
    project = make(files, postgres_url, job={"run": "(*.sql)@warehouse", "stop_early": False})
    assert [step.status for step in project.run("job", threads=1).steps] == ["ERROR", "OK"]


def test_files_run_in_natural_order_and_a_resume_goes_on_from_the_failure(make, target_url, tmp_path):
    files = {
        "1.sql": TABLE,
        "2.sql": "insert into missing values (1)",
        "10.sql": "update t set b = 'last'",
        ".1.sql": "?",
    }
    project = make(files, target_url, job={"run": "(*.sql)@warehouse"})
    steps = {step.name: step.status for step in project.run("job").steps}
    assert steps == {"job.1": "OK", "job.2": "ERROR", "job.10": "DISABLED"}
    (tmp_path / "2.sql").write_text("insert into t values (1, '')")
    assert project.resume("job").status == "OK"
    assert query(target_url, "select * from t") == [(1, "last")]


def test_scripts_are_generated_from_rows(make, target_url):
    rows = "select 'a\"; b' as name, 'it''s' as word, '1 + 1' as body union all select 'c', 'x', '3'"
    sql = "create table ${name:name} (a integer, b text); insert into ${name:name} values (${body:sql}, ${word})"
    execution = make(url=target_url, job={"for_each": rows, "sql": sql}).run("job")
    assert [step.error for step in execution.steps] == [None, None]
    assert query(target_url, 'select * from "a""; b" union all select * from c order by 1') == [(2, "it's"), (3, "x")]


def test_a_long_query_ends_at_its_timeout(make, target_url):
    endless = "with recursive n (i) as (select 1 union all select i from n) select max(i) from n"
    (row,) = make({"a.sql": endless}, target_url).execute("(a.sql)@warehouse", timeout="200ms").rows
    assert (row["exit_code"], row["error_message"]) == (124, "Timed out after 200ms.")


def test_a_dry_run_and_a_check_run_nothing(make, tmp_path):
    project = make(job={"sql": TABLE}, lost={"command": ["no-such-program"]})
    assert project.dry_run("job")["steps"][0]["statements"] == [TABLE]
    assert "no-such-program is not found" in str(project.check())
    assert not (tmp_path / "warehouse.db").exists()


@pytest.mark.parametrize(
    ("load", "message"),
    [
        ({}, "exactly one of"),
        ({"sql": "select 1", "cwd": "a"}, "only for commands"),
        ({"sql": "select 1", "connection": "warehous"}, 'Did you mean "warehouse"'),
        ({"command": "ls | wc"}, "needs a shell"),
        ({"run": "(a.sql)@warehouse", "output_result_columns": ["cuont"]}, 'Did you mean "count"'),
    ],
)
def test_a_wrong_definition_says_what_to_write(make, load, message):
    with pytest.raises(DefinitionError, match=message):
        make(job=load).run("job")
