"""Compares two tables. Checksums only rule rows out: what is called different has been read from both sides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from loadbay.loads.verification import ranges
from loadbay.loads.verification.sides import Side
from loadbay.loads.verification.tally import SOURCE, TARGET, Tally
from loadbay.loads.verification.verdicts import Verdict

Conditions = tuple[str | None, str | None]
_ALL: Conditions = (None, None)


@dataclass(frozen=True)
class Shape:
    """What is compared, by the names in the target."""

    names: Sequence[str]
    key: Sequence[str]
    # The columns whose values are never shown.
    hidden: Collection[str] = ()

    @property
    def identity(self) -> Sequence[str]:
        """Without a key, a row is known by all its values."""
        return self.key or self.names


def compare(source: Side, target: Side, shape: Shape, tally: Tally, verdict: Verdict) -> Conditions:
    """Fill in the verdict and the tally, and return conditions on each side that hold all the differences."""
    conditions = _compare_in_parts(source, target, shape, tally, verdict)
    if conditions is None:
        tally.clear()
        verdict.source_rows, verdict.target_rows = _read(source, target, shape.names, _ALL, tally, 0)
        verdict.columns_read = list(shape.names)
    counts, verdict.differences = tally.judge()
    verdict.missing, verdict.extra, verdict.changed = counts["missing"], counts["extra"], counts["changed"]
    verdict.status = "different" if any(counts.values()) else "equal"
    return conditions or _ALL


def _compare_in_parts(source: Side, target: Side, shape: Shape, tally: Tally, verdict: Verdict) -> Conditions | None:
    """Sum the columns that can be summed, and read the others beside the key. None if that would prove nothing."""
    summed, key = ranges.summable(source, target, shape.names), shape.identity
    if not set(key) <= set(summed):
        return None
    verdict.columns_read = [name for name in shape.names if name not in summed]
    conditions = None
    if verdict.columns_read:
        _read(source, target, [*key, *verdict.columns_read], _ALL, tally, 1)
        # Two rows with one key could have swapped parts.
        if tally.repeats_a_key():
            return None
        conditions = _ALL if any(tally.judge()[0].values()) else None
    found = ranges.narrow(source, target, summed, key)
    verdict.source_rows, verdict.target_rows = found.totals
    # The counts disagree if a key is not of its column's type, which SQLite allows.
    if any(found.counts) and _read(source, target, summed, found.conditions, tally, 0) != found.counts:
        return None
    return conditions or found.conditions


def _read(
    source: Side, target: Side, names: Sequence[str], conditions: Conditions, tally: Tally, part: int
) -> tuple[int, int]:
    return (
        tally.add(source.read(names, conditions[0]), SOURCE, part),
        tally.add(target.read(names, conditions[1]), TARGET, part),
    )
