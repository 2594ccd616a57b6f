"""The line for each connection that has `max_connections`, across all processes of the project."""

from collections.abc import Collection

from loadbay.catalog.database import Database


class Tickets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def draw(self, execution_id: int, connections: Collection[str]) -> dict[str, int]:
        """All at once, so that every line has the steps in one order and none can wait for another in a circle."""
        sql = "INSERT INTO connection_ticket (connection, execution_id) VALUES (?, ?) RETURNING id"
        with self._database.transaction():
            return {name: self._database.rows(sql, name, execution_id)[0]["id"] for name in connections}

    def ahead(self, connection: str, ticket: int) -> list[int]:
        """The execution of each earlier ticket."""
        sql = "SELECT execution_id FROM connection_ticket WHERE connection = ? AND id < ?"
        return [row["execution_id"] for row in self._database.rows(sql, connection, ticket)]

    def give_back(self, execution_id: int, tickets: Collection[int]) -> None:
        sql = "DELETE FROM connection_ticket WHERE execution_id = ? AND id = ?"
        self._database.change_many(sql, [(execution_id, ticket) for ticket in tickets])
