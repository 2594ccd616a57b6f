import threading
from dataclasses import replace

import pytest

from loadbay.core.errors import DefinitionError, PlanActiveError, UnavailableError
from loadbay.core.steps import StepResult
from loadbay.operations.history import show
from loadbay.operations.logs import logs
from loadbay.operations.run import queue, resume, run
from loadbay.operations.schedules import schedules, switch
from loadbay.operations.stop import stop
from tests.fake_kind import raising
from tests.scheduler.world import BlindKind, World
from tests.support import wait_until

DOWN = raising(UnavailableError("Down."))


@pytest.fixture
def kind(monkeypatch):
    return BlindKind(monkeypatch)


@pytest.fixture
def world(tmp_path, kind):
    return World(tmp_path)


class Gate:
    """Work that lasts until the test opens it."""

    def __init__(self):
        self.open = threading.Event()

    def __call__(self, context):
        while not self.open.wait(0.005):
            context.check_canceled()
        return StepResult()


@pytest.mark.parametrize(
    ("missed", "runs", "ticks"),
    [("asap", 2, [("QUEUED", 1), ("MISSED", 119), ("QUEUED", 1)]), ("skip", 1, [("QUEUED", 1), ("MISSED", 120)])],
)
def test_ten_hours_down_give_one_catch_up_or_none_and_are_on_record(world, kind, missed, runs, ticks):
    world.define(a=f"{{every: 5m, missed: {missed}}}")
    with world.serving() as scheduler:
        world.advance(scheduler)
    with world.serving() as scheduler:
        world.advance(scheduler, 36_010)
        assert (len(kind.runs), world.ticks("a")) == (runs, ticks)
        world.advance(scheduler, 290)
    assert len(kind.runs) == runs + 1


def test_a_run_longer_than_its_interval_does_not_pile_up(world, kind):
    world.define(a="{every: 1m}")
    kind.work["a"] = gate = Gate()
    with world.serving() as scheduler:
        world.turn(scheduler)
        wait_until(lambda: kind.runs)
        with pytest.raises(PlanActiveError):
            run(world.project, "a")
        assert queue(world.project, "a").id == queue(world.project, "a").id
        for _ in range(4):
            world.turn(scheduler, 60)
        assert world.runs("a") == [("SCHEDULE", "RUNNING"), ("MANUAL", "SCHEDULED")]
        gate.open.set()
        world.advance(scheduler)
    assert world.runs("a") == [("SCHEDULE", "OK"), ("MANUAL", "OK")]
    assert world.ticks("a") == [("QUEUED", 1), ("SKIPPED", 4)]


def test_requests_that_differ_both_wait_and_one_can_be_taken_out(world, kind):
    world.define(a="null")
    first, second = (queue(world.project, "a", params={"n": n}) for n in (1, 2))
    assert stop(world.project, first.id).status == "CANCELED"
    with world.serving() as scheduler:
        world.advance(scheduler)
    assert (kind.runs, show(world.project, second.id).params) == (["a"], {"n": "2"})


def test_a_queued_run_of_a_load_that_has_gone_fails(world):
    world.define(a="null")
    id = queue(world.project, "a").id
    world.define(b="null")
    with world.serving() as scheduler:
        world.advance(scheduler)
    assert "any more" in show(world.project, id).error


def test_no_more_run_at_once_than_the_limit(world, kind):
    world.define("max_executions: 2", **dict.fromkeys("abcde", "{every: 1h}"))
    kind.work = dict.fromkeys("abcde", gate := Gate())
    with world.serving() as scheduler:
        world.turn(scheduler)
        wait_until(lambda: len(kind.runs) == 2)
        world.turn(scheduler)
        assert [world.runs(name)[0][1] for name in "abcde"] == ["RUNNING"] * 2 + ["SCHEDULED"] * 3
        gate.open.set()
        world.advance(scheduler)
    assert sorted(kind.runs) == list("abcde")


@pytest.mark.parametrize("served", [False, True])
def test_no_more_steps_use_a_connection_than_its_limit(world, kind, monkeypatch, served):
    more = "connections: {erp: {url: 'sqlite:///erp.db', max_connections: 2}}"
    world.define(more, **dict.fromkeys("abcd", "{every: 1h}"))
    steps, pair, using, most = kind.steps, threading.Barrier(2, timeout=10), [], []
    monkeypatch.setattr(kind, "steps", lambda *given: [replace(steps(*given)[0], connections=("erp",))])

    def work(context):
        using.append(context)
        pair.wait()
        context.wait(0.05)
        most.append(len(using))
        using.pop()
        return StepResult()

    kind.work = dict.fromkeys("abcd", work)
    if served:
        with world.serving() as scheduler:
            world.advance(scheduler)
    else:
        run(world.project)
    assert (len(most), max(most)) == (4, 2)


def test_a_broken_schedule_or_load_stops_no_other(world, kind, caplog):
    world.define(a="{every: 1m}", b="continuous", c="{every: 1m}")
    kind.work["a"] = raising(SystemExit(1))
    with world.serving() as scheduler:
        for seconds in (0, 60, 60):
            world.advance(scheduler, seconds)
    assert (world.runs("a"), world.runs("c")) == ([("SCHEDULE", "ERROR")] * 3, [("SCHEDULE", "OK")] * 3)
    assert caplog.text.count("cannot be continuous") == 1


def test_a_retry_resumes_what_failed_also_across_a_restart(world, kind):
    world.define("plans: {p: {loads: [a, b], schedule: {every: 1h, retry: 10m}}}", a="null", b="null")
    kind.work["b"] = DOWN
    with world.serving() as scheduler:
        world.advance(scheduler)
        world.advance(scheduler, 599)
    del kind.work["b"]
    with world.serving() as scheduler:
        world.advance(scheduler, 1)
    assert (world.runs("p"), sorted(kind.runs)) == ([("SCHEDULE", "ERROR"), ("RETRY", "OK")], ["a", "b", "b"])
    assert schedules(world.project)[0].failures == 0


def test_a_retry_is_dropped_if_the_next_regular_run_comes_first(world, kind):
    world.define(a="{every: 15m, retry: 10m}")
    kind.work["a"] = DOWN
    with world.serving() as scheduler:
        for seconds in (0, 600, 300, 300):
            world.advance(scheduler, seconds)
    assert [trigger for trigger, _ in world.runs("a")] == ["SCHEDULE", "RETRY", "SCHEDULE"]


def test_the_thirtieth_failure_switches_the_schedule_off_and_no_tick_is_missed_while_it_is(world, kind):
    world.define(a="{every: 1h, retry: 1m}")
    kind.work["a"] = DOWN
    with world.serving() as scheduler:
        for _ in range(35):
            world.advance(scheduler, 60)
        world.advance(scheduler, 86_400)
        [listed] = schedules(world.project)
        assert (len(kind.runs), listed.enabled) == (30, False)
        assert "30 times in a row" in listed.disabled_reason
        del kind.work["a"]
        assert switch(world.project, "a", True).failures == 0
        world.advance(scheduler)
        world.advance(scheduler, 26 * 60)
    assert (len(kind.runs), world.ticks("a")) == (31, [("QUEUED", 2)])


@pytest.mark.parametrize(("retry", "runs"), [(False, 1), (True, 2)])
def test_a_manual_run_retries_only_when_asked_and_keeps_its_parameters(world, kind, retry, runs):
    world.define(a="{cron: '0 12 * * *', retry: 1m}")
    kind.work["a"] = DOWN
    queue(world.project, "a", retry=retry, params={"day": "3"})
    with world.serving() as scheduler:
        world.advance(scheduler)
        world.advance(scheduler, 60)
    assert (len(kind.runs), show(world.project, "a").params) == (runs, {"day": "3"})


def test_a_follower_answers_a_burst_of_separate_runs_once(world, kind):
    world.define(a="null", b="{after: [a]}", c="{after: [b]}")
    run(world.project, "a")
    run(world.project, "a")
    for _ in range(2):
        with world.serving() as scheduler:
            world.advance(scheduler)
    assert kind.runs == ["a", "a", "b", "c"]


def test_a_failed_input_starts_no_follower(world, kind):
    world.define(a="{every: 1h}", b="{after: [a]}")
    kind.work["a"] = DOWN
    with world.serving() as scheduler:
        world.advance(scheduler)
    assert kind.runs == ["a"]


def test_a_success_while_the_follower_runs_makes_it_run_once_more(world, kind):
    world.define(a="null", b="{after: [a]}")
    kind.work["b"] = gate = Gate()
    run(world.project, "a")
    with world.serving() as scheduler:
        world.turn(scheduler)
        wait_until(lambda: "b" in kind.runs)
        for _ in range(3):
            run(world.project, "a")
            world.turn(scheduler)
        gate.open.set()
        world.advance(scheduler)
    assert world.runs("b") == [("EVENT", "OK")] * 2


def test_after_all_waits_for_each_input_every_time(world, kind):
    world.define(a="null", b="null", c="{after_all: [a, b]}")
    with world.serving() as scheduler:
        for name, runs in [("a", 0), ("a", 0), ("b", 1), ("b", 1), ("a", 2)]:
            run(world.project, name)
            world.advance(scheduler)
            assert kind.runs.count("c") == runs


def test_a_load_that_ran_in_the_same_execution_is_not_run_again(world, kind):
    plans = "plans: {p: {loads: [a, b], schedule: {every: 1h}}, q: {loads: [b, c], schedule: {after: [p]}}}"
    world.define(plans, a="null", b="{after: [a]}", c="null")
    kind.work["b"] = gate = Gate()
    with world.serving() as scheduler:
        world.turn(scheduler)
        wait_until(lambda: "OK" in [step.status for step in show(world.project, "p").steps])
        world.turn(scheduler)
        gate.open.set()
        world.advance(scheduler)
    assert sorted(kind.runs) == ["a", "b", "c"]


def test_a_cycle_through_a_plans_loads_is_refused(world):
    world.define("plans: {p: {loads: [b], schedule: {after: [a]}}}", a="{after: [b]}", b="null")
    with pytest.raises(DefinitionError, match="without end"):
        queue(world.project, "a")


@pytest.fixture
def tables(world, kind, monkeypatch):
    world.define(a="{every: 1h}", b="{after: [a]}")
    steps = kind.steps
    monkeypatch.setattr(kind, "steps", lambda n, *rest: [replace(steps(n, *rest)[0], name=f"{n}.{t}") for t in "xy"])
    kind.work = dict.fromkeys(["a.x", "a.y"], lambda _: StepResult(is_idle=True))


def test_idle_tables_leave_no_rows_unless_run_by_hand(world, kind, tables):
    with world.serving() as scheduler:
        world.advance(scheduler)
    assert [(step.name, step.message) for step in show(world.project, "a").steps] == [("a", "Nothing new in 2 tables.")]
    assert (list(logs(world.project, "a")), world.runs("b")) == ([], [("EVENT", "OK")])
    assert [step.name for step in run(world.project, "a").steps] == ["a.x", "a.y"]


def test_a_resume_knows_the_idle_tables_that_left_no_row(world, kind, tables):
    kind.work["a.y"] = DOWN
    with world.serving() as scheduler:
        world.advance(scheduler)
    assert [step.name for step in show(world.project, "a").steps] == ["a.y"]
    assert [step.name for step in resume(world.project, "a").steps] == ["a.y"]
