"""Finds where two tables differ by checksums of ever smaller ranges, without reading a row.

Each row has a place: its key if that starts with an integer, and else a hash of its key, so that no collation counts.
A bucket is the places that give one number when divided by a width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from loadbay.connectors.canonical import Canonical, family_of
from loadbay.loads.verification.sides import Side

# Each round splits a bucket into so many. It ends when they are as small on average, or too many to name in SQL.
_FAN, _MOST_BUCKETS, _MOST_RANGES = 32, 4096, 64
_NUMBERS = {"integer", "decimal"}
# A count and a sum of digests for each bucket. The bucket None has the rows whose key is NULL.
_Sums = dict[int | None, tuple[int, int]]


@dataclass(frozen=True)
class Narrowed:
    """Each pair is the source's and the target's."""

    totals: tuple[int, int]
    # Outside these conditions the tables are equal. None stands for all rows.
    conditions: tuple[str | None, str | None]
    # The rows that meet them.
    counts: tuple[int, int]


def summable(source: Side, target: Side, names: Sequence[str]) -> list[str]:
    """Return the columns that both engines can sum in the same way."""
    if source.source.canonical is None or target.source.canonical is None:
        return []
    both = (name for name in names if name in source.plain and name in target.plain)
    found = ((name, family_of(source.plain[name]), family_of(target.plain[name])) for name in both)
    return [name for name, one, other in found if one and (one == other or {one, other} == _NUMBERS)]


def narrow(source: Side, target: Side, names: Sequence[str], key: Sequence[str]) -> Narrowed:
    """Compare columns that are `summable`. The key is some of them."""
    by_value = all(family_of(side.plain[key[0]]) == "integer" for side in (source, target))
    first, second = (_Summer(side, names, key, by_value) for side in (source, target))
    (sums, reach), (other_sums, other_reach) = first.whole(), second.whole()
    totals = (sums[0], other_sums[0])
    found = Narrowed(totals, (None, None), (0, 0) if sums == other_sums else totals)
    width, buckets = 1, list[int | None]([0])
    while width * _FAN <= max(reach, other_reach):
        width *= _FAN
    while width and min(found.counts) and max(found.counts) > len(buckets) * _FAN:
        one, other = first.by_bucket(width, found.conditions[0]), second.by_bucket(width, found.conditions[1])
        buckets = [bucket for bucket in one.keys() | other.keys() if one.get(bucket) != other.get(bucket)]
        if (
            not 0 < len(buckets) <= _MOST_BUCKETS
            or (_count(one, list(one)), _count(other, list(other))) != found.counts
        ):
            break
        conditions = (first.within(width, buckets), second.within(width, buckets))
        found = Narrowed(totals, conditions, (_count(one, buckets), _count(other, buckets)))
        width //= _FAN
    return found


def bounds(bucket: int, width: int) -> tuple[int, int]:
    """Return a bucket's first and last place. SQL divides towards zero, so bucket 0 reaches both ways."""
    return bucket * width - (width - 1) * (bucket <= 0), bucket * width + (width - 1) * (bucket >= 0)


def _count(sums: _Sums, buckets: Sequence[int | None]) -> int:
    return sum(sums[bucket][0] for bucket in buckets if bucket in sums)


class _Summer:
    def __init__(self, side: Side, names: Sequence[str], key: Sequence[str], by_value: bool) -> None:
        assert side.source.canonical is not None
        self._side, self._by_value = side, by_value
        self._sql: Canonical = side.source.canonical
        self._sums = f"count(*), {self._sql.total(self._digest(names))}"
        self._place = side.column(key[0]) if by_value else self._digest(key)

    def whole(self) -> tuple[tuple[int, int], int]:
        """Return the count and sum of all rows, and how far from 0 the places reach."""
        ends = f"min({self._place}), max({self._place})" if self._by_value else f"0, {2**60 - 1}"
        count, total, low, high = self._side.select(f"{self._sums}, {ends}")[0]
        reach = max(abs(low), abs(high)) if isinstance(low, int) and isinstance(high, int) else 0
        return (count, int(total or 0)), min(reach, 2**63 - 1)

    def by_bucket(self, width: int, condition: str | None) -> _Sums:
        rows = self._side.select(f"{self._bucket(width)}, {self._sums}", condition, "GROUP BY 1")
        return {None if bucket is None else int(bucket): (count, int(total)) for bucket, count, total in rows}

    def within(self, width: int, buckets: Sequence[int | None]) -> str:
        place, numbers = self._place, sorted(bucket for bucket in buckets if bucket is not None)
        if self._by_value and len(numbers) <= _MOST_RANGES:  # An index serves these.
            parts = [f"{place} BETWEEN {low} AND {high}" for low, high in (bounds(each, width) for each in numbers)]
        else:
            parts = [f"{self._bucket(width)} IN ({', '.join(map(str, numbers))})"]
        return " OR ".join(parts + [f"{place} IS NULL"] * (None in buckets))

    def _bucket(self, width: int) -> str:
        return f"({self._place} {self._sql.divide} {width})"

    def _digest(self, names: Sequence[str]) -> str:
        families = ((self._side.column(name), family_of(self._side.plain[name])) for name in names)
        return self._sql.digest([(column, family) for column, family in families if family])
