import re
import shlex
from pathlib import Path

import loadbay as api
from tests.support import loadbay

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_commands_load_the_example(tmp_path):
    results = [loadbay(*shlex.split(line)[1:], cwd=tmp_path) for line in block("sh").splitlines()]
    assert [done.returncode for done in results] == [0] * len(results)
    assert int(results[-1].stdout.split()[-1]) > 0


def test_the_project_file_is_complete(tmp_path):
    (tmp_path / "loadbay.yaml").write_text(block("yaml"))
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a.csv").write_text("id\n1\n")
    assert api.Project(tmp_path).run().steps[0].rows_inserted == 1


def test_it_links_every_page_and_no_other():
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", README)) == {page.name for page in (ROOT / "docs").glob("*.md")}
