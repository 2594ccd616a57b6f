"""What someone who watches an execution needs beyond its steps. Nothing here writes."""

from loadbay.catalog.database import Database
from loadbay.catalog.logs import LogLine


class Progress:
    def __init__(self, database: Database) -> None:
        self._database = database

    def is_stopping(self, execution_id: int) -> bool:
        sql = "SELECT id FROM execution WHERE id = ? AND is_canceled AND status = 'RUNNING'"
        return bool(self._database.rows(sql, execution_id))

    def last_lines(
        self, execution_id: int, step: str | None, after: int, before: int | None, limit: int
    ) -> list[LogLine]:
        """The newest between the two ids, oldest first, without those for debugging. A load stands for its steps."""
        rows = self._database.rows(
            "SELECT id, time, step, level, message FROM log WHERE execution_id = ? AND id > ? "
            "AND id < coalesce(?, (SELECT max(id) + 1 FROM log)) AND level <> 'debug' AND (step = coalesce(?, step) "
            "OR step IN (SELECT name FROM execution_step WHERE execution_id = ? AND load = ?)) "
            "ORDER BY id DESC LIMIT ?",
            *(execution_id, after, before, step, execution_id, step, limit),
        )
        return [LogLine(**row) for row in reversed(rows)]
