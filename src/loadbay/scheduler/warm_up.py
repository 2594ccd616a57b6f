"""Pays at the start what the first run would otherwise wait for, and keeps no library that no schedule needs."""

import gc
import pkgutil
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module

from loadbay.connectors import SOURCES
from loadbay.control.plans import Plan
from loadbay.core.errors import LoadbayError

_DUCKDB = "connectors.duckdb"


def freeze_definitions() -> None:
    """Keep a large project out of the garbage collector's rounds, which stop every thread."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def packages_of(plans: Iterable[Plan]) -> set[str]:
    """Remote folders are left out: a load imports their connector when it first looks at its folder."""
    packages: set[str] = set()
    for plan in (plan for plan in plans if plan.schedule):
        for load in plan.loads.values():
            packages.add(f"loads.{load.kind}")
            if load.kind == "files":
                packages |= {"formats", "connectors.local", _DUCKDB}
            if getattr(load, "command", None):
                continue
            packages.add("writing")
            for connection in filter(None, (uri.connection for uri in load.uris().values())):
                # The load's own step reports a connection that is wrong.
                with suppress(LoadbayError, KeyError):
                    packages.add(f"connectors.{SOURCES[plan.environment.connection(connection).scheme]}")
    return packages


def warm_up(packages: set[str]) -> None:
    for name in sorted(packages):
        _import_all(f"loadbay.{name}")
    if _DUCKDB in packages:
        _scan_a_stream()


@cache
def _scan_a_stream() -> None:
    """DuckDB imports more of pyarrow when it first does."""
    import duckdb
    import pyarrow

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.register("sample", pyarrow.table({"n": [1]}).to_reader())
        connection.execute("CREATE TABLE copied AS SELECT * FROM sample")


@cache
def _import_all(name: str) -> None:
    # A missing extra is reported by the load that needs it.
    with suppress(ImportError):
        for module in pkgutil.iter_modules(getattr(import_module(name), "__path__", ()), f"{name}."):
            _import_all(module.name)
