"""Run the project's schedules until told to stop."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from loadbay.catalog import Catalog
from loadbay.connectors.standby import STANDBY
from loadbay.control.audience import Audience
from loadbay.control.lineage import Lineage
from loadbay.control.plans import EVERY_LOAD
from loadbay.core.errors import DefinitionError
from loadbay.definitions.project_file import FILE_NAMES
from loadbay.operations.plans import plan_of
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.operations.upkeep import orders_of, upkeep_of
from loadbay.scheduler.loop import NAME, Program, Scheduler
from loadbay.scheduler.upkeep import Orders
from loadbay.scheduler.warm_up import packages_of, warm_up

_COARSEST_SECONDS = 2


@contextmanager
def scheduler_of(project: ProjectHandle, audience: Audience) -> Iterator[Scheduler]:
    with project.catalog(create=True) as catalog, catalog.owners.hold() as owner:
        plans = _Programs(project, catalog)
        with upkeep_of(project, audience).running(lambda: plans.orders):
            yield Scheduler(plans, catalog, owner, audience)
        catalog.schedulers.resign(owner)


class Service:
    """A project's scheduler, which starts again on a new catalog if its own is deleted."""

    def __init__(self, project: ProjectHandle, audience: Audience) -> None:
        self.project, self.audience = project, audience
        self._stopping = False
        self.scheduler: Scheduler | None = None
        # Definitions that are wrong at the start are refused, as there is no last good version to run.
        with project.catalog() as catalog:
            self._packages = packages_of(_program(project.defined(catalog)).plans.values())

    def warm_up(self) -> None:
        warm_up(self._packages)

    def run(self) -> None:
        while not self._stopping:
            with STANDBY.on(), scheduler_of(self.project, self.audience) as self.scheduler:
                if not self._stopping:
                    self.scheduler.run()
            if not self._stopping:
                self.audience.log(NAME, "warning", "The catalog was deleted. History starts anew.")

    def nudge(self) -> None:
        if self.scheduler is not None:
            self.scheduler.nudge()

    def stop(self) -> None:
        self._stopping = True
        if self.scheduler is not None:
            self.scheduler.stop()


class _Programs:
    """Parses the definitions only when they have changed, which keeps an idle scheduler cheap."""

    def __init__(self, project: ProjectHandle, catalog: Catalog) -> None:
        self._project = project
        self._catalog = catalog
        self._paths = [project.root / name for name in FILE_NAMES]
        self._stamps: object = None
        self._digests: list[int] = []
        self._seen: object = None
        self._program = Program({}, 0)
        self._mistake: str | None = None
        self.orders: Orders | None = None

    def __call__(self) -> Program:
        current = (self._file_digests(), self._catalog.definitions.revision())
        if current != self._seen:
            try:
                defined = self._project.defined(self._catalog)
                defined.store(self._catalog)
                self._program, self._mistake = _program(defined), None
                self.orders = orders_of(defined)
                warm_up(packages_of(self._program.plans.values()))
            except DefinitionError as error:
                self._mistake = str(error)
            self._seen = current
        if self._mistake:
            raise DefinitionError(self._mistake)
        return self._program

    def _file_digests(self) -> list[int]:
        found = {path: path.stat() for path in self._paths if path.is_file()}
        stamps = [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found.values()]
        if stamps != self._stamps:
            self._digests = [hash(path.read_bytes()) for path in found]
            # A file's times are coarse, so a second edit right after the first may leave them as they are.
            is_fresh = any(abs(time.time() - each.st_ctime) < _COARSEST_SECONDS for each in found.values())
            self._stamps = None if is_fresh else stamps
        return self._digests


def _program(defined: Defined) -> Program:
    plans = {name: plan_of(defined, name) for name in (EVERY_LOAD, *defined.loads, *defined.plans)}
    conflicts = Lineage(defined.loads, defined.environment).conflicts()
    for name, plan in plans.items():
        if name in conflicts and plan.schedule and plan.schedule.enabled:
            raise DefinitionError(conflicts[name])
        # A load alone waits for no other, so its start need not read the whole project.
        if len(plan.loads) == 1 and conflicts.keys().isdisjoint(plan.loads):
            plans[name] = replace(plan, project={})
    return Program(plans, defined.max_executions)
