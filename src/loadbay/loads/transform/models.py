"""The models of a load, read from its files, and their order."""

from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath

from loadbay.connectors import dialect_of
from loadbay.core.environment import DEFAULT_CONNECTION, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.scripts import bind
from loadbay.core.touches import Tables, Touches
from loadbay.core.uris import parse_data_uri
from loadbay.definitions.problems import suggest
from loadbay.definitions.selects import find_files, parse_select, read_file
from loadbay.definitions.transform import Materialize, ModelSettings, TransformLoad


@dataclass
class Model:
    """Plain data: all that its step needs."""

    name: str
    path: str
    connection: str
    schema: str | None
    table_name: str
    materialize: Materialize
    key: list[str]
    text: str = ""
    # The models that it reads, with the names of their tables.
    after: dict[str, str] = field(default_factory=dict)
    # The tables of the models that read it, directly or through views.
    readers: list[str] = field(default_factory=list)
    # Why its step will fail. Those that read it still wait for it, and so are disabled.
    problem: str | None = None

    @property
    def table(self) -> TableName:
        return TableName(self.schema, self.table_name)


class Models:
    def __init__(self, load: TransformLoad, environment: Environment) -> None:
        self._load, self._environment = load, environment
        uri = parse_data_uri(load.to)
        self._pattern = parse_table_name(environment.expand(uri.path))
        self._connection = uri.connection or DEFAULT_CONNECTION

    def touches(self) -> Touches:
        """A load whose models cannot be listed fails by itself, and must still hold back those that read it."""
        with suppress(DefinitionError):
            models = self._listed()
            reads = self._read(models)
            return Touches(frozenset(reads), frozenset(self._tables(model.table) for model in models))
        return Touches(writes=frozenset([self._tables(self._pattern)]))

    def in_order(self) -> list[Model]:
        models = {model.name: model for model in self._listed()}
        if unknown := [name for name in self._load.tables if name not in models]:
            raise DefinitionError(f'`tables` names "{unknown[0]}", which is no model.{suggest(unknown[0], models)}')
        self._read(list(models.values()))
        try:
            order = list(TopologicalSorter({name: model.after for name, model in models.items()}).static_order())
        except CycleError as cycle:
            path = " → ".join(models[name].path for name in reversed(cycle.args[1]))
            raise DefinitionError(f"The models form a cycle, in which each reads the next: {path}.") from None
        for reader in (models[name] for name in reversed(order)):
            reader.readers = sorted(set(reader.readers))
            for name in reader.after:
                models[name].readers += [reader.table_name, *(reader.readers if reader.materialize == "view" else ())]
        return [models[name] for name in order]

    def _listed(self) -> list[Model]:
        models: dict[str, Model] = {}
        for path in find_files(self._environment.root, self._environment.expand(self._load.sql)):
            name = PurePath(path).stem
            own, table = self._load.tables.get(name) or ModelSettings(), self._pattern.name.replace("*", name)
            how = own.materialize or self._load.materialize
            model = Model(name, path, self._connection, self._pattern.schema, table, how, own.key)
            if (first := models.setdefault(table.lower(), model)) is not model:
                advice = "Rename one." if "*" in self._pattern.name else 'Put a "*" in `to`, as in marts.*@warehouse.'
                raise DefinitionError(f"{first.path} and {path} would both make {model.table}. {advice}")
        return list(models.values())

    def _read(self, models: list[Model]) -> set[Tables]:
        """Fill in what the files say, and return the other tables that they read."""
        dialect, others = dialect_of(self._environment.connection(self._connection)), set()
        near = {model.table_name.lower(): model.table for model in models}
        makers = {self._tables(model.table): model for model in models}
        for model in models:
            try:
                model.text = read_file(self._environment.root, model.path)
                mentions = parse_select(model.path, model.text, dialect).mentions
            except DefinitionError as error:
                model.problem = str(error)
                continue
            model.problem = _misfit(model, dialect)
            for mention in mentions:
                # Its own bare name means the table in the default schema, as when it tidies a loaded one.
                is_own = mention.table.name.lower() == model.table_name.lower()
                tables = self._tables(mention.table if is_own else mention.meaning(near))
                if maker := makers.get(tables):
                    model.after[maker.name] = maker.table_name
                else:
                    others.add(tables)
        return others

    def _tables(self, table: TableName) -> Tables:
        return Tables.on(self._connection, table, self._environment)


def _misfit(model: Model, dialect: str) -> str | None:
    if model.materialize == "merge" and not model.key:
        return f"{model.path}: a merge needs a key, as in tables: {{{model.name}: {{key: [id]}}}}."
    if model.materialize == "view":
        try:
            bind(model.text, {}, dialect)
        except DefinitionError:
            return f"{model.path}: a view cannot have variables, since it outlives the run. Materialize it as a table."
    return None
