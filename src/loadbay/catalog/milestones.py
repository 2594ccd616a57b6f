"""The last start and success of each load and plan, which is all that `after` needs. Retention leaves them alone."""

from dataclasses import dataclass

from loadbay.catalog.database import Database

_NEWEST = "(SELECT coalesce(max(success), 0) FROM milestone)"


@dataclass(frozen=True)
class Milestone:
    # Successes are numbered across the project, since clocks can go back. 0 is none.
    success: int = 0
    success_in: int | None = None
    # The newest success of anything when it last started.
    start: int = 0
    start_in: int | None = None
    # The newest success of an input that its `after` has answered.
    consumed: int = 0


class Milestones:
    def __init__(self, database: Database) -> None:
        self._database = database

    def started(self, load: str, execution_id: int) -> None:
        self._database.change(
            f"INSERT INTO milestone (name, start, start_in) VALUES (?, {_NEWEST}, ?) "
            "ON CONFLICT (name) DO UPDATE SET start = excluded.start, start_in = excluded.start_in",
            *(load, execution_id),
        )

    def succeeded(self, name: str, execution_id: int | None) -> None:
        self._database.change(
            f"INSERT INTO milestone (name, success, success_in) VALUES (?, {_NEWEST} + 1, ?) "
            "ON CONFLICT (name) DO UPDATE SET success = excluded.success, success_in = excluded.success_in",
            *(name, execution_id),
        )
        self._database.change("UPDATE schedule SET failures = 0 WHERE plan = ? AND failures > 0", name)

    def consume(self, name: str, success: int) -> None:
        self._database.change(
            "INSERT INTO milestone (name, consumed) VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET consumed = excluded.consumed",
            *(name, success),
        )

    def of(self, name: str) -> Milestone:
        sql = "SELECT success, success_in, start, start_in, consumed FROM milestone WHERE name = ?"
        return next((Milestone(**row) for row in self._database.rows(sql, name)), Milestone())

    def since(self, success: int) -> dict[str, int]:
        rows = self._database.rows("SELECT name, success FROM milestone WHERE success > ?", success)
        return {row["name"]: row["success"] for row in rows}
