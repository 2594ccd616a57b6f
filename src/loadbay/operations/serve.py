"""Run the project's schedules until told to stop."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from loadbay.catalog import Catalog
from loadbay.control.audience import Audience
from loadbay.control.lineage import Lineage
from loadbay.control.plans import Plan
from loadbay.core.errors import DefinitionError
from loadbay.definitions.project_file import FILE_NAMES
from loadbay.operations.plans import plan_of
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.operations.upkeep import orders_of, upkeep_of
from loadbay.scheduler.loop import NAME, Scheduler
from loadbay.scheduler.upkeep import Orders


@contextmanager
def scheduler_of(project: ProjectHandle, audience: Audience) -> Iterator[Scheduler]:
    with project.catalog(create=True) as catalog, catalog.owners.hold() as owner:
        plans = _ScheduledPlans(project, catalog)
        with upkeep_of(project, audience).running(lambda: plans.orders):
            yield Scheduler(plans, catalog, owner, audience)
        catalog.schedulers.resign(owner)


class Service:
    """A project's scheduler, which starts again on a new catalog if its own is deleted."""

    def __init__(self, project: ProjectHandle, audience: Audience) -> None:
        self._project, self._audience = project, audience
        self._stopping = False
        self.scheduler: Scheduler | None = None
        # Definitions that are wrong at the start are refused, as there is no last good version to run.
        with project.catalog() as catalog:
            _scheduled(project.defined(catalog))

    def run(self) -> None:
        while not self._stopping:
            with scheduler_of(self._project, self._audience) as self.scheduler:
                if not self._stopping:
                    self.scheduler.run()
            if not self._stopping:
                self._audience.log(NAME, "warning", "The catalog was deleted. History starts anew.")

    def stop(self) -> None:
        self._stopping = True
        if self.scheduler is not None:
            self.scheduler.stop()


class _ScheduledPlans:
    """Parses the definitions only when they have changed, which keeps an idle scheduler cheap."""

    def __init__(self, project: ProjectHandle, catalog: Catalog) -> None:
        self._project = project
        self._catalog = catalog
        self._seen: object = None
        self._plans: Mapping[str, Plan] = {}
        self._mistake: str | None = None
        self.orders: Orders | None = None

    def __call__(self) -> Mapping[str, Plan]:
        paths = [self._project.root / name for name in FILE_NAMES]
        current = ([path.read_bytes() for path in paths if path.is_file()], self._catalog.definitions.of("statement"))
        if current != self._seen:
            try:
                self._plans, self._mistake = self._read(), None
            except DefinitionError as error:
                self._mistake = str(error)
            self._seen = current
        if self._mistake:
            raise DefinitionError(self._mistake)
        return self._plans

    def _read(self) -> Mapping[str, Plan]:
        defined = self._project.defined(self._catalog)
        defined.store(self._catalog)
        self.orders = orders_of(defined)
        return _scheduled(defined)


def _scheduled(defined: Defined) -> dict[str, Plan]:
    schedules = {name: each.schedule for name, each in defined.loads.items()}
    schedules |= {name: each.schedule for name, each in defined.plans.items()}
    plans = {name: plan_of(defined, name) for name, schedule in schedules.items() if schedule and schedule.enabled}
    conflicts = Lineage(defined.loads, defined.environment).conflicts()
    for name in plans.keys() & defined.loads.keys():
        if name in conflicts:
            raise DefinitionError(conflicts[name])
        # A load alone waits for no other, and an edit to the others must not restart its duty.
        plans[name] = replace(plans[name], project={})
    return plans
