"""One stage in PostgreSQL goes to many workspaces. After every run, each workspace is checked against its own rows."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import psycopg

from bench.data import TYPES, checksum_sql
from bench.report import Result, against_peers
from bench.sources import CURSOR, in_postgres
from bench.trials import SCRIPTS, TABLE, Bench, Command, Cost, Trial, run, typical
from tests.support import LOADBAY, query

TARGETS = ("DuckDB", "PostgreSQL")
# Of --rows: the stage's share, and so many for each workspace.
STAGED, PER_WORKSPACE = 10, 4000
FIELDS = {name: (f"{'cp' if name == 'id' else 'a'}__{name}", sql_type) for name, sql_type in TYPES.items()}
SCALE_GOAL, IDLE_GOAL_SECONDS = 12, 1.2


@dataclass(frozen=True)
class Stage:
    url: str
    # The rows and checksum of each client.
    checksums: dict[str, tuple[int, int]]


def beside_a_loop(bench: Bench) -> Iterator[Result]:
    """Once with the stage as a plain table, and once with the index that a query for each tenant needs."""
    workspaces = max(2, bench.rows // PER_WORKSPACE)
    rows = max(workspaces, bench.rows // STAGED)
    url = in_postgres(bench, rows).url
    for is_indexed, kind in ((False, "staged rows"), (True, "staged rows, indexed by client")):
        title = f"{rows:,} {kind} → {workspaces:,} workspaces"
        yield from _beside_a_loop(bench, _staged(url, rows, workspaces, is_indexed), title)


def _beside_a_loop(bench: Bench, stage: Stage, title: str) -> Iterator[Result]:
    loaders = {"loadbay": _loadbay} | ({} if bench.only_loadbay else {"hand-written loop": _loop})
    for target in TARGETS:
        costs = defaultdict(list)
        for _ in range(bench.repeat):
            for name, loader in loaders.items():
                with bench.trial(target) as trial:
                    costs[name].append(_timed(name, loader(stage, trial), stage, trial))
        medians = {name: typical(runs) for name, runs in costs.items()}
        yield against_peers(f"{title} in {target}", medians.pop("loadbay"), medians, {}, goal=3)


def at_scale(bench: Bench) -> Iterator[Result]:
    """Ten times the workspaces, each with as many rows. The first loads are long, so they run once."""
    few = max(2, bench.rows // PER_WORKSPACE)
    many, each = 10 * few, PER_WORKSPACE // STAGED // 10
    url = in_postgres(bench, many * each).url
    for target in TARGETS:
        first = {}
        for workspaces in (few, many):
            stage = _staged(url, workspaces * each, workspaces)
            with bench.trial(target) as trial:
                command = _loadbay(stage, trial)
                first[workspaces] = _timed(f"{workspaces:,} workspaces", command, stage, trial)
                if workspaces == many:
                    idle = typical([run(command, trial.folder) for _ in range(bench.repeat)])
                    _check("the idle run", stage, trial)
        ratio, title = first[many].seconds / first[few].seconds, f"{many:,} workspaces of {each} rows in {target}"
        goal, floor = f"≤ {SCALE_GOAL}× the time of {few:,}", f"{few:,} workspaces {first[few]}"
        yield Result(title, str(first[many]), goal, ratio <= SCALE_GOAL, floor=floor, ratio=f"{ratio:.1f}×")
        title = f"Nothing new for {many:,} workspaces in {target}"
        yield Result(title, str(idle), f"≤ {IDLE_GOAL_SECONDS} s", idle.seconds <= IDLE_GOAL_SECONDS)


def _staged(url: str, rows: int, workspaces: int, is_indexed: bool = True) -> Stage:
    """The clients' rows are interleaved."""
    columns = ", ".join(f"{name} as {column}" for name, (column, _) in FIELDS.items())
    client = f"'c' || id % {workspaces}"
    query(
        url,
        f"""drop schema if exists stage cascade; create schema stage;
        create table stage.out_sales as
        select {columns}, {client} as x__client_id, {CURSOR} as x__timestamp from {TABLE} where id < {rows}""",
    )
    if is_indexed:
        query(url, "create index on stage.out_sales (x__client_id, x__timestamp)")
    query(url, "vacuum analyze stage.out_sales")
    grouped = checksum_sql("postgresql", f"{TABLE} where id < {rows} group by 1").replace(
        "select", f"select {client},", 1
    )
    return Stage(url, {name: (count, total) for name, count, total in query(url, grouped)})


def _loadbay(stage: Stage, trial: Trial) -> Command:
    keys = {"from": f"stage.out_*@{stage.url}", "to": f"ws_${{client_id}}.*@{trial.url}"}
    trial.write_project(kind="distribute", workspaces=sorted(stage.checksums), **keys)
    return Command([LOADBAY, "-C", trial.folder, "run"])


def _loop(stage: Stage, trial: Trial) -> Command:
    return Command([sys.executable, SCRIPTS / "tenant_loop.py", stage.url, trial.url, json.dumps(FIELDS)])


def _timed(name: str, command: Command, stage: Stage, trial: Trial) -> Cost:
    os.sync()
    cost = run(command, trial.folder)
    _check(name, stage, trial)
    print(f"  {name}: {cost}", file=sys.stderr)
    return cost


def _check(name: str, stage: Stage, trial: Trial) -> None:
    dialect, _, path = trial.url.partition(":///") if trial.url.startswith("duckdb") else ("postgresql", "", "")
    with duckdb.connect(path) if path else psycopg.connect(trial.url, autocommit=True) as session:
        for client, wanted in stage.checksums.items():
            [landed] = session.execute(checksum_sql(dialect, f"ws_{client}.sales")).fetchall()
            if landed != wanted:
                raise SystemExit(f"{name} gave {client} (rows, checksum) {landed}, but the stage holds {wanted}.")
