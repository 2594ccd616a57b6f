"""How loads that follow a log are scheduled and watched, with a kind whose steps the test controls."""

import json
import threading
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.control.audience import Audience
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.steps import LogState, StepResult, StepSpec
from loadbay.definitions.expectations import Expectation, write_size
from loadbay.operations.drop import drop
from loadbay.operations.run import queue, run
from loadbay.operations.schedules import schedules, switch
from loadbay.operations.status import status
from loadbay.operations.upkeep import orders_of, upkeep_of
from tests.fake_kind import raising
from tests.scheduler.world import BlindKind, World
from tests.support import wait_until

HOUR = 3600
URL = "postgresql://app@127.0.0.1/shop"


class LogKind(BlindKind):
    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self.views = ["view"]
        self.end, self.retained, self.retired, self.trouble = 100, 0, [], None
        for module in ("scheduler.lags", "operations.slots"):
            monkeypatch.setattr(f"loadbay.{module}.open_log", self.open_log)

    def steps(self, name, load, options, environment):
        parts = ["log", *self.views] if load.follows_log else ["step"]
        return [StepSpec(f"{name}.{p}", name, load.kind, {}, options, is_reload=p in self.views) for p in parts]

    @contextmanager
    def open_log(self, connection, environment, opened_as):
        if self.trouble:
            raise self.trouble
        url = environment.connection(connection).url
        yield SimpleNamespace(
            position=lambda: self.end,
            retained=lambda: self.retained,
            retire=lambda: self.retired.append((url, opened_as[1])),
        )


@pytest.fixture
def kind(monkeypatch):
    return LogKind(monkeypatch)


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def define(world, url=URL, others=None, top=None, **keys):
    erp = {"kind": "replicate", "from": "*@src", "to": "erp.*@warehouse", "method": "cdc", **keys}
    write(world, {"connections": {"src": url}, "loads": {"erp": erp, **(others or {})}, **(top or {})})


def write(world, project):
    (world.project.root / "loadbay.yaml").write_text(json.dumps(project))


def reporting(slot="one", lag=0):
    def work(context):
        context.report_log(LogState(lag, 0, f"slot {slot}", ("erp", slot, None), 100))
        return StepResult()

    return work


def idle(_):
    return StepResult(is_idle=True)


def waiting(context):
    wait_until(context.is_draining)
    return StepResult(is_idle=True)


def hours_with(world, kind, step, hours):
    """A scheduler is started anew for each."""
    start, found = world.time, []
    for hour in hours:
        world.time, before = start + timedelta(hours=hour, seconds=hour and 3 - hour % 3), kind.runs.count(step)
        with world.serving() as scheduler:
            world.advance(scheduler)
        found += [hour] * (kind.runs.count(step) - before)
    return found


@pytest.mark.parametrize("rhythm", [{"every": "1h"}, {"cron": "0 * * * *"}])
@pytest.mark.parametrize("every", [4, "4h"])
def test_reloads_keep_their_spacing_through_restarts_late_starts_and_missed_ticks(world, kind, rhythm, every):
    define(world, schedule=rhythm | {"reload_every": every})
    hours = [0, 1, 3, 4, 7, 8, 15, 18, 19]
    assert hours_with(world, kind, "erp.view", hours) == [0, 4, 8, 15, 19]
    assert kind.runs.count("erp.log") == len(hours)


def test_a_failed_or_new_table_is_reloaded_at_the_next_tick_and_alone(world, kind):
    define(world, schedule={"every": "1h", "reload_every": 4})
    kind.views, kind.work["erp.bad"] = ["view", "bad"], raising(UnavailableError("Down."))
    with world.serving() as scheduler:
        world.advance(scheduler)
        kind.work.clear()
        kind.views.append("new")
        for expected in (["erp.bad", "erp.log", "erp.new"], ["erp.log"]):
            kind.runs.clear()
            world.advance(scheduler, HOUR)
            assert sorted(kind.runs) == expected


def test_a_manual_run_reloads_and_counts(world, kind):
    define(world, schedule={"every": "1h", "reload_every": 2})
    with world.serving() as scheduler:
        world.advance(scheduler)
        queue(world.project, "erp")
        world.advance(scheduler, 1)
        world.advance(scheduler, HOUR)
        run(world.project, "erp")
        world.advance(scheduler, HOUR)
        assert kind.runs.count("erp.view") == 3
        world.advance(scheduler, HOUR)
        assert kind.runs.count("erp.view") == 4


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ({"every": "2h", "reload_every": 4}, "every 2 hours; tables without CDC are reloaded every 8 hours"),
        ({"cron": "30 2 * * *", "reload_every": 7}, "; tables without CDC are reloaded every 7 runs"),
        ({"continuous": True, "reload_every": "1d"}, "continuous; tables without CDC are reloaded every day"),
    ],
)
def test_the_list_of_schedules_says_when_tables_are_reloaded(world, schedule, words):
    define(world, schedule=schedule)
    assert schedules(world.project)[0].schedule.endswith(words)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"schedule": {"continuous": True, "reload_every": 4}}, "no interval to multiply"),
        ({"schedule": {"every": "1h", "reload_every": 0}}, "number of intervals"),
        ({"schedule": {"every": "1h", "reload_every": "0s"}}, "number of intervals"),
        ({"method": "reload", "schedule": {"every": "1h", "reload_every": 2}}, "method: cdc"),
        ({"method": "reload", "expect": {"lag": "1m"}}, "method: cdc"),
        ({"expect": {"retained": "much"}}, "such as 500MB"),
        ({"expect": {"lag": "0s"}}, "more than 0"),
    ],
)
def test_settings_that_cannot_work_are_refused(world, keys, said):
    define(world, **keys)
    with pytest.raises(DefinitionError, match=said):
        schedules(world.project)


@given(st.integers(1, 1023), st.sampled_from(["B", "kB", "MB", "GB", "TB"]), st.sampled_from([str, str.lower]))
def test_a_size_reads_back_as_it_was_written(count, unit, case):
    expectation = Expectation(retained=case(f"{count}{unit}"))
    assert write_size(expectation.retained) == f"{count} {unit}"
    assert Expectation.model_validate(expectation.plain()) == expectation


def test_a_quiet_log_leaves_one_execution_and_starts_no_follower(world, kind):
    after = {"kind": "execute", "sql": "select 1", "schedule": {"after": "erp"}}
    define(world, schedule="continuous", others={"next": after})
    kind.views = []
    with world.serving() as scheduler:
        world.advance(scheduler)
        kind.work["erp.log"] = idle
        for _ in range(10):
            world.advance(scheduler, 5)
    assert (kind.runs.count("erp.log"), kind.runs.count("next.step")) == (11, 1)
    assert world.runs("erp") == [("EVENT", "OK")] * 2


def test_a_failing_stream_backs_off_in_few_executions_and_recovers(world, kind):
    define(world, schedule="continuous")
    kind.work["erp.log"], tries = raising(UnavailableError("Down.")), []
    with world.serving() as scheduler:
        for second in range(17):
            before = kind.runs.count("erp.log")
            world.advance(scheduler, bool(second))
            tries += [second] * (kind.runs.count("erp.log") - before)
        assert tries == [0, 1, 3, 7, 15]
        assert world.runs("erp") == [("EVENT", "ERROR"), ("RETRY", "ERROR")]
        kind.work.clear()
        world.advance(scheduler, 15)
    assert status(world.project).ok


def test_a_failing_reload_does_not_slow_the_log(world, kind):
    define(world, schedule="continuous")
    kind.work["erp.view"] = raising(UnavailableError("Down."))
    with world.serving() as scheduler:
        for _ in range(6):
            world.advance(scheduler, 1)
    assert kind.runs.count("erp.log") == 6


@pytest.mark.parametrize("cause", ["drain", "switch", "edit", "queue", "wait", "plan", "reload"])
def test_a_waiting_stream_ends_well_when_something_needs_it_to(world, kind, cause):
    define(world, schedule="continuous", top={"plans": {"all": {"loads": ["erp"]}}})
    kind.work["erp.log"] = lambda context: waiting(context) if kind.runs.count("erp.log") == 1 else idle(context)
    causes = {
        "switch": lambda: switch(world.project, "erp", False),
        "edit": lambda: define(world, schedule="continuous", exclude=["tmp"]),
        "queue": lambda: queue(world.project, "erp"),
        "wait": lambda: run(world.project, "erp", wait=True),
        "plan": lambda: run(world.project, "all"),
    }
    with world.serving() as scheduler:
        world.turn(scheduler)
        wait_until(lambda: len(kind.runs) == 2)
        if cause != "drain":
            causes.get(cause, bool)()
            world.turn(scheduler, 300 * (cause == "reload"))
            scheduler.settle()
    assert world.runs("erp")[0] == ("EVENT", "OK")


def test_a_run_that_is_not_continuous_is_never_told_to_end_early(world, kind):
    define(world)
    told = []

    def work(context):
        queue(world.project, "erp")
        told.append(context.is_draining())
        return StepResult()

    kind.work["erp.log"] = work
    run(world.project, "erp")
    assert told == [False]


def test_a_stream_takes_no_place_of_other_executions(world, kind):
    ping = {"kind": "execute", "sql": "select 1", "schedule": {"every": "1h"}}
    define(world, schedule="continuous", others={"ping": ping}, top={"max_executions": 1})
    pinged = threading.Event()
    kind.work = {"erp.log": waiting, "ping.step": lambda _: pinged.set() or StepResult()}
    with world.serving() as scheduler:
        wait_until(lambda: world.turn(scheduler) or (pinged.is_set() and "erp.log" in kind.runs))
        assert status(world.project).loads[0].running


def alerts_after_upkeep(world):
    upkeep = upkeep_of(world.project, Audience())
    with world.project.catalog() as catalog:
        orders = orders_of(world.project.defined(catalog))
        upkeep.look_at_logs(orders)
        upkeep.turn(catalog, orders)
        return catalog.alerts.standing("late")


def test_lag_grows_only_while_the_log_has_more(world, kind):
    define(world, expect={"lag": "1m"})
    kind.work["erp.log"] = reporting(lag=2)
    run(world.project)
    assert status(world.project).loads[0].lag_seconds == 2
    world.time += timedelta(hours=1)
    assert (status(world.project).loads[0].lag_seconds, alerts_after_upkeep(world)) == (0, set())
    kind.end += 1
    world.time += timedelta(seconds=61)
    found = status(world.project)
    assert (found.ok, found.loads[0].late, found.loads[0].lag_seconds) == (False, True, 61)
    assert alerts_after_upkeep(world) == {"erp"}
    run(world.project)
    assert (status(world.project).ok, alerts_after_upkeep(world)) == (True, set())


def test_retained_log_is_watched_while_the_load_does_not_run(world, kind):
    define(world, expect={"retained": "1MB"})
    kind.work["erp.log"] = reporting()
    run(world.project)
    kind.retained, world.time = 3 << 20, world.time + timedelta(seconds=5)
    assert "retains 3 MB" in status(world.project).loads[0].error
    assert alerts_after_upkeep(world) == {"erp"}
    kind.trouble, world.time = UnavailableError("Down."), world.time + timedelta(seconds=5)
    [load] = status(world.project).loads
    assert (load.retained_bytes, load.log_problem, load.late) == (3 << 20, "Down.", True)


def test_a_slot_is_listed_until_dropped_when_load_and_connection_are_gone(world, kind, monkeypatch):
    monkeypatch.setenv("SRC", url := URL.replace("app@", "app:s3cr3t-word@"))
    define(world, url="${env:SRC}")
    kind.work["erp.log"] = reporting()
    run(world.project)
    assert not status(world.project).abandoned_slots
    write(world, {})
    assert [(each.slot, each.drop) for each in status(world.project).abandoned_slots] == [("slot one", "erp")]
    with pytest.raises(DefinitionError, match="Leave out --data"):
        drop(world.project, "erp", data=True)
    drop(world.project, "erp")
    assert (kind.retired, status(world.project).abandoned_slots) == ([(url, "one")], [])


@pytest.mark.parametrize("password", ["s3cr3t-word", "q7"])
def test_a_written_password_is_not_kept_and_drop_asks_for_its_connection(world, kind, password):
    define(world, url=(url := URL.replace("app@", f"app:{password}@")))
    kind.work["erp.log"] = reporting()
    run(world.project)
    with world.project.catalog() as catalog:
        assert password not in str(catalog.database.rows("SELECT * FROM log_state"))
    write(world, {"connections": {"src": "postgresql://app@127.0.0.1/other"}})
    with pytest.raises(DefinitionError, match="No connection of the project leads to"):
        drop(world.project, "erp")
    write(world, {"connections": {"renamed": url}})
    drop(world.project, "erp")
    assert kind.retired == [(url, "one")]


def test_a_slot_that_its_load_has_left_is_dropped_alone_or_forgotten(world, kind):
    define(world)
    for slot in ("one", "two", "three"):
        kind.work["erp.log"] = reporting(slot)
        run(world.project)
    first, second = status(world.project).abandoned_slots
    drop(world.project, first.drop)
    drop(world.project, second.drop, forget=True)
    found = status(world.project)
    assert (kind.retired, found.abandoned_slots, found.loads[0].slot) == ([(URL, "one")], [], "slot three")
