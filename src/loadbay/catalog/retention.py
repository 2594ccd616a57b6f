"""Removes old history, a little at a time, so that no other writer waits long."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from loadbay.catalog.database import Database

INTERVAL = timedelta(hours=1)
EXECUTIONS_AT_ONCE, ROWS_AT_ONCE = 100, 2000

# Each plan's newest execution may be resumed, and a resume reads those before it in its chain.
_KEPT = """
WITH RECURSIVE resumable (id) AS (
    SELECT max(id) FROM execution GROUP BY plan
    UNION SELECT id FROM execution WHERE status IN ('SCHEDULED', 'RUNNING')
    UNION SELECT id FROM execution WHERE retry_time IS NOT NULL
    UNION SELECT resumed_from FROM execution JOIN resumable USING (id)
)
SELECT id FROM resumable UNION SELECT execution_id FROM load_state UNION SELECT success_execution_id FROM load_state
"""


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database

    def is_due(self, now: datetime) -> bool:
        return not self._database.rows("SELECT id FROM pruning WHERE time > ? AND time <= ?", now - INTERVAL, now)

    def prune(self, now: datetime, keep: timedelta) -> Iterator[None]:
        """Yields after each batch. If it is left unfinished, it is still due."""
        database, cutoff = self._database, now - keep
        kept: set[int] | None = None
        after: tuple[object, int] = ("", 0)
        while rows := database.rows(
            "SELECT end_time, id FROM execution WHERE end_time < ? AND (end_time, id) > (?, ?) "
            "ORDER BY end_time, id LIMIT ?",
            *(cutoff, *after, EXECUTIONS_AT_ONCE),
        ):
            after = rows[-1]["end_time"], rows[-1]["id"]
            if kept is None:
                kept = {row["id"] for row in database.rows(_KEPT)}
            old = _still_old([row["id"] for row in rows])
            gone = _still_old([row["id"] for row in rows if row["id"] not in kept])
            # A resume may have begun since `kept` was read.
            gone += (
                " AND NOT EXISTS (SELECT 1 FROM execution AS later "
                "WHERE later.resumed_from = execution.id AND later.end_time IS NULL)"
            )
            parts = {"log": old, "reject": old, "execution_dependency": gone, "execution_step": gone}
            for table, executions in parts.items():
                yield from self._delete(table, f"execution_id IN ({executions})", cutoff)
            yield from self._delete("execution", f"id IN ({gone})", cutoff)
        yield from self._delete("tick", "last_time < ?", cutoff)
        database.change("INSERT INTO pruning VALUES (1, ?) ON CONFLICT (id) DO UPDATE SET time = excluded.time", now)

    def _delete(self, table: str, condition: str, cutoff: datetime) -> Iterator[None]:
        sql = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE {condition} LIMIT {ROWS_AT_ONCE})"
        while self._database.change(sql, cutoff):
            yield


def _still_old(ids: list[int]) -> str:
    """A retry may reopen an execution at any time."""
    return f"SELECT id FROM execution WHERE id IN ({', '.join(map(str, ids))}) AND +end_time < ?"
