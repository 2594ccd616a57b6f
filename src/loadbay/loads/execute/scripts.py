"""Runs a script's statements one by one. Each commits, unless the script begins a transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from loadbay.core.errors import DefinitionError, LoadbayError
from loadbay.core.scripts import Statement, bind, split_statements, words
from loadbay.core.secrets import redact
from loadbay.core.steps import StepResult

if TYPE_CHECKING:
    from loadbay.connectors.database import Database

_QUERIES = {"SELECT", "WITH", "VALUES", "TABLE", "FROM"}
_COUNTS = {
    "INSERT": "rows_inserted",
    "REPLACE": "rows_inserted",
    "UPDATE": "rows_updated",
    "MERGE": "rows_updated",
    "DELETE": "rows_deleted",
}
_WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE", "INTO"}
_LASTING = ("TEMP", "PG_TEMP", "SET_CONFIG", "SETSEED", "PG_ADVISORY", "PG_TRY_ADVISORY", "DBLINK")
RESULT_COLUMNS = {"id": int, "count": int, "statement": str, "line": int, "error_code": str, "error_message": str}


@dataclass(frozen=True)
class Bound:
    statement: Statement
    sql: str
    parameters: list[object]
    words: list[str]

    @property
    def verb(self) -> str:
        first = self.words[0] if self.words else ""
        if first == "WITH":  # REPLACE is a function as well.
            return next((word for word in self.words if word in _WRITES and word in _COUNTS), first)
        return first

    @property
    def is_query(self) -> bool:
        return self.verb in _QUERIES and _WRITES.isdisjoint(self.words)

    @property
    def leaves_no_state(self) -> bool:
        """Whether the session is as good as new afterwards."""
        is_plain = self.verb in _QUERIES or self.verb in _COUNTS
        return is_plain and not any(word.startswith(_LASTING) for word in self.words)


@dataclass
class Report:
    # A row for each statement that was tried, with the `RESULT_COLUMNS`.
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    # Only what was committed.
    changes: StepResult = field(default_factory=StepResult)
    error: str | None = None


def prepare(text: str, values: Mapping[str, object], dialect: str) -> list[Bound]:
    """Everything is bound before anything runs, so a mistyped variable stops a script at its start."""
    script = []
    for statement in split_statements(text, dialect):
        try:
            script.append(Bound(statement, *bind(statement.text, values, dialect), words(statement.text, dialect)))
        except DefinitionError as error:
            raise DefinitionError(f"line {statement.line}: {error}") from None
    return script


def is_query(script: Sequence[Bound]) -> bool:
    return len(script) == 1 and script[0].is_query


def run_script(script: Sequence[Bound], database: "Database") -> Report:
    report = Report()
    # The counts at the start of the open transaction, and then at each of its savepoints.
    marks: dict[str, StepResult] = {}
    for number, bound in enumerate(script, 1):
        text, line = bound.statement.text, bound.statement.line
        try:
            database.context.check_canceled()
            count = _run(bound, database)
        except LoadbayError as error:
            report.rows.append((number, None, redact(text), line, database.error_code(error), redact(str(error))))
            report.error = f"line {line}: {error}"
            break
        report.rows.append((number, count, redact(text), line, None, None))
        report.changes = _counted(report.changes, bound, count or 0, marks)
    was_open = not all(bound.leaves_no_state for bound in script) and database.roll_back()
    if marks and (was_open or report.error):
        report.changes = next(iter(marks.values()))
    if report.error is None and was_open:
        report.error = "The script left a transaction open, which was rolled back. End it with COMMIT."
    elif report.error is not None and (was_open or marks):
        report.error += "\nThe transaction was rolled back. What was committed before it stays."
    elif report.error is not None and len(report.rows) > 1:
        report.error += "\nThe statements before it are committed. For all or nothing, use BEGIN and COMMIT."
    return report


def _run(bound: Bound, database: "Database") -> int | None:
    if bound.is_query:
        return database.count(bound.sql, *bound.parameters)
    answer = database.run(bound.sql, *bound.parameters)
    return answer if answer is None or isinstance(answer, int) else len(answer)


def _counted(changes: StepResult, bound: Bound, count: int, marks: dict[str, StepResult]) -> StepResult:
    verb, savepoint = bound.verb, bound.sql.rsplit(None, 1)[-1].lower()
    if verb in _COUNTS:
        counts: dict[str, Any] = {_COUNTS[verb]: getattr(changes, _COUNTS[verb]) + count}
        return replace(changes, **counts)
    if verb in ("BEGIN", "START"):
        marks.setdefault("", changes)
    elif verb == "SAVEPOINT":
        marks[savepoint] = changes
    elif verb == "ROLLBACK" and "TO" in bound.words:
        return marks.get(savepoint, changes)
    elif verb == "RELEASE":
        marks.pop(savepoint, None)
    elif verb in ("ROLLBACK", "ABORT", "COMMIT", "END"):
        changes = next(iter(marks.values()), changes) if verb in ("ROLLBACK", "ABORT") else changes
        marks.clear()
    return changes
