"""Find what would make loads fail, moving nothing."""

from dataclasses import dataclass
from typing import Literal

from loadbay import loads
from loadbay.control.graph import narrowed
from loadbay.control.lineage import Lineage
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, describe_error
from loadbay.core.secrets import redact
from loadbay.definitions.records import Load
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.scheduler.messages import Message, send, title_of


@dataclass(frozen=True)
class Problem:
    # None for a mistake that is not one load's.
    load: str | None
    # A problem is of the definition if it shows without connecting to anything.
    of: Literal["definition", "environment"]
    message: str


@dataclass(frozen=True)
class Report:
    ok: bool
    loads: list[str]
    problems: list[Problem]


def check(project: ProjectHandle, *, offline: bool = False, alerts: bool = False) -> Report:
    if offline and alerts:
        raise DefinitionError("--alerts sends a test, and --offline connects to nothing. Give one of them.")
    with project.catalog() as catalog:
        try:
            defined = project.defined(catalog)
        except DefinitionError as error:
            return Report(False, [], [Problem(None, "definition", redact(str(error)))])
    lineage = Lineage(defined.loads, defined.environment)
    problems = [Problem(name, "definition", redact(text)) for name, text in lineage.conflicts().items()]
    try:
        narrowed(lineage.edges(), defined.loads)
    except DefinitionError as error:
        problems.append(Problem(None, "definition", str(error)))
    for name, load in defined.loads.items():
        found = [Problem(name, "definition", text) for text in _ask(load, defined.environment, offline=True)]
        if not found and not offline:
            found = [Problem(name, "environment", text) for text in _ask(load, defined.environment, offline=False)]
        problems += found
    problems += _alert_problems(defined, with_test=alerts)
    return Report(not problems, list(defined.loads), problems)


def _alert_problems(defined: Defined, *, with_test: bool) -> list[Problem]:
    if with_test and not defined.alerts:
        return [Problem(None, "definition", "There are no alerts to test. Add `alerts` to loadbay.yaml.")]
    test = Message(title_of(defined.name, "test"), "This is a test. Alerts will arrive like this.")
    problems = []
    for number, destination in enumerate(defined.alerts, start=1):
        try:
            send(destination, defined.environment, test if with_test else None)
        except Exception as error:
            message = f"Alert destination {number}: {redact(describe_error(error))}"
            problems.append(
                Problem(None, "definition" if isinstance(error, DefinitionError) else "environment", message)
            )
    return problems


def _ask(load: Load, environment: Environment, *, offline: bool) -> list[str]:
    try:
        return [redact(text) for text in loads.kind_of(load.kind).check(load, environment, offline=offline)]
    except Exception as error:
        return [redact(describe_error(error))]
