"""Whether the data is fresh: every plan and load with its latest runs, the troubled ones first."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog import Catalog, runs
from loadbay.catalog.accounts import Role
from loadbay.catalog.load_states import FAILED, LoadState
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.operations.sessions import role_to_run
from loadbay.operations.status import LoadStatus, Status, status
from loadbay.scheduler.deadlines import deadline_of

STRIP = 20
PAGE = 50
CHARTED = 40
# In the order in which they need a person.
STATES = ("FAILED", "LATE", "RUNNING", "CANCELED", "OK", "NEW")


@dataclass(frozen=True)
class Entry:
    status: LoadStatus
    state: str
    last_success: datetime | None
    # Newest first.
    runs: list[runs.Run]
    # Who may run it, and change its schedule.
    role: Role


@dataclass(frozen=True)
class Overview:
    project: str
    # Its loads are those of this page.
    status: Status
    counts: dict[str, int]
    # How many there are on all pages.
    matching: int
    entries: list[Entry]


@dataclass(frozen=True)
class Detail:
    entry: Entry
    # Newest first.
    runs: list[runs.Measured]
    # The first of a plan's loads.
    members: list[Entry]
    role_to_resume: Role


def overview(project: ProjectHandle, *, search: str = "", state: str = "", offset: int = 0) -> Overview:
    with project.catalog() as catalog:
        defined, search = project.defined(catalog), search.strip().casefold()
        states = _states(project, catalog, defined, [*sorted(defined.plans), *sorted(defined.loads)])
        chosen = [name for name, own in states.items() if state in ("", own) and search in name.casefold()]
        found, entries = _entries(project, catalog, defined, states, chosen[offset : offset + PAGE])
    counts = Counter(states.values())
    return Overview(defined.name, found, {each: counts[each] for each in STATES}, len(chosen), entries)


def detail(project: ProjectHandle, name: str, members: list[str], charted: int = CHARTED) -> Detail:
    with project.catalog() as catalog:
        defined = project.defined(catalog)
        states = _states(project, catalog, defined, [name, *members])
        others = [each for each in states if each != name]
        own, *entries = _entries(project, catalog, defined, states, [name, *others[:PAGE]])[1]
        last = catalog.executions.page(name, None, None, 1)
        to_resume = role_to_run(*(each.params for each in last))
        return Detail(own, runs.measured(catalog.database, name, charted), entries, to_resume)


def follows_log(project: ProjectHandle, loads: list[str]) -> bool:
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    return any(defined.load(name).follows_log for name in loads)


def _states(project: ProjectHandle, catalog: Catalog, defined: Defined, names: list[str]) -> dict[str, str]:
    """Only trouble changes the order, so that rows do not jump about as runs come and go."""
    outcomes = runs.outcomes(catalog.database, defined.plans)
    running = {*catalog.steps.claimed(), *(runs.unfinished_plans(catalog.database) & defined.plans.keys())}
    expecting = {name: load for name in names if (load := defined.loads.get(name)) and load.expect}
    known, now, unknown = catalog.load_states.all(only=expecting), catalog.now(), LoadState()
    late = {name for name, load in expecting.items() if (deadline_of(load, known.get(name, unknown)) or now) < now}
    states = {name: _state(outcomes.get(name), name in late, name in running) for name in names}
    # A whole status is too dear for thousands, and only these can be worse off than that.
    doubtful = {name for name, load in expecting.items() if load.follows_log} | catalog.schedulers.check_errors().keys()
    for each in status(project, ask_sources=False, only=doubtful & states.keys()).loads:
        states[each.name] = _state(each.status, each.late, each.running)
    rank = {"FAILED": 0, "LATE": 1}
    return dict(sorted(states.items(), key=lambda each: rank.get(each[1], 2)))


def _state(outcome: str | None, is_late: bool, is_running: bool) -> str:
    """A failure stands while its retry runs, since the data is no fresher for that."""
    if outcome in FAILED:
        return "FAILED"
    if is_late:
        return "LATE"
    if is_running:
        return "RUNNING"
    return {None: "NEW", "OK": "OK"}.get(outcome, "CANCELED")


def _entries(
    project: ProjectHandle, catalog: Catalog, defined: Defined, states: dict[str, str], names: list[str]
) -> tuple[Status, list[Entry]]:
    found, entries = status(project, ask_sources=False, only=names), []
    by_name = {load.name: load for load in found.loads}
    for name in names:
        # A plan that the API defined has no status while it does not fit the project.
        load, plan = by_name.get(name) or LoadStatus(name, "plan"), defined.plans.get(name)
        success = runs.success_time(catalog.database, name) if plan else load.last_success
        role = role_to_run(plan.params if plan else {})
        entries.append(Entry(load, states[name], success, runs.latest(catalog.database, name, STRIP), role))
    return found, entries
