"""What Ctrl-C and SIGTERM do."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

from loadbay.core.errors import CanceledError
from loadbay.core.steps import StepContext

T = TypeVar("T")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def on_signal(action: Callable[[], None], times: int = 1) -> None:
    """A signal beyond `times` ends the process at once, which loses nothing either."""
    received = 0

    def handle(*_: object) -> None:
        nonlocal received
        received += 1
        if received >= times:
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)
        action()

    for number in _SIGNALS:
        signal.signal(number, handle)


def cancel_on_signal() -> threading.Event:
    cancel = threading.Event()
    on_signal(cancel.set)
    return cancel


def interruptible(work: Callable[[], T], context: StepContext) -> T:
    """The work gets a thread, because Python handles no signal while its main one is inside a driver."""
    cancel = cancel_on_signal()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(work)
        while wait([future], 0.05).not_done:
            if cancel.is_set():
                with suppress(Exception):
                    context.cancel()
    if cancel.is_set() and future.exception():
        raise CanceledError("Canceled.")
    return future.result()
