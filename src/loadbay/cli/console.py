"""Logs on standard error while work goes on, under progress bars if that is a terminal."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from loadbay.cli.output import local_time, printable, tell
from loadbay.control.audience import Audience
from loadbay.core.steps import Level


def log_line(moment: datetime, step: str, level: Level, message: str) -> str:
    return f"{local_time(moment)} {level:<7} {step}: " + message.replace("\n", "\n    ")


@contextmanager
def console(*, verbose: bool, bars: bool = True) -> Iterator[Audience]:
    if bars and sys.stderr.isatty():
        audience = _Bars(verbose)
        with audience.display:
            yield audience
    else:
        yield _Lines(verbose)


class _Lines(Audience):
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose

    def log(self, step: str, level: Level, message: str) -> None:
        if self._verbose or level != "debug":
            # A closed terminal or pipe is no reason to fail a load.
            with suppress(OSError):
                self._print(log_line(datetime.now(), step, level, message))

    def _print(self, line: str) -> None:
        tell(line)


class _Bars(_Lines):
    def __init__(self, verbose: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

        super().__init__(verbose)
        self.display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[rows]:,} rows  {task.fields[rate]:,.0f} rows/s"),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bars: dict[str, tuple[TaskID, float]] = {}
        self._turn = threading.Lock()

    def progress(self, step: str, rows: int, share: float | None) -> None:
        with self._turn:
            if step not in self._bars:
                self._bars[step] = self.display.add_task(printable(step), total=None, rows=0, rate=0), time.monotonic()
            bar, started = self._bars[step]
            rate = rows / max(time.monotonic() - started, 0.1)
            self.display.update(bar, total=None if share is None else 1, completed=share, rows=rows, rate=rate)

    def ended(self, step: str) -> None:
        with self._turn:
            if step in self._bars:
                self.display.remove_task(self._bars.pop(step)[0])

    def _print(self, line: str) -> None:
        self.display.console.out(printable(line), highlight=False)
