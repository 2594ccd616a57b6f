"""Which column of the target each of a source's names stands for."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Sequence


def column_names(header: Sequence[str], existing: Sequence[str], longest: int) -> list[str]:
    """Return a distinct column for each name: an existing one where it matches, otherwise a name to add.

    The answer depends only on the table, so it stays put when a later file reorders or recases its header.
    """
    wanted = [_cleaned(name) or f"column_{place}" for place, name in enumerate(header, 1)]
    chosen: dict[int, str] = {}
    free = dict.fromkeys(existing)

    def claim(spell: Callable[[str], str], key: Callable[[str], str]) -> None:
        index = {key(name): name for name in reversed(free)}
        for place, name in enumerate(wanted):
            if place not in chosen and (found := index.pop(key(_shortened(spell(name), longest)), None)) is not None:
                chosen[place] = found
                del free[found]

    claim(str, str)
    # A name that clashed with another was stored with a number after it.
    clashing = {fold(name) for name in existing}
    for number in range(2, 2 + len(existing)):
        if not any(f"_{number}" in name for name in free):
            break
        claim(lambda name, number=number: f"{name}_{number}" if fold(name) in clashing else "", str)  # type: ignore[misc]
    claim(str, fold)
    claim(str, lambda name: re.sub(r"[\s_]+", "_", fold(name)))

    taken = {fold(name) for name in existing}
    later = {fold(name) for name in wanted}
    for place, name in enumerate(wanted):
        if place not in chosen:
            chosen[place] = _unused(name, taken, later, longest)
            taken.add(fold(chosen[place]))
    return [chosen[place] for place in range(len(wanted))]


def fold(name: str) -> str:
    return _cleaned(name).lower()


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
