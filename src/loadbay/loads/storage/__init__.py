"""`kind: storage`: keeps the tables that another load lands, with their deleted rows and earlier versions."""

from collections.abc import Sequence
from typing import Any

from loadbay.connectors import open_database
from loadbay.core.environment import Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.names import TableName
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Tables, Touches
from loadbay.definitions.storage import StorageLoad
from loadbay.loads import Holding, Others
from loadbay.loads.storage import places


class Storage:
    def touches(self, load: StorageLoad, environment: Environment) -> Touches:
        connection, to = places.destination(load, environment)
        writes = frozenset(Tables.on(connection, table, environment) for table in places.family(to))
        return Touches(places.landed(load, environment), writes)

    def steps(self, name: str, load: StorageLoad, options: RunOptions, environment: Environment) -> list[StepSpec]:
        from loadbay.loads.storage.selection import selected

        connection, definition = places.checked_connection(load, environment), load.plain()
        with open_database(environment.connection(connection), StepContext(environment), create=False) as database:
            tables = selected(load, database)
        is_single = len(tables) == 1 and "*" not in str(places.destination(load, environment)[1])
        named: list[tuple[str, object]] = [(name if is_single else f"{name}.{table.name}", table) for table in tables]
        # Without tables, one step says so.
        return [
            StepSpec(step, name, load.kind, definition, options, {"table": table}, connections=(connection,))
            for step, table in named or [(name, None)]
        ]

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        from loadbay.loads.storage.refreshing import refresh

        if spec.detail["table"] is None:
            return StepResult(message=_nothing_landed(spec), is_idle=True)
        with open_database(context.environment.connection(spec.connections[0]), context) as database:
            return refresh(database, spec.detail["table"], full=spec.options.full)

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        from loadbay.loads.storage.refreshing import explained

        if (table := spec.detail["table"]) is None:
            return {"waiting": _nothing_landed(spec)}
        connection = environment.connection(spec.connections[0])
        facts = {"from": f"{table.landed}@{connection.name}", "to": f"{table.view}@{connection.name}"}
        try:
            with open_database(connection, StepContext(environment), create=False) as database:
                return facts | explained(database, table, full=spec.options.full)
        except LoadbayError as error:
            return facts | {"error": str(error)}

    def check(self, load: StorageLoad, environment: Environment, *, offline: bool) -> list[str]:
        from loadbay.loads.storage.refreshing import explained
        from loadbay.loads.storage.selection import selected

        try:
            connection = environment.connection(places.checked_connection(load, environment))
            if offline:
                return []
            with open_database(connection, StepContext(environment), create=False) as database:
                found = []
                for table in selected(load, database):
                    explained(database, table, full=False)
                    found += database.missing_rights(table.current)
        except LoadbayError as error:
            return [str(error)]
        return list(dict.fromkeys(found))

    def holdings(self, load: StorageLoad, environment: Environment, others: Others) -> Sequence[Holding]:
        from loadbay.loads.holdings import Group, HeldTables, among, fed_by, sharing_check
        from loadbay.writing.history import FEED

        connection, to = places.destination(load, environment)
        writes, group = frozenset(Tables.on(connection, table, environment) for table in places.family(to)), Group()
        with open_database(environment.connection(connection), StepContext(environment), create=False) as database:
            is_own, refuse_shared = among(database, writes), sharing_check(database, others)
            for table, position in fed_by(database, FEED):
                if is_own(table):
                    refuse_shared(table)
                    made = (TableName(table.schema, name) for name in position.get("made", ()))
                    group.tables.update({each: {"feed": FEED} for each in (table, *made)})
        return [HeldTables(connection, [group])] if group.tables else []


def _nothing_landed(spec: StepSpec) -> str:
    return f'The load "{spec.definition["from"]["load"]}" has not landed a table yet.'


KIND = Storage()
