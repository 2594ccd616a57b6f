from datetime import timedelta

import pytest

from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.steps import StepResult
from loadbay.loads import Waiting
from loadbay.operations.history import history, show
from loadbay.operations.logs import logs
from loadbay.operations.status import status
from tests.fake_kind import FakeKind, raising
from tests.scheduler.world import World


@pytest.fixture
def kind(monkeypatch):
    return FakeKind(monkeypatch)


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def scheduler(world, kind):
    world.define(a="continuous")
    with world.serving() as scheduler:
        world.advance(scheduler)
        yield scheduler


def test_a_check_that_finds_nothing_creates_no_execution(world, scheduler):
    world.advance(scheduler, 60)
    assert history(world.project) == []
    assert status(world.project).loads[0].last_check == world.time


def test_an_event_runs_the_load_with_no_time_passing(world, kind, scheduler):
    kind.found["a"] = "x.csv"
    kind.wakers["a"]()
    world.advance(scheduler)
    assert [(e.trigger, e.status) for e in history(world.project)] == [("EVENT", "OK")]


def test_the_same_work_runs_once_unless_it_has_gone_in_between(world, kind, scheduler):
    for found, runs in [("x.csv", 1), ("x.csv", 1), (None, 1), ("x.csv", 2)]:
        kind.found["a"] = found
        world.advance(scheduler, 5)
        assert len(kind.runs) == runs


def test_an_event_during_a_run_causes_one_more(world, kind, scheduler):
    def work(_):
        kind.found["a"] = "y.csv"
        kind.wakers["a"]()
        return StepResult()

    kind.work["a"], kind.found["a"] = work, "x.csv"
    world.advance(scheduler, 5)
    assert kind.runs == ["a", "a"]


def test_a_settling_file_is_looked_at_when_it_is_ready(world, kind, scheduler):
    kind.found["a"] = Waiting(None, look_again=0.5)
    world.advance(scheduler, 5)
    kind.found["a"] = "x.csv"
    world.advance(scheduler, 0.5)
    assert kind.runs == ["a"]


def test_a_long_outage_is_retried_with_back_off_and_leaves_two_executions(world, kind, scheduler):
    kind.work["a"], kind.found["a"] = raising(UnavailableError("Down.")), "x.csv"
    world.advance(scheduler, 5)
    kind.wakers["a"]()
    world.advance(scheduler, 0.5)
    assert len(kind.runs) == 1
    for _ in range(40):
        world.advance(scheduler, 30)
    assert not status(world.project).ok
    del kind.work["a"]
    world.advance(scheduler, 30)
    assert [(e.trigger, e.status) for e in history(world.project)] == [("RETRY", "OK"), ("EVENT", "ERROR")]
    assert show(world.project, "a").steps[0].attempt == 41
    assert len(list(logs(world.project, "a"))) == 11
    assert status(world.project).ok


def test_a_bad_file_that_stays_is_not_tried_again(world, kind, scheduler):
    kind.work["a"], kind.found["a"] = lambda _: StepResult(error="Bad."), "x.csv"
    for _ in range(3):
        world.advance(scheduler, 60)
    assert kind.runs == ["a"]


def test_a_periodic_load_keeps_its_rhythm_across_a_restart_and_catches_up_once(world, kind):
    world.define(a="{every: 1h}")
    for minutes, runs in [(0, 1), (59, 1), (1, 2), (630, 3), (29, 3), (1, 4)]:
        kind.found["a"] = object()
        world.time += timedelta(minutes=minutes)
        with world.serving() as scheduler:
            world.advance(scheduler)
        assert len(kind.runs) == runs


def test_a_broken_load_is_reported_once_and_stops_no_other(world, kind, scheduler, caplog):
    world.define(a="continuous", b="continuous")
    kind.found = {"a": DefinitionError("No such folder."), "b": "x.csv"}
    for _ in range(3):
        world.advance(scheduler, 30)
    assert [(load.status, load.error) for load in status(world.project).loads] == [
        ("ERROR", "No such folder."),
        ("OK", None),
    ]
    assert caplog.text.count("No such folder.") == 1


def test_an_edit_adds_and_retires_loads(world, kind, scheduler):
    world.define(a="{continuous: true, enabled: false}", b="continuous")
    kind.found = {"a": "x.csv", "b": "x.csv"}
    world.advance(scheduler, 5)
    assert (kind.runs, list(kind.wakers)) == (["b"], ["b"])


def test_a_broken_edit_leaves_the_last_good_version_running_and_says_so(world, kind, scheduler, caplog):
    world.define(a="continous")
    kind.found["a"] = "x.csv"
    world.advance(scheduler, 5)
    assert kind.runs == ["a"]
    assert "last good definitions" in caplog.text
    found = status(world.project)
    assert "line 2" in found.problem
    assert (found.ok, [load.name for load in found.loads]) == (False, ["a"])
    world.define(a="continuous")
    world.advance(scheduler)
    assert status(world.project).ok


def test_a_second_scheduler_stands_by_and_takes_over(world, kind):
    world.define(a="continuous")
    with world.serving() as second:
        with world.serving() as first:
            world.advance(first)
            kind.found["a"] = "x.csv"
            world.advance(second)
            assert (second.role, kind.runs) == ("standby", [])
        world.advance(second)
        assert (second.role, kind.runs) == ("active", ["a"])
