"""What a run of a distribution asks for, from its parameters and flags."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

from loadbay.core.errors import DefinitionError
from loadbay.core.steps import RunOptions
from loadbay.loads.distribute.entries import KEYS, DatasetRequest, entries_of
from loadbay.loads.distribute.values import Values, nearest, refuse, shown

__all__ = ["DatasetRequest", "Request", "needs_administrator", "request_of"]

MODE, DATASETS = "GDC_DATALOAD_SINGLE_RUN_LOAD_MODE", "GDC_DATALOAD_DATASETS"
FROM, TO = "GDC_DATALOAD_SINGLE_RUN_DATE_FROM", "GDC_DATALOAD_SINGLE_RUN_DATE_TO"
SKIP_VALIDATION, PARALLELISM = "GDC_DATALOAD_SKIP_VALIDATE_MAPPING", "queryParallelism"
WORKSPACES, CHUNK_SIZE = "GDC_TARGET_PROJECTS", "GDC_DOWNLOAD_PROJECTS_CHUNK_SIZE"
GROUPS_QUERY, GROUPS = "dataload_groups_query", "dataload_groups"
NAMES = (MODE, DATASETS, FROM, TO, SKIP_VALIDATION, PARALLELISM, WORKSPACES, CHUNK_SIZE, GROUPS_QUERY, GROUPS)
MODES = ("DEFAULT", "FULL", "INCREMENTAL", "CUSTOM", "UNRESTRICTED")
DEFAULT_CHUNK_SIZE, MAX_CHUNK_SIZE = 100, 10_000

# They are about the execution, and come with it whatever it runs.
_OF_SCHEDULES = ("retry", "PROCESS_ID")
# An empty value takes back a plan's parameter. For these it would widen the run, as by a shell's unset variable.
_NARROWING = (DATASETS, WORKSPACES, GROUPS_QUERY, GROUPS)


@dataclass(frozen=True)
class Request:
    mode: str = "DEFAULT"
    # Nothing means every dataset. Ask `choose` what to do with each.
    datasets: tuple[DatasetRequest, ...] = ()
    start: str | None = None
    end: str | None = None
    # How many datasets are loaded at once.
    parallelism: int = 1
    skips_validation: bool = False
    # Ids. Nothing means every workspace.
    workspaces: tuple[str, ...] = ()
    # As it was typed. Run it by `groups_query.rows_of`.
    groups_query: str | None = None
    groups: tuple[str, ...] = ()
    chunk_size: int = DEFAULT_CHUNK_SIZE

    def choose(self, names: Iterable[str]) -> dict[str, DatasetRequest]:
        """Return what is asked of each dataset to load, out of those that the stage has."""
        known = list(names)
        if not self.datasets:
            return {name: DatasetRequest(name, self.mode, self.start, self.end) for name in known}
        chosen: dict[str, DatasetRequest] = {}
        problems = []
        for asked in self.datasets:
            alike = [asked.name] if asked.name in known else [n for n in known if n.lower() == asked.name.lower()]
            if len(alike) != 1:
                problems.append(f"{DATASETS}: There is no dataset {shown(asked.name)}.{nearest(asked.name, known)}")
            elif alike[0] in chosen:
                problems.append(f"{DATASETS}: The dataset {shown(alike[0])} is listed twice.")
            else:
                chosen[alike[0]] = replace(asked, name=alike[0])
        refuse(problems)
        return chosen


def needs_administrator(params: Mapping[str, object]) -> bool:
    """Whether they let the caller run SQL of their own on the source."""
    return str(params.get(MODE, "")).strip().upper() == "UNRESTRICTED" or GROUPS_QUERY in params


def request_of(options: RunOptions) -> Request:
    """Raise a DefinitionError that lists all that is wrong, as far as can be told without the stage."""
    problems = list(_misspelt(options.params))
    given = {name: value for name, value in options.params.items() if value.strip() or name in _NARROWING}
    values = Values(given, "", problems)
    flags = Values({"--from": options.start, "--to": options.end}, "", problems)
    start, end = flags.moment("--from") or values.moment(FROM), flags.moment("--to") or values.moment(TO)
    values.check_order(start, end)
    mode = _mode(values, options)
    if mode and mode != "INCREMENTAL":
        for name in (name for name in (FROM, TO) if values.has(name)):
            values.complain(name, f"It would be ignored in the mode {mode}. Set {MODE} to INCREMENTAL.")
    if mode in ("CUSTOM", "UNRESTRICTED") and not values.has(DATASETS):
        values.complain(MODE, f"The mode {mode} needs {DATASETS}, a list of each dataset and its uploadMode.")
    if values.has(GROUPS) and not values.has(GROUPS_QUERY):
        values.complain(GROUPS, f"It needs {GROUPS_QUERY}, which says what is in each group.")
    listed, count = values.text(DATASETS), len(problems)
    datasets = entries_of(listed, DATASETS, DatasetRequest("", mode, start, end), problems) if listed else ()
    is_list_sound, skips_validation = len(problems) == count, values.boolean(SKIP_VALIDATION)
    if skips_validation and is_list_sound and not any(dataset.custom_columns for dataset in datasets):
        values.complain(SKIP_VALIDATION, "It is valid only when a dataset has customColumns.")
    request = Request(
        mode,
        datasets,
        start,
        end,
        parallelism=values.number(PARALLELISM, 2) or 1,
        skips_validation=skips_validation,
        workspaces=tuple(dict.fromkeys(options.workspaces)) or values.names(WORKSPACES),
        groups_query=values.text(GROUPS_QUERY),
        groups=values.names(GROUPS),
        chunk_size=values.number(CHUNK_SIZE, MAX_CHUNK_SIZE) or DEFAULT_CHUNK_SIZE,
    )
    refuse(problems)
    return request


def refuse_unused(params: Mapping[str, str]) -> None:
    """For a run in which nothing but distributions could read a parameter."""
    if unused := [name for name in params if name not in (*NAMES, *_OF_SCHEDULES)]:
        advice = {name: nearest(name, NAMES) for name in unused}
        raise DefinitionError("\n".join(f"There is no parameter {shown(name)}.{advice[name]}" for name in unused))


def _mode(values: Values, options: RunOptions) -> str:
    """Return "" if it is wrong, so that nothing is blamed for not fitting it."""
    written = values.word(MODE, MODES) if values.has(MODE) else "DEFAULT"
    has_range = (options.start, options.end) != (None, None)
    if not written or not (options.full or has_range):
        return written
    flag, meant = ("--full", "FULL") if options.full else ("--from or --to", "INCREMENTAL")
    if written not in ("DEFAULT", meant):
        values.complain(MODE, f"It is {written}, but {flag} means {meant}. Drop one, or add --param {MODE}={meant}.")
        return ""
    return meant


def _misspelt(params: Mapping[str, str]) -> Iterator[str]:
    """Other loads of the plan share the parameters, so only a name that looks like one of ours can be wrong."""
    ours, keys = [name.lower() for name in NAMES], {key.lower() for key in KEYS if not key.islower()}
    for name in params:
        folded = name[:100].strip().lower()
        if name in NAMES:
            continue
        if folded in keys:
            yield f"{name}: It is a key of one dataset. Put it in that dataset's entry in {DATASETS}."
        elif folded.startswith(("gdc_", "dataload_")) or get_close_matches(folded, ours, cutoff=0.75):
            yield f"There is no parameter {shown(name)}.{nearest(name, NAMES)}"
