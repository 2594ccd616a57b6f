"""Run one statement: on a connection, or about scheduled loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loadbay.core.environment import DEFAULT_CONNECTION
from loadbay.core.steps import StepContext
from loadbay.operations.project import ProjectHandle


@dataclass(frozen=True)
class SqlResult:
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    message: str | None = None


def sql(
    project: ProjectHandle, text: str, connection: str = DEFAULT_CONNECTION, context: StepContext | None = None
) -> SqlResult:
    from loadbay.definitions.statements import is_statement

    if is_statement(text):
        from loadbay.operations.statements import run_statement

        return run_statement(project, text, connection)

    from loadbay.connectors import open_database

    context = context or StepContext(project.environment())
    with open_database(context.environment.connection(connection), context) as database:
        answer = database.run(text)
    if answer is None:
        return SqlResult(message="Done.")
    if isinstance(answer, int):
        return SqlResult(message=f"{answer:,} row{'' if answer == 1 else 's'} changed.")
    return SqlResult(answer.column_names, list(zip(*(column.to_pylist() for column in answer.columns), strict=True)))
