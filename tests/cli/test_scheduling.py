import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from loadbay import Project
from loadbay.core.errors import DefinitionError
from loadbay.definitions.schedules import Schedule
from loadbay.scheduler.calendars import describe
from tests.support import loadbay

PAGE = (Path(__file__).parents[2] / "docs/schedules.md").read_text(encoding="utf-8")
PROJECT = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "loadbay.yaml").write_text(PROJECT)
    return tmp_path


def test_the_examples_run(root):
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        done = loadbay(*shlex.split(line)[1:], cwd=root)
        assert done.returncode == 0, done.stderr


def test_the_forms_are_said_as_documented():
    rows = re.findall(r"^\| `(.*)` \| (.*) \|$", PAGE.split("## Forms")[1].split("| Key")[0], re.MULTILINE)
    assert [describe(Schedule.model_validate(yaml.safe_load(form))) for form, _ in rows] == [words for _, words in rows]
    assert len(rows) == 11


def test_next_prints_utc_instants_and_creates_no_state(root):
    done = loadbay("schedule", "next", "nightly", "--after", "2027-03-27T01:30:00Z", "--count", 2, "--json", cwd=root)
    assert json.loads(done.stdout) == ["2027-03-28T01:00:00+00:00", "2027-03-29T00:30:00+00:00"]
    assert not (root / ".loadbay").exists()


def test_the_switch_overrides_the_file_and_the_list_shows_the_last_run(root):
    (root / "loadbay.yaml").write_text(PROJECT.replace("15m", "15m, enabled: false"))
    project = Project(root)
    assert [each.enabled for each in project.schedules()] == [False, True, True]
    project.switch_schedule("ping", on=True)
    project.switch_schedule("nightly", on=False)
    run = project.run("nightly")
    ping, _, nightly = project.schedules()
    assert ping.enabled
    assert ping.next_run
    assert (nightly.enabled, nightly.next_run) == (False, None)
    assert (nightly.last_run, nightly.last_status) == (run.start_time, "OK")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("nightl",), 'Did you mean "nightly"'),
        (("report",), "does not run by the clock"),
        (("ping", "soon"), "--after"),
        (("ping", None, 0), "count"),
    ],
)
def test_a_wrong_preview_is_refused(root, arguments, message):
    with pytest.raises(DefinitionError, match=message):
        Project(root).next_runs(*arguments)


@pytest.mark.parametrize(("name", "message"), [("nightl", 'Did you mean "nightly"'), ("report", "report -> report")])
def test_an_input_that_is_unknown_or_circular_is_refused(root, name, message):
    (root / "loadbay.yaml").write_text(PROJECT.replace("[nightly]", f"[{name}]"))
    with pytest.raises(DefinitionError, match=message):
        Project(root).schedules()
