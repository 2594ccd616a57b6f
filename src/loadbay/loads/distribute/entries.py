"""The list in GDC_DATALOAD_DATASETS: what is asked of each dataset."""

import json
from collections import Counter
from dataclasses import dataclass, replace

from loadbay.loads.distribute.values import Values, nearest, shown

AUTO = "AUTO"
MAX_DATASETS, MAX_STATE_CHARACTERS, MAX_SQL_CHARACTERS = 2000, 1000, 100_000
_UPLOAD_MODES = ("DEFAULT", "FULL", "INCREMENTAL")
_OF_UNRESTRICTED = (
    "condition",
    "includeLSLTSCondition",
    "customColumns",
    "updateLSLTS",
    "updateCustomUploadState",
    "loadDeleteSideTable",
)
KEYS = ("dataset", "uploadMode", "from", "to", *_OF_UNRESTRICTED)


@dataclass(frozen=True)
class DatasetRequest:
    # Without "dataset." before it.
    name: str
    # DEFAULT, FULL or INCREMENTAL.
    mode: str = "DEFAULT"
    # Inclusive, and only with INCREMENTAL. Times are text for `Scale.bound`.
    start: str | None = None
    end: str | None = None
    # Then nothing is automatic, and only then are the fields below set.
    is_unrestricted: bool = False
    # As they were typed. Only what `expressions` makes of them may reach a database.
    condition: str | None = None
    custom_columns: str | None = None
    includes_lslts: bool = False
    # AUTO or a time.
    update_lslts: str | None = None
    upload_state: str | None = None
    loads_side_table: bool = False


def entries_of(text: str, parameter: str, run: DatasetRequest, problems: list[str]) -> tuple[DatasetRequest, ...]:
    """`run` has the mode and the range of the whole run. What is wrong is added to `problems`."""
    try:
        items = _items(text)
    except ValueError as error:
        problems.append(f"{parameter}: {error}")
        return ()
    found = []
    for number, item in enumerate(items, 1):
        place = f"{parameter}, entry {number}"
        if isinstance(item, str | dict):
            found.append(_entry({"dataset": item} if isinstance(item, str) else item, place, run, problems))
        else:
            problems.append(f'{place}: It must be a name, or an object such as {{"dataset": "dataset.orders"}}.')
    repeated = (name for name, count in Counter(entry.name for entry in found).items() if name and count > 1)
    problems += [f"{parameter}: The dataset {shown(name)} is listed twice." for name in repeated]
    return tuple(found)


def _items(text: str) -> list[object]:
    items: object = text.split(",")
    if text.lstrip().startswith(("[", "{", '"')):
        try:
            # Not strict, so that a long condition may run over several lines.
            items = json.loads(text, strict=False, object_pairs_hook=_object, parse_int=str, parse_float=str)
        except json.JSONDecodeError as error:
            near = " ".join(text[max(error.pos - 60, 0) : error.pos].split()[-4:])
            place = f"line {error.lineno}, column {error.colno}, after {near}"
            raise ValueError(f"This is not valid JSON at {place}: {error.msg}.") from None
        except RecursionError:
            raise ValueError("It is nested too deeply. It must be a list of flat objects.") from None
    if not isinstance(items, list) or not 1 <= len(items) <= MAX_DATASETS:
        raise ValueError(f'It must be a list of 1 to {MAX_DATASETS:,} datasets, as in [{{"dataset": "orders"}}].')
    return items


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"An entry has the key {shown(key)} twice.")
    return dict(pairs)


def _entry(item: dict[str, object], place: str, run: DatasetRequest, problems: list[str]) -> DatasetRequest:
    values = Values(item, f"{place}, ", problems)
    name = (values.text("dataset", 1000) or "").strip()
    if not values.has("dataset"):
        problems.append(f'{place}: The key "dataset" is missing.')
    unknown = [key for key in item if key not in KEYS]
    problems += [f"{place}: There is no key {shown(key)}.{nearest(key, KEYS)}" for key in unknown[: len(KEYS)]]
    mode = _mode(values, run.mode)
    start, end = values.moment("from"), values.moment("to")
    for key in (key for key in ("from", "to") if values.has(key)):
        if run.mode == "UNRESTRICTED":
            values.complain(key, "It would be ignored in the mode UNRESTRICTED. Use a condition on x__timestamp.")
        elif mode not in ("INCREMENTAL", ""):
            values.complain(key, f"It would be ignored in a {mode} load. It needs the uploadMode INCREMENTAL.")
    if start or end:
        values.check_order(start or run.start, end or run.end)
    entry = DatasetRequest(name.removeprefix("dataset.") or name, mode, start or run.start, end or run.end)
    if run.mode in ("UNRESTRICTED", ""):
        return _unrestricted(entry, values)
    for key in filter(values.has, _OF_UNRESTRICTED):
        values.complain(key, f"It would be ignored in the mode {run.mode}. It needs the mode UNRESTRICTED.")
    return entry


def _mode(values: Values, of_run: str) -> str:
    own = values.word("uploadMode", _UPLOAD_MODES)
    if of_run in _UPLOAD_MODES:
        if own not in ("", "DEFAULT", of_run):
            values.complain("uploadMode", f"{own} would be ignored in the mode {of_run}. It needs the mode CUSTOM.")
            return ""
        return of_run
    if of_run and not values.has("uploadMode"):
        values.complain("uploadMode", f"The mode {of_run} needs it: DEFAULT, FULL or INCREMENTAL.")
    return own


def _unrestricted(entry: DatasetRequest, values: Values) -> DatasetRequest:
    is_auto = str(values.given.get("updateLSLTS")).strip().upper() == AUTO
    return replace(
        entry,
        is_unrestricted=True,
        condition=values.text("condition", MAX_SQL_CHARACTERS),
        custom_columns=values.text("customColumns", MAX_SQL_CHARACTERS),
        includes_lslts=values.boolean("includeLSLTSCondition"),
        update_lslts=AUTO if is_auto else values.moment("updateLSLTS"),
        upload_state=values.text("updateCustomUploadState", MAX_STATE_CHARACTERS),
        loads_side_table=values.boolean("loadDeleteSideTable"),
    )
