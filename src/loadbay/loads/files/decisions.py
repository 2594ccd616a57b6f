"""Decides which files go together, which are new, and which must wait. Nothing here touches a folder or a table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from loadbay.loads.files.folder import Arrival, Listing
from loadbay.loads.files.ledger import Line

# One commit takes at most so much, so that a long backlog makes progress that a kill does not undo.
_COMMIT_FILES, _COMMIT_BYTES = 2000, 4 << 30


def rounds(listing: Listing, *, is_whole: bool) -> list[list[Arrival]]:
    """Group the ready files into commits."""
    if is_whole and (listing.unsettled or listing.unmarked):
        return []
    ready = listing.ready
    # A claim that was left behind has the name that a new file's claim needs, so it goes first.
    claimed = sum(file.is_claimed for file in ready) if len({file.name for file in ready}) < len(ready) else 0
    groups = [files for files in (ready[:claimed], ready[claimed:]) if files]
    return groups if is_whole else [part for files in groups for part in _bounded(files)]


def pending_line(file: Arrival, earlier: Sequence[Line], *, claims: bool, retries_failed: bool) -> Line | None:
    """Return the line of this very file, if it was dealt with and only its action can be left."""
    # An undo does not make a file that stayed in its place new.
    earlier = [line for line in earlier if line.outcome != "undone"]
    # Where files are claimed, one without a claim is a new delivery, however like the last it looks.
    if not earlier or earlier[-1].stamp != file.entry.stamp or (claims and not file.is_claimed):
        return None
    return None if retries_failed and earlier[-1].outcome == "failed" else earlier[-1]


def is_duplicate(digest: str, earlier: Sequence[Line], *, only_latest: bool) -> bool:
    """Whether a file's rows are in the table already. Where a delivery overwrites the last, only that one counts."""
    digests = [line.digest for line in standing(earlier, with_duplicates=True)]
    return digest in (digests[-1:] if only_latest else digests)


def standing(lines: Sequence[Line], *, with_duplicates: bool = False) -> list[Line]:
    """Return those of one path's lines that were loaded and not undone. An undo is of the latest such."""
    found: list[Line] = []
    for line in lines:
        if line.outcome == "undone":
            # Its duplicates came after it, and go with it.
            last = max((place for place, other in enumerate(found) if other.outcome == "loaded"), default=0)
            found[last:] = [other for other in found[last:] if other.digest != line.digest]
        elif line.outcome == "loaded" or (with_duplicates and line.outcome == "duplicate"):
            found.append(line)
    return found


def with_held(position: dict[str, Any], folder: str, waiting: list[Arrival], failed: list[str]) -> dict[str, Any]:
    """Return the position, noting the good files of a replace that failed."""
    held = {other: files for other, files in position.get("held", {}).items() if other != folder}
    if waiting:
        held[folder] = {"files": [_mark(file) for file in waiting], "failed": failed}
    return position | {"held": held}


def awaited(position: dict[str, Any], folder: str, files: Sequence[Arrival]) -> list[str]:
    """Return the failed files that these wait for.

    They wait for those names, or for just as many others. More others are the next delivery, which must not join them.
    """
    held = position.get("held", {}).get(folder, {"files": [], "failed": []})
    marks = set(held["files"])
    waiting = sum(_mark(file) in marks for file in files)
    is_mended = len(files) - waiting == len(held["failed"]) or {file.name for file in files} >= set(held["failed"])
    return held["failed"] if waiting and not is_mended else []


def companions(new: Sequence[Arrival], left: Mapping[Arrival, Line], rewritten: Sequence[Line]) -> list[Arrival]:
    """Return the files that were left in place and must stay in a table that `new` replaces.

    `rewritten` are the last loads under the new files' names. Only new versions of a delivery's files amend it.
    """
    version = max((line.version for line in (*left.values(), *rewritten) if line.outcome == "loaded"), default=0)
    is_amended = sum(line.version == version for line in rewritten) == len(new)
    return [file for file, line in left.items() if is_amended and (line.version, line.outcome) == (version, "loaded")]


def _bounded(files: list[Arrival]) -> Iterator[list[Arrival]]:
    start, size = 0, 0
    for place, file in enumerate(files):
        size += file.entry.size
        if place > start and (place - start >= _COMMIT_FILES or size > _COMMIT_BYTES):
            yield files[start:place]
            start, size = place, file.entry.size
    yield files[start:]


def _mark(file: Arrival) -> str:
    """Tells a waiting file from a new version of it. Its stamp would not outlast the release of its claim."""
    return f"{file.name}:{file.entry.size}:{file.entry.modified}"
