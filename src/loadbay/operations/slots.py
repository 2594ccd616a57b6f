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
        with open_log(*way_to(log, defined.environment), log.opened_as) as opened:
            opened.retire()
    with project.catalog() as catalog:
        catalog.log_states.forget(log)
