"""Logs on standard error while work goes on, under a live view of the steps if that is a terminal."""

import json
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from loadbay.cli.output import local_time, printable, tell
from loadbay.control.audience import Audience
from loadbay.core.plain import Data, plain
from loadbay.core.steps import Level

if TYPE_CHECKING:
    from rich.progress import TaskID


def log_line(moment: datetime, step: str, level: Level, message: str) -> str:
    return f"{local_time(moment)} {level:<7} {step}: " + message.replace("\n", "\n    ")


@contextmanager
def console(*, verbose: bool, bars: bool = True, log_format: str = "text") -> Iterator[Audience]:
    if log_format == "json":
        yield _JsonLines(verbose)
    elif bars and sys.stderr.isatty():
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
                self._print(self._line(datetime.now(UTC), step, level, message))

    def _line(self, moment: datetime, step: str, level: Level, message: str) -> str:
        return log_line(moment, step, level, message)

    def _print(self, line: str) -> None:
        tell(line)


class _JsonLines(_Lines):
    def _line(self, moment: datetime, step: str, level: Level, message: str) -> str:
        # Each value is redacted on its own, since a mask across the quotes would break the JSON.
        return Data(json.dumps(plain({"time": moment, "level": level, "step": step, "message": message})))


class _Bars(_Lines):
    def __init__(self, verbose: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        super().__init__(verbose)
        self.display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bars: dict[str, tuple[TaskID, float]] = {}
        # When each running step started. One gets its bar at the next tally, so that short ones cost no drawing.
        self._started: dict[str, float] = {}
        self._all = self.display.add_task("steps", total=None, note="", visible=False)
        self._turn = threading.Lock()

    def started(self, step: str) -> None:
        with self._turn:
            self._started[step] = time.monotonic()

    def tally(self, counts: Mapping[str, int]) -> None:
        total = sum(counts.values())
        ended = total - counts.get("WAITING", 0) - counts.get("RUNNING", 0)
        note = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        with self._turn:
            self.display.update(self._all, total=total, completed=ended, note=note, visible=total > 1)
            for step in self._started:
                self._bar(step)

    def progress(self, step: str, rows: int, share: float | None) -> None:
        with self._turn:
            bar, started = self._bar(step)
            note = f"{rows:,} rows  {rows / max(time.monotonic() - started, 0.1):,.0f} rows/s"
            self.display.update(bar, total=None if share is None else 1, completed=share, note=note)

    def ended(self, step: str) -> None:
        with self._turn:
            self._started.pop(step, None)
            if step in self._bars:
                self.display.remove_task(self._bars.pop(step)[0])

    def _bar(self, step: str) -> tuple["TaskID", float]:
        if step not in self._bars:
            started = self._started.get(step, time.monotonic())
            self._bars[step] = self.display.add_task(printable(step), total=None, note=""), started
        return self._bars[step]

    def _print(self, line: str) -> None:
        self.display.console.out(printable(line), highlight=False)
