"""An execution as someone watches it: its graph, and the end of its log."""

from dataclasses import dataclass

from loadbay.catalog import Catalog
from loadbay.catalog.executions import Execution, Request
from loadbay.catalog.logs import LogLine
from loadbay.catalog.progress import Needs

PAGE_LINES = 300


@dataclass(frozen=True)
class Watched:
    execution: Execution
    request: Request
    load_needs: Needs
    step_needs: Needs
    resumed_by: int | None
    is_stopping: bool

    @property
    def is_resumable(self) -> bool:
        is_left = any(step.status != "OK" for step in self.execution.steps)
        return is_left and self.execution.end_time is not None and self.resumed_by is None


@dataclass(frozen=True)
class LogEnd:
    lines: list[LogLine]
    has_earlier: bool


def watch(catalog: Catalog, id: int) -> Watched | None:
    progress = catalog.progress
    if (execution := catalog.executions.get(id)) is None:
        return None
    needs = progress.needs(id, "load"), progress.needs(id, "step")
    return Watched(execution, catalog.executions.request(id), *needs, progress.resumed_by(id), progress.is_stopping(id))


def log_end(catalog: Catalog, id: int, step: str | None, after: int = 0, before: int | None = None) -> LogEnd:
    lines = catalog.progress.last_lines(id, step, after, before, PAGE_LINES + 1)
    return LogEnd(lines[-PAGE_LINES:], len(lines) > PAGE_LINES)
