"""Runs one execution. A worker that ends a step takes the next itself, while the caller's thread keeps watch."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from loadbay import loads
from loadbay.catalog import Catalog
from loadbay.catalog.executions import HEARTBEAT_SECONDS, Request
from loadbay.control.agenda import Agenda, LoadRun, Task
from loadbay.control.attempts import Ending, context_of, failure_of, last_words, perform, timed_out
from loadbay.control.audience import Audience
from loadbay.control.log_reports import log_reports
from loadbay.control.plans import Expansion, Plan
from loadbay.control.spares import KEPT_SECONDS, Spares
from loadbay.control.turns import limits_of, turn_on
from loadbay.core.races import until_won
from loadbay.core.sealing import unseal
from loadbay.core.secrets import note
from loadbay.core.steps import StepContext, StepResult, StepSpec

# How soon a cancel, a timeout or a freed load is noticed. The end of a step is noticed at once.
POLL_SECONDS = 0.05
_WITHHELD = "It was cut off, and may not be safe to repeat. See what it did, and then use `loadbay resume`."


@dataclass(frozen=True)
class Outcome:
    execution_id: int
    # False if a step was cut short, so that running the plan again may achieve more.
    finished: bool


@dataclass
class _Running:
    context: StepContext
    deadline: float
    is_late: bool = False


def execute(
    plan: Plan,
    catalog: Catalog,
    audience: Audience,
    cancel: threading.Event,
    request: Request = Request(),  # noqa: B008 (it is frozen)
    queued: int | None = None,
) -> Outcome:
    """With `queued`, run that execution of the queue in place of a new one."""
    edges, options = plan.edges(), plan.options
    load_time = options.load_time or catalog.now()
    options = replace(options, load_time=load_time, effective_time=options.effective_time or load_time)
    request = replace(request, options=options, select=plan.select)
    params = _with_hidden(plan, catalog.executions.request(queued) if queued else request)
    # Each execution has an owner of its own, so one that ends unrecorded is an orphan even if the process lives on.
    with catalog.owners.hold() as owner:
        with catalog.database.transaction():
            if queued:
                id = catalog.executions.start_queued(queued, plan.name, owner, options)
            else:
                id = catalog.executions.start(plan.name, "MANUAL", owner, request=request)
            plan = replace(plan, options=replace(options, params=params))
            agenda = Agenda(id, plan, edges, catalog)
        try:
            _Run(id, plan, agenda, catalog, audience).to_end(cancel)
        except KeyboardInterrupt:
            catalog.executions.finish(id, owner, "CANCELED")
            raise
        status, error = agenda.verdict()
        with catalog.database.transaction():
            if trigger := catalog.executions.running_trigger(id):
                if status == "OK" and plan.name not in plan.loads and not plan.select:
                    catalog.milestones.succeeded(plan.name, id)
                if trigger != "MANUAL":
                    catalog.steps.drop_idle(id, may_be_resumed=status != "OK")
                if status == "OK" and agenda.is_idle:
                    catalog.executions.keep_as_idle(id, plan.name)
            catalog.executions.finish(id, owner, status, error)
    return Outcome(id, status != "CANCELED" and not agenda.is_cut_short)


def _with_hidden(plan: Plan, request: Request) -> dict[str, str]:
    """Only the steps get these. What the run was given wins over what its plan has."""
    of_plan, of_run = (
        {name: unseal(plan.environment, sealed) for name, sealed in hidden.items()}
        for hidden in (plan.hidden, request.hidden)
    )
    # A command's output is masked line by line.
    for line in "\n".join([*of_plan.values(), *of_run.values()]).splitlines():
        note(line.strip())
    return {**of_plan, **plan.options.params, **of_run}


class _Run:
    def __init__(self, id: int, plan: Plan, agenda: Agenda, catalog: Catalog, audience: Audience) -> None:
        self._id, self._plan, self._agenda, self._catalog, self._audience = id, plan, agenda, catalog, audience
        # Guards the agenda and `_running`.
        self._turn = threading.Condition(threading.Lock())
        self._running: dict[Task, _Running] = {}
        self._spares = Spares()
        self._workers = 0
        self._ended = threading.Event()
        self._broken: BaseException | None = None
        self._told: set[tuple[str, int | None]] = set()
        self._watched = self._beaten = time.monotonic()

    def to_end(self, cancel: threading.Event) -> None:
        if cancel.is_set():
            return
        with self._turn:
            self._hire()
        while True:
            try:
                if self._ended.wait(POLL_SECONDS):
                    break
                self._interrupt(halt=cancel.is_set() or self._broken is not None)
                self._watch()
            # Steps are stopped first, also for Ctrl-C in a program that calls the Python API.
            except BaseException as error:
                self._broken = self._broken or error
        self._spares.close()
        if self._broken is not None:
            raise self._broken

    def _interrupt(self, *, halt: bool) -> None:
        with self._turn:
            self._agenda.is_halted |= halt
            if halt := self._agenda.is_halted:
                self._turn.notify_all()
            running = list(self._running.values())
        for step in running:
            step.is_late |= not halt and time.monotonic() >= step.deadline
            if halt or step.is_late:
                # Interrupting fails when the step has just closed its connection, and is repeated anyway.
                with suppress(Exception):
                    step.context.cancel()

    def _watch(self) -> None:
        executions, now = self._catalog.executions, time.monotonic()
        if executions.is_called_off(self._id):
            self._interrupt(halt=True)
        self._watched = now
        if now - self._beaten >= HEARTBEAT_SECONDS:
            self._beaten = now
            executions.beat(self._id)
        self._spares.close(older_than=KEPT_SECONDS)
        with self._turn:
            held, self._agenda.held = self._agenda.held, []
            counts: dict[str, int] = {status: count for status, count in self._agenda.counts.items() if count}
        self._audience.tally(counts)
        for task in held:
            if (task.load.name, task.held_by) not in self._told:
                self._told.add((task.load.name, task.held_by))
                self._context(task).log("info", f"Waiting for execution {task.held_by}, which is running this load.")
                executions.want(task.held_by or 0)
            executions.close_orphans("id = ?", task.held_by)
        if held:
            with self._turn:
                self._agenda.offer(held)
                self._turn.notify()

    def _is_superseded(self) -> bool:
        """A process that was frozen may have lost its execution, and its steps wake before its watch does."""
        return time.monotonic() - self._watched > HEARTBEAT_SECONDS and self._catalog.executions.is_called_off(self._id)

    def _hire(self) -> None:
        threading.Thread(target=self._work, name=f"step_{self._workers}").start()
        self._workers += 1

    def _work(self) -> None:
        try:
            done = None
            while turn := self._exchange(done):
                done = turn[0], self._do(*turn)
        except BaseException as error:
            self._broken = self._broken or error
            self._interrupt(halt=True)
        finally:
            with self._turn:
                self._workers -= 1
                self._turn.notify_all()
                if not self._workers:
                    self._ended.set()

    def _exchange(self, done: tuple[Task, Ending | Expansion] | None) -> tuple[Task, _Running] | None:
        """Record what was done and start what is next in one commit, which is most of the cost of a small step."""
        agenda = self._agenda
        with self._turn:
            with self._catalog.database.transaction():
                if done is not None:
                    self._record(*done)
                task = agenda.start_next()
            while task is None:
                if agenda.is_over:
                    return None
                self._turn.wait()
                if agenda.has_ready:
                    with self._catalog.database.transaction():
                        task = agenda.start_next()
            if agenda.has_ready:
                self._turn.notify()
                if len(self._running) + 1 == self._workers < self._plan.threads:
                    self._hire()
            timeout = self._plan.loads[task.load.name].timeout
            deadline = time.monotonic() + timeout.total_seconds() if timeout else float("inf")
            self._running[task] = _Running(self._context(task), deadline)
            return task, self._running[task]

    def _record(self, task: Task, outcome: Ending | Expansion) -> None:
        del self._running[task]
        if task.load.running == 1:
            self._spares.leave(task.load.connections, task.load.sessions)
        if isinstance(outcome, Expansion):
            self._agenda.unfold(task, outcome)
        else:
            self._agenda.end(task, outcome)

    def _context(self, task: Task) -> StepContext:
        context = context_of(task.attempt, task.load.name, self._plan.environment, self._catalog, self._audience)
        context.sessions, context.is_superseded = task.load.sessions, self._is_superseded
        context.has_company = lambda: task.load.running > 1
        # Any other run has an end of its own, and must reach it.
        if self._plan.options.is_continuous:
            context.is_draining = partial(self._is_awaited, task.load)
        return context

    def _is_awaited(self, load: LoadRun) -> bool:
        is_reload_due = load.next_reload is not None and load.next_reload <= self._catalog.now()
        return (is_reload_due and load.running == 1) or self._catalog.executions.is_wanted(self._id)

    def _do(self, task: Task, step: _Running) -> Ending | Expansion:
        name = task.attempt.step
        self._audience.started(name)
        try:
            outcome = self._attempt(task, step.context)
        # A library's panic or `sys.exit` is not an Exception, and no signal is raised on this thread.
        except BaseException as error:
            outcome = failure_of(error, step.context)
        self._audience.ended(name)
        if isinstance(outcome, Ending):
            if outcome.status == "CANCELED" and step.is_late:
                outcome = timed_out(outcome, self._plan.loads[task.load.name])
            self._audience.log(name, *last_words(outcome))
        return outcome

    def _attempt(self, task: Task, context: StepContext) -> Ending | Expansion:
        load, spec = task.load, task.spec
        if spec is None:
            expansion = self._plan.expand(load.name, self._catalog.reloads.of(load.name))
            load.next_reload = expansion.next_reload
            context.check_canceled()
            load.connections = tuple(dict.fromkeys(c for each in expansion.steps.values() for c in each.connections))
            if not expansion.steps and self._plan.selects(load.name):
                return Ending(
                    "OK", StepResult(message="Nothing to do.", is_idle=self._plan.options.is_continuous), finished=True
                )
            if list(expansion.steps) != [load.name]:
                with self._turn:
                    self._agenda.check_names(task, expansion)
                return expansion
            spec = expansion.steps[load.name]
        if spec.name in self._plan.withheld:
            return Ending("ERROR", StepResult(error=_WITHHELD), finished=True)
        if not (limits := limits_of(spec, self._plan.environment)):
            return self._perform(task, spec, context)
        # A connection that stayed open between steps would count against the server's limit, and not against ours.
        context.sessions = None
        step, asked = self._running[task], time.monotonic()
        deadline, step.deadline = step.deadline, float("inf")
        with turn_on(limits, self._id, self._catalog, context):
            step.deadline = deadline + time.monotonic() - asked
            return self._perform(task, spec, context)

    def _perform(self, task: Task, spec: StepSpec, context: StepContext) -> Ending:
        self._spares.hand_over(task.load.connections, task.load.sessions)
        context.check_canceled()
        if not spec.is_repeatable:
            self._catalog.steps.put_in_doubt(task.attempt)
        work, load = partial(loads.kind_of(spec.kind).run, spec), self._plan.loads[task.load.name]
        if not load.follows_log:
            return perform(partial(until_won, work) if spec.is_repeatable else work, context)
        with log_reports(spec.load, load, context, self._catalog):
            ending = perform(work, context)
        if ending.status == "OK" and spec.options.is_reload_due:
            moment = self._plan.reloading.moment if self._plan.reloading else spec.options.load_time
            self._catalog.reloads.note(spec.load, spec.name, moment or self._catalog.now())
        return ending
