"""PostgreSQL."""

from loadbay.connectors.postgres.session import Postgres as connect

__all__ = ["connect"]
