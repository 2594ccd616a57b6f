"""Whether the data is fresh: every plan and load with its latest runs, the troubled ones first."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from loadbay.catalog import Catalog, runs
from loadbay.catalog.load_states import FAILED
from loadbay.operations.project import ProjectHandle
from loadbay.operations.status import LoadStatus, Status, status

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


@dataclass(frozen=True)
class Overview:
    project: str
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


def overview(project: ProjectHandle, *, search: str = "", state: str = "", offset: int = 0) -> Overview:
    found, search = status(project, ask_sources=False), search.strip().casefold()
    ranked = _ranked(found.loads)
    counts = Counter(own for own, _ in ranked)
    chosen = [(own, each) for own, each in ranked if state in ("", own) and search in each.name.casefold()]
    with project.catalog() as catalog:
        entries = [_entry(catalog, *each) for each in chosen[offset : offset + PAGE]]
        name = project.defined(catalog).name
    return Overview(name, found, {each: counts[each] for each in STATES}, len(chosen), entries)


def detail(project: ProjectHandle, name: str, members: list[str], charted: int = CHARTED) -> Detail:
    ranked = _ranked(status(project, ask_sources=False, only={name, *members}).loads)
    # A plan that the API defined has no status while it does not fit the project.
    own = next((each for each in ranked if each[1].name == name), ("NEW", LoadStatus(name, "plan")))
    with project.catalog() as catalog:
        others = [_entry(catalog, *each) for each in [each for each in ranked if each is not own][:PAGE]]
        return Detail(_entry(catalog, *own), runs.measured(catalog.database, name, charted), others)


def follows_log(project: ProjectHandle, loads: list[str]) -> bool:
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    return any(defined.load(name).follows_log for name in loads)


def _state(load: LoadStatus) -> str:
    """A failure stands while its retry runs, since the data is no fresher for that."""
    if load.status in FAILED:
        return "FAILED"
    if load.late:
        return "LATE"
    if load.running:
        return "RUNNING"
    return {None: "NEW", "OK": "OK"}.get(load.status, "CANCELED")


def _ranked(loads: list[LoadStatus]) -> list[tuple[str, LoadStatus]]:
    """Only trouble changes the order, so that rows do not jump about as runs come and go."""
    rank = {"FAILED": 0, "LATE": 1}
    stated = ((_state(load), load) for load in loads)
    return sorted(stated, key=lambda each: (rank.get(each[0], 2), each[1].kind != "plan", each[1].name))


def _entry(catalog: Catalog, state: str, load: LoadStatus) -> Entry:
    success = runs.success_time(catalog.database, load.name) if load.kind == "plan" else load.last_success
    return Entry(load, state, success, runs.latest(catalog.database, load.name, STRIP))
