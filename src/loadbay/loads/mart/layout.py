"""The names of a mart's tables and of what they read. This connects to nothing."""

from loadbay.core.environment import DEFAULT_CONNECTION, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.touches import Tables, Touches
from loadbay.core.uris import parse_data_uri
from loadbay.definitions.mart import MartLoad, Part

FEED = "mart"
# The rows of every dimension for a fact whose key is NULL, and for one whose member has not arrived.
NO_MEMBER, NOT_ARRIVED = 0, -1


def surrogate(name: str) -> str:
    """Name the column of surrogate keys of a dimension, or of a role."""
    return f"{name}_sk"


class Layout:
    def __init__(self, load: MartLoad, environment: Environment) -> None:
        self.load, self._environment = load, environment
        uri = parse_data_uri(load.to)
        self.connection = uri.connection or DEFAULT_CONNECTION
        self.parts: dict[str, Part] = {**load.dimensions, **load.facts}
        self._pattern = parse_table_name(environment.expand(uri.path))

    def table(self, part: str) -> TableName:
        return TableName(self._pattern.schema, self._pattern.name.replace("*", part))

    def source(self, part: str) -> TableName:
        return parse_table_name(self._environment.expand(parse_data_uri(self.parts[part].source).path))

    def dimensions_of(self, part: str) -> list[str]:
        roles = self.load.facts[part].dimensions if part in self.load.facts else {}
        return list(dict.fromkeys(role.dimension or name for name, role in roles.items()))

    def touches(self) -> Touches:
        reads, writes = (frozenset(map(self._tables, map(each, self.parts))) for each in (self.source, self.table))
        return Touches(reads, writes)

    def check(self) -> None:
        connection = self._environment.connection(self.connection)
        if not connection.scheme.startswith(("duckdb", "postgres")):
            raise DefinitionError(f'A mart is built inside DuckDB or PostgreSQL, and "{connection.name}" is neither.')
        writes = self.touches().writes
        for part in self.parts:
            if self._tables(self.source(part)) in writes:
                raise DefinitionError(
                    f'"{part}" reads {self.source(part)}, which this mart writes. '
                    "Give `to` a schema of its own, as in star.*@warehouse."
                )

    def _tables(self, table: TableName) -> Tables:
        return Tables.on(self.connection, table, self._environment)
