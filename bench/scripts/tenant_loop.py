"""tenant_loop.py SOURCE TARGET TYPES: one query and one transaction for each tenant, which also keeps its watermark."""

import io
import json
import sys

import psycopg

source, target, types = sys.argv[1:]
# By field: its column in the stage, and its type.
fields = json.loads(types)
selected = ", ".join(column for column, _ in fields.values())
declared = ", ".join(f"{name} {sql_type}" for name, (_, sql_type) in fields.items())

if target.startswith("duckdb"):
    import duckdb
    from pyarrow import csv

    writer = duckdb.connect(target.removeprefix("duckdb:///"))
    reading = csv.ReadOptions(column_names=list(fields))
    converting = csv.ConvertOptions(strings_can_be_null=True, true_values=["t"], false_values=["f"])

    def move(query, table):
        with reader.cursor().copy(f"copy ({query}) to stdout csv") as rows:
            writer.register("fresh", csv.read_csv(io.BytesIO(b"".join(rows)), reading, convert_options=converting))
        writer.execute(f"insert into {table} from fresh")

else:
    writer = psycopg.connect(target, autocommit=True)

    def move(query, table):
        with reader.cursor().copy(f"copy ({query}) to stdout binary") as rows:
            whole = b"".join(rows)
        with writer.cursor().copy(f"copy {table} from stdin binary") as copy:
            copy.write(whole)


with psycopg.connect(source) as reader, writer:
    writer.execute("create table if not exists watermarks (tenant text, newest timestamp)")
    tenants = reader.execute("select x__client_id, max(x__timestamp) from stage.out_sales group by 1").fetchall()
    for tenant, newest in tenants:
        table = f"ws_{tenant}.sales"
        writer.execute(
            f"begin; create schema if not exists ws_{tenant}; create table if not exists {table} ({declared})"
        )
        move(
            f"select {selected} from stage.out_sales where x__client_id = '{tenant}' and x__timestamp <= '{newest}'",
            table,
        )
        writer.execute(f"insert into watermarks values ('{tenant}', '{newest}'); commit")
