"""Adds `tests` to any kind of load: queries that must return no rows.

A test of one table that the load writes runs before that table's commit. The others are a step after the rest.
In a distribution, a dataset's name means its table in each workspace.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from loadbay.connectors import dialect_of, open_database
from loadbay.core.environment import DEFAULT_CONNECTION, Environment
from loadbay.core.errors import DataError, DefinitionError, FailedTestError, LoadbayError
from loadbay.core.names import TableName, parse_table_name, quote
from loadbay.core.scripts import variables
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Tables, Touches
from loadbay.definitions.assertions import Assertion
from loadbay.definitions.distribute import VARIABLE
from loadbay.definitions.problems import suggest
from loadbay.definitions.records import Load
from loadbay.definitions.selects import find_files, parse_select, read_file
from loadbay.loads import HasWorkspaces, Kind
from loadbay.loads.lakes import refuse_unfit

if TYPE_CHECKING:
    from loadbay.connectors.database import Database


@dataclass(frozen=True)
class _Test:
    title: str
    connection: str
    # A file's query, or else a shorthand's rule and columns.
    text: str = ""
    rule: str = ""
    columns: Sequence[str] = ()
    # The tables that it reads.
    tables: Sequence[str] = ()
    # Those of them that stand for a table in each workspace.
    datasets: Sequence[str] = ()


class Tested:
    """A kind, with the tests of its loads."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        # Its optional abilities. A check against a protocol does not ask `__getattr__`.
        for name in dir(kind):
            if not name.startswith("_") and not hasattr(self, name):
                setattr(self, name, getattr(kind, name))

    def touches(self, load: Load, environment: Environment) -> Touches:
        return self._kind.touches(load, environment)

    def steps(self, name: str, load: Load, options: RunOptions, environment: Environment) -> list[StepSpec]:
        refuse_unfit(load, _connection(load), environment)
        steps = self._kind.steps(name, load, options, environment)
        if not load.tests:
            return steps
        early, late, of_datasets = self._sorted_tests(load, environment)
        single = [asdict(test) for test in of_datasets if len(set(test.tables)) == 1]
        if isinstance(self._kind, HasWorkspaces):
            joins = [test for test in of_datasets if len(set(test.tables)) > 1]
            workspaces = [each for step in steps for each in self._kind.workspaces_in(step)]
            late += [asdict(_in_workspace(test, workspace)) for workspace in workspaces for test in joins]
        detail: dict[str, Any] = {"tests before commit": early, "tests before delivery": single}
        steps = [replace(step, detail=step.detail | detail) for step in steps]
        if late:
            others, last = tuple(step.name for step in steps), f"{name}.tests"
            while last in others:
                last += "_"
            detail, used = {"tests": late}, tuple(dict.fromkeys(plain["connection"] for plain in late))
            steps.append(StepSpec(last, name, load.kind, load.plain(), options, detail, others, connections=used))
        return steps

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        if "tests" not in spec.detail:
            if early := spec.detail.get("tests before commit"):
                context.before_commit = partial(_before_commit, early, spec.options)
            if single := spec.detail.get("tests before delivery"):
                context.before_delivery = partial(_before_delivery, single, spec.options)
            return self._kind.run(spec, context)
        tests = [_Test(**plain) for plain in spec.detail["tests"]]
        failures = []
        for connection, own in groupby(tests, lambda test: test.connection):
            with open_database(context.environment.connection(connection), context) as database:
                failures += [failure for test in own if (failure := _failure(database, test, spec.options))]
        passed = f"Tests: {len(tests) - len(failures)} of {len(tests)} passed."
        return StepResult(message=passed, error="\n".join(failures) or None, is_idle=spec.options.is_continuous)

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        if "tests" in spec.detail:
            return {"tests": [plain["title"] for plain in spec.detail["tests"]]}
        return self._kind.explain(spec, environment)

    def check(self, load: Load, environment: Environment, *, offline: bool) -> list[str]:
        try:
            refuse_unfit(load, _connection(load), environment)
            found = self._kind.check(load, environment, offline=offline)
            if load.tests and not found and not (offline and isinstance(self._kind, HasWorkspaces)):
                self._sorted_tests(load, environment)
        except LoadbayError as error:
            return [str(error)]
        return found

    def _sorted_tests(
        self, load: Load, environment: Environment
    ) -> tuple[dict[str, list[Any]], list[Any], list[_Test]]:
        """Return those that run before a commit by their table's name, those that run last, and those of datasets."""
        names = self._kind.dataset_names(load, environment) if isinstance(self._kind, HasWorkspaces) else []
        datasets = {name.lower(): TableName(None, name) for name in names}
        writes, connection = self.touches(load, environment).writes, _connection(load)
        patterns = [tables for tables in writes if "*" in tables.schema + tables.name]
        exact = writes.difference(patterns)
        near = {tables.name: tables.spelled for tables in exact if tables.spelled}
        only = next(iter(near.values())) if len(near) == len(writes) == 1 else None
        if datasets:
            near, only = datasets, next(iter(datasets.values())) if len(datasets) == 1 else None
        early: dict[str, list[Any]] = {}
        late, of_datasets = [], []
        for entry in load.tests:
            for test in _files(entry.sql, connection, near, environment) if entry.sql else _rules(entry, near, only):
                if datasets and (read_datasets := _datasets_of(test, datasets)):
                    of_datasets.append(replace(test, datasets=read_datasets))
                    continue
                plain = asdict(replace(test, connection=connection))
                reads = {Tables.on(connection, parse_table_name(text), environment) for text in test.tables}
                read = reads.pop() if len(reads) == 1 else None
                if read and (read in exact or any(map(read.overlaps, patterns))):
                    early.setdefault(read.name, []).append(plain)
                # A pattern may match a name that is never written, and its test must not pass by never running.
                if read not in exact:
                    late.append(plain)
        return early, late, of_datasets


def _datasets_of(test: _Test, datasets: Mapping[str, TableName]) -> list[str]:
    found = [text for text in test.tables if parse_table_name(text) in datasets.values()]
    if test.rule and not found and not (table := parse_table_name(test.tables[0])).schema:
        raise DefinitionError(f"The test {test.title} names no dataset of the stage.{suggest(table.name, datasets)}")
    return found


def _in_workspace(test: _Test, workspace: Any) -> _Test:
    own = {text: str(workspace.table(parse_table_name(text).name)) for text in test.datasets}
    title, tables = f'{test.title} of the workspace "{workspace.id}"', [own.get(text, text) for text in test.tables]
    return replace(test, title=title, connection=workspace.connection, tables=tables)


def _connection(load: Load) -> str:
    uris = load.uris()
    named = (uris[keys].connection for keys in (("to",), ("run", 0), ("connection",)) if keys in uris)
    return next(filter(None, named), DEFAULT_CONNECTION)


def _files(pattern: str, connection: str, near: Mapping[str, TableName], environment: Environment) -> Iterator[_Test]:
    dialect = dialect_of(environment.connection(VARIABLE.sub("x", connection)))
    for path in find_files(environment.root, environment.expand(pattern)):
        text = read_file(environment.root, path)
        mentions = parse_select(path, text, dialect).mentions
        yield _Test(path, connection, text, tables=[str(mention.meaning(near)) for mention in mentions])


def _rules(entry: Assertion, near: Mapping[str, TableName], only: TableName | None) -> Iterator[_Test]:
    table = parse_table_name(entry.table) if entry.table else only
    if table is None:
        raise DefinitionError("A test must name its `table`, unless the load writes exactly one.")
    table = table if table.schema else near.get(table.name.lower(), table)
    for rule, columns in (("unique", entry.unique), ("not_null", entry.not_null)):
        if columns:
            yield _Test(f"{rule} ({', '.join(columns)}) of {table}", "", "", rule, columns, [str(table)])


def _before_commit(early: Mapping[str, list[Any]], options: RunOptions, database: "Database", table: TableName) -> None:
    for plain in early.get(table.name.lower(), ()):
        test = _Test(**plain)
        if database.identity(database.resolve(parse_table_name(test.tables[0]))).lower() != str(table).lower():
            continue
        _require(database, test, table, options)


def _before_delivery(
    tests: Sequence[Any], options: RunOptions, database: "Database", table: TableName, dataset: str
) -> None:
    for test in (_Test(**plain) for plain in tests):
        if parse_table_name(test.tables[0]).name == dataset:
            _require(database, replace(test, tables=[str(table)] * len(test.tables)), table, options)


def _require(database: "Database", test: _Test, table: TableName, options: RunOptions) -> None:
    if failure := _failure(database, test, options):
        raise FailedTestError(f"{failure}\nThe write was rolled back, and {table} is as it was.")


def _failure(database: "Database", test: _Test, options: RunOptions) -> str | None:
    from loadbay.writing import queries

    tables = [parse_table_name(text) for text in test.tables]
    try:
        if test.rule:
            table = database.resolve(tables[0])
            key, name = database.spelled(table, test.columns), database.name(table)
            nulls = f"SELECT * FROM {name} AS t WHERE {' OR '.join(f't.{quote(column)} IS NULL' for column in key)}"
            query = queries.Query(queries.repeated(name, key) if test.rule == "unique" else nulls)
        else:
            # Of two tables with one name, a bare name can only have meant one: the other is written with its schema.
            mentions = parse_select(test.title, test.text, database.dialect).mentions
            near = {m.table.name.lower(): t for t, m in zip(tables, mentions, strict=True) if t != m.table}
            query = queries.query_of(database, test.title, test.text, near, variables(options))
        count, rows = queries.sample(database, query)
    except (DataError, DefinitionError) as error:  # Left as a DataError, it would be blamed on an input file.
        return f"The test {test.title} cannot run: {error}"
    return f"The test {test.title} found {count:,} row{'s' * (count != 1)}:\n{rows}" if count else None
