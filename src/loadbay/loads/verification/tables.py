"""Verifies one table, and on request mends it and verifies it again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from loadbay.core.types import Column
from loadbay.loads.verification import repair
from loadbay.loads.verification.comparison import Conditions, Shape, compare
from loadbay.loads.verification.copies import ReadAgain, open_copy
from loadbay.loads.verification.sides import Side
from loadbay.loads.verification.tally import Tally, open_tally
from loadbay.loads.verification.verdicts import Verdict
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.target import Target


@dataclass
class Pair:
    """A source's table, in a snapshot that lasts, and its copy."""

    source: Side
    target: Target
    # The target's columns that the source fills.
    columns: Sequence[Column]
    shape: Shape
    _odd: set[str] = field(default_factory=set, init=False)
    _moved: int = field(default=0, init=False)

    def verify(self, verdict: Verdict) -> None:
        with open_tally(self.shape.identity, self.shape.hidden) as tally:
            self._compare(tally, verdict)
        verdict.rows_moved = self.source.rows_moved + self._moved

    def repair(self, verdict: Verdict, seen: Stream, position: dict[str, Any]) -> None:
        """Hold the table's guard from before `seen` and the source's snapshot. `position` is stored with the rows."""
        with open_tally(self.shape.identity, self.shape.hidden) as tally:
            conditions = self._compare(tally, verdict)
            if verdict.status == "different":
                is_few = verdict.missing + verdict.extra + verdict.changed <= repair.MOST_KEYS
                doomed = self._doomed(tally, conditions[1]) if is_few else None
                with self.target.transaction(seen) as tx:
                    if doomed is None:
                        repair.mend_all(tx, self.source, self.shape)
                    else:
                        repair.mend_keys(tx, self.source, self.shape, tally, conditions[0], doomed)
                    tx.advance(position)
                left = Verdict(verdict.table, verdict.target)
                self._compare(tally, left)
                if left.status == "different" and doomed is not None:
                    # The target takes keys for equal that are not, or cannot find a key by its text.
                    with self.target.transaction(Stream(seen.id, seen.version + 1, position)) as tx:
                        repair.mend_all(tx, self.source, self.shape)
                    self._compare(tally, left)
                if left.status == "equal":
                    verdict.status = "repaired"
                else:
                    verdict.message = "It still differs after the repair: the target changes what is written to it."
        verdict.rows_moved = self.source.rows_moved + self._moved

    def _compare(self, tally: Tally, verdict: Verdict) -> Conditions:
        while True:
            tally.clear()
            with open_copy(self.target, self.columns, self._odd) as copy:
                try:
                    return compare(self.source, copy, self.shape, tally, verdict)
                except ReadAgain as error:
                    self._odd.add(error.column)
                finally:
                    self._moved += copy.rows_moved

    def _doomed(self, tally: Tally, condition: str | None) -> list[pa.RecordBatch] | None:
        if self._odd.intersection(self.shape.identity):
            return None
        with open_copy(self.target, self.columns, self._odd) as copy:
            doomed = repair.rows_to_delete(copy, self.shape, tally, condition)
        self._moved += copy.rows_moved
        return doomed
