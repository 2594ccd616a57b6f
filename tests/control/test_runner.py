import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from loadbay.catalog import Catalog
from loadbay.control.audience import Audience
from loadbay.control.runner import execute
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.secrets import note
from loadbay.core.steps import StepResult
from tests.fake_kind import FakeKind, plan_of, raising
from tests.support import wait_until


@pytest.fixture
def kind(monkeypatch):
    return FakeKind(monkeypatch)


@pytest.fixture
def catalog(tmp_path):
    with closing(Catalog(tmp_path, create=True)) as catalog:
        yield catalog


def run(plan, catalog, cancel=None):
    return catalog.executions.get(execute(plan, catalog, Audience(), cancel or threading.Event()).execution_id)


@pytest.mark.parametrize("error", [KeyError("boom"), SystemExit("boom")])
def test_an_unexpected_exception_fails_its_step_alone(tmp_path, kind, catalog, error):
    kind.work["a"] = raising(error)
    execution = run(plan_of(tmp_path, "a", "b"), catalog)
    assert (execution.status, execution.error) == ("ERROR", "Finished with 1 error.")
    assert [step.status for step in execution.steps] == ["ERROR", "OK"]
    assert "boom" in execution.steps[0].error
    assert any("Traceback" in line.message for line in catalog.logs.of(execution.id, "a"))


def test_a_load_that_cannot_be_expanded_is_a_failed_step(tmp_path, kind, catalog):
    kind.steps = lambda *_: raising(DefinitionError("No such description."))(None)
    assert [(s.name, s.error) for s in run(plan_of(tmp_path, "a"), catalog).steps] == [("a", "No such description.")]


def test_a_failed_step_keeps_the_counts_of_what_it_committed(tmp_path, kind, catalog):
    kind.work["a"] = lambda _: StepResult(rows_inserted=7, error="One file is bad.")
    [step] = run(plan_of(tmp_path, "a"), catalog).steps
    assert (step.status, step.rows_inserted) == ("ERROR", 7)


def test_steps_run_side_by_side(tmp_path, kind, catalog):
    meeting = threading.Barrier(2, timeout=30)
    kind.work["a"] = kind.work["b"] = lambda _: StepResult(rows_inserted=meeting.wait())
    assert run(plan_of(tmp_path, "a", "b", threads=2), catalog).status == "OK"


def test_cancel_interrupts_until_the_step_ends_and_starts_no_other(tmp_path, kind, catalog):
    cancel, interrupts = threading.Event(), []

    def deaf_at_first(context):
        with context.on_cancel(lambda: interrupts.append(1)):
            cancel.set()
            wait_until(lambda: len(interrupts) >= 3)
        raise RuntimeError("interrupted")

    kind.work["a"] = deaf_at_first
    execution = run(plan_of(tmp_path, "a", "b", threads=1), catalog, cancel)
    assert [execution.status, *(step.status for step in execution.steps)] == ["CANCELED"] * 3
    assert kind.runs == ["a"]
    assert len(interrupts) >= 3


def test_a_load_that_another_execution_runs_is_waited_for(tmp_path, kind, catalog):
    go = threading.Event()
    kind.work["a"] = lambda _: StepResult(rows_inserted=go.wait(30))
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(run, plan_of(tmp_path, "a"), catalog)
        wait_until(lambda: kind.runs)
        second = threads.submit(run, plan_of(tmp_path, "a", "b", name="*"), catalog)
        wait_until(lambda: "b" in kind.runs)
        assert kind.runs == ["a", "b"]
        go.set()
    assert (first.result().status, second.result().status, kind.runs) == ("OK", "OK", ["a", "b", "a"])


def test_an_execution_whose_end_could_not_be_recorded_does_not_block_the_plan(tmp_path, kind, catalog, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(catalog.steps, "finish", lambda *_: raising(UnavailableError("The disk is full."))(None))
        run(plan_of(tmp_path, "a"), catalog)
    assert run(plan_of(tmp_path, "a"), catalog).status == "OK"


def test_a_secret_in_an_exception_reaches_neither_catalog_nor_log(tmp_path, kind, catalog, caplog):
    note("kumquat@9/x")
    kind.work["a"] = raising(RuntimeError("kumquat@9/x or kumquat%409%2Fx"))
    caplog.set_level("DEBUG")
    execution = run(plan_of(tmp_path, "a"), catalog)
    assert execution.steps[0].error == "Unexpected RuntimeError: *** or ***"
    assert "kumquat" not in f"{catalog.logs.of(execution.id)} {caplog.text}"
