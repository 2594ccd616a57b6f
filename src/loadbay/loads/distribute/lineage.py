"""The tables that a distribution reads and writes, as far as its definition says."""

from functools import cache

from loadbay.connectors.places import side
from loadbay.core.environment import Environment
from loadbay.core.names import TableName
from loadbay.core.touches import Tables, Touches
from loadbay.definitions.distribute import VARIABLE, DistributeLoad
from loadbay.loads.distribute.workspaces import listed


def touches(load: DistributeLoad, environment: Environment) -> Touches:
    stage = Tables.on(*side(load.source, environment), environment)
    if load.workspaces.query and load.to:
        connection, pattern = side(load.to, environment)
        schema, name = (VARIABLE.sub("*", part) for part in (pattern.schema or "", pattern.name))
        written = Tables.on(connection, TableName(schema or None, name), environment)
        # A pattern that may be any table would make the loads that fill the stage wait for this one.
        is_vague = written.overlaps(stage) or bool(VARIABLE.match(pattern.schema or pattern.name))
        return Touches(frozenset([stage]), frozenset([] if is_vague else [written]))
    # Looking a connection up for each of thousands of schemas would take longer than the rest.
    default = cache(lambda connection: Tables.on(connection, TableName(None, "*"), environment))
    writes = set()
    for workspace in listed(load, None, environment):
        table = workspace.table("*")
        if (table.schema or "main").lower() in ("main", "public"):
            writes.add(Tables.on(workspace.connection, table, environment))
        else:
            database = default(workspace.connection).database
            writes.add(Tables(database, (table.schema or "").lower(), table.name.lower(), table))
    return Touches(frozenset([stage]), frozenset(writes))
