"""Writers, schema changes and kills, and then a copy that equals its source.

LOADBAY_TEST_ROUNDS makes it longer, and LOADBAY_TEST_SEED makes it another.
"""

import json
import os
import random
import subprocess
import time

import pytest

from loadbay import Project
from tests.capture.writers import Writers, create_tables
from tests.support import LOADBAY, query, wait_until

ROUNDS = int(os.environ.get("LOADBAY_TEST_ROUNDS", "2"))
SEED = os.environ.get("LOADBAY_TEST_SEED", "0")


def kill_in_a_run(project, root, rng):
    """The moment counts from the start of the execution, since a kill during the imports would show nothing."""
    before = [each.id for each in project.history(limit=1)]
    with subprocess.Popen([LOADBAY, "run"], cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: [each.id for each in project.history(limit=1)] != before or process.poll() is not None)
        time.sleep(rng.uniform(0.2, 1.2))
        process.kill()


def errors_of(execution):
    return {step.name: step.error for step in execution.steps if step.status != "OK"}


@pytest.mark.parametrize("target", ["duckdb", "postgresql"])
def test_a_copy_equals_its_source_after_any_history(tmp_path, source_url, target, request):
    target_url = request.getfixturevalue("postgres_url") if target == "postgresql" else f"duckdb:///{tmp_path}/t.duckdb"
    load = {"kind": "replicate", "from": "*@src", "to": "copy.*@dst", "method": "cdc", "changes": ["apply", "store"]}
    file = {"connections": {"src": source_url, "dst": target_url}, "loads": {"erp": load}}
    (tmp_path / "loadbay.yaml").write_text(json.dumps(file))
    create_tables(source_url)
    rng, project, writers = random.Random(request.node.name + SEED), Project(tmp_path), Writers(source_url, SEED)
    with writers.running():
        for _ in range(ROUNDS):
            kill_in_a_run(project, tmp_path, rng)
            print(writers.change_schema(rng))
            if rng.random() < 0.5:
                assert errors_of(project.run()) == {}
        assert errors_of(project.run()) == {}
        # These reach the target through the log, whatever had to be copied again before.
        enough = writers.commits + 20
        wait_until(lambda: writers.commits > enough)
    assert errors_of(project.run()) == {}
    report = project.verify("erp")
    assert report.equal, [table for table in report.tables if table.status != "equal"]
    for table, key in (("orders", "id"), ("items", "id, line")):
        rows = f"SELECT {key}, qty, md5(note) FROM {{}} ORDER BY {key}"
        assert query(target_url, rows.format(f"copy.{table}")) == query(source_url, rows.format(table))
    [(stored, distinct)] = query(
        target_url, "SELECT count(*), count(DISTINCT (header__change_seq, header__change_oper)) FROM copy.orders__ct"
    )
    assert stored == distinct > 0
