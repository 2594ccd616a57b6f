"""Changes are taken from a database's log. Every copy is checked against the source."""

import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median, quantiles

import psycopg

from bench import copiers, peers
from bench.data import TYPES, Dataset, checksum, verify
from bench.report import Result, against_peers
from bench.sources import COLUMNS, Origin, in_mysql, in_postgres
from bench.trials import TABLE, Bench, Command, Trial, run, typical
from tests.servers.postgres import Postgres, programs
from tests.support import LOADBAY, query, wait_until

# Of each 20 changes, so many are inserts, updates and deletes.
INSERTS, UPDATES, DELETES = 10, 9, 1
CATCH_UP_TRANSACTION, LIVE_TRANSACTION = 1000, 100
RATE, LIVE_SECONDS, LAG_GOAL_SECONDS = 5000, 30, 1


@dataclass(frozen=True)
class Follower:
    """`start` makes the first copy, and returns the command that catches up."""

    start: Callable[[Origin, Trial], Command]
    # What holds its copy of the rows.
    rows: str = TABLE


def loadbay(origin: Origin, trial: Trial) -> Command:
    command = copiers.loadbay(origin, trial, None, method="cdc")
    run(command, trial.folder)
    return command


def ingestr(origin: Origin, trial: Trial) -> Command:
    source = origin.url.replace("mysql:", "mariadb+cdc:")
    query(trial.url, "create schema bench")
    if origin.url.startswith("postgres"):
        query(origin.url, f"create publication ingestr for table {TABLE}")
        source = f"{origin.url.replace('postgresql:', 'postgres+cdc:')}?publication=ingestr&slot=ingestr"
    places = [f"--source-uri={source}", f"--source-table={TABLE}", f"--dest-uri={trial.url}", f"--dest-table={TABLE}"]
    options = ["--no-load-timestamp", "--progress=log", "--yes"]
    command = Command([peers.INGESTR, "ingest", *places, *options], peers.INGESTR_ENVIRONMENT)
    run(command, trial.folder)
    return command


def subscription(origin: Origin, trial: Trial) -> Command:
    """It has caught up when it has the source's highest key, which the last change inserts."""
    # The server would let five seconds pass between two starts of its worker.
    query(trial.url, "alter system set wal_retrieve_retry_interval = '20ms'")
    query(trial.url, "select pg_reload_conf()")
    query(origin.url, f"create publication native for table {TABLE}")
    query(trial.url, f"create schema bench; create table {TABLE} ({COLUMNS}, primary key (id))")
    query(trial.url, f"create subscription native connection '{origin.url}' publication native")
    wait_until(lambda: query(trial.url, "select srsubstate from pg_subscription_rel") == [("r",)], 300, 0.2)
    query(trial.url, "alter subscription native disable")
    psql = f"{programs() / 'psql'} --no-psqlrc --set=ON_ERROR_STOP=1 -At"
    last = f"$({psql} {origin.url} -c 'select max(id) from {TABLE}')"
    has_last = f"exists (select from {TABLE} where id = {last})"
    wait = f"do 'begin while not {has_last} loop perform pg_sleep(0.02); end loop; end'"
    steps = ["alter subscription native enable", wait, "alter subscription native disable"]
    return Command(["sh", "-c", " ".join([psql, trial.url, *(f'-c "{step}"' for step in steps)])])


# It keeps deleted rows, and marks them.
INGESTR_ROWS = f"(select * from {TABLE} where not _cdc_deleted) kept"


def transaction(number: int, size: int, rows: int) -> str:
    """Return the statements of a table's nth transaction of `size` changes. At first it has the keys below `rows`."""
    added, changed, removed = (size * share // 20 for share in (INSERTS, UPDATES, DELETES))
    low, fresh = number * added, rows + number * added
    values = ", ".join(f"id + {fresh - low - added}" if name == "id" else name for name in TYPES)
    return f"""begin;
        update {TABLE} set quantity = quantity + 1 where id >= {low} and id < {low + changed};
        delete from {TABLE} where id >= {low + changed} and id < {low + changed + removed};
        insert into {TABLE} select {values} from {TABLE}
        where id >= {low + added} and id < {low + 2 * added} order by id;
        commit"""


def catch_up(
    bench: Bench, system: str, origin: Origin, rivals: dict[str, Follower], floors: dict[str, Follower], goal: float
) -> Result:
    """Each follower keeps its own copy. Every round logs as many changes as the table had rows at first."""
    rows = origin.dataset.checksum[0]
    size = min(CATCH_UP_TRANSACTION, rows // 20 * 20)
    count, costs = rows // size, defaultdict(list)
    followers = {"loadbay": Follower(loadbay)} | ({} if bench.only_loadbay else rivals | floors)
    trials = {name: bench.stack.enter_context(bench.trial("PostgreSQL")) for name in followers}
    commands = {name: follower.start(origin, trials[name]) for name, follower in followers.items()}
    if "subscription" in trials:
        bench.stack.callback(query, trials["subscription"].url, "drop subscription native")
    for round in range(bench.repeat):
        query(origin.url, ";".join(transaction(round * count + number, size, rows) for number in range(count)))
        for name in followers:
            query(trials[name].url, "analyze")
            query(trials[name].url, "checkpoint")
            os.sync()
            costs[name].append(run(commands[name], trials[name].folder))
            print(f"  {name}: {costs[name][-1]}", file=sys.stderr)
        expected = Dataset([], checksum(origin.url, TABLE))
        for name, follower in followers.items():
            verify(expected, trials[name].url, follower.rows, name)
    others, bare = ({name: typical(costs[name]) for name in names if name in costs} for names in (rivals, floors))
    title = f"{count * size:,} logged changes, {system} → PostgreSQL"
    return against_peers(title, typical(costs["loadbay"]), others, bare, goal)


def postgres_catch_up(bench: Bench) -> Iterator[Result]:
    rivals, floors = {"ingestr": Follower(ingestr, INGESTR_ROWS)}, {"subscription": Follower(subscription)}
    yield catch_up(bench, "PostgreSQL", _logging_origin(bench, bench.rows // 4), rivals, floors, goal=4)


def binlog_catch_up(bench: Bench) -> Iterator[Result]:
    origin = in_mysql(bench, max(bench.rows // 4, 200))
    yield catch_up(bench, "MariaDB", origin, {"ingestr": Follower(ingestr, INGESTR_ROWS)}, {}, goal=1)


def postgres_lag(bench: Bench) -> Iterator[Result]:
    """A transaction's lag runs from its commit until another session sees its last row in the target."""
    count = max(20, RATE * LIVE_SECONDS * bench.repeat * bench.rows // 2_000_000 // LIVE_TRANSACTION)
    origin = _logging_origin(bench, bench.rows // 4)
    rows, commits = origin.dataset.checksum[0], []
    with bench.trial("PostgreSQL") as trial:
        run(copiers.loadbay(origin, trial, None, method="cdc", schedule="continuous"), trial.folder)
        with subprocess.Popen(
            [LOADBAY, "-C", trial.folder, "serve", "--port", "0"], stderr=subprocess.DEVNULL
        ) as server:
            try:
                wait_until(lambda: query(origin.url, "select 1 from pg_replication_slots where active"))
                writer = threading.Thread(target=_write, args=(origin, rows, count, commits))
                writer.start()
                arrivals = list(_arrivals(trial, rows, count))
                writer.join()
            finally:
                server.terminate()
        verify(Dataset([], checksum(origin.url, TABLE)), trial.url, TABLE, "loadbay serve")
    lags = [arrival - commit for commit, arrival in zip(commits, arrivals, strict=True)]
    p95, rate = (
        quantiles(lags, n=20, method="inclusive")[-1],
        (count - 1) * LIVE_TRANSACTION / (commits[-1] - commits[0]),
    )
    title = f"Lag at {rate:,.0f} changes a second, PostgreSQL → PostgreSQL, under `serve`"
    measured = f"p95 {p95:.2f} s, median {median(lags):.2f} s"
    yield Result(title, measured, f"p95 ≤ {LAG_GOAL_SECONDS} s", p95 <= LAG_GOAL_SECONDS and rate > 0.98 * RATE)


def _logging_origin(bench: Bench, rows: int) -> Origin:
    """On a server of its own, so that no follower has to pass over what another wrote."""
    return in_postgres(bench, max(rows, 200), server=bench.stack.enter_context(Postgres(wal_level="logical")))


def _write(origin: Origin, rows: int, count: int, commits: list[float]) -> None:
    with psycopg.connect(origin.url, autocommit=True) as session:
        start = time.perf_counter()
        for number in range(count):
            time.sleep(max(start + number * LIVE_TRANSACTION / RATE - time.perf_counter(), 0))
            session.execute(transaction(number, LIVE_TRANSACTION, rows))
            commits.append(time.perf_counter())


def _arrivals(trial: Trial, rows: int, count: int) -> Iterator[float]:
    added, seen = LIVE_TRANSACTION * INSERTS // 20, 0
    with psycopg.connect(trial.url, autocommit=True) as session:

        def fresh() -> int:
            return (session.execute(f"select max(id) from {TABLE}").fetchone()[0] + 1 - rows) // added - seen

        while seen < count:
            more = wait_until(fresh, timeout=60, interval=0.01)
            yield from [time.perf_counter()] * more
            seen += more
