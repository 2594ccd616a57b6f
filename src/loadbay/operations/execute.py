"""Run SQL files and commands once, outside any plan."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from loadbay.core.errors import LoadbayError
from loadbay.core.secrets import redact
from loadbay.core.steps import RunOptions, StepContext
from loadbay.definitions.base import write_duration
from loadbay.definitions.execute import ExecuteLoad, Mode
from loadbay.definitions.problems import validate
from loadbay.loads.execute.job import Job
from loadbay.loads.execute.outcomes import Outcome, columns_of
from loadbay.loads.execute.places import pipeline_variables, place_of
from loadbay.loads.execute.runtimes import Runtime, select

NAME = "execute"
# As the command `timeout` reports it.
TIMED_OUT = 124


@dataclass
class Executed:
    columns: list[str]
    rows: list[dict[str, Any]] = field(default_factory=list)
    # 1 if a runtime failed and `fail_on_error` is on.
    exit_code: int = 0


def execute(
    runtimes: Sequence[str],
    *,
    context: StepContext,
    params: Mapping[str, str] | None = None,
    output_data_uri: str | None = None,
    on_row: Callable[[dict[str, Any]], None] = lambda row: None,
    **arguments: Any,
) -> Executed:
    """`arguments` are keys of a load of kind execute. `on_row` is told each row as soon as it is known."""
    load = validate(ExecuteLoad, {"kind": "execute", "run": list(runtimes), **arguments})
    environment, options = context.environment, RunOptions(params=params or {}, load_time=datetime.now(UTC))
    job, selected = Job(NAME, load, options, environment), select(NAME, load, options, environment)
    modes = job.modes(selected)
    job.check_places(selected, modes)
    output = output_data_uri and place_of(output_data_uri, pipeline_variables(NAME, options), environment)
    columns = columns_of(load, modes)
    executed = Executed(list(columns))
    for outcome in _outcomes(job, selected, modes, context):
        executed.exit_code |= outcome.exit_code != 0 and load.fail_on_error
        if row := outcome.row(load, executed.columns):
            executed.rows.append(row)
            on_row(row)
    if output:
        from loadbay.loads.execute.storing import batch_of, store

        store([batch_of(columns, [list(row.values()) for row in executed.rows])], output, context)
    return executed


def _outcomes(job: Job, runtimes: Sequence[Runtime], modes: Sequence[Mode], context: StepContext) -> Iterator[Outcome]:
    load, has_stopped = job.load, False
    for runtime, mode in zip(runtimes, modes, strict=True):
        if has_stopped:
            if load.processing_type == "stream":
                yield Outcome(runtime, exit_code=1, error="Stopped early")
            continue
        with _limited(context, load.timeout) as limited:
            outcome = job.perform(runtime, mode, limited)
        context.check_canceled()
        if limited.canceled and outcome.error is not None and load.timeout is not None:
            outcome.exit_code = TIMED_OUT
            outcome.error = outcome.error.replace("Canceled.", f"Timed out after {write_duration(load.timeout)}.")
        job.log_error(outcome, context)
        if outcome.error is not None and load.strict_execution:
            log = f"\nThe error log is {outcome.error_uri}." if outcome.error_uri else ""
            raise LoadbayError(redact(f"{runtime.uri}: {outcome.error}{log}"))
        has_stopped = outcome.error is not None and load.stop_early
        yield outcome


@contextmanager
def _limited(context: StepContext, timeout: timedelta | None) -> Iterator[StepContext]:
    """Give a context that is canceled with the other, and by the clock."""
    limited, ended = replace(context), threading.Event()

    def watch(pause: float) -> None:
        while not ended.wait(pause):
            with suppress(Exception):  # Its session may have just closed.
                limited.cancel()
            pause = 0.05

    if timeout is not None:
        threading.Thread(target=watch, args=(timeout.total_seconds(),), daemon=True).start()
    try:
        with context.on_cancel(limited.cancel):
            yield limited
    finally:
        ended.set()
