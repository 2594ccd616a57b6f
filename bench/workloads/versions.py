"""A type 2 refresh in DuckDB. Extraction is not timed: loadbay finds the changes landed, dlt in a Parquet file."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator

from bench import peers
from bench.report import Result, against_peers
from bench.trials import SCRIPTS, Bench, Command, Trial, run, typical
from tests.servers.postgres import Postgres
from tests.support import LOADBAY, query

ROWS = """select n as id, (n * 7919 % 50000)::int as customer, 'product ' || n % 1000 as product,
    (n % 9)::int as quantity,
    (n % 99991 / 100.0)::numeric(12, 2) as amount, date '2026-01-01' + (n % 365)::int as day, 0 as round
    from generate_series({}::bigint, {}) as n"""
SUMS = "select count(*), sum(id), sum(quantity), sum(round) from {}"
# The small refresh has so many times fewer changes.
SMALL_SHARE = 100


def refresh(bench: Bench) -> Iterator[Result]:
    source = bench.stack.enter_context(Postgres(wal_level="logical", fsync="off")).create_database()
    query(source, f"create table sales as {ROWS.format(1, bench.rows)}; alter table sales add primary key (id)")
    ours, theirs = (bench.stack.enter_context(bench.trial("DuckDB")) for _ in range(2))
    landing = {"kind": "replicate", "from": f"sales@{source}", "method": "cdc", "changes": ["apply", "store"]}
    storage = {"kind": "storage", "from": {"load": "land"}, "to": f"store.*@{ours.url}", "history": True}
    loads = {"land": landing | {"to": f"landing.*@{ours.url}"}, "store": storage}
    (ours.folder / "loadbay.yaml").write_text(json.dumps({"loads": loads}))
    dlt = [peers.PYTHON, SCRIPTS / "dlt_scd2.py", "rows.parquet", "target.duckdb"]
    tools = {"loadbay": (ours, Command([LOADBAY, "run", "store"]))}
    tools |= {} if bench.only_loadbay else {"dlt": (theirs, Command(dlt, peers.DLT_ENVIRONMENT))}
    large = max(bench.rows // 20, 10)
    small = max(large // SMALL_SHARE, 2)
    costs, top, versions = defaultdict(list), bench.rows, bench.rows
    for round, count in enumerate([0, *[large, small] * bench.repeat]):
        if count:
            top, versions = _change(source, round, count, bench.rows, top), versions + count
        run(Command([LOADBAY, "run", "land"]), ours.folder)
        changed = f"select *, id * 1000 + round as version from landing.sales where round = {round}"
        query(ours.url, f"copy ({changed}) to '{theirs.folder}/rows.parquet'")
        for name, (trial, command) in tools.items():
            os.sync()
            costs[count, name].append(run(command, trial.folder))
            print(f"  {name}, {count or bench.rows:,} rows: {costs[count, name][-1]}", file=sys.stderr)
            _verify(source, trial, name, versions)
    for count in (large, small):
        own = {name: typical(costs[count, name]) for name in tools}
        title = f"Type 2 refresh of {count:,} changes in {bench.rows:,} rows"
        yield against_peers(title, own.pop("loadbay"), own, {}, goal=2)


def _change(source: str, round: int, count: int, rows: int, top: int) -> int:
    """Nine in ten are updates, spread over the table. None is a delete, which dlt sees only in a whole snapshot."""
    added = max(count // 10, 1)
    step = max(rows // (count - added), 1)
    spread = f"select n * {step} from generate_series(1, {count - added}) as n"
    query(source, f"update sales set quantity = quantity + 1, round = {round} where id in ({spread})")
    query(source, f"insert into sales {ROWS.format(top + 1, top + added).replace('0 as round', str(round))}")
    return top + added


def _verify(source: str, trial: Trial, tool: str, versions: int) -> None:
    current, every = "store.sales", "store.sales_history"
    if tool == "dlt":
        current, every = "store.sales where _dlt_valid_to is null", "store.sales"
    is_current = query(trial.url, SUMS.format(current)) == query(source, SUMS.format("sales"))
    if not is_current or query(trial.url, f"select count(*) from {every}") != [(versions,)]:
        raise SystemExit(f"{tool} stored wrong versions.")
