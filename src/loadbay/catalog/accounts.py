"""Users, tokens and their sessions. Only hashes of their secrets get here."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from loadbay.catalog.database import Database

Role = Literal["viewer", "operator", "administrator"]
AccountKind = Literal["user", "token"]
SessionKind = Literal["session", "refresh", "link"]

_SELECT = "SELECT name, kind, role, created_time FROM account"


@dataclass(frozen=True)
class Account:
    name: str
    kind: AccountKind
    role: Role
    created_time: datetime


class Accounts:
    def __init__(self, database: Database, now: Callable[[], datetime]) -> None:
        self._database = database
        self._now = now

    def add(self, name: str, kind: AccountKind, role: Role, hash: str) -> bool:
        """Return False if the name is taken."""
        sql = "INSERT INTO account VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO NOTHING"
        return bool(self._database.change(sql, name, kind, role, hash, self._now()))

    def remove(self, name: str, kind: AccountKind) -> bool:
        with self._database.transaction():
            if found := self._database.change("DELETE FROM account WHERE name = ? AND kind = ?", name, kind):
                self.end_sessions_of(name)
        return bool(found)

    def of_kind(self, kind: AccountKind) -> list[Account]:
        return [Account(**row) for row in self._database.rows(f"{_SELECT} WHERE kind = ? ORDER BY name", kind)]

    def named(self, name: str) -> Account | None:
        return next((Account(**row) for row in self._database.rows(f"{_SELECT} WHERE name = ?", name)), None)

    def with_hash(self, hash: str) -> Account | None:
        return next((Account(**row) for row in self._database.rows(f"{_SELECT} WHERE hash = ?", hash)), None)

    def password_hash(self, name: str) -> str | None:
        rows = self._database.rows("SELECT hash FROM account WHERE name = ? AND kind = 'user'", name)
        return rows[0]["hash"] if rows else None

    def open_session(self, hash: str, kind: SessionKind, name: str, lifetime: timedelta, parent: str | None) -> None:
        """Nothing is opened under a parent that has ended."""
        now = self._now()
        with self._database.transaction():
            self._database.change("DELETE FROM session WHERE expiry_time <= ?", now)
            if parent is None or self._database.rows("SELECT 1 FROM session WHERE hash = ?", parent):
                sql = "INSERT INTO session VALUES (?, ?, ?, ?, ?)"
                self._database.change(sql, hash, kind, name, parent, now + lifetime)

    def holder(self, hash: str, kind: SessionKind) -> str | None:
        sql = "SELECT account FROM session WHERE hash = ? AND kind = ? AND expiry_time > ?"
        return next((row["account"] for row in self._database.rows(sql, hash, kind, self._now())), None)

    def end_session(self, hash: str) -> bool:
        """Its parent ends too, and with that all of the parent's sessions."""
        sql = "DELETE FROM session WHERE hash = ? OR hash = (SELECT parent FROM session WHERE hash = ?)"
        return bool(self._database.change(sql, hash, hash))

    def end_sessions_of(self, name: str) -> None:
        self._database.change("DELETE FROM session WHERE account = ?", name)
