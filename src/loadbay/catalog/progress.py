"""What someone who watches an execution needs beyond its steps. Nothing here writes."""

from collections import defaultdict
from typing import Literal

from loadbay.catalog.database import Database
from loadbay.catalog.logs import LogLine

# By name, what it waits for, and whether it runs even if that fails.
Needs = dict[str, dict[str, bool]]


class Progress:
    def __init__(self, database: Database) -> None:
        self._database = database

    def needs(self, execution_id: int, level: Literal["load", "step"]) -> Needs:
        needs: Needs = defaultdict(dict)
        sql = "SELECT name, needs, is_always FROM execution_dependency WHERE execution_id = ? AND level = ?"
        for row in self._database.rows(sql, execution_id, level):
            needs[row["name"]][row["needs"]] = bool(row["is_always"])
        return dict(needs)

    def resumed_by(self, execution_id: int) -> int | None:
        rows = self._database.rows("SELECT id FROM execution WHERE resumed_from = ?", execution_id)
        return rows[0]["id"] if rows else None

    def is_stopping(self, execution_id: int) -> bool:
        sql = "SELECT id FROM execution WHERE id = ? AND is_canceled AND status = 'RUNNING'"
        return bool(self._database.rows(sql, execution_id))

    def last_lines(
        self, execution_id: int, step: str | None, after: int, before: int | None, limit: int
    ) -> list[LogLine]:
        """The newest between the two ids, oldest first, without those for debugging."""
        rows = self._database.rows(
            "SELECT id, time, step, level, message FROM log WHERE execution_id = ? AND id > ? "
            "AND id < coalesce(?, (SELECT max(id) + 1 FROM log)) AND step = coalesce(?, step) AND level <> 'debug' "
            "ORDER BY id DESC LIMIT ?",
            *(execution_id, after, before, step, limit),
        )
        return [LogLine(**row) for row in reversed(rows)]
