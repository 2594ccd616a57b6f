"""One try at one step. Whatever goes wrong in it fails the step and nothing else."""

import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from loadbay.catalog import Catalog
from loadbay.catalog.steps import Attempt, StepStatus
from loadbay.control.audience import Audience
from loadbay.core.environment import Environment
from loadbay.core.errors import CanceledError, describe_error
from loadbay.core.steps import Level, StepContext, StepResult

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
    try:
        result = work(context)
    # A library's panic or `sys.exit` is not an Exception, and no signal is raised on this thread.
    except BaseException as error:
        context.log("debug", traceback.format_exc().rstrip())
        # An interrupted driver raises an error of its own.
        if context.canceled or isinstance(error, CanceledError):
            return Ending("CANCELED", StepResult(), finished=False)
        return Ending("ERROR", StepResult(error=describe_error(error)), finished=False)
    if result.error is None:
        return Ending("OK", result, finished=True)
    return Ending(
        "CANCELED" if context.canceled else "ERROR", result, finished=not (context.canceled or result.is_unfinished)
    )


def summary(result: StepResult) -> str:
    others = {"updated": result.rows_updated, "deleted": result.rows_deleted, "rejected": result.rows_rejected}
    counts = [f"{result.rows_inserted:,} row{'' if result.rows_inserted == 1 else 's'} inserted"]
    counts += [f"{count:,} {what}" for what, count in others.items() if count]
    return f"{', '.join(counts)}. {result.message or ''}".rstrip()
