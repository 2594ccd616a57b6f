"""Find what would make loads fail, moving nothing."""

from dataclasses import dataclass
from typing import Literal

from loadbay import loads
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, describe_error
from loadbay.core.secrets import redact
from loadbay.definitions.records import Load
from loadbay.operations.project import ProjectHandle


@dataclass(frozen=True)
class Problem:
    # None for a mistake that keeps the project file from being read.
    load: str | None
    # A problem is of the definition if it shows without connecting to anything.
    of: Literal["definition", "environment"]
    message: str


@dataclass(frozen=True)
class Report:
    ok: bool
    loads: list[str]
    problems: list[Problem]


def check(project: ProjectHandle, *, offline: bool = False) -> Report:
    with project.catalog() as catalog:
        try:
            defined = project.defined(catalog)
        except DefinitionError as error:
            return Report(False, [], [Problem(None, "definition", redact(str(error)))])
    problems = []
    for name, load in defined.loads.items():
        found = [Problem(name, "definition", text) for text in _ask(load, defined.environment, offline=True)]
        if not found and not offline:
            found = [Problem(name, "environment", text) for text in _ask(load, defined.environment, offline=False)]
        problems += found
    return Report(not problems, list(defined.loads), problems)


def _ask(load: Load, environment: Environment, *, offline: bool) -> list[str]:
    try:
        return [redact(text) for text in loads.kind_of(load.kind).check(load, environment, offline=offline)]
    except Exception as error:
        return [redact(describe_error(error))]
