"""Tables that are files in a folder, read and changed through a private DuckDB."""

from loadbay.connectors.lake.session import Lake as connect

__all__ = ["connect"]
