"""The tables of docs/source-types.md, from what each source reads and each target makes."""

from pathlib import Path

from loadbay.connectors import open_database, open_source
from loadbay.core.environment import Environment
from loadbay.core.steps import StepContext
from tests.support import query

PAGE = Path(__file__).parents[2] / "docs/source-types.md"


def type_table(url, sql_types, postgres_url, folder):
    """Makes a table of these types at `url`."""
    query(url, f"create table typed ({', '.join(f'c{place} {name}' for place, name in enumerate(sql_types))})")
    environment = Environment(folder)
    context = StepContext(environment)
    with open_source(environment.connection(url), context) as source:
        [table] = source.tables(lambda name: name.name == "typed")
    made = [sql_types]
    for target in ("duckdb:///types.duckdb", postgres_url, "sqlite:///types.sqlite"):
        with open_database(environment.connection(target), context) as database:
            made.append([database.sql_type(database.column_for(column, source.dialect)) for column in table.columns])
    rows = ("| " + " | ".join(f"`{name}`" for name in row) + " |\n" for row in zip(*made, strict=True))
    return "| Source | DuckDB | PostgreSQL | SQLite |\n|---|---|---|---|\n" + "".join(rows)
