"""The commands that copy a source's tables: loadbay's, the peers' and the floors'. With `since`, they merge."""

import json
import shlex
import sys

from bench import peers
from bench.data import TYPES
from bench.sources import COLUMNS, CURSOR, Origin
from bench.trials import SCRIPTS, TABLE, Command, Trial
from tests.servers.postgres import programs
from tests.support import LOADBAY

# Before every row's stamp.
BEGINNING = "2000-01-01"


def loadbay(origin: Origin, trial: Trial, since: str | None, **keys: object) -> Command:
    keys = {"from": f"bench.*@{origin.url}", "to": f"bench.*@{trial.url}", **keys}
    trial.write_project(kind="replicate", **({"method": "cursor", "cursor": CURSOR} if since else {}), **keys)
    return Command([LOADBAY, "-C", trial.folder, "run"])


def dlt(origin: Origin, trial: Trial, since: str | None) -> Command:
    arguments = [origin.url, "bench", trial.url, *([CURSOR] if since else [])]
    return Command([peers.PYTHON, SCRIPTS / "dlt_tables.py", *arguments], peers.DLT_ENVIRONMENT)


def ingestr(origin: Origin, trial: Trial, since: str | None) -> Command:
    """It keeps no position, so it is told where to start."""
    places = [f"--source-uri={origin.url}", f"--source-table={TABLE}", f"--dest-uri={trial.url}"]
    options = [f"--dest-table={TABLE}", "--primary-key=id", "--no-load-timestamp", "--progress=log", "--yes"]
    if since:
        options += ["--incremental-strategy=merge", f"--incremental-key={CURSOR}", f"--interval-start={since}"]
    return Command([peers.INGESTR, "ingest", *places, *options], peers.INGESTR_ENVIRONMENT)


def loop(origin: Origin, trial: Trial, since: str | None) -> Command:
    database, condition = trial.url.removeprefix("duckdb:///"), f"{CURSOR} > '{since}'" if since else "true"
    arguments = [origin.url, database, json.dumps(TYPES), condition, *origin.tables]
    return Command([sys.executable, SCRIPTS / "duckdb_tables.py", *arguments])


def pipe(origin: Origin, trial: Trial, since: str | None, *then: str) -> Command:
    create = f"create schema bench; create table {TABLE} ({COLUMNS})"
    return _piped(origin, trial, TABLE, create, f"copy {TABLE} from stdin binary", *then)


def pipe_with_key(origin: Origin, trial: Trial, since: str | None) -> Command:
    if since in (None, BEGINNING):
        return pipe(origin, trial, since, f"alter table {TABLE} add primary key (id)")
    updates = ", ".join(f"{name} = excluded.{name}" for name in TYPES if name != "id")
    stage = [f"create temporary table fresh ({COLUMNS})", "copy fresh from stdin binary"]
    merge = f"insert into {TABLE} select * from fresh on conflict (id) do update set {updates}"
    return _piped(origin, trial, f"(select * from {TABLE} where {CURSOR} > '{since}')", *stage, merge)


def _piped(origin: Origin, trial: Trial, rows: str, *statements: str) -> Command:
    psql = [str(programs() / "psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction"]
    reader = [*psql, origin.url, f"--command=copy {rows} to stdout binary"]
    writer = [*psql, trial.url, *(f"--command={statement}" for statement in statements)]
    return Command(["sh", "-c", f"{shlex.join(reader)} | {shlex.join(writer)}"])
