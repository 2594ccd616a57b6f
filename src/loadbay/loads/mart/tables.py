"""What the tables of dimensions and facts share: whose they are, and their indexes."""

import hashlib
import json
from collections.abc import Iterable, Sequence

from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepResult
from loadbay.loads.mart.layout import FEED
from loadbay.writing import bookkeeping
from loadbay.writing.target import Target, Transaction


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def listed(alias: str, names: Iterable[str]) -> str:
    return ", ".join(f"{alias}.{quote(name)}" for name in names)


def has_rows(target: Target) -> bool:
    database = target.database
    return bool(database.columns(target.table) and database.filled([target.table]))


def refuse_foreign(transaction: Transaction) -> None:
    """A table is a mart's if one wrote it, even if that load was dropped since."""
    database, table = transaction.database, transaction.table
    if transaction.columns and not transaction.position:
        retired = Target(database, table, bookkeeping.RETIRED).stream().position
        if retired.get("feed") != FEED or bookkeeping.feeds_of(database, table):
            raise DefinitionError(f"{table} exists, and no mart made it. Drop it yourself, or choose another name.")


def set_indexes(transaction: Transaction, keys: Iterable[Sequence[str]]) -> None:
    """Give the table these indexes, and drop loadbay's others. DuckDB scans faster than it keeps one."""
    database, table = transaction.database, transaction.table
    if database.dialect != "postgres":
        return
    wanted = {f"_loadbay_mart_{digest(table.name, key)}": key for key in keys}
    listing = "SELECT indexname FROM pg_indexes WHERE schemaname = $1 AND tablename = $2 AND starts_with(indexname, $3)"
    present = {name for (name,) in database.rows(listing, table.schema, table.name, "_loadbay_mart_")}
    for name in present - wanted.keys():
        database.execute(f"DROP INDEX {database.name(TableName(table.schema, name))}")
    for name in wanted.keys() - present:
        database.execute(f"CREATE INDEX {name} ON {database.name(table)} ({', '.join(map(quote, wanted[name]))})")
    if wanted.keys() - present:
        database.execute(f"ANALYZE {database.name(table)}")


def outcome(transaction: Transaction) -> StepResult:
    transaction.result.message = " ".join(transaction.changes) or None
    return transaction.result
