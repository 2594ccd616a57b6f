"""Which column of the target each of a source's names stands for."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence


def column_names(header: Sequence[str], existing: Sequence[str], longest: int) -> list[str]:
    """Return a distinct column for each name: an existing one where it matches, otherwise a name to add.

    The answer depends only on the table, so it stays put when a later file reorders or recases its header.
    """
    wanted = [_cleaned(name) or f"column_{place}" for place, name in enumerate(header, 1)]
    chosen: dict[int, str] = {}
    free = {name: at for at, name in enumerate(existing)}
    places = {fold(name): at for name, at in free.items()}

    def claim(key: Callable[[str], str], suffix: str = "") -> None:
        index = {key(name): name for name in reversed(free)}
        for place, name in enumerate(wanted):
            found = None if place in chosen else index.get(key(_shortened(name + suffix, longest)))
            # A numbered column was added after the one that it clashed with.
            after = places.get(fold(_shortened(name, longest)), len(existing)) if suffix else -1
            if found is not None and free.get(found, -1) > after:
                chosen[place] = found
                del free[found]

    claim(str)
    # A name that clashed with another was stored with a number after it.
    for number in range(2, 2 + len(existing)):
        if free and len(chosen) < len(wanted) and any(_may_end_with(name, number, longest) for name in free):
            claim(str, f"_{number}")
    claim(fold)
    claim(lambda name: re.sub(r"[\s_]+", "_", fold(name)))

    taken = set(places)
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


def _may_end_with(name: str, number: int, longest: int) -> bool:
    """A shortened name, which may have lost part of a character, does not show how it ended."""
    return name.endswith(f"_{number}") or len(name.encode()) > longest - 4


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
