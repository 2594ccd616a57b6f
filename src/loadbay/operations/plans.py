"""From a name to the plan that it stands for."""

from loadbay.control.plans import DEFAULT_THREADS, EVERY_LOAD, Plan
from loadbay.core.steps import RunOptions
from loadbay.operations.project import Defined


def plan_of(defined: Defined, name: str) -> Plan:
    everything, environment = defined.loads, defined.environment
    if name == EVERY_LOAD:
        return Plan(name, everything, environment, project=everything)
    if plan := defined.plans.get(name):
        options, threads = RunOptions(params=plan.params), plan.threads or DEFAULT_THREADS
        return Plan(name, plan.choose(everything), environment, options, threads, plan.schedule, everything)
    load = defined.load(name)
    return Plan(name, {name: load}, environment, schedule=load.schedule, project=everything)
