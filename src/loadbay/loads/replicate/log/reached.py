"""How far one table of a lake has come in a log.

A lake commits table by table and the load's progress last, so after a kill a table may be ahead of that progress.
The log is then read again, and each table passes over what it has.
"""

from dataclasses import dataclass

from loadbay.loads.replicate.log.capture import Mark
from loadbay.writing.target import Transaction

_KEY = "reached"


@dataclass(frozen=True)
class Reached:
    position: int = 0
    # The next number in the change tables.
    sequence: int = 0
    # The id of the copy whose marker a change table has last been given.
    marked: str | None = None

    def note(self, part: Transaction, mark: Mark) -> None:
        part.advance(part.position | {_KEY: vars(self) | {"marks": [mark["id"], mark["replaces"]]}})


def reached_by(part: Transaction | None, mark: Mark, *, is_stored: bool) -> Reached:
    """A position counts for the copy that it was noted under. A change table's also for one that goes on from that."""
    if not part or not (noted := part.position.get(_KEY)):
        return Reached()
    goes_on = is_stored and mark["goes_on"] and mark["replaces"] and mark["replaces"] in noted["marks"]
    counts = goes_on or mark["id"] == noted["marks"][0]
    return Reached(noted["position"] if counts else 0, noted["sequence"], noted["marked"])
