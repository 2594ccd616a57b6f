"""What the loads of a project wait for: those they need, and those that write what they read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from loadbay import loads
from loadbay.control.graph import Edges
from loadbay.core.environment import DEFAULT_CONNECTION, REFERENCE, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.touches import Tables, Touches
from loadbay.definitions.records import Load

_ANY = "*"


class Lineage:
    def __init__(self, defined: Mapping[str, Load], environment: Environment) -> None:
        self._loads = defined
        self._touches: dict[str, Touches] = {}
        # What the loads may write that cannot say.
        self._guesses: dict[str, Tables] = {}
        for name, load in defined.items():
            try:
                self._touches[name] = loads.kind_of(load.kind).touches(load, environment)
            except Exception:  # A broken load fails its own step, and holds back only those that may read it.
                self._touches[name] = Touches()
                if guess := _guessed_target(load, environment):
                    self._guesses[name] = guess
        # By database, schema and table, with every pattern under _ANY, so that a plain name is found without a search.
        self._writers: dict[str, dict[str, dict[str, list[tuple[Tables, str]]]]] = defaultdict(dict)
        for name, touches in self._touches.items():
            for tables in touches.writes:
                of_schema = self._writers[tables.database].setdefault(_shelf(tables.schema), {})
                of_schema.setdefault(_shelf(tables.name), []).append((tables, name))

    def edges(self) -> Edges:
        edges = {}
        for name, load in self._loads.items():
            writers = {writer for read in self._touches[name].reads for _, writer in self._writing(read)} - {name}
            needs = {need.load: need.always for need in load.needs if need.load in self._loads}
            edges[name] = dict.fromkeys(sorted(writers), False) | needs
        for broken, guess in self._guesses.items():
            # A guess must not close a cycle, which would stop the whole plan.
            earlier = _upstream(edges, broken)
            for name, touches in self._touches.items():
                if name not in earlier and any(map(guess.overlaps, touches.reads)):
                    edges[name].setdefault(broken, False)
        return edges

    def conflicts(self) -> dict[str, str]:
        """Say, by load, which table it cannot share. Two patterns may never meet, so only plain names count."""
        writers: dict[Tables, list[str]] = defaultdict(list)
        for name, touches in self._touches.items():
            for tables in touches.writes:
                if _ANY not in tables.schema + tables.name:
                    writers[tables].append(name)
        found = {}
        for tables, names in writers.items():
            owner = next((name for name in names if not self._loads[name].shares_tables), None)
            for other in names:
                if owner is not None and other != owner:
                    found[owner] = found[other] = _conflict(owner, other, tables)
        return found

    def _writing(self, tables: Tables) -> Iterator[tuple[Tables, str]]:
        schemas = self._writers[tables.database]
        for schema in schemas if _ANY in tables.schema else (tables.schema, _ANY):
            of_schema = schemas.get(schema, {})
            for table in of_schema if _ANY in tables.name else (tables.name, _ANY):
                yield from (pair for pair in of_schema.get(table, ()) if pair[0].overlaps(tables))


def _shelf(name: str) -> str:
    return _ANY if _ANY in name else name


def _conflict(name: str, other: str, tables: Tables) -> str:
    table = f"{tables.schema}.{tables.name}".lstrip(".")
    return (
        f'The loads "{name}" and "{other}" both write {table}, and one would replace the other\'s rows. '
        "Give each its own table. Only loads of files that append or merge can share one."
    )


def _guessed_target(load: Load, environment: Environment) -> Tables | None:
    """Its `to`, in which a reference may stand for anything, a schema included."""
    with suppress(DefinitionError):
        if to := load.uris().get(("to",)):
            table = parse_table_name(path := REFERENCE.sub(_ANY, to.path))
            schema = table.schema or (None if path == to.path else _ANY)
            return Tables.on(to.connection or DEFAULT_CONNECTION, TableName(schema, table.name), environment)
    return None


def _upstream(edges: Edges, name: str) -> set[str]:
    found, left = {name}, [name]
    while left:
        left += (new := edges[left.pop()].keys() - found)
        found |= new
    return found
