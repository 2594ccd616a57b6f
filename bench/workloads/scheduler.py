"""The scheduler with many schedules, and monitoring with a long history. Sizes follow `rows`, up to the stated ones."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median, quantiles

from bench.report import Result
from bench.trials import Bench
from loadbay.catalog import Catalog
from loadbay.catalog.executions import Request
from tests.support import LOADBAY, wait_until

SCHEDULES, PAST_STEPS, STEPS_PER_RUN = 10_000, 1_000_000, 10
GOAL_MS, GOAL_MB, GOAL_PERCENT, GOAL_RATIO = 100, 200, 1, 1.1
SPACED, TOGETHER, IDLE_SECONDS = 200, 32, 10
SPACING = timedelta(milliseconds=50)


def under_load(bench: Bench) -> Iterator[Result]:
    count, folder = max(min(SCHEDULES, bench.rows // 10), SPACED + TOGETHER), bench.scratch
    define(folder, count)
    command = [LOADBAY, "-C", folder, "serve", "--port", "0"]
    with (
        closing(Catalog(folder / ".loadbay", create=True)) as catalog,
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            wait_until(lambda: catalog.schedules.state(f"l{count - 1}"), timeout=300, interval=0.5)
            time.sleep(3)
            before = _cpu_seconds(server.pid)
            time.sleep(IDLE_SECONDS)
            percent, megabytes = (_cpu_seconds(server.pid) - before) / IDLE_SECONDS * 100, _megabytes(server.pid)
            delays = start_delays(catalog)
        finally:
            server.terminate()
    for how, part in ((f"{SPACED} one by one", delays[:SPACED]), (f"{TOGETHER} at once", delays[SPACED:])):
        p99 = quantiles(part, n=100, method="inclusive")[-1]
        measured = f"p99 {p99:.0f} ms, median {median(part):.0f} ms"
        yield Result(f"Due → started, {how}, of {count:,} schedules", measured, f"p99 ≤ {GOAL_MS} ms", p99 <= GOAL_MS)
    goal, met = f"< {GOAL_MB} MB and {GOAL_PERCENT}%", megabytes < GOAL_MB and percent < GOAL_PERCENT
    yield Result(f"Idle with {count:,} schedules", f"{megabytes:.0f} MB, {percent:.1f}% of a core", goal, met)


def long_history(bench: Bench) -> Iterator[Result]:
    steps = max(min(PAST_STEPS, bench.rows), STEPS_PER_RUN)
    folders = {size: bench.scratch / str(size) for size in (0, steps)}
    for size, folder in folders.items():
        folder.mkdir()
        define(folder, STEPS_PER_RUN)
        invent_history(folder, size // STEPS_PER_RUN)
    for command in ("status", "history"):
        pairs = [[_seconds(folder, command) for folder in folders.values()] for _ in range(5 * bench.repeat)]
        none, many = map(median, zip(*pairs, strict=True))
        title, goal = f"`{command}` with {steps:,} past steps", f"≤ {GOAL_RATIO:g}× the time with none"
        yield Result(title, f"{many:.3f} s", goal, many <= GOAL_RATIO * none, floor=f"with none {none:.3f} s")


def define(folder: Path, count: int) -> None:
    """Each is a command that does nothing, and none is due for days."""
    day = (datetime.now(UTC).day + 13) % 28 + 1
    loads = {
        f"l{n}": {"kind": "execute", "command": ["true"], "schedule": {"cron": f"{n % 60} {n // 60 % 24} {day} * *"}}
        for n in range(count)
    }
    (folder / "loadbay.yaml").write_text("loads:\n" + "".join(f"  {n}: {json.dumps(v)}\n" for n, v in loads.items()))


def start_delays(catalog: Catalog, together: int = TOGETHER) -> list[float]:
    """Bring some next ticks forward, and return the milliseconds from each to the start of its step."""
    first = datetime.now(UTC) + timedelta(seconds=2)
    ticks = [first + n * SPACING for n in range(SPACED)] + [first + (SPACED + 20) * SPACING] * together
    with catalog.database.transaction():
        for n, tick in enumerate(ticks):
            catalog.schedules.set_next(f"l{n}", tick)
            # The scheduler reads a schedule's state again when it is switched.
            catalog.schedules.switch(f"l{n}", True)
    done = (
        "SELECT scheduled_time, s.start_time FROM execution e JOIN execution_step s ON s.execution_id = e.id "
        "WHERE e.status = 'OK' AND scheduled_time IS NOT NULL ORDER BY scheduled_time"
    )
    time.sleep((ticks[-1] - datetime.now(UTC)).total_seconds() + 1)
    wait_until(lambda: len(catalog.database.rows(done)) == len(ticks), interval=0.5)
    return [(row["start_time"] - row["scheduled_time"]).total_seconds() * 1000 for row in catalog.database.rows(done)]


def invent_history(folder: Path, runs: int, plan: str = "*") -> None:
    now, options = datetime.now(UTC), Request().repeated()
    with closing(Catalog(folder / ".loadbay", create=True)) as catalog:
        catalog.database.change_many(
            'INSERT INTO execution (id, plan, status, "trigger", created_time, start_time, end_time, options) '
            "VALUES (?, ?, 'OK', 'MANUAL', ?, ?, ?, ?)",
            ((id + 1, plan, now, now, now, options) for id in range(runs)),
        )
        for n in range(STEPS_PER_RUN):
            catalog.database.change(
                "INSERT INTO execution_step (execution_id, name, load, position, part, status, start_time, end_time) "
                "SELECT id, ?, ?, ?, 0, 'OK', start_time, end_time FROM execution",
                *(f"l{n}", f"l{n}", n),
            )


def _seconds(folder: Path, command: str) -> float:
    start = time.perf_counter()
    subprocess.run([LOADBAY, "-C", folder, command], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 10**6
