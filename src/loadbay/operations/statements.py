"""Carry out CREATE SCHEDULED LOAD, SHOW SCHEDULED LOADS and the two DROPs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loadbay.catalog import Catalog
from loadbay.core.environment import DEFAULT_CONNECTION, REFERENCE, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.secrets import redact_values
from loadbay.core.uris import parse_data_uri
from loadbay.definitions.files import FileAction, FilesLoad, Move
from loadbay.definitions.problems import validate
from loadbay.definitions.project import ProjectDefinition
from loadbay.definitions.project_file import find_project_file
from loadbay.definitions.schedules import Schedule
from loadbay.definitions.statements import CreateLoad, DropLoad, DropSchemaLoads, parse_statements
from loadbay.loads import kind_of
from loadbay.operations.project import ProjectHandle
from loadbay.operations.sql import SqlResult
from loadbay.scheduler.calendars import describe
from loadbay.scheduler.timing import is_on, next_check

COLUMNS = (
    *("load", "origin", "table", "drop_folder", "schedule", "descfile"),
    *("preload_file_action", "postload_file_action", "failed_file_action", "last_check", "last_result", "next_check"),
)


@dataclass(frozen=True)
class _Scope:
    """The project file and the connection that the statements speak of."""

    file: ProjectDefinition
    environment: Environment
    connection: str
    default_schema: str

    def key(self, table: TableName) -> tuple[str, str]:
        """Two spellings of one table have the same key."""
        return (table.schema or self.default_schema).lower(), table.name.lower()

    def tables(self, loads: Mapping[str, FilesLoad]) -> dict[str, tuple[str, str]]:
        """Return, by load, the key of its table if that is on this connection."""
        targets = {name: parse_data_uri(load.to) for name, load in loads.items()}
        return {
            name: self.key(parse_table_name(to.path))
            for name, to in targets.items()
            if to.connection == self.connection and not REFERENCE.search(to.path)
        }

    def loads_into(self, table: TableName, loads: Mapping[str, FilesLoad]) -> list[str]:
        return [name for name, key in self.tables(loads).items() if key == self.key(table)]


def run_statement(project: ProjectHandle, text: str, connection: str = DEFAULT_CONNECTION) -> SqlResult:
    """Several statements take effect together or not at all. The rows are those of the last SHOW."""
    statements = parse_statements(text, connection)
    file = project.file()
    environment = file.environment(project.root)
    scope = _Scope(file, environment, connection, _default_schema(environment, connection))
    creates = [statement for statement in statements if isinstance(statement, CreateLoad)]
    # Before the transaction, so that a slow description file never holds the catalog.
    for create in creates:
        _check(create, scope)

    messages, rows = [], None
    with project.catalog(create=bool(creates)) as catalog, catalog.database.transaction():
        for statement in statements:
            match statement:
                case CreateLoad():
                    messages.append(_create(statement, scope, catalog))
                case DropLoad():
                    messages.append(_drop(statement.table, scope, catalog))
                case DropSchemaLoads():
                    messages.append(_drop_schema(statement.schema or scope.default_schema, scope, catalog))
                case _:
                    rows = _show(file, catalog)
        if (creates or rows) and not catalog.schedulers.state().running:
            messages.append("No scheduler is running. Start one with `loadbay serve`, or load once with `loadbay run`.")
    return SqlResult(() if rows is None else COLUMNS, rows or (), "\n".join(messages) or None)


def _default_schema(environment: Environment, connection: str) -> str:
    """Known without connecting, so that loads can be shown and dropped when their connection is down or gone."""
    with suppress(DefinitionError):
        if environment.connection(connection).scheme.startswith("postgres"):
            return "public"
    return "main"


def _check(create: CreateLoad, scope: _Scope) -> None:
    if mistakes := scope.file.connection_mistakes(create.load):
        raise DefinitionError("\n".join(map(str, mistakes)))
    if str(create.table) in scope.file.plans:
        raise DefinitionError(f'A plan is named "{create.table}", so no load can be. Rename the plan.')
    if str(create.table) in scope.file.loads:
        raise _owned_by_file(str(create.table), scope.environment.root)
    if problems := kind_of(create.load.kind).check(create.load, scope.environment, offline=True):
        raise DefinitionError("\n".join(problems))
    overwrites = False
    if (descfile := create.load.format.descfile) is not None:
        from loadbay.loads.files.settings import read_description

        description = read_description(descfile, scope.environment)
        described, overwrites = parse_table_name(description.table), description.overwrite
        if scope.key(TableName(described.schema or create.table.schema, described.name)) != scope.key(create.table):
            raise DefinitionError(
                f"{descfile} describes the table {described}, not {create.table}. Change one of them."
            )
    for name in scope.loads_into(create.table, _of_files(scope.file)):
        if overwrites or _of_files(scope.file)[name].mode == "replace":
            raise DefinitionError(
                f'The load "{name}" of the project file also fills {create.table}, and one of the two would '
                "replace the other's rows. Choose another table, or let both append."
            )


def _create(create: CreateLoad, scope: _Scope, catalog: Catalog) -> str:
    name = str(create.table)
    twins = scope.loads_into(create.table, _stated(catalog))
    if twins or not catalog.definitions.add(name, create.load.plain()):
        twin = twins[0] if twins else name
        raise DefinitionError(
            f"The scheduled load {twin} exists already. To change it, first run DROP SCHEDULED LOAD {twin}."
        )
    return f"Created the scheduled load {name}."


def _drop(table: TableName, scope: _Scope, catalog: Catalog) -> str:
    stated = _stated(catalog)
    for name in scope.loads_into(table, stated):
        catalog.definitions.remove(name)
        return f"Dropped the scheduled load {name}. Its table is kept."
    if str(table) in stated:
        raise DefinitionError(
            f"The scheduled load {table} fills {stated[str(table)].to}. Give that connection in --on."
        )
    for name in (*scope.loads_into(table, _of_files(scope.file)), str(table)):
        if name in scope.file.loads:
            raise _owned_by_file(name, scope.environment.root)
    raise DefinitionError(f"There is no scheduled load for {table}. SHOW SCHEDULED LOADS lists them.")


def _drop_schema(schema: str, scope: _Scope, catalog: Catalog) -> str:
    dropped, kept = (
        [name for name, key in scope.tables(loads).items() if key[0] == schema.lower()]
        for loads in (_stated(catalog), _of_files(scope.file))
    )
    if kept and not dropped:
        raise _owned_by_file(kept[0], scope.environment.root)
    for name in dropped:
        catalog.definitions.remove(name)
    if not dropped:
        return f"The schema {schema} has no scheduled loads."
    remark = f" Kept, because the project file defines them: {', '.join(kept)}." if kept else ""
    return f"Dropped the scheduled loads of {schema}: {', '.join(dropped)}.{remark}"


def _show(file: ProjectDefinition, catalog: Catalog) -> list[list[Any]]:
    checks, running = catalog.schedulers.checks(), catalog.schedulers.state().running
    states, now, rows = catalog.schedules.states(), catalog.now(), []
    for origin, loads in (("file", _of_files(file)), ("statement", _stated(catalog))):
        for name, load in loads.items():
            if load.schedule is None:
                continue
            check, state = checks.get(name), states.get(name)
            schedule = _schedule(load.schedule) + ("" if is_on(load.schedule, state) else " (disabled)")
            status = next((execution.status for execution in catalog.executions.newest(name, 1)), None)
            actions = map(_action, (load.preload_action, load.postload_action, load.failed_action))
            clauses = redact_values([load.to, load.source, schedule, load.format.descfile, *actions])
            result = f"ERROR: {check.error}" if check and check.error else status
            upcoming = next_check(load.schedule, state, check, now) if running else None
            rows.append([name, origin, *clauses, check and check.last_time, result, upcoming])
    return sorted(rows, key=lambda row: row[:2])


def _schedule(schedule: Schedule) -> str:
    words = "CONTINUOUS" if schedule.continuous else describe(schedule)
    if schedule.every and not schedule.every.counts_days and not schedule.start:
        for unit, seconds in (("SECONDS", 1), ("MINUTES", 60), ("HOURS", 3600)):
            count, rest = divmod(schedule.every.duration.total_seconds(), seconds)
            words = words if rest else f"PERIODIC {count:.0f} {unit}"
    return words


def _action(action: FileAction) -> str:
    return f"MOVE {action.move}" if isinstance(action, Move) else action.upper()


def _of_files(file: ProjectDefinition) -> dict[str, FilesLoad]:
    """The statements speak of drop folders only."""
    return {name: load for name, load in file.loads.items() if isinstance(load, FilesLoad)}


def _stated(catalog: Catalog) -> dict[str, FilesLoad]:
    return {name: validate(FilesLoad, plain) for name, plain in catalog.definitions.of("statement").items()}


def _owned_by_file(name: str, root: Path) -> DefinitionError:
    return DefinitionError(f'The load "{name}" is defined in {find_project_file(root)}. Change or remove it there.')
