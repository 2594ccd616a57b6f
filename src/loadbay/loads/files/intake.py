"""One pass over a drop folder: claim, load and commit, then act on the files.

A kill at any point is safe. Claims are only advice, the ledger commits with the rows, and actions can be repeated.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from loadbay.connectors import open_database
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DefinitionError, FailedTestError, UnavailableError
from loadbay.core.steps import StepContext, StepResult
from loadbay.definitions.files import FilesLoad
from loadbay.loads.files import decisions
from loadbay.loads.files.claims import Changed, Claims, Taken
from loadbay.loads.files.conversion import Tally
from loadbay.loads.files.delivery import Delivery, is_refusal
from loadbay.loads.files.folder import CLAIMED, DONE, FAILED, Arrival, DropFolder, Listing
from loadbay.loads.files.ledger import FEED, Ledger, Line
from loadbay.loads.files.overlap import outcomes
from loadbay.loads.files.pattern import is_finished
from loadbay.loads.files.report import Report
from loadbay.loads.files.settings import Settings, settings_of
from loadbay.writing.bookkeeping import LostSwap, Stream
from loadbay.writing.target import Target, Transaction

_TRIES = 10
History = Mapping[str, list[Line]]


class LossyFullError(DefinitionError):
    """Loading everything again would lose the rows of files that are gone."""


@contextmanager
def intake_of(load: FilesLoad, context: StepContext, *, full: bool, create: bool = True) -> Iterator["Intake"]:
    settings, folder = settings_of(load, context.environment), DropFolder(load, context.environment)
    with open_database(settings.connection, context, create=create) as database:
        yield Intake(folder, Target(database, settings.table, FEED), settings, full=full)


class Intake:
    def __init__(self, folder: DropFolder, target: Target, settings: Settings, *, full: bool) -> None:
        self._folder, self._target, self._full = folder, target, full
        self._rebuilds = full and settings.mode == "append"
        self._settings = replace(settings, mode="replace", is_whole=True) if self._rebuilds else settings
        self._context = target.database.context
        self._report = Report(self._context)

    def run(self) -> StepResult:
        with self._target.database.guard(self._target.table):
            listing = self._listing()
            for name in (*listing.unsettled, *listing.unmarked):
                reason = "is still being written" if name in listing.unsettled else "has no marker yet"
                self._context.log("info", f"{self._folder.path(name)} {reason}, and waits.")
            if self._folder.pattern.captures or not listing.ready:
                self._report.ignored(self._strays())
            for files in decisions.rounds(listing, is_whole=self._settings.is_whole):
                if not self._pass_tests(files):
                    break
        return self._report.result()

    def explain(self) -> dict[str, Any]:
        """Say which files a pass would take. This changes nothing."""
        listing, path = self._listing(), self._folder.path
        pending = self._pending(listing.ready, self._history(self._stream(), listing.ready))
        return {
            "to": f"{self._settings.table}@{self._settings.connection.name}",
            "mode": self._settings.mode,
            "files": [path(file.name) for file in listing.ready if file not in pending],
            "waiting": [path(name) for name in (*listing.unsettled, *listing.unmarked)],
        } | ({"not matching": strays} if (strays := self._strays()) else {})

    def _strays(self) -> list[str]:
        """Return the files that lie in the folder and that the pattern leaves out."""
        folder = self._folder

        def is_stray(name: str) -> bool:
            return not name.endswith((DONE, FAILED, CLAIMED)) and is_finished(name) and not folder.wants(name)

        with folder.reachable():
            # Only the pattern's own level: below it lie move folders and other loads.
            found = folder.store.list(folder.root, 0, is_stray) if folder.pattern.depth == 0 else []
            return sorted(folder.path(entry.path[len(folder.root) + 1 :]) for entry in found)

    def _listing(self) -> Listing:
        listing = self._folder.listing()
        if self._full and (gone := self._put_away(listing.ready)):
            raise LossyFullError(
                f"--full would lose the rows of {gone[0].path} and of any other file that has been put away. "
                "Put the files back, or drop the table and deliver them again."
            )
        return listing

    def _put_away(self, files: list[Arrival]) -> list[Line]:
        loaded = [
            line for own in Ledger(self._target, self._stream()).by_path().values() for line in decisions.standing(own)
        ]
        paths = {self._folder.path(file.name) for file in files}
        gone = [line for line in loaded if line.path not in paths]
        if gone or not self._rebuilds or self._folder.action(failed=False) == "none":
            return gone
        # A new file may have the name of one that was put away.
        with Claims(self._folder) as claims, self._folder.reachable():
            digests = {claims.read(file).digest for file in files}
        return [line for line in loaded if line.digest not in digests]

    def _pass_tests(self, files: list[Arrival]) -> bool:
        """Load as many as the load's tests allow, and say whether later files may follow."""
        try:
            self._persist_with(files)
        except FailedTestError as failure:
            if len(files) > 1 and not self._settings.is_whole:
                return all(map(self._pass_again, (files[: len(files) // 2], files[len(files) // 2 :])))
            # Loaded after a later file, it would overwrite that one's rows.
            may_overtake = self._settings.mode == "append"
            paths = ", ".join(self._folder.path(file.name) for file in files[:10]) + ", …" * (len(files) > 10)
            self._report.complain(
                f"{failure}\nLeft in the folder: {paths}{'' if may_overtake else ', and any later file'}. "
                "Mend or remove what fails the test, in a file or in the table, or change the test."
            )
            return may_overtake
        return True

    def _pass_again(self, files: list[Arrival]) -> bool:
        """Files that were claimed and given back have new stamps. If one has gone or changed, the next pass goes on."""
        ready = {file.name: file for file in reversed(self._listing().ready)}
        if gone := [file.name for file in files if file.name not in ready]:
            problem = f"A test failed, and {self._folder.path(gone[0])} changed while the cause was sought. Files stay."
            self._report.complain(problem, try_again=True)
            return False
        return self._pass_tests([ready[file.name] for file in files])

    def _persist_with(self, files: list[Arrival]) -> None:
        """When a file changes under the pass, go on with those that are then ready."""
        is_whole, names = self._settings.is_whole, {file.name for file in files}
        for _ in range(_TRIES):
            with suppress(Changed, LostSwap):
                return self._take_in(files)
            self._context.wait(0.1)
            first = next(iter(decisions.rounds(self._listing(), is_whole=is_whole)), [])
            files = [file for file in first if is_whole or file.name in names]
        problem = f"The files of {self._folder.address} keep changing while they are read, and stay. Set `settle`."
        return self._report.complain(problem, try_again=True)

    def _take_in(self, files: list[Arrival]) -> None:
        stream = self._stream()
        history = self._history(stream, files)
        pending = self._pending(files, history)
        self._finish(pending)
        new = [file for file in files if file not in pending]
        if not new or self._is_held(stream, new):
            return
        if self._settings.is_whole and self._folder.action(failed=False) == "none":
            loads = (decisions.standing(history.get(self._folder.path(file.name), [])) for file in new)
            new = decisions.companions(new, pending, [lines[-1] for lines in loads if lines]) + new
        with Claims(self._folder) as claims:
            taken = self._take(new, claims)
            lines = self._deliver(taken, stream, history) if taken else {}
            claims.keep(lines)
        self._finish(lines, others_wait=len(lines) < len(taken))

    def _take(self, files: list[Arrival], claims: Claims) -> list[Taken]:
        taken = []
        for file, take in outcomes(claims.take, files, overlap=self._folder.store.is_remote):
            self._context.check_canceled()
            try:
                if each := take():
                    taken.append(each)
                elif self._settings.is_whole:
                    raise Changed
            except OSError as error:
                problem = f"{self._folder.path(file.name)} cannot be taken, and stays: {error}"
                self._report.complain(problem, try_again=True)
                if self._settings.is_whole:
                    return []
        return taken

    def _deliver(self, taken: list[Taken], stream: Stream, history: History) -> dict[Arrival, Line]:
        """Commit, and return the ledger's line for each file that is finished."""
        ledger, lines = Ledger(self._target, stream), dict[Arrival, Line]()
        twins = [] if self._starts_afresh(stream) else ledger.loaded_with({each.digest for each in taken})
        duplicates = self._duplicates(taken, stream, history, twins)
        inputs = [each.input for each in taken if each not in duplicates]
        delivery = Delivery(self._target, stream, self._settings, self._folder.pattern.captures, inputs)

        def record(transaction: Transaction) -> None:
            self._check_at_rest(taken)
            lines.clear()
            for place, each in enumerate(taken):
                if each in duplicates or each.input in delivery.tallies:
                    tally = delivery.tallies.get(each.input)
                    lines[each.file] = _line(stream.version + 1, place, each, tally, delivery.time.isoformat())
            position = dict(transaction.position)
            if position.pop("is_void", False) or (self._rebuilds and not delivery.failed):
                ledger.clear()
            ledger.add(list(lines.values()))
            waiting = [each.file for each in taken if each.file not in lines]
            failed = [file.name for file in delivery.failed]
            transaction.advance(decisions.with_held(position, self._folder.address, waiting, failed))

        try:
            result = delivery.commit(record)
        except OSError as error:
            self._check_at_rest(taken)
            raise UnavailableError(f"The files of {self._folder.address} cannot be read: {error}") from error
        self._report.committed(result, list(lines.values()), twins)
        if self._settings.mode == "append":
            self._report.sent_again(list(lines.values()), history)
        return lines

    def _duplicates(self, taken: list[Taken], stream: Stream, history: History, twins: list[Line]) -> set[Taken]:
        overwrites, prefix = self._settings.mode != "append", self._folder.path("")
        # What an undone delivery had overwritten may be sent again.
        since = stream.position.get("undone", 0) if overwrites else 0
        elsewhere = {(line.digest, line.stamp) for line in twins if not line.path.startswith(prefix)}
        found = set()
        for each in taken:
            earlier = [line for line in history.get(each.input.source, ()) if line.version > since]
            # The very file may be on record under another folder's name: a former one, or another project's.
            is_known = not earlier and (each.digest, each.file.entry.stamp) in elsewhere
            if is_known or decisions.is_duplicate(each.digest, earlier, only_latest=overwrites):
                found.add(each)
        # A replaced table is to hold all of the delivery, its unchanged files too.
        return set() if self._settings.is_whole and len(found) < len(taken) else found

    def _check_at_rest(self, taken: list[Taken]) -> None:
        checks = outcomes(self._folder.is_at_rest, [each.file for each in taken], overlap=self._folder.store.is_remote)
        if not all(is_at_rest() for _, is_at_rest in checks):
            raise Changed

    def _finish(self, lines: Mapping[Arrival, Line], *, others_wait: bool = False) -> None:
        def act(file: Arrival) -> str:
            return self._folder.finish(file, failed=lines[file].outcome == "failed", keep=is_refusal(lines[file].error))

        overlap = self._folder.store.is_remote and self._folder.action(failed=False) != "none"
        for file, finish in outcomes(act, list(lines), overlap=overlap):
            fate, line = "", lines[file]
            try:
                fate = finish()
            except FileNotFoundError:
                pass  # Someone has taken it away since.
            except OSError as error:
                problem = f"{line.path} is recorded and will not load again, but cannot be put away: {error}"
                self._report.complain(problem, try_again=True)
            if line.outcome == "failed":
                others = " The table is unchanged, and the other files wait for it." if others_wait else ""
                self._report.complain(f"{line.error}\nNothing from this file was loaded{fate and '; '}{fate}.{others}")
            crash_point("after_file_action")
        with self._folder.reachable():
            self._folder.finish_markers(list(lines))

    def _stream(self) -> Stream:
        """The ledger of a table that was dropped is void: its rows are gone."""
        stream = self._target.stream()
        if stream.position.get("is_filled") and not self._target.database.columns(self._target.table):
            return replace(stream, position={"is_void": True})
        return stream

    def _starts_afresh(self, stream: Stream) -> bool:
        return self._full or "is_void" in stream.position

    def _history(self, stream: Stream, files: Sequence[Arrival]) -> History:
        if self._starts_afresh(stream):
            return {}
        return Ledger(self._target, stream).by_path({self._folder.path(file.name) for file in files})

    def _pending(self, files: Sequence[Arrival], history: History) -> dict[Arrival, Line]:
        folder, found = self._folder, {}
        retries = folder.action(failed=True) == "none"
        for file in files:
            earlier = history.get(folder.path(file.name), [])
            if line := decisions.pending_line(file, earlier, claims=folder.claims, retries_failed=retries):
                found[file] = line
        return found

    def _is_held(self, stream: Stream, files: list[Arrival]) -> bool:
        if not self._settings.is_whole or self._full:
            return False
        if awaited := decisions.awaited(stream.position, self._folder.address, files):
            self._report.complain(
                f"{self._settings.table} is not replaced: the other files wait for {', '.join(awaited)}, which failed. "
                "Deliver that again, or an empty file under its name to go on without it, or take away the files "
                "that came with it."
            )
        return bool(awaited)


def _line(version: int, place: int, taken: Taken, tally: Tally | None, time: str) -> Line:
    """A file without a tally is a duplicate."""
    entry = taken.file.entry
    line = Line(
        version, place, taken.input.source, entry.stamp, taken.digest, entry.size, "duplicate", 0, 0, None, time
    )
    if tally is None:
        return line
    if tally.error:
        return replace(line, outcome="failed", rejected=tally.rejected, error=tally.error.replace("\0", "\\0"))
    return replace(line, outcome="loaded", loaded=tally.rows, rejected=tally.rejected)
