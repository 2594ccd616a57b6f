"""A drop folder: which files wait in it, and the claims and actions that show what became of them."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

from loadbay.connectors import locate
from loadbay.connectors.store import Entry, Store
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.globs import has_wildcard, natural_order, split_root
from loadbay.core.uris import DataUri, is_url, parse_data_uri
from loadbay.definitions.files import FileAction, FilesLoad, Move
from loadbay.loads.files.pattern import Pattern
from loadbay.loads.files.sightings import Sightings

CLAIMED, DONE, FAILED = ".loading", ".done", ".failed"


@dataclass(frozen=True)
class Arrival:
    # Its path below the folder, as it was delivered.
    name: str
    entry: Entry
    is_claimed: bool
    marker: Entry | None = None


@dataclass(frozen=True)
class Listing:
    # In the order of their delivery.
    ready: list[Arrival]
    # For each file whose writer may not be done: the seconds after which to look again.
    unsettled: dict[str, float]
    unmarked: list[str]


class DropFolder:
    def __init__(self, load: FilesLoad, environment: Environment) -> None:
        self._load, self._environment = load, environment
        self.store, self.root, self.pattern = select(load.source, environment)
        self.address = self.store.address(self.root)
        actions = (load.postload_action, load.failed_action)
        # A file that is to stay where it is keeps its name throughout, so the folder may be read-only.
        self.claims = load.preload_action == "rename" and "none" not in actions and self.store.renames
        self._moves = {action.move: self._move_folder(action) for action in actions if isinstance(action, Move)}
        self._description = load.format.descfile and locate(load.format.descfile, environment)[1]
        below = [folder for folder in self._moves.values() if folder.startswith(f"{self.root}/")]
        self._own = tuple(f"{folder[len(self.root) + 1 :]}/" for folder in below)
        self._markers = Pattern("**/" + self._marker_name("*", "*")) if load.marker else None

    def path(self, name: str) -> str:
        """Return what the ledger and messages call a file."""
        return readable(name) if self.address == "." else f"{self.address.rstrip('/')}/{readable(name)}"

    def wants(self, name: str) -> bool:
        if name.endswith((DONE, FAILED)):
            return self._is_marker(name) and not name.startswith(self._own)
        if name.startswith(self._own) or f"{self.root}/{name}" == self._description:
            return False
        return self.pattern.matches(name.removesuffix(CLAIMED)) or self._is_marker(name)

    def listing(self) -> Listing:
        listing = self.glance(frozenset())
        listing.ready.sort(key=lambda file: (not file.is_claimed, file.entry.modified, natural_order(file.name)))
        return listing

    def glance(self, complete: frozenset[str]) -> Listing:
        """List in no order. The writers of the local files with these stamps are known to be done."""
        with self.reachable():
            found = self.store.list(self.root, self.pattern.depth, self.wants)
            entries = {entry.path[len(self.root) + 1 :]: entry for entry in found}
            listing, unproven = Listing([], {}, []), dict[str, Arrival]()
            for stored, entry in entries.items():
                name = stored.removesuffix(CLAIMED)
                if self._is_marker(name):
                    continue
                marker = entries.get(self._marker_of(name)) if self._markers else None
                if self._markers and not marker and name == stored:
                    listing.unmarked.append(name)
                elif entry.stamp in complete:
                    listing.ready.append(Arrival(name, entry, name != stored, marker))
                elif (wait := self.store.unsettled_for(entry, self._settle(is_claimed=name != stored))) is None:
                    unproven[stored] = Arrival(name, entry, name != stored, marker)
                elif wait:
                    listing.unsettled[name] = wait
                else:
                    listing.ready.append(Arrival(name, entry, name != stored, marker))
            if self.store.is_remote:
                self._add_by_sightings(unproven, listing)
        return listing

    def claim(self, file: Arrival) -> Arrival | None:
        """Return the file as it now is, or None if it has changed or gone since it was listed."""
        if file.is_claimed or not self.claims:
            return file
        path = file.entry.path
        if not self.is_unchanged(file) or not self.store.rename(file.entry, path + CLAIMED):
            return None
        entry = self.store.entry(path + CLAIMED)
        if entry and self.store.is_remote and (entry.size, entry.modified) != (file.entry.size, file.entry.modified):
            self.store.rename(entry, path, contested=True)
            return None
        return replace(file, entry=entry, is_claimed=True) if entry else None

    def release(self, file: Arrival) -> None:
        """Give a claimed file its name back, unless a new file has it."""
        now = self.store.entry(file.entry.path) if file.is_claimed else None
        # Renaming a file that is being written would make it look as if it had been moved in complete.
        if now and (now == file.entry or self._load.settle is not None):
            self.store.rename(now, f"{self.root}/{file.name}", contested=True)

    def is_unchanged(self, file: Arrival) -> bool:
        return self.store.entry(file.entry.path) == file.entry

    def is_at_rest(self, file: Arrival) -> bool:
        """A writer may have opened it since it was listed, and have written nothing yet."""
        return not self.store.unsettled_for(file.entry, 0) and self.is_unchanged(file)

    def finish(self, file: Arrival, *, failed: bool, keep: bool = False) -> str:
        """Apply the action to this version of the file, and say what became of it. `keep` forbids deleting it."""
        action = self.action(failed=failed)
        action = "rename" if keep and action == "delete" else action
        if action == "none" or not self.is_unchanged(file):
            self.release(file)
            return ""
        return self._dispose(file.name, file.entry, action, FAILED if failed else DONE)

    def finish_markers(self, files: list[Arrival]) -> None:
        """Take the markers of finished files away, so that none vouches for the next file of that name."""
        markers = {file.marker for file in files if file.marker}
        action = self.action(failed=False)
        if markers and action != "none":
            after = self.listing()
            needed = {self._marker_of(name) for name in (*after.unsettled, *(file.name for file in after.ready))}
            for marker in markers:
                name = marker.path[len(self.root) + 1 :]
                if name not in needed and self.store.entry(marker.path) == marker:
                    self._dispose(name, marker, action, DONE)

    def action(self, *, failed: bool) -> FileAction:
        return self._load.failed_action if failed else self._load.postload_action

    @contextmanager
    def reachable(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise UnavailableError(
                f"The folder {self.address} does not exist. Create it, or mend the load's folder."
            ) from None
        except OSError as error:
            raise UnavailableError(f"The folder {self.address} cannot be read: {error}") from None

    def _add_by_sightings(self, files: dict[str, Arrival], listing: Listing) -> None:
        sightings = Sightings(self._environment.state_dir, f"{self.address} {self._load.source}")
        entries = {stored: file.entry for stored, file in files.items()}
        for stored, wait in sightings.waits(entries, self._settle(is_claimed=False)).items():
            if wait:
                listing.unsettled[files[stored].name] = wait
            else:
                listing.ready.append(files[stored])

    def _dispose(self, name: str, entry: Entry, action: FileAction, suffix: str) -> str:
        if isinstance(action, Move):
            stem, extension = posixpath.splitext(f"{self._moves[action.move]}/{name}")
            self.store.make_folder(posixpath.dirname(stem))
        else:
            stem, extension = f"{self.root}/{name}", suffix
        if (pinned := self.store.pin(entry, f"{self.root}/{name}{CLAIMED}")) is None:
            return ""
        if action == "delete":
            self.store.delete(pinned)
            return "it was deleted"
        names = (f"{stem}.{number}{extension}" if number > 1 else stem + extension for number in count(1))
        now = next(to for to in names if self.store.rename(pinned, to, contested=isinstance(action, Move)))
        return f"it is now {readable(self.store.address(now))}"

    def _move_folder(self, action: Move) -> str:
        uri, source = parse_data_uri(self._environment.expand(action.move)), parse_data_uri(self._load.source)
        if uri.connection is None and not is_url(uri.path) and is_url(self.address):
            # A plain path on a remote store starts at its connection's folder, or else at the drop folder.
            if source.connection is None and not uri.path.startswith("/"):
                return posixpath.normpath(posixpath.join(self.root, uri.path))
            uri = DataUri(uri.path, source.connection)
        store, path = locate(str(uri), self._environment)
        if not self.store.same_place(store):
            raise DefinitionError(
                f"The move folder {store.address(path)} must be on the same storage as {self.address}."
            )
        if path.rstrip("/") == self.root:
            raise DefinitionError(f"The move folder must not be the drop folder itself ({self.address}).")
        return path.rstrip("/")

    def _settle(self, *, is_claimed: bool) -> float | None:
        if self._load.settle is not None:
            return 0 if is_claimed else self._load.settle.total_seconds()
        return 0 if self._markers else None

    def _is_marker(self, name: str) -> bool:
        return self._markers is not None and self._markers.fits(name)

    def _marker_of(self, name: str) -> str:
        folder, file = posixpath.split(name)
        return posixpath.join(folder, self._marker_name(file, posixpath.splitext(file)[0]))

    def _marker_name(self, file: str, stem: str) -> str:
        return (self._load.marker or "").replace("${stem}", stem).replace("${file}", file)


def readable(name: str) -> str:
    """A file's name need not be valid text."""
    return name.encode(errors="backslashreplace").decode()


def select(source: str, environment: Environment) -> tuple[Store, str, Pattern]:
    """Return the store, the folder and the pattern below it. A folder alone means all of its files."""
    store, path = locate(source, environment)
    # The project's own path is no pattern, whatever is in its name.
    own = environment.root.resolve().as_posix() + "/"
    start = own if (path + "/").startswith(own) else ""
    rest = path[len(start) :]
    try:
        is_folder = parse_data_uri(source).path.endswith("/") or (not has_wildcard(rest) and store.is_folder(path))
    except OSError as error:
        raise UnavailableError(f"{store.address(path)} cannot be read: {error}") from None
    root, pattern = split_root(f"{rest.rstrip('/')}/*" if is_folder else rest)
    return store, (start + root).rstrip("/"), Pattern(pattern)
