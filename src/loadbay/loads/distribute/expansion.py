"""Checks a run of a distribution, and cuts it into chunks of workspaces. Nothing is written."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from loadbay.connectors.places import place_of, side
from loadbay.connectors.source import Source
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, LoadbayError
from loadbay.core.steps import StepContext
from loadbay.definitions.distribute import DistributeLoad
from loadbay.loads.distribute import mapping, stage
from loadbay.loads.distribute.chunks import Chunk, Job
from loadbay.loads.distribute.orders import Order, order_of
from loadbay.loads.distribute.parameters import Request
from loadbay.loads.distribute.states import open_stage
from loadbay.loads.distribute.survey import survey
from loadbay.loads.distribute.workspaces import Workspace, workspaces_of
from loadbay.loads.lakes import refuse_merge


def chunks_of(load: DistributeLoad, request: Request, environment: Environment) -> list[Chunk]:
    with open_stage(load, StepContext(environment)) as source:
        datasets, orders = _orders(load, request, source, environment)
        workspaces = workspaces_of(load, request, source, environment, datasets)
        _refuse_unfit_lakes(orders, workspaces, environment)
        findings = survey(source, orders, workspaces)
        orders = [
            _with_calm(order, source) if len(found.idle) < len(workspaces) else order
            for order, found in zip(orders, findings, strict=True)
        ]
    surveyed = list(zip(orders, findings, strict=True))
    pairs = [(w, order.dataset) for order, found in surveyed for w in workspaces if w.id not in found.idle]
    broken = {} if request.skips_validation else mapping.check_tables(pairs, environment, len(workspaces))
    origin, targets = side(load.source, environment)[0], {workspace.connection for workspace in workspaces}
    twin, chunks = _twin(origin, targets, environment), []
    for own in _cut(workspaces, request.chunk_size):
        jobs = []
        for order, found in surveyed:
            if due := tuple(each for each in own if each.id not in found.idle and each.id not in broken):
                jobs.append(Job(order, due, frozenset(each.id for each in due if each.id in found.absent)))
        reasons = {each.id: broken[each.id] for each in own if each.id in broken}
        chunks.append(Chunk(origin, twin, own, tuple(jobs), reasons, request.parallelism, len(targets) == 1))
    return chunks


def _orders(
    load: DistributeLoad, request: Request, source: Source, environment: Environment
) -> tuple[list[stage.Dataset], list[Order]]:
    """Return all the stage's datasets, and the orders for those to load."""
    datasets, mismatches = stage.read_stage(load, source, environment)
    orders, problems = [], []
    try:
        asked = request.choose(dataset.name for dataset in datasets)
    except DefinitionError as error:
        asked, problems = {}, str(error).splitlines()
    by_name = {dataset.name: dataset for dataset in datasets}
    for name, own in asked.items():
        try:
            orders.append(order_of(by_name[name], own, source))
        except DefinitionError as error:
            problems += str(error).splitlines()
    if mismatches and (supplied := {o.dataset.name.lower(): list(o.computed) for o in orders if o.computed}):
        mismatches = stage.read_stage(load, source, environment, supplied)[1]
    if problems and not mismatches:
        raise DefinitionError("\n".join(problems))
    stage.refuse([*mismatches, *problems])
    return datasets, [order for order in orders if not order.is_excluded]


def _refuse_unfit_lakes(orders: Sequence[Order], workspaces: Sequence[Workspace], environment: Environment) -> None:
    changing = [o.dataset.name for o in orders if not o.is_full and (o.dataset.key or o.has_side)]
    for name in {workspace.connection for workspace in workspaces} if changing else ():
        try:
            connection = environment.connection(name)
        except DefinitionError:  # Only the workspaces that are there fail.
            continue
        refuse_merge(connection, f'loading "{changing[0]}" incrementally', "GDC_DATALOAD_SINGLE_RUN_LOAD_MODE: FULL")


def _with_calm(order: Order, source: Source) -> Order:
    if order.is_complete and order.dataset.timestamp and source.horizon():
        with suppress(LoadbayError, ValueError), source.snapshot():  # The steps report what cannot be read.
            if (horizon := source.horizon()) and horizon.oldest >= horizon.next:
                return replace(order, calm=order.tracks(source)[0].highest())
    return order


def _twin(origin: str, targets: set[str], environment: Environment) -> str | None:
    """One process cannot hold a DuckDB file both to read only and to write."""
    connection = environment.connection(origin)
    for target in targets if connection.scheme == "duckdb" else ():
        with suppress(LoadbayError):
            if place_of(environment.connection(target), environment) == place_of(connection, environment):
                return target
    return None


def _cut(workspaces: Sequence[Workspace], size: int) -> Iterator[tuple[Workspace, ...]]:
    """In the order of their ids, so that a step's name says which workspaces it has even after the list changes."""
    ordered = sorted(workspaces, key=lambda workspace: (-workspace.priority, workspace.id))
    for _, alike in groupby(ordered, lambda workspace: workspace.priority):
        own = tuple(alike)
        yield from (own[at : at + size] for at in range(0, len(own), size))
