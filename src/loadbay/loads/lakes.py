"""What a lake cannot take. It is refused from the definition alone, so before any row moves."""

from typing import Any

from loadbay.connectors import LAKES
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError

# In the other formats, changing one row would write the whole table again.
_MERGING = ("delta",)
_IN_A_DATABASE = (
    "Land the tables in DuckDB or PostgreSQL and run it there. `replicate` can copy the result to the lake."
)


def refuse_unfit(load: Any, connection: str, environment: Environment) -> None:
    """`connection` is the one that the load writes."""
    try:
        lake = environment.connection(connection)
    except DefinitionError:  # Its kind reports that.
        return
    if lake.scheme not in LAKES:
        return
    if load.kind in ("storage", "mart"):
        raise DefinitionError(f'kind: {load.kind} cannot run on the lake "{lake.name}". {_IN_A_DATABASE}')
    if load.kind == "transform":
        ways = {load.materialize, *(own.materialize for own in load.tables.values())}
        if "view" in ways:
            raise DefinitionError(f'The lake "{lake.name}" holds no views. Use materialize: table.')
        for way in sorted(ways & {"compare", "merge"}):
            refuse_merge(lake, f"materialize: {way}", "materialize: table")
    if load.kind == "replicate":
        methods = {load.method, *(own.method for own in load.tables.values())}
        for method in sorted(methods & {"compare", "cursor"}):
            refuse_merge(lake, f"method: {method}", "method: reload")
        if "cdc" in methods and "apply" in load.changes:
            refuse_merge(lake, "applying changes", "changes: [store] for a log's change files, method: reload")


def refuse_merge(connection: Connection, what: str, instead: str) -> None:
    """Raise if the connection is a lake whose tables are only added to or replaced."""
    if connection.scheme in LAKES and (format := connection.scheme.partition("+")[0]) not in _MERGING:
        raise DefinitionError(
            f'"{connection.name}" is a folder of {format} files, whose rows cannot be changed, and {what} needs that. '
            f"Use {instead}, or a delta:// lake."
        )
