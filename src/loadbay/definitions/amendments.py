"""What the API adds to a project: plans over its loads, and schedules for what has none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from loadbay.core.errors import DefinitionError
from loadbay.definitions.plans import PlanDefinition, no_such_load
from loadbay.definitions.problems import validate
from loadbay.definitions.records import Load
from loadbay.definitions.schedules import Schedule, input_mistakes


@dataclass(frozen=True)
class Amendment:
    """It has a plan, or else a schedule for the load or plan of its name."""

    plan: dict[str, Any] | None = None
    schedule: dict[str, Any] | None = None
    # The values are encrypted.
    hidden: dict[str, str] = field(default_factory=dict)
    # What a client wants to find again, such as a title.
    notes: dict[str, Any] = field(default_factory=dict)


def amend(
    loads: dict[str, Load], plans: dict[str, PlanDefinition], amendments: Mapping[str, Amendment]
) -> dict[str, str]:
    """Write them into the loads and plans, and say why each of the others does not fit.

    The file always wins, so that no edit of it is refused for the sake of something that it does not show.
    """
    problems = {}
    for name, amendment in amendments.items():
        try:
            _apply(name, amendment, loads, plans)
        except DefinitionError as error:
            problems[name] = str(error)
    while amendments and (endless := _wrong_inputs(loads, plans, amendments)):
        for name in endless:
            _set_schedule(name, None, loads, plans)
        problems |= endless
    return problems


def _apply(name: str, amendment: Amendment, loads: dict[str, Load], plans: dict[str, PlanDefinition]) -> None:
    known = loads.get(name) or plans.get(name)
    if amendment.plan is not None:
        if known:
            raise DefinitionError(f'The project has another load or plan named "{name}".')
        plan = validate(PlanDefinition, amendment.plan)
        if mistakes := [str(mistake) for mistake in plan.mistakes(loads)]:
            raise DefinitionError("\n".join(mistakes))
        plans[name] = plan
    elif known is None:
        raise DefinitionError(no_such_load(name, loads))
    elif known.schedule:
        raise DefinitionError(f'"{name}" has a schedule in its own definition.')
    else:
        schedule = validate(Schedule, amendment.schedule)
        validate(type(known), known.plain() | {"schedule": schedule.plain()})
        _set_schedule(name, schedule, loads, plans)


def _set_schedule(
    name: str, schedule: Schedule | None, loads: dict[str, Load], plans: dict[str, PlanDefinition]
) -> None:
    if name in loads:
        loads[name] = loads[name].model_copy(update={"schedule": schedule})
    else:
        plans[name] = plans[name].model_copy(update={"schedule": schedule})


def _wrong_inputs(
    loads: Mapping[str, Load], plans: Mapping[str, PlanDefinition], amendments: Mapping[str, Amendment]
) -> dict[str, str]:
    schedules = {name: load.schedule for name, load in loads.items()} | {n: p.schedule for n, p in plans.items()}
    members = {name: plan.choose(loads) for name, plan in plans.items() if plan.schedule}
    amended = [name for name in amendments if schedules.get(name)]
    wrong: dict[str, str] = {}
    for name, mistake in input_mistakes(schedules, members):
        # A circle is reported for one of its members, which may be the file's.
        circle = mistake.message.partition(": ")[2].removesuffix(". Take one out.").split(" -> ")
        wrong |= dict.fromkeys([name] if name in amended else set(circle).intersection(amended), mistake.message)
    return wrong
