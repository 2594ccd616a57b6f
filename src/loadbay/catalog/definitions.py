"""Loads, and what the API adds, as plain records, each marked with where it was written."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from loadbay.catalog.database import Database
from loadbay.core.errors import DefinitionError
from loadbay.core.secrets import note_written, redact_values

Origin = Literal["file", "statement", "api"]

_REVISE = "UPDATE definition_revision SET revision = revision + 1"


class Definitions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, origin: Origin) -> dict[str, dict[str, Any]]:
        rows = self._database.rows("SELECT name, body FROM definition WHERE origin = ? ORDER BY name", origin)
        return {row["name"]: json.loads(row["body"]) for row in rows}

    def add(self, name: str, plain: Mapping[str, Any]) -> bool:
        """Keep a statement's load. False if a statement has made one of that name already."""
        if note_written(plain):
            raise DefinitionError(
                "The statement holds a password, and the catalog keeps none. "
                "Write ${env:NAME} in its place, or name a connection of loadbay.yaml."
            )
        sql = "INSERT INTO definition VALUES ('statement', ?, ?) ON CONFLICT DO NOTHING"
        with self._database.transaction():
            self._database.change(_REVISE)
            return self._database.change(sql, name, json.dumps(plain)) == 1

    def revision(self) -> int:
        """Changes whenever the definitions of statements or of the API do."""
        return int(self._database.rows("SELECT revision FROM definition_revision")[0]["revision"])

    def remove(self, name: str) -> bool:
        """Drop a statement's load. False if there is none."""
        with self._database.transaction():
            removed = self._database.change("DELETE FROM definition WHERE origin = 'statement' AND name = ?", name)
            if removed:
                self._database.change(_REVISE)
                self._database.change("DELETE FROM load_check WHERE load = ?", name)
        return removed == 1

    def put_amendment(self, name: str, plain: Mapping[str, Any]) -> None:
        sql = (
            "INSERT INTO definition VALUES ('api', ?, ?) ON CONFLICT (origin, name) DO UPDATE SET body = excluded.body"
        )
        with self._database.transaction():
            self._database.change(_REVISE)
            self._database.change(sql, name, json.dumps(plain))

    def remove_amendment(self, name: str) -> None:
        with self._database.transaction():
            self._database.change(_REVISE)
            self._database.change("DELETE FROM definition WHERE origin = 'api' AND name = ?", name)

    def mirror_file(self, loads: Mapping[str, Mapping[str, Any]]) -> None:
        note_written(loads)
        masked = {name: redact_values(plain) for name, plain in loads.items()}
        if masked != self.of("file"):
            with self._database.transaction():
                self._database.change("DELETE FROM definition WHERE origin = 'file'")
                self._database.change_many(
                    "INSERT INTO definition VALUES ('file', ?, ?)", ((n, json.dumps(p)) for n, p in masked.items())
                )
