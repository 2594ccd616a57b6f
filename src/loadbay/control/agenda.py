"""What an execution has done and may do next, mirrored in the catalog. One thread at a time may use it."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count

from loadbay.catalog import Catalog
from loadbay.catalog.executions import Status
from loadbay.catalog.steps import Attempt, StepStatus
from loadbay.control.attempts import Ending, last_words
from loadbay.control.graph import Edges, Frontier
from loadbay.control.plans import Expansion, Plan
from loadbay.core.errors import DefinitionError
from loadbay.core.sessions import Sessions
from loadbay.core.steps import StepSpec


@dataclass(eq=False)
class LoadRun:
    """One load's part in the execution."""

    name: str
    position: int
    sessions: Sessions = field(default_factory=Sessions)
    # In the order of their use, since a session that has only read a file would keep the next load from writing it.
    connections: tuple[str, ...] = ()
    frontier: Frontier | None = None
    tasks: dict[str, "Task"] = field(default_factory=dict)
    running: int = 0
    # The first of its steps that failed.
    failure: str | None = None
    # When one of its steps is due to reload again.
    next_reload: datetime | None = None


@dataclass(eq=False)
class Task:
    load: LoadRun
    attempt: Attempt
    # None for the step that stands for a load until it is expanded.
    spec: StepSpec | None = None
    # The other execution that was last seen running its load.
    held_by: int | None = None


class Agenda:
    def __init__(self, execution_id: int, plan: Plan, edges: Edges, catalog: Catalog) -> None:
        self._id, self._plan, self._catalog = execution_id, plan, catalog
        self._frontier = Frontier(edges)
        self._ready: list[tuple[int, int, int, int, Task]] = []
        self._arrival = count()
        self._names = set(edges)
        self.counts: Counter[StepStatus] = Counter({"WAITING": len(edges)})
        # Ready, but another execution is running their load.
        self.held: list[Task] = []
        self.is_halted = False
        self.is_cut_short = False
        # Whether it is a continuous run that has found nothing so far.
        self.is_idle = plan.options.is_continuous
        self._aborted_by: str | None = None
        self._loads: dict[str, Task] = {}
        with catalog.database.transaction():
            for position, name in enumerate(edges):
                load = LoadRun(name, position)
                self._loads[name] = Task(load, self._add(load, name))
            catalog.steps.add_dependencies(execution_id, "load", edges)
        self.offer([self._loads[name] for name in self._frontier.first])

    @property
    def is_over(self) -> bool:
        return self.is_halted or not self._frontier.left

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def offer(self, tasks: list[Task]) -> None:
        for task in tasks:
            own = task.spec.priority if task.spec else 0
            rank = (-self._plan.loads[task.load.name].priority, task.load.position, -own, next(self._arrival))
            heapq.heappush(self._ready, (*rank, task))

    def start_next(self) -> Task | None:
        steps = self._catalog.steps
        while self._ready and not self.is_halted:
            task = heapq.heappop(self._ready)[-1]
            if task.spec is None and (holder := steps.claim(self._id, task.load.name)) != self._id:
                task.held_by = holder
                self.held.append(task)
            elif steps.start(task.attempt):
                self._move("WAITING", "RUNNING")
                task.load.running += 1
                # Only a whole run has seen all that its inputs did before.
                if task.spec is None and not self._plan.select and not self._plan.done:
                    self._catalog.milestones.started(task.load.name, self._id)
                return task
            else:
                self.is_halted = True
        return None

    def check_names(self, task: Task, expansion: Expansion) -> None:
        for name in expansion.steps:
            if name != task.load.name and name in self._names:
                raise DefinitionError(f'Two steps would be named "{name}". Rename one of them.')
        self._names.update(expansion.steps)

    def unfold(self, task: Task, expansion: Expansion) -> None:
        """Put a load's steps in the place of the one that stood for it."""
        load, steps = task.load, self._catalog.steps
        load.running -= 1
        self.counts["RUNNING"] -= 1
        if not steps.withdraw(task.attempt):
            self.is_halted = True
            return
        for part, (name, spec) in enumerate(expansion.steps.items()):
            load.tasks[name] = Task(load, self._add(load, name, part), spec)
        steps.add_dependencies(self._id, "step", expansion.edges)
        self.counts["WAITING"] += len(load.tasks)
        load.frontier = Frontier(expansion.edges)
        self.offer([load.tasks[name] for name in load.frontier.first])
        if not load.tasks:
            self._end_load(load)

    def end(self, task: Task, ending: Ending) -> None:
        load, name = task.load, task.attempt.step
        self._catalog.logs.add(task.attempt, *last_words(ending))
        self._catalog.steps.finish(task.attempt, ending.status, ending.result)
        self._move("RUNNING", ending.status)
        load.running -= 1
        self.is_cut_short |= not ending.finished
        self.is_idle &= ending.status == "OK" and ending.result.is_idle
        if ending.status == "CANCELED":
            self.is_halted = True
            return
        failure = None if ending.status == "OK" else name
        load.failure = load.failure or failure
        if load.frontier is not None:
            freed = load.frontier.end(name, failure)
            self._disable(load.tasks, freed.disabled)
            self.offer([load.tasks[ready] for ready in freed.ready])
        if load.frontier is None or not load.frontier.left:
            self._end_load(load)
        if failure and self._plan.loads[load.name].on_error == "abort" and not self.is_halted:
            self.is_halted, self._aborted_by = True, failure

    def verdict(self) -> tuple[Status, str | None]:
        errors = self.counts["ERROR"] + self.counts["TIMEOUT"]
        if (self.counts["CANCELED"] or self._frontier.left) and self._aborted_by is None:
            return "CANCELED", None
        if errors:
            aborted = f" Aborted when {self._aborted_by} failed." if self._aborted_by else ""
            status: Status = "ERROR" if self.counts["ERROR"] else "TIMEOUT"
            return status, f"Finished with {errors} error{'' if errors == 1 else 's'}.{aborted}"
        return ("OK", None) if self.counts["OK"] or self._plan.done else ("ERROR", self._plan.nothing_selected)

    def _add(self, load: LoadRun, name: str, part: int = 0) -> Attempt:
        layer = self._plan.loads[load.name].labels.get("layer")
        attempt = self._catalog.steps.add(self._id, name, load.name, load.position, part, layer)
        self._catalog.logs.thin(attempt)
        return attempt

    def _end_load(self, load: LoadRun) -> None:
        self._catalog.steps.release(self._id, load.name)
        load.tasks.clear()
        if load.failure is None and self._plan.selects(load.name) and not self.is_idle:
            self._catalog.milestones.succeeded(load.name, self._id)
        freed = self._frontier.end(load.name, load.failure)
        self._disable(self._loads, freed.disabled)
        self.offer([self._loads[name] for name in freed.ready])

    def _disable(self, tasks: dict[str, Task], causes: dict[str, str]) -> None:
        for name, cause in causes.items():
            self._catalog.steps.disable(tasks[name].attempt, cause)
            self._move("WAITING", "DISABLED")

    def _move(self, old: StepStatus, new: StepStatus) -> None:
        self.counts[old] -= 1
        self.counts[new] += 1
