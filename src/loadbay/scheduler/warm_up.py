"""Pays at the start what the first file would otherwise wait for."""

import pkgutil
from contextlib import suppress
from importlib import import_module

_DATA_PATH = ("loadbay.formats", "loadbay.connectors", "loadbay.writing", "loadbay.loads")


def warm_up() -> None:
    import duckdb
    import pyarrow

    for name in _DATA_PATH:
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            # A missing extra is reported by the load that needs it.
            with suppress(ImportError):
                import_module(module.name)
    # DuckDB imports more of pyarrow when it first scans a stream.
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.register("sample", pyarrow.table({"n": [1]}).to_reader())
        connection.execute("CREATE TABLE copied AS SELECT * FROM sample")
