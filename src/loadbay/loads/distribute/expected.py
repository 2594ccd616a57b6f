"""The rows that a workspace's dataset should hold, which are those that a full load would write."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa

from loadbay.connectors.source import Source
from loadbay.loads.distribute.entries import DatasetRequest
from loadbay.loads.distribute.fetching import fetched
from loadbay.loads.distribute.orders import Order
from loadbay.loads.distribute.parts import Part
from loadbay.loads.distribute.stage import Dataset
from loadbay.loads.distribute.workspaces import Workspace
from loadbay.writing.bookkeeping import Stream


@contextmanager
def holding(
    source: Source, dataset: Dataset, workspaces: Sequence[Workspace]
) -> Iterator[Callable[[Workspace], Generator[pa.RecordBatch, None, None]]]:
    """Fetch once, and give each workspace's rows by its fields, in the stage's types. Read one at a time."""
    parts = [Part(each, each.table(dataset.name), Stream(""), [], {}, has_rows=False) for each in workspaces]
    places = {workspace: at for at, workspace in enumerate(workspaces)}
    with fetched(source, Order(dataset, DatasetRequest(dataset.name, "FULL")), parts) as fetch:

        def rows(workspace: Workspace) -> Generator[pa.RecordBatch, None, None]:
            with closing(fetch.scratch.deeds([places[workspace]])) as deeds:
                yield from (batch.select(list(dataset.fields)) for _, _, batch in deeds)

        yield rows
