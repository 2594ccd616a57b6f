"""Backs a delivery out: its rows go, and the ledger says so, in one transaction."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa

from loadbay.core.errors import DefinitionError
from loadbay.core.names import quote
from loadbay.core.steps import MEMBER
from loadbay.core.types import TIMESTAMPTZ
from loadbay.definitions.problems import suggest
from loadbay.loads.files.decisions import standing
from loadbay.loads.files.ledger import Ledger, Line
from loadbay.loads.files.settings import Settings
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.naming import fold
from loadbay.writing.target import Target, Transaction


@dataclass(frozen=True)
class Undone:
    file: str
    loaded_at: str
    rows_deleted: int
    # What was and was not restored.
    message: str


def undo(target: Target, settings: Settings, prefix: str, name: str) -> Undone:
    """`prefix` is what the ledger has before the names of the load's files."""
    if settings.mode == "merge":
        raise DefinitionError(
            "A merge cannot be undone: the values that it overwrote are gone. Deliver a file with the right values "
            "for those keys, and delete the rows that should not exist with `loadbay sql`."
        )
    with target.database.guard(target.table):
        stream = target.stream()
        ledger = Ledger(target, stream)
        line = _latest(ledger, prefix, name)
        name = line.path.removeprefix(prefix)
        with target.transaction(stream) as transaction:
            _delete(transaction, line, name, is_append=settings.mode == "append")
            deleted = transaction.result.rows_deleted
            ledger.add([_undone(line, stream, deleted)])
            transaction.advance(stream.position | {"undone": stream.version + 1})
    return Undone(name, line.time, deleted, _account(settings, line, name, deleted))


def _latest(ledger: Ledger, prefix: str, name: str) -> Line:
    by_path = ledger.by_path({prefix + name, name} if name.startswith(prefix) else {prefix + name})
    lines = by_path.get(prefix + name) or by_path.get(name)
    if not lines:
        names = {line.path.removeprefix(prefix) for line in ledger.all()[-1000:] if line.path.startswith(prefix)}
        raise DefinitionError(
            f'No file was delivered as "{name}".{suggest(name, names)} `loadbay files LOAD` lists the names.'
        )
    if not (found := standing(lines)):
        raise DefinitionError(f"{name} has no delivery to undo: its last line in the ledger is {lines[-1].outcome}.")
    return found[-1]


def _delete(transaction: Transaction, line: Line, name: str, *, is_append: bool) -> None:
    database, table = transaction.database, transaction.table
    names = {fold(column.name): column.name for column in transaction.columns}
    by_hand = "Delete its rows with `loadbay sql`, and deliver the right ones."
    if "_file" not in names or "_loaded_at" not in names:
        raise DefinitionError(
            f"{table} has no lineage, so the rows of {name} cannot be told from others. {by_hand} "
            "With `lineage: true`, later deliveries can be undone."
        )
    file, members = quote(names["_file"]), name + MEMBER
    moment = pa.record_batch({names["_loaded_at"]: pa.array([datetime.fromisoformat(line.time)], TIMESTAMPTZ)})
    transaction.delete_matching(moment, f"t.{file} = $1 OR substr(t.{file}, 1, {len(members)}) = $2", name, members)
    if transaction.result.rows_deleted or not line.loaded:
        return
    # Calling it undone would let it load again beside rows that are still there.
    if is_append or database.rows(f"SELECT 1 FROM {database.name(table)} WHERE {file} IS NULL LIMIT 1"):
        raise DefinitionError(
            f"No row of {table} is marked as coming from {name}, so nothing is undone. Its rows are gone already, "
            f"or it was loaded without `lineage`. {by_hand}"
        )


def _undone(line: Line, stream: Stream, deleted: int) -> Line:
    now = datetime.now(UTC).isoformat()
    return replace(line, version=stream.version + 1, place=0, outcome="undone", loaded=deleted, rejected=0, time=now)


def _account(settings: Settings, line: Line, name: str, deleted: int) -> str:
    told = [f"Removed {deleted} row{'s' * (deleted != 1)} of {name} from {settings.table}."]
    if deleted < line.loaded:
        told.append(f"It had loaded {line.loaded}; the others have been replaced or deleted since.")
    if settings.mode == "replace":
        told.append("Any rows that it replaced are not restored: deliver the earlier file again to get them back.")
    told.append("The file itself is not touched, and loads if it is delivered again.")
    return " ".join(told)
