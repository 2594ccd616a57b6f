"""Rows that were not loaded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from loadbay.catalog.database import LARGEST_ID, Database, storable
from loadbay.core.steps import MEMBER, Reject

_PAGE = 1000
_KEPT = 'execution_id AS execution, file, line, "column", text, reason'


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
            'INSERT INTO reject (execution_id, load, line, file, "column", text, reason, header, delivery) '
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (execution_id, load, file, line, reason) "
            "DO UPDATE SET text = excluded.text, header = excluded.header, delivery = excluded.delivery",
            (
                (execution_id, load, r.line, *map(storable, (r.file, r.column, r.text, r.reason, r.header)), r.delivery)
                for r in rejects
            ),
        )

    def of(self, load: str, limit: int | None = None, file: str | None = None) -> Iterator[KeptReject]:
        """The newest, in the order in which they were found. `file` is a whole name, with or without its folders."""
        condition, values = "load = ?", [load]
        if file is not None:
            condition += " AND (instr('/' || file || '/', ?) OR instr('/' || file, ?))"
            values += [f"/{file}/", f"/{file}{MEMBER}"]
        older = f"SELECT id FROM reject WHERE {condition} ORDER BY id DESC LIMIT 1 OFFSET ?"
        after = self._database.rows(older, *values, limit) if limit else []
        return (KeptReject(**row) for row in self._paged(_KEPT, condition, values, after[0]["id"] if after else 0))

    def page(self, load: str, before: int | None, limit: int) -> list[tuple[int, KeptReject]]:
        """Newest first, each with its id."""
        sql = f"SELECT id, {_KEPT} FROM reject WHERE load = ? AND id < ? ORDER BY id DESC LIMIT ?"
        return [
            (row.pop("id"), KeptReject(**row)) for row in self._database.rows(sql, load, before or LARGEST_ID, limit)
        ]

    def of_delivery(self, load: str, delivery: str) -> Iterator[Reject]:
        columns = 'file, line, "column", text, reason, header'
        return (Reject(**row) for row in self._paged(columns, "load = ? AND delivery = ?", [load, delivery], 0))

    def _paged(self, columns: str, condition: str, values: list[str], after: int) -> Iterator[dict[str, Any]]:
        query = f"SELECT id, {columns} FROM reject WHERE {condition} AND id > ? ORDER BY id LIMIT {_PAGE}"
        while rows := self._database.rows(query, *values, after):
            for row in rows:
                after = row.pop("id")
                yield row
