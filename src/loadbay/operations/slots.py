"""Slots that no load reads any more. They keep the source's log until they are retired."""

from collections.abc import Mapping

from loadbay.catalog.log_states import KnownLog
from loadbay.definitions.records import Load
from loadbay.loads.source_logs import open_log
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.scheduler.lags import way_to


def is_followed(log: KnownLog, loads: Mapping[str, Load]) -> bool:
    return log.is_current and log.load in loads and loads[log.load].follows_log


def name_to_drop(log: KnownLog, loads: Mapping[str, Load]) -> str:
    """The name of a load that is still defined would retire all that it has."""
    return f"{log.load}:{log.id}" if log.load in loads else log.load


def retire(project: ProjectHandle, defined: Defined, log: KnownLog) -> None:
    if log.slot and log.opened_as:
        name, slot, publication = log.opened_as
        with project.catalog() as catalog:
            others = [other for other in catalog.log_states.all() if other.id != log.id]
        # The slot that took over reads the same publication. One that is named stays.
        if any(other.opened_as and other.opened_as[::2] == (name, None) for other in others):
            publication = publication or name
        with open_log(*way_to(log, defined.environment), (name, slot, publication)) as opened:
            opened.retire()
    with project.catalog() as catalog:
        catalog.log_states.forget(log)
