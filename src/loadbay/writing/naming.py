"""Which column of the target each of a source's names stands for."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence


def column_names(
    header: Sequence[str], existing: Sequence[str], longest: int, origins: Mapping[str, str] | None = None
) -> list[str]:
    """Return a distinct column for each name: an existing one where it matches, otherwise a name to add.

    The answer depends only on the table and its `origins`, so it stays put when a later file reorders or recases
    its header.
    """
    wanted, origins = _wanted(header), origins or {}
    chosen: dict[int, str] = {}
    free = dict.fromkeys(existing)

    def claim(key: Callable[[str], str], labels: Mapping[str, str], suffix: str = "") -> None:
        index = defaultdict(list)
        for name in free:
            if not (suffix and name in origins):
                index[key(_shortened(labels.get(name, name), longest))].append(name)
        for place, name in enumerate(wanted):
            if place in chosen or (suffix and fold(name) not in repeated):
                continue
            if found := index.get(key(_shortened(name + suffix, longest))):
                chosen[place] = found.pop(0)
                del free[chosen[place]]

    for key in (str, fold, lambda name: re.sub(r"[\s_]+", "_", fold(name))):
        claim(key, origins)
    claim(fold, {})
    # In a table made by others, a name that is given twice may have a numbered column waiting.
    repeated = {fold(wanted[place]) for place in chosen}
    for number in range(2, 2 + len(wanted) - len(chosen)):
        if free and any(place not in chosen and fold(name) in repeated for place, name in enumerate(wanted)):
            claim(fold, {}, f"_{number}")

    taken = {fold(name) for name in existing}
    later = {fold(name) for name in wanted}
    for place, name in enumerate(wanted):
        if place not in chosen:
            chosen[place] = _unused(name, taken, later, longest)
            taken.add(fold(chosen[place]))
    # Equal names can only be told apart by their order, so they take their columns in the table's.
    order = {name: at for at, name in enumerate(dict.fromkeys([*existing, *chosen.values()]))}
    columns = defaultdict(list)
    for place in sorted(chosen, key=lambda place: order[chosen[place]]):
        columns[wanted[place]].append(chosen[place])
    return [columns[name].pop(0) for name in wanted]


def fold(name: str) -> str:
    return _cleaned(name).lower()


def new_origins(header: Sequence[str], names: Sequence[str], existing: Sequence[str]) -> dict[str, str]:
    """Return the header behind each new column whose name does not tell: `a_2` may be itself, or a second `a`."""
    pairs = zip(names, _wanted(header), strict=True)
    return {name: own for name, own in pairs if (name != own or re.search(r"_\d+$", name)) and name not in existing}


def _wanted(header: Sequence[str]) -> list[str]:
    return [_cleaned(name) or f"column_{place}" for place, name in enumerate(header, 1)]


def _cleaned(name: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"[\x00-\x1f]+", " ", name.replace("\ufeff", "")).strip())


def _unused(name: str, taken: set[str], header: set[str], longest: int) -> str:
    candidate, number = _shortened(name, longest), 1
    while fold(candidate) in taken or (number > 1 and fold(candidate) in header):
        number += 1
        candidate = _shortened(f"{name}_{number}", longest)
    return candidate


def _shortened(name: str, longest: int) -> str:
    """A name that is too long keeps its start, and a digest of the whole tells it from others."""
    if len(name.encode()) <= longest:
        return name
    digest = hashlib.sha256(fold(name).encode()).hexdigest()[:8]
    return f"{name.encode()[: longest - 9].decode(errors='ignore')}_{digest}"
