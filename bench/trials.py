"""Runs whole processes in turn, each on a fresh folder and database, and checks what they loaded."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Literal

from bench.data import Dataset, verify
from tests.servers.postgres import Postgres
from tests.support import LOADBAY

SCRIPTS = Path(__file__).parent / "scripts"
TABLE = "bench.sales"

Target = Literal["DuckDB", "PostgreSQL", "Delta"]


@dataclass(frozen=True)
class Trial:
    """One run's own working folder and empty database."""

    folder: Path
    url: str

    @property
    def inbox(self) -> Path:
        return self.folder / "inbox"

    def write_project(self, **keys: object) -> None:
        load = {"kind": "files", "from": "inbox/*.csv", "to": f"{TABLE}@{self.url}", **keys}
        (self.folder / "loadbay.yaml").write_text(f"loads:\n  sales: {load}\n")


@dataclass(frozen=True)
class Command:
    arguments: list[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


# Prepares a trial, untimed, and returns the command that is timed.
Loader = Callable[[Trial], Command]


def loadbay(trial: Trial) -> Command:
    trial.write_project()
    return Command([LOADBAY, "-C", trial.folder, "run"])


@dataclass
class Bench:
    """The options, and what one workload's trials share. `stack` ends with the workload."""

    rows: int
    repeat: int
    only_loadbay: bool
    stack: ExitStack

    @cached_property
    def scratch(self) -> Path:
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="loadbay-bench-")))

    @cached_property
    def postgres(self) -> Postgres:
        return self.stack.enter_context(Postgres())

    @contextmanager
    def trial(self, target: Target) -> Iterator[Trial]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            files = {"DuckDB": f"duckdb:///{folder}/target.duckdb", "Delta": f"delta:///{folder}/lake"}
            url = files.get(target) or self.postgres.create_database()
            trial = Trial(Path(folder), url)
            trial.inbox.mkdir()
            os.sync()  # Or this trial would pay for writing out the last one's files.
            yield trial
            if target == "PostgreSQL":
                self.postgres.drop_database(url)

    def measure(
        self,
        dataset: Dataset,
        target: Target,
        loaders: dict[str, Loader],
        repeat: int,
        check: Callable[[str], None] | None = None,
    ) -> dict[str, Cost]:
        """Each loader's median time and highest peak memory. `check` gets the URL, to verify more."""
        costs = {name: [] for name in loaders}
        for _ in range(repeat):
            for name, loader in loaders.items():
                with self.trial(target) as trial:
                    for path in dataset.files:
                        (trial.inbox / path.name).hardlink_to(path)
                    cost = run(loader(trial), trial.folder)
                    verify(dataset, trial.url, TABLE, name)
                    if check:
                        check(trial.url)
                print(f"  {name}: {cost}", file=sys.stderr)
                costs[name].append(cost)
        return {name: typical(runs) for name, runs in costs.items()}


def typical(runs: list[Cost]) -> Cost:
    return Cost(median(cost.seconds for cost in runs), max(cost.megabytes for cost in runs))


def run(command: Command, folder: Path) -> Cost:
    timed = [sys.executable, "-S", SCRIPTS / "stopwatch.py", *command.arguments]
    done = subprocess.run(timed, cwd=folder, env=os.environ | command.environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command.arguments))} failed:\n{done.stderr}")
    seconds, peak_bytes = map(float, done.stdout.split())
    return Cost(seconds, peak_bytes / 1e6)
