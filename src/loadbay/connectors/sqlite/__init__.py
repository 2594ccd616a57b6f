"""SQLite."""

from loadbay.connectors.sqlite.session import Sqlite as connect

__all__ = ["connect"]
