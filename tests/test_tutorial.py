import os
import re
import subprocess
from pathlib import Path

from loadbay import Project
from tests.support import LOADBAY, loadbay

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_shop_breaks_and_resumes_as_the_tutorial_says(tmp_path):
    script = "".join(blocks("tutorial.md", "sh")).replace("# exits with 1", "&& exit 9 || test $? = 1")
    environment = os.environ | {"PATH": f"{Path(LOADBAY).parent}:{os.environ['PATH']}", "COLUMNS": "200"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split()[-2:] == ["Hoe", "39.00"]
    shop = Project(tmp_path / "shop")
    broken = {step.name: step for step in shop.show(2).steps if step.status != "OK"}
    assert broken["models.sales"].error == blocks("tutorial.md", "text")[0].strip()
    assert sorted(step.status for step in broken.values()) == ["DISABLED"] * 3 + ["ERROR"]
    assert {step.name for step in shop.show(4).steps} == set(broken)
    assert shop.run().status == "OK"


def test_the_documented_models_run_on_the_shop(tmp_path):
    loadbay("init", tmp_path, "--example", "shop")
    assert Project(tmp_path).run().status == "OK"
    (tmp_path / "loadbay.yaml").write_text(blocks("models.md", "yaml")[0])
    assert Project(tmp_path).run().status == "OK"
