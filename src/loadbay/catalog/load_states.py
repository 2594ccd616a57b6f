"""One row for each load, which outlives its history: how it last ended, and when it last succeeded and delivered."""

from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import dataclass, fields
from datetime import datetime

from loadbay.catalog.alerts import Alerts
from loadbay.catalog.database import Database, among, storable
from loadbay.core.steps import StepResult

FAILED = ("ERROR", "TIMEOUT")
ALARMING_FAILURES = 5


@dataclass(frozen=True)
class LoadState:
    execution_id: int | None = None
    status: str | None = None
    error: str | None = None
    end_time: datetime | None = None
    rows_inserted: int | None = None
    failures: int = 0
    success_time: datetime | None = None
    earlier_success_time: datetime | None = None
    delivery_time: datetime | None = None
    earlier_delivery_time: datetime | None = None
    expectation: str | None = None
    expected_time: datetime | None = None
    revision: int = 0


_COLUMNS = ", ".join(field.name for field in fields(LoadState))


class LoadStates:
    def __init__(self, database: Database, alerts: Alerts, now: Callable[[], datetime]) -> None:
        self._database = database
        self._alerts = alerts
        self._now = now

    def all(self, after_revision: int = 0, only: Collection[str] | None = None) -> dict[str, LoadState]:
        chosen, names = among("load", only)
        query = f"SELECT load, {_COLUMNS} FROM load_state WHERE revision > ? AND {chosen}"
        rows = self._database.rows(query, after_revision, names)
        return {row.pop("load"): LoadState(**row) for row in rows}

    def expect(self, expectations: Mapping[str, str]) -> None:
        """Start the clock of each expectation that is new or has changed."""
        rows = self._database.rows("SELECT load, expectation FROM load_state WHERE expectation IS NOT NULL")
        known = {row["load"]: row["expectation"] for row in rows}
        if known != expectations:
            with self._database.transaction():
                for load in {load for load, _ in known.items() ^ expectations.items()}:
                    self._set(load, "expectation = ?, expected_time = ?", expectations.get(load), self._now())

    def forget_failed_files(self, but_of: Container[str]) -> None:
        """A load that takes no more files could never get over them."""
        for row in self._database.rows("SELECT load FROM load_state WHERE delivery_error IS NOT NULL"):
            if row["load"] not in but_of:
                self._set(row["load"], "delivery_error = NULL")

    def note_step(self, execution_id: int, load: str, result: StepResult) -> None:
        if result.is_delivery:
            self._set(
                load, "delivery_error = NULL, earlier_delivery_time = delivery_time, delivery_time = ?", self._now()
            )
        if result.has_failed_file:
            self._set(load, "delivery_error = ?", storable(result.error))
        if result.schema_changes:
            self._alerts.add(load, "schema_change", "\n".join(result.schema_changes), execution_id)

    def note_end(self, execution_id: int, load: str) -> None:
        """Sum up the load's steps. A failed one speaks for all, and else one that was canceled."""
        rows = self._database.rows(
            "SELECT status, error, sum(rows_inserted) OVER () AS inserted, sum(rows_updated) OVER () AS updated, "
            "sum(rows_rejected) OVER () AS rejected FROM execution_step INDEXED BY execution_step_by_load "
            "WHERE load = ? AND execution_id = ? AND status <> 'DISABLED' "
            "ORDER BY status = 'OK', status = 'CANCELED', part LIMIT 1",
            *(load, execution_id),
        )
        for row in rows:
            self._note(execution_id, load, row["status"], row["error"], row["inserted"])
            has_written = row["inserted"] or row["updated"]
            # The rows that made a file fail are told of by its error.
            if row["rejected"] and (has_written or row["status"] == "OK"):
                self._alerts.begin(load, "rejects", f"Rows rejected: {row['rejected']:,}.", execution_id)
            elif has_written:
                self._alerts.end(load, "rejects")

    def note_refusal(self, execution_id: int, plan: str, error: str) -> None:
        """An execution that cannot even start has no steps, so its failure goes under its plan's name."""
        with self._database.transaction():
            self._note(execution_id, plan, "ERROR", storable(error))

    def forget_refusal(self, execution_id: int) -> None:
        for row in self._database.rows(
            "SELECT plan FROM execution JOIN load_state ON load = plan "
            "WHERE id = ? AND execution.status = 'OK' AND load_state.status = 'ERROR' AND execution_id < id",
            execution_id,
        ):
            self._note(execution_id, row["plan"], "OK", None)

    def _note(self, execution_id: int, load: str, status: str, error: str | None, inserted: int | None = None) -> None:
        now, alerts = self._now(), self._alerts
        changes = "execution_id = ?, status = ?, error = ?, end_time = ?, rows_inserted = ?"
        values = [execution_id, status, error, now, inserted]
        if status == "OK" and self._lacks_delivery(load):
            self._set(load, "status = 'ERROR', error = delivery_error")
        elif status == "OK":
            changes += ", failures = 0, earlier_success_time = success_time, success_time = ?, success_execution_id = ?"
            self._set(load, changes, *values, now, execution_id)
            alerts.end(load, "error", "It has succeeded again.", execution_id)
        elif status in FAILED:
            failures = self._set(load, f"{changes}, failures = failures + 1", *values)
            alerts.begin(load, "error", error, execution_id)
            if failures == ALARMING_FAILURES:
                alerts.add(load, "failing", error, execution_id)
        else:
            self._set(load, changes, *values)

    def _lacks_delivery(self, load: str) -> bool:
        """A failed file is moved aside, so the next pass succeeds although its rows are still missing."""
        sql = "SELECT load FROM load_state WHERE load = ? AND delivery_error IS NOT NULL"
        return bool(self._database.rows(sql, load))

    def _set(self, load: str, changes: str, *values: object) -> int:
        """Return its failures in a row."""
        self._database.change("INSERT INTO load_state (load) VALUES (?) ON CONFLICT DO NOTHING", load)
        [row] = self._database.rows(
            f"UPDATE load_state SET {changes}, revision = (SELECT max(revision) + 1 FROM load_state) "
            "WHERE load = ? RETURNING failures",
            *(*values, load),
        )
        return int(row["failures"])
