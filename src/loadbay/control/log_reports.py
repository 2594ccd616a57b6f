"""What a step says of its source's log, on its way to the catalog."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta

from loadbay.catalog import Catalog
from loadbay.catalog.log_states import LogSource
from loadbay.core.environment import Environment
from loadbay.core.steps import LogState, StepContext
from loadbay.definitions.records import Load

_BETWEEN_WRITES = timedelta(milliseconds=500)


@contextmanager
def log_reports(name: str, load: Load, context: StepContext, catalog: Catalog) -> Iterator[None]:
    """The first report is stored at once, so that no kill leaves a slot unknown, and the last at the end."""
    waiting: tuple[LogState, datetime] | None = None
    written: datetime | None = None

    def write() -> None:
        nonlocal waiting, written
        if waiting:
            catalog.log_states.note(name, _source_of(load, context.environment), *waiting)
            written, waiting = waiting[1], None

    def report(state: LogState) -> None:
        nonlocal waiting
        if waiting and state.retained_bytes is None:
            state = replace(state, retained_bytes=waiting[0].retained_bytes)
        waiting = state, catalog.now()
        if written is None or abs(waiting[1] - written) >= _BETWEEN_WRITES:
            write()

    context.report_log = report
    try:
        yield
    finally:
        write()


def _source_of(load: Load, environment: Environment) -> LogSource:
    name = load.uris()[("from",)].connection or ""
    return LogSource(name, environment.connections.get(name, {}), environment.connection(name).url)
