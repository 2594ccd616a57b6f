"""One pass over a drop folder: claim, load and commit, then act on the files.

A kill at any point is safe. Claims are only advice, the ledger commits with the rows, and actions can be repeated.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from loadbay.connectors import open_database
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.steps import StepContext, StepResult
from loadbay.definitions.files import FilesLoad
from loadbay.loads.files.conversion import Tally
from loadbay.loads.files.delivery import Delivery
from loadbay.loads.files.feed import Input
from loadbay.loads.files.folder import Arrival, DropFolder, Listing
from loadbay.loads.files.ledger import FEED, Ledger, Line, digest_of, is_duplicate
from loadbay.loads.files.settings import Settings, settings_of
from loadbay.writing.bookkeeping import LostSwap, Stream
from loadbay.writing.target import Target, Transaction

# One commit takes at most so much, so that a long backlog makes progress that a kill does not undo.
_COMMIT_FILES, _COMMIT_BYTES = 2000, 4 << 30
_SHOWN_ERRORS = 5


class _Changed(Exception):
    """A file was written to while it was read."""


@dataclass(frozen=True, eq=False)
class _Taken:
    file: Arrival
    input: Input
    digest: str
    is_duplicate: bool


@contextmanager
def intake_of(load: FilesLoad, context: StepContext, *, full: bool, create: bool = True) -> Iterator["Intake"]:
    settings, folder = settings_of(load, context.environment), DropFolder(load, context.environment)
    if full and settings.mode != "merge" and not load.partition:
        settings = replace(settings, mode="replace", is_whole=True)
    with open_database(settings.connection, context, create=create) as database:
        yield Intake(folder, Target(database, settings.table, FEED), settings, full=full)


class Intake:
    def __init__(self, folder: DropFolder, target: Target, settings: Settings, *, full: bool) -> None:
        self._folder, self._target, self._settings, self._full = folder, target, settings, full
        self._context = target.database.context
        self._result = StepResult()
        self._errors: list[str] = []
        self._outcomes = {"loaded": 0, "duplicate": 0, "failed": 0}

    def run(self) -> StepResult:
        with self._target.database.guard(self._target.table):
            listing = self._folder.listing()
            for name in (*listing.unsettled, *listing.unmarked):
                reason = "is still being written" if name in listing.unsettled else "has no marker yet"
                self._context.log("info", f"{self._folder.path(name)} {reason}, and waits.")
            if self._full:
                self._check_nothing_is_archived(listing)
            for files in self._rounds(listing):
                while files:
                    try:
                        self._take_in(files)
                        break
                    except (_Changed, LostSwap):
                        names = {file.name for file in files}
                        files = self._ready_again(names)
        return self._summary()

    def explain(self) -> dict[str, Any]:
        """Say which files a pass would take. This changes nothing."""
        listing, path = self._folder.listing(), self._folder.path
        if self._full:
            self._check_nothing_is_archived(listing)
        history = self._history(self._stream(), listing.ready)
        new = [file for file in listing.ready if self._past_outcome(file, history.get(path(file.name))) is None]
        return {
            "to": f"{self._settings.table}@{self._settings.connection.name}",
            "mode": self._settings.mode,
            "files": [path(file.name) for file in new],
            "waiting": [path(name) for name in (*listing.unsettled, *listing.unmarked)],
        }

    def _rounds(self, listing: Listing) -> Iterator[list[Arrival]]:
        if self._settings.is_whole and (listing.unsettled or listing.unmarked):
            return
        # A claim that was left behind has the name that a new file's claim needs, so it goes first.
        names = [file.name for file in listing.ready]
        claimed = sum(file.is_claimed for file in listing.ready) if len(set(names)) < len(names) else 0
        for files in (listing.ready[:claimed], listing.ready[claimed:]):
            start, size = 0, 0
            for place, file in enumerate(files):
                size += file.entry.size
                if not self._settings.is_whole and (place - start >= _COMMIT_FILES or size > _COMMIT_BYTES):
                    yield files[start:place]
                    start, size = place, file.entry.size
            yield files[start:]

    def _ready_again(self, names: set[str]) -> list[Arrival]:
        self._context.wait(0.1)
        listing = self._folder.listing()
        again = next((files for files in self._rounds(listing) if files), [])
        return again if self._settings.is_whole else [file for file in again if file.name in names]

    def _take_in(self, files: list[Arrival]) -> None:
        stream = self._stream()
        history = self._history(stream, files)
        past = {file: self._past_outcome(file, history.get(self._folder.path(file.name))) for file in files}
        self._finish([(file, "" if outcome == "failed" else None) for file, outcome in past.items() if outcome])
        new = [file for file in files if past[file] is None]
        if not new or self._is_held(stream, new):
            return
        claimed: list[Arrival] = []
        try:
            with tempfile.TemporaryDirectory(prefix="loadbay-") as scratch:
                taken = self._take(new, claimed, history, stream, Path(scratch))
                finished = self._deliver(taken, stream) if taken else []
        except BaseException:
            self._release(claimed)
            raise
        self._finish(finished)
        done = {file for file, _ in finished}
        self._release([file for file in claimed if file not in done])

    def _take(
        self,
        files: list[Arrival],
        claimed: list[Arrival],
        history: dict[str, list[Line]],
        stream: Stream,
        scratch: Path,
    ) -> list[_Taken]:
        """Claim the files, adding each to `claimed`, and see which are duplicates."""
        folder, taken = self._folder, []
        overwrites, since = self._settings.mode != "append", stream.position.get("undone", 0)
        for listed in files:
            path = folder.path(listed.name)
            try:
                if (file := folder.claim(listed)) is None:
                    raise FileNotFoundError
                claimed.append(file)
                crash_point("after_claim")
                local = folder.store.fetch(file.entry, scratch)
                digest = digest_of(local)
            except FileNotFoundError:
                if self._settings.is_whole:
                    raise _Changed from None
                continue
            except OSError as error:
                self._complain(f"{path} cannot be taken, and stays: {error}")
                if self._settings.is_whole:
                    return []
                continue
            # What an undone delivery had overwritten may be sent again.
            earlier = [line for line in history.get(path, ()) if not overwrites or line.version > since]
            name = file.name.encode(errors="backslashreplace").decode()
            input = Input(path, name, local, file.entry.size, folder.pattern.captured(name))
            taken.append(_Taken(file, input, digest, is_duplicate(digest, earlier, only_latest=overwrites)))
            self._context.check_canceled()
        if self._settings.is_whole and not all(each.is_duplicate for each in taken):
            # The table is to hold all of the delivery, its unchanged files too.
            return [replace(each, is_duplicate=False) for each in taken]
        return taken

    def _deliver(self, taken: list[_Taken], stream: Stream) -> list[tuple[Arrival, str | None]]:
        """Return each file that is finished, with its error if it failed."""
        inputs = [each.input for each in taken if not each.is_duplicate]
        delivery = Delivery(self._target, stream, self._settings, self._folder.pattern.captures, inputs)
        ledger, lines = Ledger(self._target, stream), dict[_Taken, Line]()
        twins = ledger.paths_by_digest({each.digest for each in taken})

        def record(transaction: Transaction) -> None:
            if not all(self._folder.is_unchanged(each.file) for each in taken):
                raise _Changed
            lines.clear()
            for place, each in enumerate(taken):
                if each.is_duplicate or each.input in delivery.tallies:
                    tally = delivery.tallies.get(each.input, Tally())
                    lines[each] = _line(stream.version + 1, place, each, tally, delivery.time.isoformat())
            if stream.position.get("is_void"):
                ledger.clear()
            ledger.add(list(lines.values()))
            waiting = [_mark(each.file) for each in taken if each not in lines]
            held = {"files": waiting, "failed": [file.name for file in delivery.failed]} if waiting else None
            position = {name: value for name, value in transaction.position.items() if name != "is_void"}
            others = {folder: own for folder, own in position.get("held", {}).items() if folder != self._folder.address}
            transaction.advance(position | {"held": others | ({self._folder.address: held} if held else {})})

        try:
            self._result.add(delivery.commit(record))
        except OSError as error:
            if not all(self._folder.is_unchanged(each.file) for each in taken):
                raise _Changed from None
            raise UnavailableError(f"The files of {self._folder.address} cannot be read: {error}") from error
        for line in lines.values():
            self._outcomes[line.outcome] += 1
            twin = twins.setdefault(line.digest, line.path) if line.outcome == "loaded" and line.loaded else line.path
            self._log_outcome(line, twin, is_one_of_few=len(lines) <= 20)
        return [(each.file, line.error) for each, line in lines.items()]

    def _log_outcome(self, line: Line, twin: str, *, is_one_of_few: bool) -> None:
        if line.outcome == "duplicate":
            self._context.log("info", f"{line.path} was loaded before with the same content, and is skipped.")
        elif twin != line.path:
            self._context.log("info", f"{line.path} has the same content as {twin}. It is loaded as a new delivery.")
        if line.outcome == "loaded" and line.rejected:
            self._context.log("warning", f"{line.path}: {line.loaded} rows loaded, {line.rejected} rejected.")
        elif line.outcome == "loaded" and is_one_of_few:
            self._context.log("info", f"{line.path}: {line.loaded} rows loaded.")

    def _finish(self, files: Sequence[tuple[Arrival, str | None]]) -> None:
        """Act on files, each with its error if it failed: an empty one if that was reported before."""
        for file, error in files:
            path, fate = self._folder.path(file.name), ""
            try:
                now = self._folder.finish(file, failed=error is not None)
                is_deleted = self._folder.action(failed=True) == "delete"
                fate = (
                    f"; it is now {self._folder.store.address(now)}"
                    if now and error
                    else "; it was deleted" * is_deleted
                )
            except FileNotFoundError:
                pass  # Someone has taken it away since.
            except OSError as problem:
                self._complain(f"{path} is recorded and will not load again, but cannot be put away: {problem}")
                self._result.is_unfinished = True
            if error:
                others = " The table is unchanged, and the other files wait for it." * self._is_waited_for()
                self._complain(f"{error}\nNothing from this file was loaded{fate}.{others}")
            crash_point("after_file_action")
        with self._folder.reachable():
            self._folder.finish_markers([file for file, _ in files])

    def _is_waited_for(self) -> bool:
        return self._settings.is_whole and self._folder.address in self._target.stream().position.get("held", {})

    def _release(self, files: list[Arrival]) -> None:
        for file in files:
            with suppress(OSError):  # A claim that stays is picked up by the next pass.
                self._folder.release(file)

    def _stream(self) -> Stream:
        """The ledger of a table that was dropped is void: its rows are gone."""
        stream = self._target.stream()
        if stream.position.get("is_filled") and not self._target.database.columns(self._target.table):
            return replace(stream, position={"is_void": True})
        return stream

    def _history(self, stream: Stream, files: Sequence[Arrival]) -> dict[str, list[Line]]:
        if self._full or stream.position.get("is_void"):
            return {}
        return Ledger(self._target, stream).by_path({self._folder.path(file.name) for file in files})

    def _past_outcome(self, file: Arrival, earlier: list[Line] | None) -> str | None:
        """Return what became of this very file, if it was dealt with and only its action can be left."""
        # Where files are claimed, one without a claim is a new delivery, however like the last it looks.
        if not earlier or earlier[-1].stamp != file.entry.stamp or (self._folder.claims and not file.is_claimed):
            return None
        is_retried = earlier[-1].outcome == "failed" and self._folder.action(failed=True) == "none"
        return None if is_retried else earlier[-1].outcome

    def _is_held(self, stream: Stream, files: list[Arrival]) -> bool:
        """After a replace failed, its good files wait until as many new ones have come as were bad."""
        held = stream.position.get("held", {}).get(self._folder.address)
        if not held or not self._settings.is_whole or self._full:
            return False
        waiting = [file for file in files if _mark(file) in held["files"]]
        if not waiting or len(files) - len(waiting) >= len(held["failed"]):
            return False
        self._complain(
            f"{self._settings.table} is not replaced: {len(files)} files wait for {', '.join(held['failed'])}, which "
            "failed. Deliver that again. To go on without it, deliver an empty file in its place."
        )
        return True

    def _check_nothing_is_archived(self, listing: Listing) -> None:
        present = {self._folder.path(file.name) for file in listing.ready}
        lines = Ledger(self._target, self._stream()).all()
        if gone := [line.path for line in lines if line.outcome == "loaded" and line.path not in present]:
            raise DefinitionError(
                f"--full would lose the rows of {gone[0]} and of any other file that has been put away. "
                "Put the files back, or drop the table and deliver them again."
            )

    def _complain(self, message: str) -> None:
        self._errors.append(message)
        if len(self._errors) > _SHOWN_ERRORS:
            self._context.log("error", message)

    def _summary(self) -> StepResult:
        counts = [f"{count} {outcome}" for outcome, count in self._outcomes.items() if count]
        more = (
            [f"… and {len(self._errors) - _SHOWN_ERRORS} more in the log."] if len(self._errors) > _SHOWN_ERRORS else []
        )
        self._result.message = f"Files: {', '.join(counts)}." if counts else "No new files."
        self._result.error = "\n".join(self._errors[:_SHOWN_ERRORS] + more) or None
        return self._result


def _line(version: int, place: int, taken: _Taken, tally: Tally, time: str) -> Line:
    outcome: Any = "duplicate" if taken.is_duplicate else "failed" if tally.error else "loaded"
    entry, rows = taken.file.entry, 0 if tally.error else tally.rows
    error = tally.error and tally.error.replace("\0", "\\0")
    return Line(
        version,
        place,
        taken.input.source,
        entry.stamp,
        taken.digest,
        entry.size,
        outcome,
        rows,
        tally.rejected,
        error,
        time,
    )


def _mark(file: Arrival) -> str:
    """Tells a waiting file from a new version of it. Its stamp would not outlast the release of its claim."""
    return f"{file.name}:{file.entry.size}:{file.entry.modified}"
