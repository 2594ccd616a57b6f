import re
import shlex
from pathlib import Path

from loadbay import Project
from tests.support import query

PAGE = (Path(__file__).parents[3] / "docs/storage.md").read_text(encoding="utf-8")


def test_the_example_keeps_the_versions_of_delivered_files(tmp_path):
    project, commands = (re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1] for language in ("yaml", "sh"))
    (tmp_path / "loadbay.yaml").write_text(project)
    (tmp_path / "inbox").mkdir()
    for number, rows in enumerate(["1,10\n2,20\n", "1,11.5\n"]):
        (tmp_path / f"inbox/{number}.csv").write_text(f"id,price\n{rows}")
        assert Project(tmp_path).run().status == "OK"
    found = query(f"duckdb:///{tmp_path}/warehouse.duckdb", shlex.split(commands)[-1])
    assert found == [(1, 10, "L", False), (1, 11.5, "u", False), (2, 20, "L", False), (2, 20, "d", True)]
