"""A project's deadlines, alerts and retention, as `run` and `serve` hand them to the scheduler's upkeep."""

from functools import partial

from loadbay.catalog import Catalog
from loadbay.control.audience import Audience
from loadbay.core.environment import Environment
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.scheduler.alerts import Recipients
from loadbay.scheduler.upkeep import Orders, Upkeep


def upkeep_of(project: ProjectHandle, audience: Audience) -> Upkeep:
    return Upkeep(partial(Catalog, Environment(project.root).state_dir, create=True, now=project.now), audience)


def orders_of(defined: Defined) -> Orders:
    return Orders(defined.loads, Recipients(defined.name, defined.alerts, defined.environment), defined.retention)
