"""Named places where a test can have the process killed."""

import os
import signal
from collections import Counter

# "after_commit" kills at the first visit, "after_file_action:5" at the fifth.
_POINT, _, _VISIT = os.environ.get("LOADBAY_CRASH_AT", "").partition(":")
_visits: Counter[str] = Counter()


def crash_point(name: str) -> None:
    if name == _POINT:
        _visits[name] += 1
        if _visits[name] >= int(_VISIT or 1):
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
