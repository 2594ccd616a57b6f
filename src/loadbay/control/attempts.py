"""One try at one step. Whatever goes wrong in it fails the step and nothing else."""

import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from loadbay.catalog import Catalog
from loadbay.catalog.steps import Attempt, StepStatus
from loadbay.control.audience import Audience
from loadbay.core.environment import Environment
from loadbay.core.errors import CanceledError, describe_error
from loadbay.core.steps import Level, StepContext, StepResult
from loadbay.definitions.base import write_duration
from loadbay.definitions.records import Load

Work = Callable[[StepContext], StepResult]


@dataclass(frozen=True)
class Ending:
    status: StepStatus
    result: StepResult
    # False if the step raised, and so may have left work that a later try can do.
    finished: bool


def context_of(
    attempt: Attempt, load: str, environment: Environment, catalog: Catalog, audience: Audience
) -> StepContext:
    def log(level: Level, message: str) -> None:
        catalog.logs.add(attempt, level, message)
        audience.log(attempt.step, level, message)

    return StepContext(
        environment,
        # Executions are numbered from 1 again when the catalog is deleted, and receipts outlive it.
        attempt_id=f"{attempt.execution_id}_{attempt.number}_{os.urandom(6).hex()}",
        log=log,
        progress=partial(audience.progress, attempt.step),
        keep_rejects=partial(catalog.rejects.add, attempt.execution_id, load),
    )


def perform(work: Work, context: StepContext) -> Ending:
    result = work(context)
    result = replace(result, schema_changes=context.committed.schema_changes)
    if result.error is None:
        return Ending("OK", result, finished=True)
    return Ending(
        "CANCELED" if context.canceled else "ERROR", result, finished=not (context.canceled or result.is_unfinished)
    )


def failure_of(error: BaseException, context: StepContext) -> Ending:
    context.log("debug", "".join(traceback.format_exception(error)).rstrip())
    # An interrupted driver raises an error of its own.
    if context.canceled or isinstance(error, CanceledError):
        return Ending("CANCELED", replace(context.committed, error=None), finished=False)
    return Ending("ERROR", replace(context.committed, error=describe_error(error)), finished=False)


def timed_out(ending: Ending, load: Load) -> Ending:
    assert load.timeout is not None
    error = f"Stopped after {write_duration(load.timeout)}, which is the load's timeout."
    return Ending("TIMEOUT", replace(ending.result, error=error), finished=False)


def last_words(ending: Ending) -> tuple[Level, str]:
    if ending.status == "CANCELED":
        return "warning", "Canceled."
    return ("info", summary(ending.result)) if ending.result.error is None else ("error", ending.result.error)


def summary(result: StepResult) -> str:
    others = {"updated": result.rows_updated, "deleted": result.rows_deleted, "rejected": result.rows_rejected}
    others["warned"] = result.rows_warned
    if result.message and not result.rows_inserted and not any(others.values()):
        return result.message
    counts = [f"{result.rows_inserted:,} row{'' if result.rows_inserted == 1 else 's'} inserted"]
    counts += [f"{count:,} {what}" for what, count in others.items() if count]
    return f"{', '.join(counts)}. {result.message or ''}".rstrip()
