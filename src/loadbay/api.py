"""The Python API. Each call delegates to the operation behind the command of the same name."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loadbay.catalog.executions import Execution
from loadbay.catalog.logs import LogLine
from loadbay.catalog.rejects import KeptReject
from loadbay.control.audience import Audience
from loadbay.core.environment import DEFAULT_CONNECTION
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.secrets import redact
from loadbay.core.steps import StepResult
from loadbay.operations import check, history, logs, rejects, run, sql, status, stop, workspaces
from loadbay.operations.project import ProjectHandle

if TYPE_CHECKING:
    from loadbay.loads.files.mending import Exported
    from loadbay.loads.files.undo import Undone
    from loadbay.loads.verification.verdicts import Verification
    from loadbay.operations.drop import Dropped
    from loadbay.operations.execute import Executed
    from loadbay.operations.schedules import Listed


def copy(
    source: Any,
    target: str,
    *,
    mode: str | None = None,
    key: str | Sequence[str] = (),
    reject_limit: int = 0,
    **format: Any,
) -> StepResult:
    """Copy files, tables, an Arrow stream or a data frame into tables. Other keywords are the `format` keys."""
    from loadbay.operations.copy import copy

    environment = ProjectHandle().environment()
    result = copy(
        os.fspath(source) if isinstance(source, os.PathLike) else source,
        target,
        mode=mode,
        key=[key] if isinstance(key, str) else key,
        format=format,
        reject_limit=reject_limit,
        context=Audience().context("copy", environment),
    )
    if result.error is not None:
        raise DataError(redact(result.error))
    return result


class Project:
    def __init__(self, path: Path | str = ".") -> None:
        self._project = ProjectHandle(path)

    def run(self, plan: str | None = None, **options: Any) -> Execution:
        """`options` are the command's. A load that fails does not raise: see the execution's `status`."""
        return run.run(self._project, plan, **options)

    def queue(self, plan: str | None = None, *, retry: bool = False, **options: Any) -> Execution:
        """Leave a run to `serve`, and return at once."""
        return run.queue(self._project, plan, retry=retry, **options)

    def dry_run(self, plan: str | None = None, **options: Any) -> dict[str, Any]:
        return run.dry_run(self._project, plan, **options)

    def stop(self, id_or_plan: int | str | None = None) -> Execution:
        return stop.stop(self._project, id_or_plan)

    def resume(self, id_or_plan: int | str | None = None, *, threads: int | None = None) -> Execution:
        return run.resume(self._project, id_or_plan, threads=threads)

    def sql(self, statement: str, on: str = DEFAULT_CONNECTION) -> sql.SqlResult:
        return sql.sql(self._project, statement, on)

    def execute(self, *runtimes: str, **arguments: Any) -> "Executed":
        """Keywords are the command's options. A runtime that fails does not raise: see the result's `exit_code`."""
        from loadbay.operations.execute import NAME, execute

        return execute(runtimes, context=Audience().context(NAME, self._project.environment()), **arguments)

    def status(self) -> status.Status:
        return status.status(self._project)

    def schedules(self) -> list["Listed"]:
        from loadbay.operations.schedules import schedules

        return schedules(self._project)

    def next_runs(self, plan: str, after: datetime | str | None = None, count: int = 5) -> list[datetime]:
        from loadbay.operations.schedules import next_runs

        return [tick.astimezone(UTC) for tick in next_runs(self._project, plan, after, count)]

    def switch_schedule(self, plan: str, *, on: bool) -> "Listed":
        from loadbay.operations.schedules import switch

        return switch(self._project, plan, on)

    def history(self, plan: str | None = None, limit: int = history.DEFAULT_LIMIT) -> list[Execution]:
        return history.history(self._project, plan, limit)

    def show(self, id_or_plan: int | str) -> Execution:
        return history.show(self._project, id_or_plan)

    def logs(self, id_or_plan: int | str, step: str | None = None) -> list[LogLine]:
        return list(logs.logs(self._project, id_or_plan, step))

    def files(self, load: str) -> list[dict[str, Any]]:
        from loadbay.operations.files import ledger

        return ledger(*self._project.files_load(load))

    def rejects(self, load: str, file: str | None = None) -> list[KeptReject]:
        return list(rejects.rejects(self._project, load, file=file))

    def export_rejects(self, load: str, folder: Path | str, file: str | None = None) -> list["Exported"]:
        return rejects.export_rows(self._project, load, folder, file)

    def undo(self, load: str, file: str) -> "Undone":
        from loadbay.operations.undo import undo

        return undo(self._project, load, file)

    def verify(
        self, load: str, *, repair: bool = False, select: Sequence[str] = (), workspace: Sequence[str] = ()
    ) -> "Verification":
        """Tables that differ do not raise: see the result's `equal`."""
        from loadbay.operations.verify import verify

        return verify(self._project, load, repair=repair, select=run.several(select), workspaces=run.several(workspace))

    def datasets(
        self, load: str, *, workspace: Sequence[str] = (), offset: int = 0, limit: int | None = None
    ) -> workspaces.DatasetStates:
        """`offset` and `limit` count workspaces."""
        return workspaces.datasets(self._project, load, workspaces=run.several(workspace), offset=offset, limit=limit)

    def drop(
        self, load: str, *, data: bool = False, workspace: Sequence[str] | None = None, forget: bool = False
    ) -> "Dropped":
        """Unlike the command, it does not ask first."""
        from loadbay.operations.drop import drop

        if workspace is not None and not workspace:
            raise DefinitionError("No workspace is named. To drop the whole load, leave `workspace` out.")
        return drop(self._project, load, data=data, workspaces=run.several(workspace or ()), forget=forget)

    def check(self, *, offline: bool = False, alerts: bool = False) -> check.Report:
        return check.check(self._project, offline=offline, alerts=alerts)
