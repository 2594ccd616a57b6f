"""How far each load is behind its source's log, and what it holds there. A row outlives its load until `drop`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from loadbay.catalog.database import Database
from loadbay.core.secrets import MASK, note_written, redact, redact_values
from loadbay.core.steps import LogState, OpenedAs


@dataclass(frozen=True)
class LogSource:
    """The way to a log, without its secrets."""

    # The name or URL as the load gave it, and the settings that the name had. References are not resolved.
    connection: str
    settings: Mapping[str, Any]
    # Where it led.
    place: str


@dataclass(frozen=True)
class KnownLog:
    id: int
    load: str
    source: LogSource
    slot: str | None
    opened_as: OpenedAs | None
    position: int | None
    # The target had every change that was committed before this.
    complete_time: datetime
    retained_bytes: int | None
    measured_time: datetime
    # False once its load has gone on to another slot.
    is_current: bool

    def lag(self, now: datetime) -> timedelta:
        return max(now - self.complete_time, timedelta(0))


def place_of(url: str) -> str:
    """The same whatever the password."""
    return redact(url).replace(f":{MASK}@", "@")


class LogStates:
    def __init__(self, database: Database, now: Callable[[], datetime]) -> None:
        self._database = database
        self._now = now

    def all(self) -> list[KnownLog]:
        return [_known(row) for row in self._database.rows("SELECT * FROM log_state ORDER BY load, id")]

    def current(self) -> dict[str, KnownLog]:
        return {log.load: log for log in self.all() if log.is_current}

    def note(self, load: str, source: LogSource, state: LogState, time: datetime) -> None:
        """What the state leaves out stays as it was."""
        change, place = self._database.change, place_of(source.place)
        complete = None if state.lag_seconds is None else time - timedelta(seconds=state.lag_seconds)
        with self._database.transaction():
            # A load that was renamed takes its slot along.
            change("DELETE FROM log_state WHERE place = ? AND slot = ? AND load <> ?", place, state.slot, load)
            others = "load = ? AND slot IS DISTINCT FROM ?"
            change(f"DELETE FROM log_state WHERE {others} AND slot IS NULL", load, state.slot)
            change(f"UPDATE log_state SET is_current = FALSE WHERE {others}", load, state.slot)
            change(
                "INSERT INTO log_state (load, slot, complete_time, measured_time) VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO NOTHING",
                *(load, state.slot, time, time),
            )
            change(
                "UPDATE log_state SET is_current = TRUE, connection = ?, settings = ?, place = ?, measured_time = ?, "
                "opened_as = coalesce(?, opened_as), position = coalesce(?, position), "
                "complete_time = coalesce(?, complete_time), retained_bytes = coalesce(?, retained_bytes) "
                "WHERE load = ? AND slot IS NOT DISTINCT FROM ?",
                *(_masked({"url": source.connection})["url"], json.dumps(_masked(source.settings)), place, time),
                *(state.opened_as and json.dumps(state.opened_as), state.position, complete, state.retained_bytes),
                *(load, state.slot),
            )

    def note_look(self, log: KnownLog) -> None:
        """Unless a step has reported since."""
        self._database.change(
            "UPDATE log_state SET complete_time = ?, retained_bytes = ?, measured_time = ? "
            "WHERE id = ? AND measured_time <= ?",
            *(log.complete_time, log.retained_bytes, log.measured_time, log.id, log.measured_time),
        )

    def forget(self, log: KnownLog) -> None:
        self._database.change("DELETE FROM log_state WHERE id = ?", log.id)


def _masked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Also a password that is too short to be masked wherever it stands."""
    written = {key: MASK for key, value in settings.items() if note_written(value, key) and "://" not in str(value)}
    return {**redact_values(settings), **written}


def _known(row: dict[str, Any]) -> KnownLog:
    source = LogSource(row.pop("connection"), json.loads(row.pop("settings")), row.pop("place"))
    opened_as = row.pop("opened_as")
    return KnownLog(**row, source=source, opened_as=opened_as and tuple(json.loads(opened_as)))
