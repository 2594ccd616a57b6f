import json
import os
import re
import shlex
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from loadbay import Project
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, LoadbayError
from loadbay.definitions.execute import ResultColumn
from loadbay.loads.execute.places import place_of
from tests.support import loadbay, query

QUERY = "select 1 as a, 'x,\"y' as b union all select 2, null"
THREE = {"1.sql": QUERY, "2.sql": "select * from missing", "3.sql": QUERY}
ALL = "(*.sql)@warehouse"


def test_a_query_is_counted_and_nothing_is_stored(make, target_url, private_tmp):
    done = make({"q.sql": QUERY + "; -- end"}, target_url).execute(ALL, runtime_result_persistence=True)
    assert done.columns == ["runtime_data_uri", "exit_code", "count", "latency", "error_message"]
    assert list(done.rows[0].values())[:3] == ["(q.sql)@warehouse", 0, 2]
    assert not list(private_tmp.rglob("*.log"))


def test_a_batch_with_a_script_is_transferred_to_a_private_folder(make, target_url, private_tmp):
    project = make({"q.sql": QUERY, "s.sql": "create table t (a int);\n\nselect 1"}, target_url)
    first, second = project.execute(ALL).rows
    assert re.fullmatch(r"execute/\d{8}-\d{6}-\d{3}-pipe-execute/q\.log@tmp", first["data_uri"])
    folder = private_tmp / f"loadbay-{os.getuid()}"
    assert folder.stat().st_mode & 0o777 == 0o700
    lines = (folder / second["data_uri"].removesuffix("@tmp")).read_text().splitlines()
    assert (second["count"], lines[2]) == (2, '2\t1\t"select 1"\t3\t\t')


def test_a_temporary_folder_that_others_can_enter_is_refused(make, private_tmp):
    (folder := private_tmp / f"loadbay-{os.getuid()}").mkdir()
    folder.chmod(0o777)
    with pytest.raises(DefinitionError, match="not private"):
        make(THREE).execute(ALL)


def test_a_stream_picks_the_mode_for_each_input(make):
    rows = make({"q.sql": QUERY, "s.sh": "true"}).execute(ALL, "(s.sh)@tmp", processing_type="stream").rows
    assert [row["data_uri"] is None for row in rows] == [True, False]


@pytest.mark.parametrize(
    ("flags", "code", "exit_codes"),
    [
        ("", 1, [0, 1]),
        ("--no-stop-early", 1, [0, 1, 0]),
        ("--no-fail-on-error", 0, [0, 1]),
        ("--processing-type stream --execution-mode count", 1, [0, 1, 1]),
    ],
)
def test_what_follows_a_failure(make, tmp_path, flags, code, exit_codes):
    make(THREE)
    done = loadbay("execute", ALL, "--json", *flags.split(), cwd=tmp_path)
    assert (done.returncode, [row["exit_code"] for row in json.loads(done.stdout)]) == (code, exit_codes)
    assert ("Stopped early" in done.stdout) == ("stream" in flags)


def test_strict_execution_raises_after_writing_the_error_log(make, tmp_path):
    with pytest.raises(LoadbayError, match="no such table"):
        make(THREE).execute(ALL, strict_execution=True, stop_early=False, error_data_uri="${input_logical_name}.log")
    assert (tmp_path / "2.log").read_text().splitlines()[1:] == ["executable: 2.sql", "connection: warehouse"]


def test_inputs_must_be_runtimes_unless_told_otherwise(make):
    project = make({"a.sh": "exit 5"})
    assert project.execute("a.sh", strict_input=False).rows[0]["exit_code"] == 5
    for selector, is_strict, message in [
        ("a.sh", True, "not a runtime"),
        ("t@warehouse", False, "a table"),
        (ALL, True, "No file"),
    ]:
        with pytest.raises(DefinitionError, match=message):
            project.execute(selector, strict_input=is_strict)


def test_results_errors_and_the_list_go_to_tables(make, target_url):
    columns = list(get_args(ResultColumn))
    places = {"target_data_uri": "r_${input_logical_name}@warehouse", "error_data_uri": "errors@warehouse"}
    project = make(THREE, target_url)
    project.execute(ALL, **places)
    done = project.execute(
        ALL,
        **places,
        output_data_uri="runs@warehouse",
        output_result_columns=columns,
        target_data_def={"mode": "replace"},
    )
    assert list(done.rows[0]) == columns
    assert query(target_url, "select * from r_1 order by a") == [(1, 'x,"y'), (2, None)]
    assert query(target_url, "select executable from errors") == [("2.sql",)] * 2
    assert query(target_url, "select data_uri from runs order by exit_code") == [
        ("r_1@warehouse",),
        ("errors@warehouse",),
    ]


def test_a_file_has_the_format_of_its_extension_or_media_type(make, target_url, tmp_path):
    project, rows = make({"q.sql": QUERY}, target_url), [{"a": 1, "b": 'x,"y'}, {"a": 2, "b": None}]
    for name in ("o.csv", "o.jsonl", "o.json", "o.parquet"):
        assert project.execute(ALL, target_data_uri=name, output_type="targets").rows == [{"data_uri": name}]
    definition = {"header": False, "delimiter": ";", "columns": {"a": {"type": "decimal(3,1)"}}}
    project.execute(ALL, target_data_uri="o.out", target_media_type="text/csv", target_data_def=definition)
    assert (tmp_path / "o.csv").read_text() == '"a","b"\n1,"x,""y"\n2,\n'
    assert (tmp_path / "o.out").read_text() == '1.0;"x,""y"\n2.0;\n'
    assert list(map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())) == rows
    assert (
        json.loads((tmp_path / "o.json").read_text()) == parquet.read_table(tmp_path / "o.parquet").to_pylist() == rows
    )


def test_json_has_text_for_what_its_numbers_cannot_hold(make, tmp_path):
    project = make({"q.sql": "select 1.10 a, 'nan'::double b, 0.5::double c"}, "duckdb:///w.duckdb")
    project.execute(ALL, target_data_uri="o.jsonl")
    assert json.loads((tmp_path / "o.jsonl").read_text()) == {"a": "1.10", "b": "nan", "c": 0.5}


def test_a_result_that_fails_late_leaves_the_old_file(make, tmp_path):
    failing = "select case when range < 3000000 then 1 else error('late') end from range(3000001)"
    project = make({"q.sql": failing, "out/o.csv": "old"}, "duckdb:///w.duckdb")
    assert project.execute(ALL, target_data_uri="out/o.csv").rows[0]["error_message"].endswith("late")
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["old"]


def test_a_result_can_be_left_unstored_and_inputs_listed(make):
    project = make({"q.sql": QUERY})
    (row,) = project.execute(ALL, execution_mode="loop", runtime_result_persistence=False).rows
    assert (row["count"], row["data_uri"]) == (2, None)
    assert project.execute(ALL, output_type="inputs").rows == [{"data_uri": "(q.sql)@warehouse"}]


def test_two_results_never_overwrite_each_other(make):
    project = make({"a/q.sql": QUERY, "b/q.sql": QUERY})
    with pytest.raises(DefinitionError, match="Two results"):
        project.execute("(**/*.sql)@warehouse", target_data_uri="o.csv")
    done = project.execute("(**/*.sql)@warehouse", target_data_uri="${input_logical_name}.csv")
    assert [row["data_uri"] for row in done.rows] == ["q.csv", "q_2.csv"]


@given(st.text() | st.sampled_from(["..", "../a", "/etc", "a@tmp", "${env:HOME}", "é" * 300]))
def test_a_value_never_leaves_its_folder(value):
    assert place_of("out/${name}", {"name": value}, Environment(Path("/project"))).path.parent == Path("/project/out")


def test_the_examples_of_the_manual_run(tmp_path):
    page = (Path(__file__).parents[3] / "docs/execute.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"```(?:sql|yaml)\n(?:--|#) (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        done = loadbay(*shlex.split(line)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "out/Oslo.csv").exists()


@pytest.mark.parametrize("argument", ["target_data_uri", "error_data_uri"])
def test_a_result_never_overwrites_a_script(tmp_path, argument):
    (tmp_path / "report.sql").write_text("select 1")
    with pytest.raises(DefinitionError, match="would be overwritten"):
        Project(tmp_path).execute("(*.sql)@warehouse", **{argument: "${input_logical_name}.sql"})
    assert (tmp_path / "report.sql").read_text() == "select 1"


def test_a_command_s_log_speaks_of_no_rows(tmp_path):
    (tmp_path / "loadbay.yaml").write_text("loads: {c: {kind: execute, command: ['true']}}")
    assert loadbay("-C", tmp_path, "run").stderr.strip().endswith("c: It succeeded.")
