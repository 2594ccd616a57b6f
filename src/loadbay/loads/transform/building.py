"""Makes one model's table or view. The position records what was made, so that nothing else is ever dropped."""

import re

from loadbay.connectors.database import Database
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.names import TableName
from loadbay.core.scripts import variables
from loadbay.core.steps import RunOptions, StepResult
from loadbay.definitions.selects import parse_select
from loadbay.loads.transform.models import Model
from loadbay.loads.transform.views import FEED, set_aside
from loadbay.writing import bookkeeping, queries
from loadbay.writing.queries import DependedOn, Query
from loadbay.writing.target import Target, Transaction


def build(database: Database, model: Model, options: RunOptions) -> StepResult:
    if model.problem:
        raise DefinitionError(model.problem)
    try:
        target = Target(database, model.table, FEED)
        query = queries.query_of(database, model.path, model.text, _near(database, model), variables(options))
        with database.guard(target.table), target.transaction(target.stream()) as transaction:
            try:
                _make(transaction, model, query, full=options.full)
            except DependedOn as refusal:
                if database.dialect != "postgres":  # Elsewhere no view stands in the way.
                    raise
                with set_aside(transaction, refusal.columns, [TableName(model.schema, name) for name in model.readers]):
                    _make(transaction, model, query, full=options.full)
    except (DataError, DefinitionError) as error:
        raise type(error)(f"{model.path}: {error}") from error
    transaction.result.message = " ".join(transaction.changes) or None
    return transaction.result


def _near(database: Database, model: Model) -> dict[str, TableName]:
    near = {}
    if model.materialize == "view" and database.dialect == "duckdb":
        # It would look for a bare name in the view's own schema first.
        names = (mention.table.name for mention in parse_select(model.path, model.text, database.dialect).mentions)
        near = {name.lower(): TableName("main", name) for name in names if re.fullmatch(r"[^./]+", name)}
    return near | {name.lower(): TableName(model.schema, name) for name in model.after.values()}


def _make(transaction: Transaction, model: Model, query: Query, *, full: bool) -> None:
    database, table, wants_view = transaction.database, transaction.table, model.materialize == "view"
    # A view that has lost what it reads may show no columns.
    is_view = bool(transaction.columns or transaction.position or wants_view) and database.is_view(table)
    exists = is_view or bool(transaction.columns)
    is_own = not exists or transaction.position.get("made") == ("view" if is_view else _signature(transaction))
    if not is_own:
        _check_foreign(transaction, needs_drop=is_view or wants_view)
    # Those of a view that was set aside.
    grants: list[str] = [] if exists else transaction.position.get("grants", [])
    if exists and (is_view != wants_view or (is_view and not _replaces_view(transaction, query))):
        grants = queries.drop(database, table, is_view=is_view)
        transaction.columns = []
    if model.materialize == "view":
        transaction.create_view(query)
    else:
        # A compare with a key finds the same rows as a rebuild, and checks the key as well.
        mode = "replace" if model.materialize == "table" else "compare" if full else model.materialize
        transaction.write(query, mode, model.key, may_reshape=is_own)
    for grant in grants:
        database.execute(grant)
    made: dict[str, object] = {"made": "view", "sql": query.sql} if wants_view else {"made": _signature(transaction)}
    transaction.advance(made if is_own else {})


def _replaces_view(transaction: Transaction, query: Query) -> bool:
    """PostgreSQL replaces a view in place if it only gains columns, and others may then depend on it."""
    database = transaction.database
    if database.dialect != "postgres":
        return False
    old = database.declared(transaction.table)
    return database.describe(query.source)[: len(old)] == old


def _check_foreign(transaction: Transaction, *, needs_drop: bool) -> None:
    database, table = transaction.database, transaction.table
    if needs_drop:
        raise DefinitionError(
            f"{table} exists, and was not made by a model or was altered since. Drop it yourself, or rename the model."
        )
    if set(bookkeeping.feeds_of(database, table)) - {FEED}:
        raise DefinitionError(f"{table} is filled by another load. Rename the model, or give `to` another schema.")


def _signature(transaction: Transaction) -> list[list[str]]:
    return [[column.name, column.native or str(column.type)] for column in transaction.columns]
