"""Compares each workspace's tables with what a full load would write, and mends them by such a load."""

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

import pyarrow as pa

from loadbay.connectors import open_database
from loadbay.connectors.source import Source
from loadbay.core.errors import CanceledError, DataError, DefinitionError, LoadbayError
from loadbay.core.secrets import redact
from loadbay.core.sessions import Sessions
from loadbay.core.steps import RunOptions, StepContext
from loadbay.core.types import Column
from loadbay.definitions.distribute import DistributeLoad
from loadbay.loads import kind_of
from loadbay.loads.distribute import expected
from loadbay.loads.distribute.parameters import DATASETS, DEFAULT_CHUNK_SIZE
from loadbay.loads.distribute.positions import FEED
from loadbay.loads.distribute.stage import Dataset, datasets_of
from loadbay.loads.distribute.states import open_stage
from loadbay.loads.distribute.workspaces import Workspace, all_workspaces, chosen
from loadbay.loads.verification.comparison import Shape
from loadbay.loads.verification.sides import Side
from loadbay.loads.verification.tables import Pair
from loadbay.loads.verification.verdicts import Verdict
from loadbay.writing.casts import cast
from loadbay.writing.naming import column_names
from loadbay.writing.target import Target

Rows = Callable[[], Iterator[pa.RecordBatch]]


@dataclass
class DatasetVerdict(Verdict):
    workspace: str = ""
    dataset: str = ""


def verify(
    name: str, load: DistributeLoad, context: StepContext, ids: Sequence[str], select: Sequence[str], repair: bool
) -> list[Verdict]:
    with open_stage(load, context) as source:
        datasets = datasets_of(load, source, context.environment)
        workspaces = chosen(all_workspaces(load, source, context.environment, datasets), ids)
    picked = [each for each in datasets if not select or any(fnmatchcase(each.name, glob) for glob in select)]
    if not picked:
        raise DefinitionError(f"No dataset matches {' or '.join(select)}. `loadbay datasets {name}` lists them.")
    verdicts: list[DatasetVerdict] = []
    for dataset in picked:
        found = _judged(load, dataset, workspaces, context)
        pairs = [
            (each, verdict) for each, verdict in zip(workspaces, found, strict=True) if verdict.status == "different"
        ]
        if repair and pairs:
            _repair(name, load, dataset, pairs, context)
        verdicts += found
    return [*sorted(verdicts, key=lambda verdict: (verdict.workspace, verdict.dataset))]


def _judged(
    load: DistributeLoad, dataset: Dataset, workspaces: Sequence[Workspace], context: StepContext
) -> list[DatasetVerdict]:
    verdicts = [
        DatasetVerdict(
            f"{each.id}.{dataset.name}", str(each.table(dataset.name)), workspace=each.id, dataset=dataset.name
        )
        for each in workspaces
    ]
    for start in range(0, len(workspaces), DEFAULT_CHUNK_SIZE):
        chunk, theirs = workspaces[start : start + DEFAULT_CHUNK_SIZE], verdicts[start : start + DEFAULT_CHUNK_SIZE]
        # Sessions end with the chunk, or thousands of files would stay open.
        with (
            closing(Sessions()) as context.sessions,
            _noting(theirs),
            open_stage(load, context) as source,
            expected.holding(source, dataset, chunk) as rows,
        ):
            for workspace, verdict in zip(chunk, theirs, strict=True):
                with _noting([verdict]):
                    _compare(source, dataset, workspace, partial(rows, workspace), context, verdict)
    return verdicts


@contextmanager
def _noting(verdicts: Sequence[Verdict]) -> Iterator[None]:
    """One that fails stops no other."""
    try:
        yield
    except CanceledError:
        raise
    except LoadbayError as error:
        for verdict in verdicts:
            verdict.status, verdict.message = "error", redact(str(error))


def _compare(
    source: Source, dataset: Dataset, workspace: Workspace, rows: Rows, context: StepContext, verdict: Verdict
) -> None:
    with open_database(context.environment.connection(workspace.connection), context, create=False) as database:
        target = Target(database, workspace.table(dataset.name), FEED)
        present = {column.name: column for column in database.columns(target.table)}
        names = dict(
            zip(dataset.fields, column_names(list(dataset.fields), list(present), database.longest_name), strict=True)
        )
        if lacking := [name for name in names.values() if name not in present]:
            fault = f"lacks the columns {', '.join(lacking)}" if present else "does not exist"
            verdict.status, verdict.message = "different", f"{target.table} {fault}."
            return
        columns = {field: present[name] for field, name in names.items()}
        # No column is plain: which rows a workspace should hold is not a condition that SQL could sum over.
        side = Side(source, dataset.table, {}, lambda *_: _as_loaded(rows(), columns))
        shape = Shape(list(names.values()), [names[field] for field in dataset.key])
        Pair(side, target, list(columns.values()), shape).verify(verdict)


def _as_loaded(batches: Iterator[pa.RecordBatch], columns: dict[str, Column]) -> Generator[pa.RecordBatch, None, None]:
    for batch in batches:
        arrays = {}
        for field, column in columns.items():
            arrays[column.name], misfits = cast(batch[field], column)
            if misfits:
                raise DataError(
                    f'The stage has a value for "{column.name}" that {misfits[0].reason}. Run the load first.'
                )
        yield pa.record_batch(arrays)


def _repair(
    name: str, load: DistributeLoad, dataset: Dataset, pairs: Sequence[tuple[Workspace, Verdict]], context: StepContext
) -> None:
    """By the load's own steps, so that rows and positions stay in step."""
    workspaces, kind = [workspace for workspace, _ in pairs], kind_of(load.kind)
    params = {DATASETS: json.dumps([{"dataset": dataset.name, "uploadMode": "FULL"}])}
    options = RunOptions(full=True, params=params, workspaces=tuple(each.id for each in workspaces))
    errors = []
    try:
        for step in kind.steps(name, load, options, context.environment):
            with closing(Sessions()) as context.sessions:
                errors.append(kind.run(step, context).error)
    except CanceledError:
        raise
    except LoadbayError as error:
        errors.append(str(error))
    reason = redact("\n".join(filter(None, errors))) or "The stage has changed meanwhile, or the target alters rows."
    for (_, verdict), left in zip(pairs, _judged(load, dataset, workspaces, context), strict=True):
        if left.status == "equal":
            verdict.status = "repaired"
        else:
            verdict.message = f"It still differs after the repair. {reason[:1000]}"
