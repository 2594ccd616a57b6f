"""The step that brings one stored table up to date: it follows the changes, and then compares if it must."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from loadbay.connectors.database import Database
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.steps import StepResult
from loadbay.loads.storage import shape
from loadbay.loads.storage.landing import Landing, Pending
from loadbay.loads.storage.selection import Stored
from loadbay.writing import queries
from loadbay.writing.change_table import CONSUMED, READ_FROM, change_table
from loadbay.writing.history import FEED, KEY_HASH, Versions
from loadbay.writing.target import Target, Transaction


@dataclass(frozen=True)
class Work:
    landing: Landing
    layout: dict[str, Any]
    pending: Pending
    follows: bool
    reshapes: bool
    # Why the copy must be compared, if it must.
    reason: str | None
    # Whether the reloads' markers alone call for that, so that their time is that of the differences.
    is_dated: bool


def refresh(database: Database, table: Stored, *, full: bool) -> StepResult:
    target = Target(database, table.current, FEED)
    # The landing load takes its two in the same order. While they are held, copy and changes stand still.
    with database.guard(table.landed), database.guard(change_table(table.landed)), database.guard(target.table):
        seen = target.stream()
        work = _work(database, table, seen.position, full)
        if not (work.pending.count or work.reshapes or work.reason):
            return StepResult(is_idle=True)
        if work.reason and work.landing.is_ahead_of_changes():
            return StepResult(message=f"Left as it is, until the log has caught up with the copy of {table.landed}.")
        with target.transaction(seen) as transaction:
            _write(transaction, work)
    result = transaction.result
    result.is_idle = result == StepResult() and not work.reshapes
    result.message = " ".join(transaction.changes) or None if seen.version else None
    return result


def explained(database: Database, table: Stored, *, full: bool) -> dict[str, Any]:
    work = _work(database, table, Target(database, table.current, FEED).stream().position, full)
    facts = {"key": work.landing.key, "history": table.history, "changes": work.pending.count}
    return facts | ({"compared_because": work.reason} if work.reason else {})


def _work(database: Database, table: Stored, position: dict[str, Any], full: bool) -> Work:
    if table.problem:
        raise DefinitionError(table.problem)
    landing = Landing(database, table)
    shape.refuse_foreign(landing, position)
    layout, after = shape.layout(landing), position.get(CONSUMED, 0)
    pending = landing.pending(after)
    exists = bool(database.filled([table.current])) if database.columns(table.current) else None
    is_whole = all(database.columns(replace(table.view, name=name)) for name in position.get("made", ()))
    reshapes = not is_whole or any(position.get(name) != value for name, value in layout.items())
    # Tables that were taken over may have had these changes already.
    follows = layout["follows"] and (bool(position) or exists is None or not landing.has_copy)
    follows = follows and not landing.has_partial_rows(after)
    # Every commit of a log raises the versions of both the copy and the change table.
    copied, stored = (new - old for new, old in zip(landing.versions, position.get("versions", (0, 0)), strict=True))
    is_written = copied or pending.count or landing.attempt != position.get("attempt")
    reasons = {
        "it is the first load": not position,
        "the landed table was copied again": pending.first_reload is not None,
        "of --full": full,
        "its columns or key changed": reshapes,
        "it was emptied": exists is False and position.get("has_rows"),
        "there are no changes to follow": not follows and is_written,
        "the landed table was written apart from its changes": copied > stored,
    }
    reason = next((text for text, holds in reasons.items() if holds and landing.has_copy), None)
    is_dated = pending.reloaded_at is not None and follows and not full and copied <= stored
    return Work(landing, layout, pending, follows, reshapes, reason, is_dated)


def _write(transaction: Transaction, work: Work) -> None:
    database, landing, pending, before = transaction.database, work.landing, work.pending, transaction.position
    batch, now, after = shape.last_batch(transaction) + 1, datetime.now(UTC), before.get(CONSUMED, 0)
    # It changes whenever rows have left the current table without a deletion, so that its readers know to compare.
    was_emptied = before.get("has_rows") and not (transaction.columns and database.filled([transaction.table]))
    born = before["born"] if before and not was_emptied else uuid4().hex
    is_taken_over, hidden = bool(transaction.columns and not before), shape.newly_hidden(transaction, landing)
    made = shape.evolve(transaction, landing) if work.reshapes else before["made"]
    versions, result = shape.versions_of(transaction, landing), transaction.result
    moment = pending.reloaded_at if pending.reloaded_at and work.is_dated else now

    def follow(versions: Versions, after: int, last: int) -> None:
        events = landing.events(versions, f"BETWEEN {after + 1} AND {last}", truncates=pending.has_truncate)
        result.add(versions.follow(events, batch))

    old_key = before.get("key", landing.key)
    is_rekeyed = old_key != landing.key or bool(set(hidden) & set(old_key or hidden))
    if is_rekeyed or (is_taken_over and _has_other_key(versions)):
        if before.get("follows") and landing.changes and not hidden:
            old = replace(versions, key=old_key)
            follow(old, after, landing.last_under_key(old, after, pending.first_reload or pending.last))
        result.add(versions.start_over(moment := now, batch))
        born = uuid4().hex
        after = pending.last if landing.has_copy else pending.first_reload or after
    if hidden:
        shape.erase(transaction, landing.table.view, hidden)
    if work.follows and pending.last > after:
        follow(versions, after, pending.last)
    if work.reason:
        _refuse_repeats(landing)
        result.add(versions.compare(landing.rows(versions), moment, batch))
    elif pending.first_reload is not None and before:
        database.context.log(
            "warning", f"Changes of {landing.copy} may be missing, and it has no copy to compare with."
        )
    if landing.changes and pending.count:
        landing.prune(pending.last)
    database.context.before_commit(database, landing.table.view)
    reading = {READ_FROM: database.identity(change_table(landing.copy)), CONSUMED: max(pending.last, after)}
    reached = {"batch": batch, "versions": landing.versions, "attempt": landing.attempt}
    reached["has_rows"] = bool(database.filled([versions.current]))
    own = {"landed": str(landing.copy), "made": made, "born": born, "erased": [*before.get("erased", ()), *hidden]}
    transaction.advance(work.layout | reading | reached | own)


def _has_other_key(versions: Versions) -> bool:
    hashes = (
        f"SELECT t.{KEY_HASH} AS old, {versions.key_hash('t')} AS new FROM {versions.database.name(versions.current)}"
    )
    return bool(versions.key and versions.database.rows(f"SELECT 1 FROM ({hashes} AS t) AS h WHERE old <> new LIMIT 1"))


def _refuse_repeats(landing: Landing) -> None:
    database = landing.database
    if landing.key:
        count, rows = queries.sample(
            database, queries.Query(queries.repeated(database.name(landing.copy), landing.key))
        )
        if count:
            raise DataError(
                f"{landing.copy} has {count:,} key{'s' * (count != 1)} more than once, and nothing of it was stored. "
                f"Give it another `key` under `tables`, or [] for none:\n{rows}"
            )
