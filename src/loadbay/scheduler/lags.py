"""Looks at logs that no step is reading, since a slot fills the source's disk all the faster when its load is down."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from loadbay.catalog.log_states import KnownLog, place_of
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, describe_error
from loadbay.core.secrets import MASK
from loadbay.loads.source_logs import open_log

# What a step reported so recently needs no look.
FRESH = timedelta(seconds=1)
LOOK_SECONDS = 5


def way_to(log: KnownLog, environment: Environment) -> tuple[str, Environment]:
    """Return a connection that leads where the log is. The project's own come first, as they have their passwords."""
    source = log.source
    remembered = replace(environment, connections={source.connection: source.settings} if source.settings else {})
    ways = [(name, environment) for name in dict.fromkeys([source.connection, *environment.connections])]
    for name, known in [*ways, (source.connection, remembered)]:
        try:
            found = known.connection(name)
        except DefinitionError:
            continue
        if place_of(found.url) == source.place and MASK not in f"{found.url}{found.options}":
            return name, known
    raise DefinitionError(
        f"No connection of the project leads to {source.place}, and the catalog keeps no password. "
        "Add one with that URL under `connections`, or set the variable that it was read from."
    )


def looked_at(logs: Sequence[KnownLog], environment: Environment, now: datetime) -> list[tuple[KnownLog, str | None]]:
    """Return each as its source has it now, or as it was with the reason. A source that hangs is not waited for."""
    answers: dict[int, tuple[KnownLog, str | None]] = {}

    def look(log: KnownLog) -> None:
        assert log.opened_as
        try:
            with open_log(*way_to(log, environment), log.opened_as) as opened:
                end, retained = opened.position(), opened.retained()
            # A binlog keeps nothing for a load, so only a step can say how much it has yet to read.
            retained = retained if log.slot else log.retained_bytes
        except Exception as error:
            answers[log.id] = log, describe_error(error)
        else:
            complete = now if log.position is not None and end <= log.position else log.complete_time
            answers[log.id] = replace(log, complete_time=complete, retained_bytes=retained, measured_time=now), None

    stale = [log for log in logs if log.opened_as and now - log.measured_time >= FRESH]
    answers |= {log.id: (log, f"It did not answer within {LOOK_SECONDS} s.") for log in stale}
    threads = [threading.Thread(target=look, args=(log,), name="log look", daemon=True) for log in stale]
    deadline = time.monotonic() + LOOK_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return [answers.get(log.id, (log, None)) for log in logs]
