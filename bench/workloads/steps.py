"""What load control itself costs: one more logged step, a long plan, and the commands that only look."""

from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from bench import peers
from bench.report import Result
from bench.trials import SCRIPTS, Bench, Command, run
from tests.support import LOADBAY, query

GOAL_RATIO = 1.5
GOAL_GROWTH = 10
ROWS_PER_STEP = 2_000
LOOK_GOALS = {"--help": 0.15, "status": 0.6}


def logged(bench: Bench) -> Iterator[Result]:
    """The cost of a step is the difference between a long chain and a short one, which leaves start-up out."""
    few = max(bench.rows // ROWS_PER_STEP, 1)
    many = 10 * few
    short, long = (_seconds(bench, _loadbay, count) for count in (few, many))
    ours = (long - short) / (many - few) * 1000
    title, goal = "One more logged step, `select 1` on SQLite", f"{GOAL_RATIO}× DBOS"
    if bench.only_loadbay:
        yield Result(title, f"{ours:.2f} ms", goal, None)
    else:
        theirs = (_seconds(bench, _dbos, many) - _seconds(bench, _dbos, few)) / (many - few) * 1000
        ratio = theirs / ours
        yield Result(title, f"{ours:.2f} ms", goal, ratio >= GOAL_RATIO, f"DBOS {theirs:.2f} ms", ratio=f"{ratio:.2f}×")
    growth, measured = long / short, f"{long:.2f} s and {short:.2f} s"
    title = f"A plan of {many:,} steps and one of {few:,}"
    yield Result(title, measured, f"≤ {GOAL_GROWTH}×", growth <= GOAL_GROWTH, ratio=f"{growth:.1f}×")


def looking(bench: Bench) -> Iterator[Result]:
    with bench.trial("DuckDB") as trial:
        _loadbay(trial.folder, 20)
        for argument, goal in LOOK_GOALS.items():
            seconds = median(run(Command([LOADBAY, argument]), trial.folder).seconds for _ in range(3 * bench.repeat))
            yield Result(f"`loadbay {argument}`", f"{seconds:.2f} s", f"≤ {goal} s", seconds <= goal)


def _seconds(bench: Bench, runner: Callable[[Path, int], float], count: int) -> float:
    times = []
    for _ in range(bench.repeat):
        with bench.trial("DuckDB") as trial:
            times.append(runner(trial.folder, count))
    return median(times)


def _loadbay(folder: Path, count: int) -> float:
    loads = [
        f"  s{n}: {{kind: execute, sql: select 1, connection: target, needs: [{f's{n - 1}' if n else ''}]}}"
        for n in range(count)
    ]
    (folder / "loadbay.yaml").write_text("\n".join(["connections:", "  target: sqlite:///target.db", "loads:", *loads]))
    seconds = run(Command([LOADBAY, "run"]), folder).seconds
    catalog = f"sqlite:///{folder}/.loadbay/catalog.sqlite"
    if (done := query(catalog, "select count(*) from execution_step where status = 'OK'")[0][0]) != count:
        raise SystemExit(f"{done} of {count} steps are on record as done.")
    return seconds


def _dbos(folder: Path, count: int) -> float:
    return run(Command([peers.PYTHON, SCRIPTS / "dbos_steps.py", str(count)]), folder).seconds
