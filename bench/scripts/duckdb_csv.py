"""duckdb_csv.py GLOB DATABASE TYPES: DuckDB's own reader with declared types, and nothing around it."""

import json
import sys

import duckdb

pattern, database, types = sys.argv[1:]
with duckdb.connect(database) as connection:
    reader = f"read_csv('{pattern}', header = true, auto_detect = false, quote = '\"', columns = {json.loads(types)})"
    connection.execute(f"create schema bench; create table bench.sales as from {reader}")
