"""DuckDB, in this process."""

from loadbay.connectors.duckdb.session import DuckDB as connect

__all__ = ["connect"]
