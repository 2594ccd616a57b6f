"""duckdb_tables.py SOURCE DATABASE TYPES CONDITION TABLE...: a bare loop from PostgreSQL, which replaces rows by id."""

import io
import json
import sys

import duckdb
import psycopg
from pyarrow import csv

source, database, types, condition, *tables = sys.argv[1:]
columns = json.loads(types)
declared = ", ".join(f"{name} {sql_type}" for name, sql_type in columns.items())
options = {
    "read_options": csv.ReadOptions(column_names=list(columns)),
    "convert_options": csv.ConvertOptions(strings_can_be_null=True, true_values=["t"], false_values=["f"]),
}
with psycopg.connect(source) as reader, duckdb.connect(database) as writer:
    writer.execute("begin; create schema if not exists bench")
    for table in tables:
        with reader.cursor().copy(f"copy (select * from {table} where {condition}) to stdout csv") as copy:
            writer.register("fresh", csv.read_csv(io.BytesIO(b"".join(copy)), **options))
        writer.execute(f"create table if not exists {table} ({declared})")
        writer.execute(f"delete from {table} where id in (select id from fresh); insert into {table} from fresh")
    writer.execute("commit")
