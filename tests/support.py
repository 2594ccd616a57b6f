"""Ways to drive loadbay as a user does, and to look at a database without it."""

import base64
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import psycopg
import pymysql

LOADBAY = str(Path(sys.executable).with_name("loadbay"))


def loadbay(*args, cwd=None, env=None) -> subprocess.CompletedProcess:
    """Runs the installed command to its end and captures its text. `env` adds to this process's environment."""
    command = [LOADBAY, *map(str, args)]
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=150)


def wait_until(condition, timeout=30, interval=0.02):
    """Polls `condition()` and returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still {value!r} after {timeout} s")
        time.sleep(interval)
    return value


def query(url, sql) -> list[tuple]:
    """Runs and commits one statement through the database's own driver."""
    if url.startswith(("delta:///", "parquet:///", "csv:///", "jsonl:///")) and not sql.lstrip().upper().startswith(
        ("SELECT", "WITH", "FROM")
    ):
        return _change_lake(url, sql)
    with closing(_connect(url)) as connection:
        cursor = connection.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []


def _connect(url):
    scheme, _, path = url.partition(":///")
    if scheme == "duckdb":
        return wait_until(lambda: _duckdb_unless_held(path))
    if scheme == "delta":
        return _delta_tables(Path(path))
    if scheme in _FOLDER_READERS:
        return _folder_tables(Path(path), scheme)
    if scheme == "sqlite":
        return sqlite3.connect(path, timeout=30, isolation_level=None)
    if url.startswith(("mysql://", "mariadb://")):
        return MySqlSession(url)
    return psycopg.connect(url, autocommit=True)


def _delta_tables(folder):
    """Returns a DuckDB with each table as the Delta library reads it."""
    import pyarrow as pa
    from deltalake import DeltaTable

    connection = duckdb.connect()
    for table in {entry.parents[1] for entry in folder.glob("*/*/_delta_log/*.json")}:
        connection.register("rows", pa.table(DeltaTable(table).scan()))
        connection.execute(f'CREATE SCHEMA IF NOT EXISTS "{table.parent.name}"')
        connection.execute(f'CREATE TABLE "{table.parent.name}"."{table.name}" AS FROM rows')
    return connection


_FOLDER_READERS = {
    "parquet": "read_parquet($files, union_by_name = true)",
    "csv": "read_csv($files, columns = $types, header = true, auto_detect = false, allow_quoted_nulls = false)",
    "jsonl": "read_json($files, columns = $types)",
}


def _folder_tables(folder, scheme):
    """Returns a DuckDB with each table as a pattern finds its files. Only the types come from the last commit."""
    import pyarrow as pa

    connection = duckdb.connect()
    for table in {file.parent for file in folder.glob(f"*/*/*.{scheme}")}:
        last = json.loads(max(table.glob("_loadbay/commits/0*")).read_text())
        empty = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(last["schema"]))).empty_table()
        types = dict(zip(empty.schema.names, map(str, connection.from_arrow(empty).types), strict=True))
        given = {"files": f"{table}/**/*.{scheme}"} | ({} if scheme == "parquet" else {"types": types})
        name = f'"{table.parent.name}"."{table.name}"'
        connection.execute(f'CREATE SCHEMA IF NOT EXISTS "{table.parent.name}"; CREATE TABLE {name} AS FROM empty')
        connection.execute(f"INSERT INTO {name} BY NAME FROM {_FOLDER_READERS[scheme]}", given)
    return connection


def _change_lake(url, sql):
    from loadbay.connectors import open_database
    from loadbay.core.environment import Connection, Environment
    from loadbay.core.steps import StepContext

    with open_database(Connection("lake", url), StepContext(Environment(Path.cwd()))) as lake:
        return lake.rows(sql)


class MySqlSession(pymysql.Connection):
    """A session in autocommit mode with the other drivers' `execute`, which here takes a script too."""

    def __init__(self, url):
        parts = urlsplit(url)
        place = {"host": parts.hostname, "port": parts.port, "user": parts.username, "database": parts.path[1:]}
        scripts = pymysql.constants.CLIENT.MULTI_STATEMENTS
        super().__init__(**place, password=parts.password, autocommit=True, client_flag=scripts, ssl_disabled=True)

    def execute(self, sql):
        cursor = self.cursor()
        cursor.execute(sql)
        while cursor.nextset():
            pass
        return cursor


def _duckdb_unless_held(path):
    try:
        return duckdb.connect(path, config={"autoinstall_known_extensions": False})
    except duckdb.IOException as error:
        if "Could not set lock" not in str(error):
            raise
        return None
