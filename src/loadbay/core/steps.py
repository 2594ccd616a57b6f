"""A step is `run(spec, context) -> result`. These are the three."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from loadbay.core.environment import Environment
from loadbay.core.errors import CanceledError
from loadbay.core.sessions import Sessions

Level = Literal["debug", "info", "warning", "error"]
# What `Source.log` is given: a name, a slot and a publication.
OpenedAs = tuple[str, str | None, str | None]
# Stands between the name of an archive and that of a member.
MEMBER = "/"


@dataclass(frozen=True)
class RunOptions:
    """What the person or schedule that started an execution asked for."""

    full: bool = False
    params: Mapping[str, str] = field(default_factory=dict)
    # When the first execution of a chain of resumes started, and the moment that its data stands for.
    load_time: datetime | None = None
    effective_time: datetime | None = None
    # The range of a cursor to load again, as it was typed.
    start: str | None = None
    end: str | None = None
    # The ids of the only workspaces to distribute to. None given means all.
    workspaces: tuple[str, ...] = ()
    # Whether a `continuous` schedule started it, so that a step may stay and wait for more changes.
    is_continuous: bool = False
    # False in a step for which `reload_every` has not passed. A step that `is_reload` is then left out.
    is_reload_due: bool = True


@dataclass(frozen=True)
class StepSpec:
    """One piece of a load, as plain data, so that running it and explaining it see the same thing."""

    name: str
    load: str
    kind: str
    definition: dict[str, Any]
    options: RunOptions = field(default_factory=RunOptions)
    # What only this step of the load needs to know.
    detail: dict[str, Any] = field(default_factory=dict)
    # The steps of the same load that must have succeeded first.
    after: tuple[str, ...] = ()
    # Among the ready steps of one load, the highest goes first.
    priority: int = 0
    # The connections that it uses, by name or URL as written.
    connections: tuple[str, ...] = ()
    # False if doing it twice could do harm, so that only a person may start it again after it was cut off.
    is_repeatable: bool = True
    # Whether it reloads a table of a `cdc` load that has no log to follow. `reload_every` spaces these out.
    is_reload: bool = False


@dataclass(frozen=True)
class LogState:
    """How far a load is behind its source's log. It holds no secret."""

    # How old the oldest change may be that the target lacks: 0 at the log's end. None where it is not known.
    lag_seconds: float | None = None
    # How much log the source keeps for this load, if it tells.
    retained_bytes: int | None = None
    # What the load holds in the source until it is dropped, such as a slot's name. None if it holds nothing.
    slot: str | None = None
    opened_as: OpenedAs | None = None
    # The last one that is committed in the target.
    position: int | None = None


@dataclass
class StepResult:
    """What a step achieved. With `error` it failed, and the counts are what it committed all the same."""

    rows_inserted: int = 0
    rows_updated: int = 0
    rows_deleted: int = 0
    rows_rejected: int = 0
    rows_warned: int = 0
    message: str | None = None
    error: str | None = None
    # Whether it left work that another try may do, even if nothing new has come.
    is_unfinished: bool = False
    # A table's step that found nothing. A scheduled execution keeps neither its row nor its log.
    is_idle: bool = False
    # Whether a file was loaded, even one without rows.
    is_delivery: bool = False
    has_failed_file: bool = False
    # The columns that were added to or changed in tables that existed, in words.
    schema_changes: tuple[str, ...] = ()

    def add(self, other: "StepResult") -> None:
        self.rows_inserted += other.rows_inserted
        self.rows_updated += other.rows_updated
        self.rows_deleted += other.rows_deleted
        self.rows_rejected += other.rows_rejected
        self.rows_warned += other.rows_warned


@dataclass(frozen=True, slots=True)
class Reject:
    """A row that was not loaded."""

    file: str
    line: int
    column: str | None
    text: str
    reason: str
    # On a file's first reject: the line under which the texts can be read again, "" if they need none.
    header: str | None = None
    # Ties it to its file's line in the ledger.
    delivery: str = ""


def _ignore(*_: object) -> None:
    pass


@dataclass
class StepContext:
    """All that a running step knows of the world around it. Any of the step's threads may use it."""

    environment: Environment
    # Names this attempt in the receipts that its commits leave in the target.
    attempt_id: str = ""
    log: Callable[[Level, str], None] = _ignore
    # Told the rows read so far and, where known, the finished share of the work from 0 to 1.
    progress: Callable[[int, float | None], None] = _ignore
    # Told when the log has been opened and after each commit. It is cheap to call.
    report_log: Callable[[LogState], None] = _ignore
    # Whether anything waits for the end of a continuous run. The step then commits what it has and ends well.
    is_draining: Callable[[], bool] = bool
    # Whether another step of its load is running, which the load's next execution would have to wait for.
    has_company: Callable[[], bool] = bool
    # Stores rejects outside the target's transaction, so that a rollback keeps them.
    keep_rejects: Callable[[Sequence[Reject]], None] = _ignore
    # Given the database and the table that was written, last in its transaction. It raises to prevent the commit.
    before_commit: Callable[[Any, Any], None] = _ignore
    # The same for a workspace's table, with the name of its dataset.
    before_delivery: Callable[[Any, Any, str], None] = _ignore
    # None where each connection ends with its use.
    sessions: Sessions | None = None
    # A step adds to it what it commits, so that the counts are on record even if it then raises.
    committed: StepResult = field(default_factory=StepResult)
    # Whether the execution was closed while this process was frozen.
    is_superseded: Callable[[], bool] = bool
    _canceled: threading.Event = field(default_factory=threading.Event, init=False)
    _interrupts: list[Callable[[], None]] = field(default_factory=list, init=False)

    @property
    def canceled(self) -> bool:
        return self._canceled.is_set() or self.is_superseded()

    def cancel(self) -> None:
        """Ask the step to stop. An interrupt between two statements is lost, so repeat this until the step ends."""
        self._canceled.set()
        for interrupt in list(self._interrupts):
            interrupt()

    def check_canceled(self) -> None:
        if self.canceled:
            raise CanceledError("Canceled.")

    def wait(self, seconds: float) -> None:
        """Sleep, unless canceled first."""
        self._canceled.wait(seconds)
        self.check_canceled()

    @contextmanager
    def on_cancel(self, interrupt: Callable[[], None]) -> Iterator[None]:
        self._interrupts.append(interrupt)
        try:
            yield
        finally:
            self._interrupts.remove(interrupt)
