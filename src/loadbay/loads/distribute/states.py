"""What each workspace has of each dataset, as its positions say."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from loadbay.connectors import open_database, open_source
from loadbay.connectors.places import place_of, side
from loadbay.connectors.source import Source
from loadbay.core.errors import LoadbayError
from loadbay.core.secrets import redact
from loadbay.core.steps import StepContext
from loadbay.definitions.distribute import VARIABLE, DistributeLoad
from loadbay.loads import DatasetState
from loadbay.loads.distribute import positions
from loadbay.loads.distribute.chunks import by_connection
from loadbay.loads.distribute.stage import read_stage
from loadbay.loads.distribute.workspaces import Workspace, chosen, listed


def dataset_states(
    load: DistributeLoad, context: StepContext, ids: Sequence[str], page: slice
) -> tuple[int, list[DatasetState]]:
    """A stage that does not match its model is listed all the same."""
    with open_stage(load, context) as source:
        names = [dataset.name for dataset in read_stage(load, source, context.environment)[0]]
        workspaces = sorted(chosen(listed(load, source, context.environment), ids), key=lambda each: each.id)
    groups = by_connection(workspaces[page]).items()
    states = [state for connection, some in groups for state in _states(connection, some, names, context)]
    return len(workspaces), sorted(states, key=lambda state: (state.workspace, state.dataset))


def open_stage(load: DistributeLoad, context: StepContext) -> AbstractContextManager[Source]:
    """Open the source so that a workspace in the same file can be opened meanwhile."""
    environment = context.environment
    origin = environment.connection(side(load.source, environment)[0])
    named = {side(to, environment)[0] for to in load.destinations().values()} if origin.scheme == "duckdb" else ()
    places = (place_of(environment.connection(name), environment) for name in named if not VARIABLE.search(name))
    return open_source(origin, context, origin if place_of(origin, environment) in places else None)


def _states(
    connection: str, workspaces: Sequence[Workspace], names: Sequence[str], context: StepContext
) -> Iterator[DatasetState]:
    pairs = [(workspace, name) for workspace in workspaces for name in names]
    try:
        with open_database(context.environment.connection(connection), context, create=False) as database:
            streams = positions.streams(database, [workspace.table(name) for workspace, name in pairs])
    except LoadbayError as error:
        for workspace, name in pairs:
            table = str(workspace.table(name))
            yield DatasetState(workspace.id, workspace.client_id, name, table, error=redact(str(error)))
        return
    for (workspace, name), stream in zip(pairs, streams, strict=True):
        kept = stream.position.get("lslts"), stream.position.get("custom_state")
        yield DatasetState(
            workspace.id, workspace.client_id, name, str(workspace.table(name)), bool(stream.version), *kept
        )
