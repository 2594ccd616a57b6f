"""CSV files in a folder become a new table. Peers and floors are told the types; loadbay is not."""

import json
import subprocess
import sys
from collections.abc import Iterator

from bench import peers
from bench.data import TYPES, Dataset, generate
from bench.report import Result, against_peers
from bench.trials import SCRIPTS, TABLE, Bench, Command, Loader, Target, Trial, loadbay
from tests.servers.postgres import programs

SMALL_FILE_ROWS = 200
INGESTR_TYPES = {"integer": "int", "double precision": "double", "timestamp": "timestamp_ntz"}


def into_duckdb(bench: Bench) -> Iterator[Result]:
    dataset = generate(bench.scratch / "data", bench.rows)
    title = f"CSV → DuckDB, {bench.rows:,} rows"
    yield _compare(bench, title, dataset, "DuckDB", {"dlt": dlt, "ingestr": ingestr}, {"`read_csv`": read_csv})


def into_postgres(bench: Bench) -> Iterator[Result]:
    dataset = generate(bench.scratch / "data", bench.rows)
    title = f"CSV → PostgreSQL, {bench.rows:,} rows"
    floors = {r"`\copy` CSV": copy_csv, r"`\copy` binary": copy_binary}
    yield _compare(bench, title, dataset, "PostgreSQL", {"dlt": dlt, "ingestr": ingestr}, floors)


def into_delta(bench: Bench) -> Iterator[Result]:
    dataset = generate(bench.scratch / "data", bench.rows)
    yield _compare(bench, f"CSV → Delta, {bench.rows:,} rows", dataset, "Delta", {"dlt": dlt}, {})


def many_files(bench: Bench) -> Iterator[Result]:
    """ingestr is left out: its CSV source takes one file per process."""
    files = max(1, bench.rows // 10 // SMALL_FILE_ROWS)
    dataset = generate(bench.scratch / "data", SMALL_FILE_ROWS, files)
    title = f"{files:,} files of {SMALL_FILE_ROWS} rows → DuckDB"
    yield _compare(bench, title, dataset, "DuckDB", {"dlt": dlt}, {"`read_csv`": read_csv})


def _compare(
    bench: Bench, title: str, dataset: Dataset, target: Target, rivals: dict[str, Loader], floors: dict[str, Loader]
) -> Result:
    if bench.only_loadbay:
        rivals, floors = {}, {}
    costs = bench.measure(dataset, target, {"loadbay": loadbay} | rivals | floors, bench.repeat)
    rival_costs, floor_costs = ({name: costs[name] for name in names} for names in (rivals, floors))
    return against_peers(title, costs["loadbay"], rival_costs, floor_costs, goal=2)


def dlt(trial: Trial) -> Command:
    script = [peers.PYTHON, SCRIPTS / "dlt_csv.py"]
    return Command([*script, trial.inbox, trial.url, json.dumps(TYPES)], peers.DLT_ENVIRONMENT)


def ingestr(trial: Trial) -> Command:
    [path] = trial.inbox.iterdir()
    columns = ",".join(f"{name}:{INGESTR_TYPES.get(sql_type, sql_type)}" for name, sql_type in TYPES.items())
    source = [f"--source-uri=csv://{path}", "--source-table=sales", "--no-inference", f"--columns={columns}"]
    target = [f"--dest-uri={trial.url}", f"--dest-table={TABLE}", "--incremental-strategy=append"]
    options = ["--no-load-timestamp", "--progress=log", "--yes"]
    return Command([peers.INGESTR, "ingest", *source, *target, *options], peers.INGESTR_ENVIRONMENT)


def read_csv(trial: Trial) -> Command:
    database = trial.url.removeprefix("duckdb:///")
    return Command([sys.executable, SCRIPTS / "duckdb_csv.py", "inbox/*.csv", database, json.dumps(TYPES)])


def copy_csv(trial: Trial) -> Command:
    [path] = trial.inbox.iterdir()
    return _create_and_copy(trial, rf"\copy {TABLE} from '{path}' csv header")


def copy_binary(trial: Trial) -> Command:
    """The server's share alone: the rows are parsed and encoded before the clock starts."""
    encode = ["-c", rf"\copy {TABLE} to rows.bin binary", "-c", "drop schema bench cascade", "-c", "checkpoint"]
    subprocess.run([*copy_csv(trial).arguments, *encode], cwd=trial.folder, check=True, capture_output=True)
    return _create_and_copy(trial, rf"\copy {TABLE} from rows.bin binary")


def _create_and_copy(trial: Trial, copy: str) -> Command:
    columns = ", ".join(f"{name} {sql_type}" for name, sql_type in TYPES.items())
    create = f"create schema bench; create table {TABLE} ({columns})"
    return Command([programs() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", trial.url, "-c", create, "-c", copy])
