"""From a file's arrival in a served folder to its rows being visible."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from bench.data import Dataset, generate, verify
from bench.report import Result
from bench.trials import TABLE, Bench, Trial
from tests.servers import free_port
from tests.support import LOADBAY, query, wait_until

GOAL_MS = 150
FILE_ROWS = 200
FILES_PER_REPEAT = 40
IDLE_SECONDS = 0.1


def latency(bench: Bench) -> Iterator[Result]:
    dataset = generate(bench.scratch / "data", FILE_ROWS, files=1 + FILES_PER_REPEAT * bench.repeat)
    for target in ("DuckDB", "PostgreSQL"):
        with bench.trial(target) as trial:
            with _serving(trial):
                # The first file also waits for the server's start and creates the table.
                _, *delays = _deliver(dataset, trial)
            verify(dataset, trial.url, TABLE, "loadbay")
            floor = f"connect, insert and commit {median(_bare_commit(trial) for _ in range(20)):.0f} ms"
        p95 = quantiles(delays, n=20, method="inclusive")[-1]
        title = f"File moved in → rows visible in {target}, {len(delays)} files"
        measured = f"p95 {p95:.0f} ms, median {median(delays):.0f} ms"
        yield Result(title, measured, f"p95 ≤ {GOAL_MS} ms", p95 <= GOAL_MS, floor=floor)


@contextmanager
def _serving(trial: Trial) -> Iterator[None]:
    trial.write_project(schedule="continuous")
    port, log = free_port(), trial.folder / "serve.log"
    command = [LOADBAY, "-C", trial.folder, "serve", "--port", str(port)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            wait_until(lambda: _listening(port))
            yield
        except TimeoutError as error:
            raise SystemExit(f"{error}\n{log.read_text()}") from error
        finally:
            server.terminate()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _deliver(dataset: Dataset, trial: Trial) -> Iterator[float]:
    """Milliseconds until each file's rename to .done, which follows the commit.

    Polling the table instead would hold the DuckDB file and block the writer being measured.
    """
    for number, path in enumerate(dataset.files, 1):
        outside = trial.folder / path.name
        outside.write_bytes(path.read_bytes())
        yield _move_in_and_wait(outside, trial.inbox)
        if (rows := query(trial.url, f"select count(*) from {TABLE}")[0][0]) != number * FILE_ROWS:
            raise SystemExit(f"{path.name} is done, but the table has {rows} rows and not {number * FILE_ROWS}.")
        time.sleep(IDLE_SECONDS)


def _move_in_and_wait(path: Path, inbox: Path) -> float:
    done = inbox / f"{path.name}.done"
    start = time.perf_counter()
    path.rename(inbox / path.name)
    wait_until(done.exists, interval=0.001)
    return (time.perf_counter() - start) * 1000


def _bare_commit(trial: Trial) -> float:
    start = time.perf_counter()
    query(trial.url, f"insert into {TABLE} select * from {TABLE} limit {FILE_ROWS}")
    return (time.perf_counter() - start) * 1000
