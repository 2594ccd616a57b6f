"""The replication slot, by which the server keeps its log until a load has committed it."""

from dataclasses import dataclass

from loadbay.connectors.database import wait_for_lock
from loadbay.connectors.log import LogLost
from loadbay.connectors.postgres.session import Postgres
from loadbay.connectors.source import quoted_text

_STATE = """
    SELECT (confirmed_flush_lsn - '0/0')::bigint, (pg_current_wal_lsn() - restart_lsn)::bigint, active_pid,
           wal_status = 'lost', plugin = 'pgoutput' AND database = current_database()
    FROM pg_replication_slots WHERE slot_name = $1"""
_SERVER = """
    SELECT pg_is_in_recovery(), current_setting('wal_level'), current_setting('max_wal_senders')::int,
           current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
           rolsuper OR rolreplication OR EXISTS (
               SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'USAGE')),
           quote_ident(rolname)
    FROM pg_roles WHERE rolname = current_user"""


@dataclass(frozen=True)
class State:
    confirmed: int
    retained: int | None
    # The server process that reads it.
    reader: int | None
    is_invalidated: bool
    is_suitable: bool


def spelled(position: int) -> str:
    return f"{position >> 32:X}/{position & 0xFFFFFFFF:X}"


def log_end(database: Postgres) -> int:
    return int(database.rows("SELECT pg_current_wal_flush_lsn() - '0/0'")[0][0])


class Slot:
    """One that the user named is read and advanced, but neither made nor dropped."""

    def __init__(self, database: Postgres, name: str, is_own: bool) -> None:
        self._database, self.name, self.is_own = database, name, is_own
        self._subject = f"The replication slot {name} on {database.connection.name}"
        self._creation = f"SELECT pg_create_logical_replication_slot({quoted_text(name)}, 'pgoutput')"
        self._removal = f"SELECT pg_drop_replication_slot({quoted_text(name)})"

    def state(self) -> State | None:
        return next((State(*facts) for facts in self._database.rows(_STATE, self.name)), None)

    def problems(self) -> list[str]:
        is_standby, level, senders, most, slots, may_replicate, user = self._database.rows(_SERVER)[0]
        where, state = self._database.connection.name, None if is_standby else self.state()
        if is_standby:
            return [f"{where} is a standby. Capture changes from its primary."]
        settings = {
            f"has wal_level = {level}": level != "logical" and "wal_level = logical",
            "allows no replication connection": not senders and "max_wal_senders = 10",
            "has no free replication slot": not state and slots >= most and f"max_replication_slots = {most + 10}",
        }
        found = [
            f"{where} {fault}. Run this and restart the server: ALTER SYSTEM SET {fix}"
            for fault, fix in settings.items()
            if fix
        ]
        if not may_replicate:
            found.append(f"The account lacks a right on {where}. Run: ALTER ROLE {user} REPLICATION")
        if state and not state.is_suitable:
            found.append(f'{self._subject} is not one of pgoutput in this database. Name another in "slot".')
        elif not self.is_own and not state:
            found.append(f"{self._subject} does not exist. Run: {self._creation}")
        elif not self.is_own and state and state.is_invalidated:
            found.append(f"{self._subject} was invalidated. Run: {self._removal}; and then: {self._creation}")
        return found

    def create(self) -> None:
        """The server first waits for the transactions that are open."""
        self._database.execute(self._creation)

    def drop(self) -> None:
        if self.is_own and self.free():
            self._database.execute(self._removal)

    def advance(self, position: int) -> None:
        if (state := self.free()) and not state.is_invalidated and state.confirmed < position:
            self._database.execute("SELECT pg_replication_slot_advance($1, $2::pg_lsn)", self.name, spelled(position))

    def free(self) -> State | None:
        """Return its state once nobody reads it. The reader of a run that was killed takes a moment to notice."""

        def attempt() -> str | None:
            state = self.state()
            return f"{self._subject} is being read by server process {state.reader}" if state and state.reader else None

        wait_for_lock(attempt, self._database.connection, self._database.context)
        return self.state()

    def require(self, position: int) -> None:
        """Raise unless it has all that followed a position. The server would start later without a word."""
        if not (state := self.free()):
            raise LogLost(f"{self._subject} was dropped.")
        if state.is_invalidated:
            raise LogLost(f"{self._subject} was invalidated, since it held more log than max_slot_wal_keep_size.")
        if state.confirmed > position:
            raise LogLost(
                f"{self._subject} starts at {spelled(state.confirmed)}, and the copy is at {spelled(position)}. It was "
                "made again after it was dropped or outgrew max_slot_wal_keep_size, or someone else advanced it."
            )
        if (end := log_end(self._database)) < position:
            raise LogLost(
                f"The log of {self._database.connection.name} ends at {spelled(end)}, and the copy is at "
                f"{spelled(position)}: the server was restored or replaced."
            )
