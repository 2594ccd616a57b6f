"""Holds a step back while a connection that it uses has `max_connections` steps on it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from loadbay.catalog import Catalog
from loadbay.core.environment import Environment
from loadbay.core.steps import StepContext, StepSpec

# How soon a turn is noticed that another process has freed. Within this one it is noticed at once.
_POLL_SECONDS = 0.1
_freed = threading.Condition()


def limits_of(spec: StepSpec, environment: Environment) -> dict[str, int]:
    limits = {name: environment.connections.get(name, {}).get("max_connections") for name in spec.connections}
    return {name: limit for name, limit in limits.items() if limit}


@contextmanager
def turn_on(limits: Mapping[str, int], execution_id: int, catalog: Catalog, context: StepContext) -> Iterator[None]:
    tickets = catalog.tickets.draw(execution_id, limits)
    try:
        for name, ticket in tickets.items():
            while True:
                context.check_canceled()
                with _freed:
                    if len(ahead := catalog.tickets.ahead(name, ticket)) < limits[name]:
                        break
                    was_told = _freed.wait(_POLL_SECONDS)
                for holder in () if was_told else set(ahead[: limits[name]]) - {execution_id}:
                    catalog.executions.close_orphans("id = ?", holder)
        yield
    finally:
        catalog.tickets.give_back(execution_id, tickets.values())
        with _freed:
            _freed.notify_all()
