import json
import re
import shlex
from pathlib import Path

import pytest

from loadbay.core.errors import DefinitionError
from loadbay.loads.verification import repair
from tests.loads.verification.conftest import Copied
from tests.support import loadbay

PAGE = (Path(__file__).parents[3] / "docs/verify.md").read_text(encoding="utf-8")
TABLE = ("CREATE TABLE t (id int PRIMARY KEY, note text)", "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
CHANGES = ("DELETE FROM t WHERE id = 1", "UPDATE t SET note = 'z' WHERE id = 2", "INSERT INTO t VALUES (4, 'd')")


def test_the_manuals_example_runs(files):
    files.at_source(*(re.sub(r"\bt\b", "orders", each) for each in TABLE))
    files.run()
    files.at_source(*(re.sub(r"\bt\b", "orders", each) for each in CHANGES))
    lines = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].replace("erp_copy", "copy").splitlines()
    looked, mended = (loadbay(*shlex.split(line)[1:], cwd=files.folder) for line in lines)
    assert (looked.returncode, looked.stdout) == (1, re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1])
    assert (mended.returncode, "repaired" in mended.stdout) == (0, True)
    again = loadbay("verify", "copy", "--json", cwd=files.folder)
    assert (again.returncode, json.loads(again.stdout)["equal"]) == (0, True)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_repair_finds_deletes_behind_a_cursor_and_the_next_run_doubles_nothing(each_target, key):
    pair = each_target
    pair.at_source(f"CREATE TABLE t (id int {key})", "INSERT INTO t VALUES (1), (2), (5000), (9000)")
    pair.define(method="cursor", cursor="id")
    pair.run()
    pair.at_source("DELETE FROM t WHERE id = 2", "INSERT INTO t VALUES (8999), (9001)")
    assert pair.faults() == {("extra", "2"), ("missing", "8999"), ("missing", "9001")}
    pair.assert_repairs()
    pair.at_source("INSERT INTO t VALUES (9002)")
    pair.at_target("DELETE FROM t WHERE id = 5000")
    pair.run()
    # The row behind the cursor was not read again.
    assert pair.at_target("SELECT id FROM t ORDER BY id") == [(1,), (8999,), (9000,), (9001,), (9002,)]


def test_filters_and_hidden_columns_hold_and_no_hidden_value_is_shown(each_source):
    pair = each_source
    pair.at_source(
        "CREATE TABLE t (id int, email text, ssn text)",
        "INSERT INTO t VALUES (1, 'secret1', 'secret2'), (2, 'secret3', 'secret4'), (9, 'secret5', 'secret6')",
    )
    pair.define(columns={"t.email": "hash", "t.ssn": "exclude"}, hash_key="pepper", tables={"t": {"where": "id < 5"}})
    pair.run()
    pair.at_source("UPDATE t SET ssn = 'secret7'", "UPDATE t SET email = 'secret8' WHERE id = 9")
    assert pair.verify().status == "equal"
    pair.at_source("UPDATE t SET email = 'secret9' WHERE id = 2")
    assert pair.faults() == {("missing", "2", "(hidden)"), ("extra", "2", "(hidden)")}
    pair.assert_repairs()
    stored = pair.at_target("SELECT * FROM t")
    assert len(stored) == 2
    assert "secret" not in str(stored)


def test_a_copy_made_before_a_column_was_hashed_is_neither_shown_nor_repaired(files):
    files.at_source("CREATE TABLE t (email text PRIMARY KEY)", "INSERT INTO t VALUES ('secret')")
    files.run()
    files.define(columns={"t.email": "hash"}, hash_key="pepper")
    verdict = files.verify(repair=True)
    assert (verdict.status, "Run the load first" in verdict.message) == ("different", True)
    assert "secret" not in str(verdict)


def test_many_differences_are_counted_shown_in_part_and_mended_as_a_whole(each_target, monkeypatch):
    pair = each_target
    pair.at_source(TABLE[0], "INSERT INTO t VALUES " + ", ".join(f"({n}, 'a')" for n in range(500)))
    pair.run()
    pair.at_source("UPDATE t SET note = 'b' WHERE id >= 100")
    verdict = pair.verify()
    assert (verdict.changed, [int(each.key["id"]) for each in verdict.differences]) == (400, [*range(100, 120)])
    monkeypatch.setattr(repair, "MOST_KEYS", 399)
    pair.assert_repairs()


def test_an_emptied_side_differs(each_target):
    pair = each_target
    pair.at_source(*TABLE)
    pair.run()
    pair.at_target("DELETE FROM t")
    assert pair.verify().missing == 3
    pair.assert_repairs()
    pair.at_source("DELETE FROM t")
    assert pair.verify().extra == 3
    pair.assert_repairs()


def test_a_missing_table_or_column_asks_for_a_run(each_target):
    pair = each_target
    pair.at_source(*TABLE)
    assert "does not exist. Run the load first" in pair.verify(repair=True).message
    pair.run()
    pair.at_source("ALTER TABLE t ADD COLUMN more int")
    verdict = pair.verify(repair=True)
    assert (verdict.status, "lacks the columns more" in verdict.message) == ("different", True)


def test_a_failing_table_stops_no_other_and_select_picks_tables(files):
    files.at_source(*TABLE, "CREATE TABLE bad (id int)")
    files.run()
    files.define(tables={"bad": {"where": "no_such > 1"}})
    found = files.project.verify("copy")
    assert (found.equal, [table.status for table in found.tables]) == (False, ["error", "equal"])
    assert files.project.verify("copy", select=["copy.t"]).equal
    with pytest.raises(DefinitionError, match="No table matches x"):
        files.project.verify("copy", select=["x"])


@pytest.mark.parametrize("source_url", ["postgresql", "sqlite", "duckdb"], indirect=True)
def test_a_copy_in_the_sources_own_database_is_repaired(tmp_path, source_url):
    pair = Copied(tmp_path, source_url, source_url)
    pair.at_source(*TABLE)
    pair.define(**{"from": "t@origin", "to": "u@copies"})
    pair.run()
    pair.at_source(*CHANGES)
    pair.assert_repairs()


@pytest.mark.parametrize("source_url", ["postgresql"], indirect=True)
def test_values_without_a_checksum_are_compared_too(pair):
    pair.at_source(
        "CREATE TABLE t (id int PRIMARY KEY, u uuid, j jsonb, k json, n numeric, list int[], span interval, f real, "
        "pad char(4), raw bytea, clock time, at timestamptz)",
        """INSERT INTO t VALUES (1, gen_random_uuid(), '{"b": 1,"a":2}', '{"b":  1}', 1.50, '{1,NULL}', '1 month', 0.1,
           'a', '\\xff00', '23:59:59.5', '2026-01-01 00:00+09'), (2, NULL, 'null', NULL, 'NaN', '{}', NULL, 'NaN',
           NULL, '', NULL, NULL), (3, NULL, NULL, NULL, NULL, NULL, NULL, '-0', NULL, NULL, NULL, NULL)""",
    )
    pair.run()
    verdict = pair.verify()
    assert (verdict.status, verdict.rows_moved) == ("equal", 2 * 3 + 2)
    pair.at_source("UPDATE t SET raw = '\\xff01' WHERE id = 1", "UPDATE t SET list = NULL WHERE id = 2")
    assert pair.faults() == {("changed", "1"), ("changed", "2")}
    pair.assert_repairs()


def test_a_source_without_checksums_is_read_in_full(files):
    files.at_source(*TABLE)
    direct, files.source = files.source, files.source.replace("sqlite:", "sqlite+pysqlite:", 1)
    files.define()
    files.run()
    verdict = files.verify()
    assert (verdict.status, verdict.columns_read, verdict.rows_moved) == ("equal", ["id", "note"], 6)
    files.source = direct
    files.at_source(*CHANGES)
    assert files.faults() == {("extra", "1"), ("changed", "2"), ("missing", "4")}
    files.assert_repairs()


def test_other_kinds_have_nothing_to_verify(tmp_path):
    loadbay("init", tmp_path, "--example", "shop")
    done = loadbay("verify", "orders", cwd=tmp_path)
    assert (done.returncode, "there is nothing to verify" in done.stderr) == (2, True)
