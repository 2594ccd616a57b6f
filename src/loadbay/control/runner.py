"""The coordinator of one execution. It alone writes the state of the steps."""

import threading
import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NoReturn

from loadbay import loads
from loadbay.catalog import Catalog
from loadbay.catalog.executions import Status, Trigger
from loadbay.catalog.steps import Attempt, StepStatus
from loadbay.control.attempts import Ending, Work, context_of, perform, summary
from loadbay.control.audience import Audience
from loadbay.control.plans import Plan
from loadbay.core.steps import StepContext

# How soon a cancel or a freed load is noticed. The end of a step is noticed at once.
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Outcome:
    execution_id: int
    # False if a step was cut short, so that running the plan again may achieve more.
    finished: bool


@dataclass(eq=False)
class _Step:
    load: str
    attempt: Attempt
    work: Work
    context: StepContext
    held_up_by: int | None = None


def execute(
    plan: Plan,
    catalog: Catalog,
    audience: Audience,
    cancel: threading.Event,
    trigger: Trigger = "MANUAL",
    tick: datetime | None = None,
) -> Outcome:
    # Each execution has an owner of its own, so one that ends unrecorded is an orphan even if the process lives on.
    with catalog.owners.hold() as owner:
        execution_id = catalog.executions.start(plan.name, trigger, owner, tick)
        run = _Run(execution_id, plan, catalog, audience)
        try:
            run.to_end(cancel)
        except KeyboardInterrupt:
            catalog.executions.finish(execution_id, owner, "CANCELED")
            raise
        statuses = [ending.status for ending in run.endings] + ["CANCELED" for _ in run.waiting]
        catalog.executions.finish(execution_id, owner, *verdict(statuses))
    return Outcome(execution_id, not run.waiting and all(ending.finished for ending in run.endings))


def verdict(statuses: Collection[StepStatus]) -> tuple[Status, str | None]:
    counts = Counter(statuses)
    if counts["CANCELED"]:
        return "CANCELED", None
    if errors := counts["ERROR"]:
        return "ERROR", f"Finished with {errors} error{'' if errors == 1 else 's'}."
    return "OK", None


class _Run:
    def __init__(self, execution_id: int, plan: Plan, catalog: Catalog, audience: Audience) -> None:
        self._id = execution_id
        self._plan = plan
        self._catalog = catalog
        self._audience = audience
        self._running: dict[Future[Ending], _Step] = {}
        self._steps_left: Counter[str] = Counter()
        self.waiting: list[_Step] = []
        self.endings: list[Ending] = []

    def to_end(self, cancel: threading.Event) -> None:
        for load in self._plan.loads:
            self._expand(load)
        with ThreadPoolExecutor(self._plan.threads, "step") as threads:
            try:
                while (self.waiting or self._running) and not cancel.is_set():
                    self._start_ready(threads)
                    self._collect()
            finally:
                self._cancel_running()

    def _expand(self, load: str) -> None:
        works: dict[str, Work]
        try:
            works = {spec.name: partial(loads.kind_of(spec.kind).run, spec) for spec in self._plan.steps_of(load)}
        except Exception as error:
            works = {load: partial(_fail, error)}
        with self._catalog.database.transaction():
            for name, work in works.items():
                attempt = self._catalog.steps.add(self._id, name, load, position=len(self.waiting))
                self._catalog.logs.thin(attempt)
                context = context_of(attempt, load, self._plan.environment, self._catalog, self._audience)
                self.waiting.append(_Step(load, attempt, work, context))
        self._steps_left[load] = len(works)

    def _start_ready(self, threads: ThreadPoolExecutor) -> None:
        place = 0
        while place < len(self.waiting) and len(self._running) < self._plan.threads:
            if self._claim(self.waiting[place]):
                step = self.waiting.pop(place)
                self._catalog.steps.start(step.attempt)
                self._running[threads.submit(perform, step.work, step.context)] = step
            else:
                place += 1

    def _claim(self, step: _Step) -> bool:
        holder = self._catalog.steps.claim(self._id, step.load)
        if holder == self._id:
            return True
        if holder != step.held_up_by:
            step.held_up_by = holder
            step.context.log("info", f"Waiting for execution {holder}, which is running this load.")
        self._catalog.executions.close_orphans("id = ?", holder)
        return False

    def _collect(self) -> None:
        if not self._running:
            time.sleep(POLL_SECONDS)
        for future in wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done:
            self._record(self._running.pop(future), future.result())

    def _cancel_running(self) -> None:
        running = set(self._running)
        while running:
            for future in running:
                # Interrupting fails when the step has just closed its connection, and is repeated anyway.
                with suppress(Exception):
                    self._running[future].context.cancel()
            running = wait(running, POLL_SECONDS).not_done
        while self._running:
            self._collect()

    def _record(self, step: _Step, ending: Ending) -> None:
        self.endings.append(ending)
        self._audience.ended(step.attempt.step)
        if ending.status == "CANCELED":
            step.context.log("warning", "Canceled.")
        elif ending.result.error is not None:
            step.context.log("error", ending.result.error)
        else:
            step.context.log("info", summary(ending.result))
        self._catalog.steps.finish(step.attempt, ending.status, ending.result)
        self._steps_left[step.load] -= 1
        if not self._steps_left[step.load]:
            self._catalog.steps.release(self._id, step.load)


def _fail(error: Exception, _: StepContext) -> NoReturn:
    raise error
