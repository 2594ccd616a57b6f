"""What a source must be able to do for its changes to be captured. `core/changes.py` says what a position is."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any

from loadbay.connectors.source import SourceTable
from loadbay.core.changes import Flags, Numbers, Piece
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName


class LogLost(DefinitionError):
    """The log no longer reaches back to a position. The message says why, and the load adds the way to reload."""


class ChangeLog(ABC):
    """One load's use of a source's log, as `Source.log` gives it. It raises only `LoadbayError`.

    Only `mark` depends on the source's session being in a snapshot. `read` has a connection of its own, and runs in
    another thread while the source and the other methods are in use.
    """

    @abstractmethod
    def obstacles(self, tables: Sequence[SourceTable]) -> dict[TableName, str]:
        """Say why each table that cannot be captured cannot, as in "it is a view". Its `key` is the one to merge by.

        That key may be the user's own, and serves only if the log tells its old values.
        """

    @abstractmethod
    def problems(self, tables: Sequence[SourceTable]) -> list[str]:
        """Name each setting or privilege that capturing these lacks, with the statement that gives it. Only reads."""

    @abstractmethod
    def prepare(self, tables: Sequence[SourceTable]) -> None:
        """Make or adopt what the source needs to log just these tables from now on. Quick if nothing is to do."""

    @abstractmethod
    def position(self) -> int:
        """Return the log's present end."""

    def epochs(self, tables: Sequence[SourceTable]) -> dict[TableName, str]:
        """Return for each table a text that changes when its rows may have changed without the log saying so."""
        return {}

    def before_copy(self, table: SourceTable) -> int:
        """Wait until a snapshot would have every change to the table that the log lacks, and return the position."""
        return self.position()

    def origin(self, position: int) -> str:
        """Return what tells this log from another that has the same position. It raises `LogLost` if that is gone.

        Keep it with a position: if it differs later, the log was reset or is another server's.
        """
        return ""

    def mark(self, before: int) -> dict[str, Any]:
        """Describe the snapshot that the source is in, as JSON. `before` is the position just before it was taken.

        The log is read again after the mark's "position", so the snapshot has every transaction up to there.
        """
        return {"position": before}

    def copied(self, mark: dict[str, Any], transactions: Numbers, positions: Numbers) -> Flags:
        """Say which changes the snapshot of the mark had for certain. The others are applied over it."""
        return positions <= int(mark["position"])

    @abstractmethod
    def read(self, tables: Sequence[SourceTable], after: int, *, follow: bool) -> Generator[Piece, None, None]:
        """Yield what was committed after a position, up to the end first seen. The last piece has a position.

        Each table's `columns` are all of the source's as they were last described, some perhaps turned to text by
        `as_text`. To `follow` is to go on for ever, with a piece about every 0.2 s even if it is empty.
        It raises `LogLost` before the first piece, and never skips ahead. Close it when done.
        """

    def acknowledge(self, position: int) -> None:
        """Let the source forget the log up to a committed position. Called during a read and after it."""
        return

    def retained(self) -> int | None:
        """Return the bytes of log that the source keeps for this load, if it keeps any."""
        return None

    @property
    def holding(self) -> str | None:
        """What the load holds in the source until `retire`, in words, as in "replication slot loadbay_x"."""
        return None

    def retire(self) -> None:
        """Remove what `prepare` made."""
        return
