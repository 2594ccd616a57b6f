"""Small SQL models become tables in a new DuckDB file. Each reads one earlier model, so they form a tree."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from bench import peers
from bench.report import Result, against_peers
from bench.trials import Bench, Command, Cost, Trial, run
from tests.support import LOADBAY, query

ROWS = 1000


def on_duckdb(bench: Bench) -> Iterator[Result]:
    count = max(2, bench.rows // 10_000)
    tools = {"loadbay": loadbay} | ({} if bench.only_loadbay else {"SQLMesh": sqlmesh, "dbt": dbt})
    runs = {name: [] for name in tools}
    for _ in range(bench.repeat):
        for name, tool in tools.items():
            with bench.trial("DuckDB") as trial:
                runs[name].append(run(tool(trial, count), trial.folder))
                _verify(trial, count, name)
            print(f"  {name}: {runs[name][-1]}", file=sys.stderr)
    costs = {name: Cost(median(c.seconds for c in own), max(c.megabytes for c in own)) for name, own in runs.items()}
    yield against_peers(f"{count} small SQL models on DuckDB", costs.pop("loadbay"), costs, {}, goal=5)


def loadbay(trial: Trial, count: int) -> Command:
    _write_models(trial.folder, count, lambda name: f"marts.{name}")
    load = {"kind": "transform", "sql": "models/*.sql", "to": f"marts.*@{trial.url}"}
    (trial.folder / "loadbay.yaml").write_text(f"loads:\n  models: {load}\n")
    return Command([LOADBAY, "-C", trial.folder, "run"])


def sqlmesh(trial: Trial, count: int) -> Command:
    """Without its layer of views over the tables, which is work that the others do not do."""
    _write_models(trial.folder, count, lambda name: f"marts.{name}", "MODEL (name marts.{name}, kind FULL);\n")
    settings = {
        "gateways": {"local": {"connection": {"type": "duckdb", "database": "target.duckdb"}}},
        "model_defaults": {"dialect": "duckdb"},
        "virtual_environment_mode": "dev_only",
        "disable_anonymized_analytics": True,
    }
    (trial.folder / "config.yaml").write_text(str(settings))
    options = ["--auto-apply", "--no-prompts", "--skip-tests", "--skip-linter", "--no-diff"]
    environment = {"SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true", "SQLMESH_HOME": str(trial.folder / "home")}
    return Command([peers.MODELLERS / "bin/sqlmesh", "plan", *options], environment)


def dbt(trial: Trial, count: int) -> Command:
    _write_models(trial.folder, count, lambda name: f"{{{{ ref('{name}') }}}}")
    project = {"name": "bench", "profile": "bench", "models": {"+materialized": "table"}}
    output = {"type": "duckdb", "path": "target.duckdb", "schema": "marts", "threads": 4}
    (trial.folder / "dbt_project.yml").write_text(str(project))
    (trial.folder / "profiles.yml").write_text(str({"bench": {"target": "local", "outputs": {"local": output}}}))
    options = ["--quiet", "--no-write-json", "--log-level-file=none", "--no-version-check"]
    environment = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
    return Command([peers.MODELLERS / "bin/dbt", "run", *options], environment)


def _write_models(folder: Path, count: int, refer: Callable[[str], str], header: str = "") -> None:
    (folder / "models").mkdir()
    for number in range(count):
        select = f"select id, amount + 1 as amount from {refer(f'm{(number - 1) // 2}')} where id >= 0"
        first = f"select id, id as amount from range({ROWS}) as numbers(id)"
        (folder / f"models/m{number}.sql").write_text(header.format(name=f"m{number}") + (select if number else first))


def _verify(trial: Trial, count: int, tool: str) -> None:
    sums = " union all ".join(f"select {n}, count(*), sum(amount - id) from marts.m{n}" for n in range(count))
    if sorted(query(trial.url, sums)) != [(n, ROWS, ROWS * ((n + 1).bit_length() - 1)) for n in range(count)]:
        raise SystemExit(f"{tool} built wrong tables.")
