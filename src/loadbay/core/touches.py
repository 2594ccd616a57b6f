"""The tables that a load reads and writes, from which a plan takes its order."""

from dataclasses import dataclass, field
from functools import lru_cache

from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName


@dataclass(frozen=True)
class Tables:
    """One table, or all that a pattern with `*` matches. Names are in lower case."""

    # The connection's URL as written, so that two names for one database agree. It is never shown.
    database: str = field(repr=False)
    # "" is the default schema.
    schema: str
    name: str
    # With its capitals.
    spelled: TableName | None = field(default=None, compare=False)

    @classmethod
    def on(cls, connection: str, table: TableName, environment: Environment) -> "Tables":
        """This connects to nothing."""
        try:
            database = environment.connection(connection).url
        except DefinitionError:  # The load's own step reports it.
            database = connection
        schema = (table.schema or "").lower()
        default = "public" if database.startswith("postgres") else "main"
        return cls(database, "" if schema == default else schema, table.name.lower(), table)

    def overlaps(self, other: "Tables") -> bool:
        return (
            self.database == other.database
            and patterns_meet(self.schema, other.schema)
            and patterns_meet(self.name, other.name)
        )


@dataclass(frozen=True)
class Touches:
    reads: frozenset[Tables] = frozenset()
    writes: frozenset[Tables] = frozenset()


@lru_cache(maxsize=4096)
def patterns_meet(first: str, second: str) -> bool:
    """Whether some name matches both patterns."""
    if "*" not in first and "*" not in second:
        return first == second
    if not first or not second:
        return not (first + second).strip("*")
    if "*" in (first[0], second[0]):
        return patterns_meet(first[1:], second) or patterns_meet(first, second[1:])
    return first[0] == second[0] and patterns_meet(first[1:], second[1:])
