"""The step that owns the log. A table that cannot follow stays at its place, or is copied again, and the rest go on."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace

from loadbay.connectors import open_database, open_source
from loadbay.connectors.database import Database
from loadbay.connectors.log import ChangeLog, LogLost
from loadbay.connectors.source import Source
from loadbay.core.changes import Changes, Piece
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DataError, DefinitionError, FailedTestError, UnavailableError
from loadbay.core.steps import StepContext, StepResult, StepSpec
from loadbay.core.threads import map_ahead
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.replicate.copies import FEED
from loadbay.loads.replicate.hashing import hasher, secret_of
from loadbay.loads.replicate.log import commits
from loadbay.loads.replicate.log.capture import Capture, Standing, logged
from loadbay.loads.replicate.log.first_copy import first_copy, unfinished_mark
from loadbay.loads.replicate.log.progress import Progress, read_progress
from loadbay.loads.replicate.log.rows import Rows
from loadbay.loads.replicate.log.writer import Follower, Outdated
from loadbay.loads.replicate.selection import selected
from loadbay.writing.bookkeeping import LostSwap
from loadbay.writing.target import Target

# In seconds: when a continuous run ends in any case, and when because no more changes come.
LONGEST, QUIET = 60.0, 2.0
# How often the position is saved while only other tables change.
_IDLE_SAVES = 5.0
_MOST_COPIES = 3


def run(spec: StepSpec, context: StepContext) -> StepResult:
    if "copy" not in spec.detail:
        return LogStep(spec, context).run()
    if spec.detail["is_copied"]:
        return StepResult(is_idle=True, message="Copied already: its changes come from the log.")
    return first_copy(spec.detail["capture"], spec.detail["copy"], context, full=spec.options.full)


class LogStep:
    def __init__(self, spec: StepSpec, context: StepContext) -> None:
        self._spec, self._context = spec, context
        self._capture: Capture = spec.detail["capture"]
        self._origin, self._destination = (context.environment.connection(spec.connections[n]) for n in (0, -1))
        # By table: why it stays behind, and the columns that its next copy reads as text.
        self._broken: dict[str, str] = {}
        self._outdated: dict[str, list[str]] = {}
        self._has_news = False
        # None until some of the log has been read.
        self._lag: float | None = None

    def run(self) -> StepResult:
        copied: Counter[str] = Counter()
        while True:
            try:
                self._read({*self._spec.detail["without"], *self._broken, *self._outdated})
            except commits.Setback as setback:
                self._set_aside(setback.table, setback.cause)
                continue
            except LostSwap:
                raise UnavailableError("Another run is applying the same log to this target.") from None
            except LogLost as error:
                advice = f"Nothing was skipped. To copy the tables again, run: loadbay run {self._spec.load} --full"
                raise LogLost(f"{error} {advice}") from error
            if not self._outdated:
                break
            copied.update(self._outdated.keys())
            self._copy_again({name for name in self._outdated if copied[name] <= _MOST_COPIES})
        result = replace(self._context.committed, error="\n".join(self._broken.values()) or None)
        result.is_idle = not (self._has_news or copied or self._broken)
        return result

    def _set_aside(self, name: str, cause: Exception) -> None:
        if isinstance(cause, Outdated):
            self._outdated[name] = [cause.column] if cause.column else []
            return
        again = f"loadbay run {self._spec.load} --full --select {self._spec.load}.{name}"
        self._broken[name] = f"{name} stays behind, and the other tables go on: {cause} To copy it again, run: {again}"

    def _copy_again(self, names: Collection[str]) -> None:
        with open_source(self._origin, self._context, self._destination) as source:
            load = ReplicateLoad.model_validate(self._spec.definition)
            fresh = {copy.name: copy for copy in selected(load, self._context.environment, source)}
            keyed = [fresh[name] for name in names if name in fresh and fresh[name].key]
            obstacles = self._capture.log(source).obstacles([logged(copy) for copy in keyed])
        sound = {copy.name: copy for copy in keyed if copy.source.name not in obstacles}
        self._capture = replace(self._capture, copies=tuple(sound.get(c.name, c) for c in self._capture.copies))
        outdated, self._outdated = self._outdated, {}
        for name, odd in outdated.items():
            if name not in sound:
                self._broken[name] = f"{name} changed while the log was read. The next run takes it as it is then."
                continue
            self._context.log("info", f"{name} has changed in a way that the log cannot carry, so it is copied again.")
            try:
                self._context.committed.add(first_copy(self._capture, sound[name], self._context, odd=odd))
            except (DataError, DefinitionError, FailedTestError) as error:
                self._set_aside(name, error)

    def _read(self, without: Collection[str]) -> None:
        capture, context = self._capture, self._context
        with open_source(self._origin, context, self._destination) as source, ExitStack() as stack:
            log = capture.log(source)
            with self._database() as database:
                capture.claim(database, log)
                progress = read_progress(database, capture.name)
                standings = capture.standings(database, log, progress)
                holds = [hold for each in standings if (hold := self._hold(database, each, without)) is not None]
            for each in standings:
                if not each.mark and each.copy.name not in without:
                    self._outdated[each.copy.name] = []
            ready = [each for each in standings if each.mark and each.copy.name not in without]
            followers = {each.copy.source.name: self._follower(source, log, each, stack) for each in ready}
            for position, origin in {(f.position, f.place.origin) for f in followers.values()}:
                if log.origin(position) != origin:
                    raise LogLost(f"The log of {self._origin.name} is not the one that was read so far.")
            if followers:
                tables = [follower.rows.table for follower in followers.values()]
                after = min(follower.position for follower in followers.values())
                follow = self._spec.options.is_continuous and not self._outdated
                read = stack.enter_context(closing(log.read(tables, after, follow=follow)))
                pieces = stack.enter_context(closing(map_ahead(lambda piece: piece, read, 1)))
                self._apply(log, progress, followers, pieces, holds, follow)
            stack.close()
            log.acknowledge(min([*holds, *(f.position for f in followers.values())], default=capture.floor))
            self._report(log, followers)

    def _apply(
        self,
        log: ChangeLog,
        progress: Progress,
        followers: commits.Followers,
        pieces: Iterator[Piece],
        holds: list[int],
        follow: bool,
    ) -> None:
        capture, context = self._capture, self._context
        started = changed = saved = reported = time.monotonic()
        self._report(log, followers)
        for piece in pieces:
            context.check_canceled()
            now, has_news = time.monotonic(), bool(commits.news(capture, followers, piece))
            if piece.position is None and not has_news:
                continue
            changed = now if has_news else changed
            # Tables that were being copied wait for its end.
            has_served = self._has_news or bool(self._spec.detail["without"])
            is_quiet = has_served and piece.is_last and now - changed > QUIET
            is_over = (is_quiet or now - started > LONGEST) and not context.has_company()
            ends = follow and (is_over or context.is_draining())
            owes = any(follower.place.owes_marker for follower in followers.values())
            has_moved = any(follower.position < (piece.position or 0) for follower in followers.values())
            if has_news or owes or (has_moved and (ends or not follow or now - saved > _IDLE_SAVES)):
                self._has_news |= has_news or owes
                with self._database() as database:
                    progress, piece = commits.commit(database, capture, progress, followers, piece, pieces)
                crash_point("before_acknowledge")
                done, saved = context.committed, now
                context.progress(done.rows_inserted + done.rows_updated + done.rows_deleted, None)
            log.acknowledge(min([*holds, *(follower.position for follower in followers.values())]))
            self._lag = 0.0 if piece.is_last else _age(piece) or self._lag
            if now - reported > 1:
                self._report(log, followers)
                reported = now
            if ends:
                return
        self._lag = 0.0

    def _hold(self, database: Database, standing: Standing, without: Collection[str]) -> int | None:
        """Return how far back the log must reach for a table that does not follow it just now."""
        if standing.mark and standing.copy.name not in without:
            return None
        holds = [self._capture.floor]
        if standing.place and standing.place.position and (standing.mark or self._capture.stores):
            holds.append(standing.place.position)
        if begun := unfinished_mark(Target(database, standing.copy.target, FEED)):
            holds.append(begun["snapshot"]["position"])
        return min(holds)

    def _follower(self, source: Source, log: ChangeLog, standing: Standing, stack: ExitStack) -> Follower:
        copy, mark, place = standing.copy, standing.mark, standing.place
        assert mark and place
        rows = Rows(source, logged(copy, mark["odd"]), copy, None)
        if copy.hashed:
            rows.hashes = stack.enter_context(hasher(secret_of(copy.hash_key, self._context.environment)))
        if copy.where:
            from loadbay.loads.replicate.log.questions import named_in

            rows.judged = named_in(copy.where, copy.source, source.dialect)
        return Follower(log, rows, mark, place)

    def _database(self) -> AbstractContextManager[Database]:
        """Between the commits of a continuous run, other processes may have a DuckDB file."""
        lets_go = self._spec.options.is_continuous and self._destination.scheme == "duckdb"
        if lets_go and self._context.sessions:
            self._context.sessions.close()
        return open_database(self._destination, self._context, shared=not lets_go)

    def _report(self, log: ChangeLog, followers: commits.Followers) -> None:
        position = min((follower.position for follower in followers.values()), default=None)
        known = replace(self._capture.state(log), retained_bytes=log.retained())
        # While a table stays behind, the target is not known to have every change.
        if len(followers) == len(self._capture.copies):
            known = replace(known, lag_seconds=self._lag if followers else 0.0, position=position)
        self._context.report_log(known)


def _age(piece: Piece) -> float:
    times = [int(item.times[-1]) if isinstance(item, Changes) else item.time for item in piece.items]
    return max(time.time() - max(times) / 1e6, 0.0) if times else 0.0
