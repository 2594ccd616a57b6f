"""Dependency graphs, of loads or of one load's steps. Everything here is pure."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from loadbay.core.errors import DefinitionError

# By name: what it waits for, and for each whether it runs even after that one has failed.
Edges = Mapping[str, Mapping[str, bool]]


def narrowed(edges: Edges, chosen: Collection[str]) -> dict[str, dict[str, bool]]:
    """Return the graph of the chosen, in dependency order. One still waits for another through those left out."""
    reached = {name: edges[name] for name in chosen}
    unvisited = list(reached)
    while unvisited:
        for needed in edges[unvisited.pop()]:
            if needed not in reached:
                reached[needed] = edges[needed]
                unvisited.append(needed)
    nearest: dict[str, dict[str, bool]] = {}
    for name in _in_order(reached):
        found = nearest[name] = {}
        for needed, always in edges[name].items():
            for origin, is_always in ({needed: False} if needed in chosen else nearest[needed]).items():
                # A failure gets through if some path to it has no `always`.
                found[origin] = found.get(origin, True) and (always or is_always)
    return {name: found for name, found in nearest.items() if name in chosen}


def _in_order(edges: Edges) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(edges, ()))
    for name, needs in edges.items():
        sorter.add(name, *needs)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        raise DefinitionError(
            f"These wait for each other in a cycle, so none can start: {' -> '.join(error.args[1])}. "
            "Each one needs the one before it, or reads a table that it writes. Remove one of the links."
        ) from None


@dataclass
class Freed:
    """What an ending has settled."""

    ready: list[str] = field(default_factory=list)
    # Each with the failure that it goes back to.
    disabled: dict[str, str] = field(default_factory=dict)


class Frontier:
    """Which parts of a graph may start, as others end."""

    def __init__(self, edges: Edges) -> None:
        self.first = [name for name, needs in edges.items() if not needs]
        self.left = len(edges)
        self._awaited = {name: len(needs) for name, needs in edges.items()}
        self._blocked_by: dict[str, str] = {}
        self._followers: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        for name, needs in edges.items():
            for needed, always in needs.items():
                self._followers[needed].append((name, always))

    def end(self, name: str, failure: str | None) -> Freed:
        """One is disabled only when all before it have ended, so that what always follows it comes after them too."""
        freed, ended = Freed(), [(name, failure)]
        while ended:
            name, failure = ended.pop()
            self.left -= 1
            for follower, always in self._followers.pop(name, ()):
                if failure is not None and not always:
                    self._blocked_by.setdefault(follower, failure)
                self._awaited[follower] -= 1
                if self._awaited[follower]:
                    continue
                if cause := self._blocked_by.get(follower):
                    freed.disabled[follower] = cause
                    ended.append((follower, cause))
                else:
                    freed.ready.append(follower)
        return freed
