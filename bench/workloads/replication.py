"""Tables are copied from a database and kept in step with it. Every run's result is checked against the source."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median

from bench.copiers import BEGINNING, dlt, ingestr, loadbay, loop, pipe, pipe_with_key
from bench.data import verify
from bench.report import Result, against_peers
from bench.sources import Origin, changed, in_mysql, in_postgres
from bench.trials import Bench, Command, Cost, Target, Trial, run, typical
from loadbay.catalog import Catalog
from tests.support import LOADBAY, wait_until

Copier = Callable[[Origin, Trial, str | None], Command]
PEERS = {"dlt": dlt, "ingestr": ingestr}
TABLES, IDLE_TABLES, TABLE_ROWS = 100, 400, 1000
# One row in so many changes.
MERGED, COMPARED = 20, 2000
IDLE_GOAL_MS, IDLE_TABLES_GOAL_MS = 25, 1000


def postgres_to_postgres(bench: Bench) -> Iterator[Result]:
    title, floors = f"PostgreSQL → PostgreSQL, {bench.rows:,} rows", {"binary pipe": pipe, "with key": pipe_with_key}
    yield _first_copy(bench, title, in_postgres(bench, bench.rows), "PostgreSQL", PEERS, floors, goal=2)


def postgres_to_duckdb(bench: Bench) -> Iterator[Result]:
    title = f"PostgreSQL → DuckDB, {bench.rows:,} rows"
    yield _first_copy(bench, title, in_postgres(bench, bench.rows), "DuckDB", PEERS, {}, goal=1.1)


def mysql_to_postgres(bench: Bench) -> Iterator[Result]:
    title = f"MariaDB → PostgreSQL, {bench.rows:,} rows"
    yield _first_copy(bench, title, in_mysql(bench), "PostgreSQL", PEERS, {}, goal=1)


def mysql_to_duckdb(bench: Bench) -> Iterator[Result]:
    yield _first_copy(bench, f"MariaDB → DuckDB, {bench.rows:,} rows", in_mysql(bench), "DuckDB", PEERS, {}, goal=1)


def many_tables(bench: Bench) -> Iterator[Result]:
    """ingestr is left out: it takes one table per process."""
    tables = max(2, min(TABLES, bench.rows // TABLE_ROWS))
    title, origin = f"{tables} tables of {TABLE_ROWS:,} rows → DuckDB", in_postgres(bench, TABLE_ROWS, tables)
    yield _first_copy(bench, title, origin, "DuckDB", {"dlt": dlt}, {"hand-written loop": loop}, goal=3)


def merge_into_postgres(bench: Bench) -> Iterator[Result]:
    return _merges(bench, "PostgreSQL", {"binary pipe and upsert": pipe_with_key})


def merge_into_duckdb(bench: Bench) -> Iterator[Result]:
    return _merges(bench, "DuckDB", {"hand-written script": loop})


def idle_tables(bench: Bench) -> Iterator[Result]:
    tables = max(2, min(IDLE_TABLES, bench.rows // TABLE_ROWS))
    origin = in_postgres(bench, TABLE_ROWS, tables, indexed=True)
    for target in ("DuckDB", "PostgreSQL"):
        with bench.trial(target) as trial, _served(origin, trial) as tick:
            tick()
            taken = median(tick() for _ in range(bench.repeat)) * 1000
            verify(origin.dataset, trial.url, origin.everything, "loadbay")
        title = f"Nothing new in {tables} tables → {target}, under `serve`"
        yield Result(title, f"{taken:.0f} ms", f"≤ {IDLE_TABLES_GOAL_MS:,} ms", taken <= IDLE_TABLES_GOAL_MS)


def compare_and_verify(bench: Bench) -> Iterator[Result]:
    """No peer does either, so they are shown beside the first copy."""
    origin = in_postgres(bench, bench.rows)
    for target in ("DuckDB", "PostgreSQL"):
        with bench.trial(target) as trial:
            compare = loadbay(origin, trial, None, method="compare")
            first, costs = _timed("first copy", compare, origin, trial), defaultdict(list)
            for _ in range(bench.repeat):
                origin = changed(origin, COMPARED, "2025-01-01")
                for name, command in (("compare", compare), ("verify", Command([LOADBAY, "verify", "sales"]))):
                    costs[name].append(_timed(name, command, origin, trial))
        for name, how in (("compare", f"{bench.rows // COMPARED:,} changed"), ("verify", "all equal")):
            title = f"`{name}`, PostgreSQL → {target}, {bench.rows:,} rows, {how}"
            yield Result(title, str(typical(costs[name])), "", None, floor=f"its first copy {first}")


def _first_copy(
    bench: Bench, title: str, origin: Origin, target: Target, rivals: dict, floors: dict, goal: float
) -> Result:
    costs = defaultdict(list)
    for _ in range(bench.repeat):
        for name, copier in _copiers(bench, rivals | floors).items():
            with bench.trial(target) as trial:
                costs[name].append(_timed(name, copier(origin, trial, None), origin, trial))
    return _result(title, costs, rivals, floors, goal)


def _merges(bench: Bench, target: Target, floors: dict[str, Copier]) -> Iterator[Result]:
    """Each copier keeps its own copy. In every round the source changes, and each runs twice."""
    origin, copiers = in_postgres(bench, bench.rows, indexed=True), _copiers(bench, PEERS | floors)
    trials = {name: bench.stack.enter_context(bench.trial(target)) for name in [*copiers, "serve"]}
    for name, copier in copiers.items():
        run(copier(origin, trials[name], BEGINNING), trials[name].folder)
    merges, idles, served, served_idle = defaultdict(list), defaultdict(list), [], []
    with _served(origin, trials["serve"]) as tick:
        for round in range(bench.repeat):
            day = datetime(2025, 1, 1) + timedelta(days=round * (2 + bench.rows // MERGED // 86400))
            origin = changed(origin, MERGED, f"{day:%F}")
            beyond = day + timedelta(days=1, seconds=bench.rows // MERGED)
            for name, copier in copiers.items():
                for costs, since in [(merges, day)] + [(idles, beyond)] * (name not in floors):
                    costs[name].append(_timed(name, copier(origin, trials[name], f"{since:%F}"), origin, trials[name]))
            served.append(tick())
            verify(origin.dataset, trials["serve"].url, origin.everything, "loadbay serve")
            served_idle += [tick() for _ in range(5)]
    title, idle = f"Merge {bench.rows // MERGED:,} rows into {bench.rows:,} in {target}", f"Nothing new → {target}"
    yield _result(title, merges, ["dlt"], floors, 2, "dlt")
    under_serve = _result(f"{title}, under `serve`", merges | {"loadbay": [Cost(median(served), 0)]}, PEERS, floors, 1)
    yield replace(under_serve, loadbay=f"{median(served):.2f} s")
    yield _result(idle, idles, ["dlt"], {}, 2, "dlt")
    taken, peers = median(served_idle) * 1000, _result(idle, idles, PEERS, {}, 1).peers
    yield Result(f"{idle}, under `serve`", f"{taken:.0f} ms", f"≤ {IDLE_GOAL_MS} ms", taken <= IDLE_GOAL_MS, peers)


@contextmanager
def _served(origin: Origin, trial: Trial) -> Iterator[Callable[[], float]]:
    """Makes the first copy. Gives a way to bring the schedule's tick forward and get the seconds from it to the end."""
    run(loadbay(origin, trial, BEGINNING, schedule={"every": "24h"}), trial.folder)
    command = [LOADBAY, "-C", trial.folder, "serve", "--port", "0"]
    with (
        closing(Catalog(trial.folder / ".loadbay", create=True)) as catalog,
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            wait_until(lambda: catalog.schedules.state("sales"))
            time.sleep(2)  # It imports what its loads need while it is idle.
            yield partial(_tick, catalog)
        finally:
            server.terminate()


def _tick(catalog: Catalog) -> float:
    due = datetime.now(UTC) + timedelta(seconds=0.5)
    with catalog.database.transaction():
        catalog.schedules.set_next("sales", due)
        # The scheduler reads a schedule's state again when it is switched.
        catalog.schedules.switch("sales", True)
    ended = "SELECT status, end_time FROM execution WHERE scheduled_time = ? AND end_time IS NOT NULL"
    [execution] = wait_until(lambda: catalog.database.rows(ended, due), timeout=120, interval=0.1)
    if execution["status"] != "OK":
        raise SystemExit(f"A run under serve ended as {execution['status']}.")
    return (execution["end_time"] - due).total_seconds()


def _copiers(bench: Bench, others: dict[str, Copier]) -> dict[str, Copier]:
    return {"loadbay": loadbay} | ({} if bench.only_loadbay else others)


def _timed(name: str, command: Command, origin: Origin, trial: Trial) -> Cost:
    os.sync()
    cost = run(command, trial.folder)
    verify(origin.dataset, trial.url, origin.everything, name)
    print(f"  {name}: {cost}", file=sys.stderr)
    return cost


def _result(
    title: str, costs: dict, rivals: Iterable[str], floors: Iterable[str], goal: float, than: str = ""
) -> Result:
    peers, bare = ({name: typical(costs[name]) for name in names if name in costs} for names in (rivals, floors))
    result = against_peers(title, typical(costs["loadbay"]), peers, bare, goal)
    return replace(result, goal=f"{goal:g}× {than}") if than else result
