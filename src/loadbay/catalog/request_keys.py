"""Idempotency keys: which execution answered a request. A key is pruned with its execution."""

from loadbay.catalog.database import Database
from loadbay.core.errors import ConflictError


class RequestKeys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def answer(self, plan: str, key: str, digest: str) -> int | None:
        """`digest` stands for what was asked, since one key must not mean two requests."""
        sql = "SELECT digest, execution_id FROM request_key WHERE plan = ? AND key = ?"
        for row in self._database.rows(sql, plan, key):
            if row["digest"] != digest:
                raise ConflictError(
                    f"This idempotency key queued execution {row['execution_id']} with other settings. Use a new key."
                )
            return int(row["execution_id"])
        return None

    def add(self, plan: str, key: str, digest: str, execution_id: int) -> None:
        self._database.change("INSERT INTO request_key VALUES (?, ?, ?, ?)", plan, key, digest, execution_id)
