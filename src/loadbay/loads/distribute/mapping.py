"""Checks the stage against the tables that workspaces already have, which are the model where none is declared."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from loadbay.connectors import open_database
from loadbay.connectors.database import Database
from loadbay.core.environment import Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.loads.distribute.stage import Dataset, refuse
from loadbay.loads.distribute.workspaces import Workspace
from loadbay.writing.naming import column_names

# Each table's schema and name, and those of its columns that nothing else would fill.
_COLUMNS = {
    "duckdb": """
        SELECT schema_name, table_name, string_agg(column_name, chr(1) ORDER BY column_index) FROM duckdb_columns()
        WHERE database_name = current_database() AND NOT internal AND column_default IS NULL GROUP BY ALL""",
    "postgres": """
        SELECT nspname, relname, (
            SELECT string_agg(attname, chr(1) ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT (attisdropped OR atthasdef) AND attidentity = '')
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p') AND lower(relname) = ANY ($1)""",
    "sqlite": """
        SELECT NULL, t.name, group_concat(c.name, char(1)) FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.dflt_value IS NULL AND NOT (c.pk AND upper(c.type) = 'INTEGER') GROUP BY t.name""",
}


def check_tables(
    pairs: Sequence[tuple[Workspace, Dataset]], environment: Environment, among: int = 0
) -> dict[str, str]:
    """Return, by id, why a workspace cannot be loaded. If most have the same mismatch, the stage is at fault: raise.

    `among` is the number of workspaces in the run, where some are not in `pairs`.
    """
    found: dict[str, list[tuple[Dataset, TableName, str]]] = defaultdict(list)
    by_connection = defaultdict(list)
    for workspace, dataset in pairs:
        if not dataset.is_declared:
            by_connection[workspace.connection].append((workspace, dataset))
    for connection, some in by_connection.items():
        try:
            with open_database(environment.connection(connection), StepContext(environment), create=False) as database:
                for workspace, dataset, column in _unfilled(database, some):
                    found[workspace.id].append((dataset, workspace.table(dataset.name), column))
        except LoadbayError:  # Its workspaces fail in their own steps, and the others load.
            continue
    counts = Counter((dataset.name, column) for faults in found.values() for dataset, _, column in faults)
    if 2 * max(counts.values(), default=0) > max(among, len({workspace.id for workspace, _ in pairs})):
        first = {(fault[0].name, fault[2]): fault for faults in reversed(found.values()) for fault in faults}
        refuse([_mismatch(*first[each], counts[each] - 1) for each in sorted(first)])
    return {id: " ".join(_mismatch(*fault, 0) for fault in faults) for id, faults in found.items()}


def _unfilled(
    database: Database, pairs: Sequence[tuple[Workspace, Dataset]]
) -> Iterable[tuple[Workspace, Dataset, str]]:
    """One query, however many tables there are."""
    tables = [workspace.table(dataset.name) for workspace, dataset in pairs]
    parameters = [list({table.name.lower() for table in tables})] if database.dialect == "postgres" else []
    if database.is_lake:  # It has no catalogue, and no defaults.
        resolved = map(database.resolve, tables)
        rows = [(t.schema, t.name, "\x01".join(column.name for column in database.columns(t))) for t in resolved]
    else:
        rows = database.rows(_COLUMNS[database.dialect], *parameters)
    present = {(f"{schema}.{name}" if schema else name).lower(): columns for schema, name, columns in rows}
    default = None if database.dialect == "sqlite" else database.resolve(TableName(None, "any")).schema
    # Nearly all tables of a dataset are alike.
    known: dict[tuple[str, str], list[str]] = {}
    for (workspace, dataset), table in zip(pairs, tables, strict=True):
        schema = table.schema or default
        if columns := present.get((f"{schema}.{table.name}" if schema else table.name).lower()):
            if (dataset.name, columns) not in known:
                names = columns.split("\x01")
                filled = column_names(list(dataset.fields), names, database.longest_name)
                known[dataset.name, columns] = [name for name in names if name not in filled and name[:1] != "_"]
            yield from ((workspace, dataset, column) for column in known[dataset.name, columns])


def _mismatch(dataset: Dataset, table: TableName, column: str, more: int) -> str:
    others = f" and {more:,} more" if more else ""
    return (
        f'{dataset.table.name} has no column for the field "{column}" of {table}{others}. '
        "Add it to the stage, drop it from the table, or list the dataset's `fields`."
    )
