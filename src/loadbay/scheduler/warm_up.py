"""Pays at the start what the first file would otherwise wait for."""

import gc
import pkgutil
from contextlib import suppress
from importlib import import_module

_DATA_PATH = ("loadbay.formats", "loadbay.connectors", "loadbay.writing", "loadbay.loads")
# They take tens of megabytes, and a load that needs one imports it when it first looks at its folder.
_REMOTE = ("loadbay.connectors.s3", "loadbay.connectors.sftp", "loadbay.connectors.hdfs")


def freeze_definitions() -> None:
    """Keep a large project out of the garbage collector's rounds, which stop every thread."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def warm_up() -> None:
    import duckdb
    import pyarrow

    for name in _DATA_PATH:
        _import_all(name)
    # DuckDB imports more of pyarrow when it first scans a stream.
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.register("sample", pyarrow.table({"n": [1]}).to_reader())
        connection.execute("CREATE TABLE copied AS SELECT * FROM sample")


def _import_all(name: str) -> None:
    # A missing extra is reported by the load that needs it.
    with suppress(ImportError):
        for module in pkgutil.iter_modules(getattr(import_module(name), "__path__", ()), f"{name}."):
            if module.name not in _REMOTE:
                _import_all(module.name)
