"""A writer that loses a race starts again."""

import random
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from loadbay.core.errors import LostSwap
from loadbay.core.steps import StepContext

T = TypeVar("T")
_TRIES = 10


def until_won(work: Callable[[StepContext], T], context: StepContext) -> T:
    for lost in range(1, _TRIES):
        with suppress(LostSwap):
            return work(context)
        context.log("info", "Another writer committed first. Starting again.")
        context.wait(random.uniform(0, 0.1 * lost))
    return work(context)
