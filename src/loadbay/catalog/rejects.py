"""Rows that were not loaded."""

from collections.abc import Sequence
from dataclasses import dataclass

from loadbay.catalog.database import Database, storable
from loadbay.core.steps import Reject


@dataclass(frozen=True)
class KeptReject:
    execution: int
    file: str
    line: int
    column: str | None
    text: str
    reason: str


class Rejects:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, execution_id: int, load: str, rejects: Sequence[Reject]) -> None:
        self._database.change_many(
            'INSERT INTO reject (execution_id, load, line, file, "column", text, reason) '
            "VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            ((execution_id, load, r.line, *map(storable, (r.file, r.column, r.text, r.reason))) for r in rejects),
        )

    def of(self, load: str, limit: int | None = None) -> list[KeptReject]:
        """The newest, in the order in which they were found."""
        rows = self._database.rows(
            'SELECT execution_id AS execution, file, line, "column", text, reason FROM reject '
            "WHERE load = ? ORDER BY id DESC LIMIT ?",
            *(load, limit or 2**62),
        )
        return [KeptReject(**row) for row in reversed(rows)]
