"""Definitions and history: one small store per noun. Nothing here decides what has been loaded."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from loadbay.catalog.accounts import Accounts
from loadbay.catalog.alerts import Alerts
from loadbay.catalog.database import Database
from loadbay.catalog.definitions import Definitions
from loadbay.catalog.executions import Executions
from loadbay.catalog.load_states import LoadStates
from loadbay.catalog.log_states import LogStates
from loadbay.catalog.logs import Logs
from loadbay.catalog.milestones import Milestones
from loadbay.catalog.outcomes import Outcomes
from loadbay.catalog.owners import Owners
from loadbay.catalog.progress import Progress
from loadbay.catalog.queue import Queue
from loadbay.catalog.rejects import Rejects
from loadbay.catalog.reloads import Reloads
from loadbay.catalog.request_keys import RequestKeys
from loadbay.catalog.retention import Retention
from loadbay.catalog.schedulers import Schedulers
from loadbay.catalog.schedules import Schedules
from loadbay.catalog.steps import Steps
from loadbay.catalog.tickets import Tickets
from loadbay.catalog.totals import Totals
from loadbay.core.errors import UnavailableError

Clock = Callable[[], datetime]


def utc_now() -> datetime:
    return datetime.now(UTC)


class Catalog:
    """Without `create`, a project that has no catalog yet reads as an empty one, and nothing is written."""

    def __init__(self, state_dir: Path, *, create: bool, now: Clock = utc_now) -> None:
        path = state_dir / "catalog.sqlite"
        if create:
            try:
                state_dir.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UnavailableError(
                    f"{state_dir} cannot be created: {error.strerror}. Set LOADBAY_STATE_DIR to a writable folder."
                ) from None
        self.now = now
        exists = create or path.exists()
        self.database = Database(path if exists else None)
        self._path, self._file = path, _identity(path) if exists else None
        self.owners = Owners(state_dir / "owners")
        self.definitions = Definitions(self.database)
        self.alerts = Alerts(self.database, self.owners, now)
        self.load_states = LoadStates(self.database, self.alerts, now)
        self.retention = Retention(self.database)
        self.steps = Steps(self.database, self.load_states, now)
        self.executions = Executions(self.database, self.steps, self.owners, now)
        self.outcomes = Outcomes(self.database)
        self.logs = Logs(self.database, now)
        self.progress = Progress(self.database)
        self.rejects = Rejects(self.database)
        self.schedulers = Schedulers(self.database, self.owners, now)
        self.schedules = Schedules(self.database, now)
        self.queue = Queue(self.database, now)
        self.milestones = Milestones(self.database)
        self.log_states = LogStates(self.database, now)
        self.reloads = Reloads(self.database)
        self.tickets = Tickets(self.database)
        self.totals = Totals(self.database)
        self.request_keys = RequestKeys(self.database)
        self.accounts = Accounts(self.database, now)

    @property
    def is_stored(self) -> bool:
        return self._file is not None

    @property
    def was_deleted(self) -> bool:
        """A deleted file can still be written, but nobody else would ever read it."""
        return self._file is not None and _identity(self._path) != self._file

    def close(self) -> None:
        self.database.close()


def _identity(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
