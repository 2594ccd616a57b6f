"""Copies a table and marks the place in the log from which its changes follow."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from loadbay.connectors.log import ChangeLog
from loadbay.connectors.source import Source
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import StepContext, StepResult
from loadbay.loads.replicate import staging
from loadbay.loads.replicate.changes import shape_changes
from loadbay.loads.replicate.copies import FEED, UNSURE, TableCopy, settled
from loadbay.loads.replicate.log.capture import MARK, Capture, logged
from loadbay.loads.replicate.log.progress import read_progress
from loadbay.loads.replicate.table import opened, refuse_foreign, with_odd_as_text
from loadbay.loads.replicate.whole import copy_whole
from loadbay.writing.change_table import change_table
from loadbay.writing.target import Target


def first_copy(
    capture: Capture, copy: TableCopy, context: StepContext, *, full: bool = False, odd: Sequence[str] = ()
) -> StepResult:
    if copy.problem:
        raise DefinitionError(copy.problem)
    with opened(copy, context) as (source, target):
        database, log = target.database, capture.log(source)
        targets = [Target(database, table, FEED) for table in capture.tables(copy)]
        for each in targets:
            if not each.stream().version:
                refuse_foreign(each)
        position = targets[0].stream().position
        copy = settled(copy.with_odd(odd), position)
        capture.claim(database, log)
        place = read_progress(database, capture.name).places.get(str(copy.target))
        earlier = position.get(MARK, {})
        facts: dict[str, Any] = {"id": os.urandom(8).hex(), "replaces": place and place.mark, "goes_on": not full}
        facts["odd"] = sorted({*earlier.get("odd", ()), *odd})
        return with_odd_as_text(partial(_copy, capture, source, log, targets[0], facts), copy, context)


def _copy(
    capture: Capture, source: Source, log: ChangeLog, target: Target, facts: dict[str, Any], copy: TableCopy
) -> StepResult:
    database, table = target.database, logged(copy)
    rules = capture.rules(copy, log.epochs([table]).get(table.name))
    before = log.before_copy(table)

    def mark() -> dict[str, Any]:
        snapshot = log.mark(before)
        own = {"rules": rules, "snapshot": snapshot, "origin": log.origin(snapshot["position"])}
        return {MARK: facts | own, UNSURE: None}

    if not capture.applies:
        with source.snapshot():
            shape_changes(target, copy, mark())
        return StepResult(message=f"Its changes are stored in {target.table} from here on.")
    if capture.stores:
        shape_changes(Target(database, change_table(copy.target), FEED), copy, {})
    begun = unfinished_mark(target)
    if not (begun and facts["goes_on"] and (begun["rules"], begun["replaces"]) == (rules, facts["replaces"])):
        staging.discard(database, target.table)
    result = copy_whole(source, target, target.stream(), copy, mark)
    result.is_idle = False
    return result


def unfinished_mark(target: Target) -> dict[str, Any] | None:
    """Return the mark of a copy that was cut off, and will go on with it."""
    return Target(target.database, staging.stage_of(target.database, target.table), FEED).stream().position.get(MARK)
