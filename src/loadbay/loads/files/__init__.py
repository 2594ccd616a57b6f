"""`kind: files`: loads what arrives in a drop folder, each file once."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from loadbay.core.environment import Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Tables, Touches
from loadbay.definitions.files import FilesLoad
from loadbay.loads import Holding, Others, Waiting
from loadbay.loads.files.folder import CLAIMED, DropFolder
from loadbay.loads.files.settings import settings_of, target_uri

# Files that replace a table together seldom arrive in the same instant.
QUIET_BEFORE_REPLACE = 2.0
# A run waits for remote files that settle within this time. The others are left to a later run.
LONGEST_WAIT = 120.0


class Files:
    def __init__(self) -> None:
        # By folder: the files last seen there, and since when.
        self._seen: dict[str, tuple[int, float]] = {}
        # The sources that a scheduler looks at, with the stamps of the local files that it found complete.
        self._scheduled: dict[tuple[Path, str], frozenset[str]] = {}

    def holdings(self, load: FilesLoad, environment: Environment, others: Others) -> Sequence[Holding]:
        from loadbay.loads.files.ledger import FEED
        from loadbay.loads.holdings import tables_of

        return tables_of(load, self.touches(load, environment).writes, FEED, environment, others)

    def touches(self, load: FilesLoad, environment: Environment) -> Touches:
        table, connection = target_uri(load, environment)
        return Touches(writes=frozenset([Tables.on(connection, table, environment)]))

    def steps(self, name: str, load: FilesLoad, options: RunOptions, environment: Environment) -> list[StepSpec]:
        used = {uri.connection for uri in load.uris().values()}
        return [StepSpec(name, name, load.kind, load.plain(), options, connections=tuple(filter(None, used)))]

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        from loadbay.loads.files.intake import intake_of

        load = FilesLoad.model_validate(spec.definition)
        # A scheduler does the waiting itself.
        if (context.environment.root, load.source) not in self._scheduled:
            _let_settle(DropFolder(load, context.environment), context)
        with intake_of(load, context, full=spec.options.full) as intake:
            return intake.run()

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        from loadbay.loads.files.intake import intake_of

        load = FilesLoad.model_validate(spec.definition)
        with intake_of(load, StepContext(environment), full=spec.options.full, create=False) as intake:
            return intake.explain()

    def check_full(self, load: FilesLoad, environment: Environment) -> None:
        from loadbay.loads.files.intake import LossyFullError, intake_of

        try:
            with intake_of(load, StepContext(environment), full=True, create=False) as intake:
                intake.explain()
        except LossyFullError:
            raise
        except LoadbayError:
            return  # The step meets it too, and puts it on record.

    def check(self, load: FilesLoad, environment: Environment, *, offline: bool) -> list[str]:
        from loadbay.loads.files.checks import problems

        return problems(load, environment, offline=offline)

    def waiting(self, load: FilesLoad, environment: Environment) -> Waiting:
        folder, source = DropFolder(load, environment), (environment.root, load.source)
        listing = folder.glance(self._scheduled.setdefault(source, frozenset()))
        # Only for files that stay: one that was open at its pass must be seen to close.
        if not folder.store.is_remote and load.postload_action == "none":
            self._scheduled[source] = frozenset(file.entry.stamp for file in listing.ready)
        look_again = min(listing.unsettled.values(), default=None)
        if not listing.ready:
            return Waiting(None, look_again)
        fingerprint = hash(frozenset(file.entry for file in listing.ready))
        if folder.pattern.has_wildcard and settings_of(load, environment).is_whole:
            key, now = f"{folder.address} {load.to}", time.monotonic()
            if self._seen.get(key, (None,))[0] != fingerprint:
                self._seen[key] = fingerprint, now
            quiet_in = self._seen[key][1] + QUIET_BEFORE_REPLACE - now
            if quiet_in > 0 or listing.unsettled or listing.unmarked:
                return Waiting(None, quiet_in if quiet_in > 0 else look_again)
        return Waiting(fingerprint, look_again)

    @contextmanager
    def watch(self, load: FilesLoad, environment: Environment, wake: Callable[[], None]) -> Iterator[None]:
        folder = DropFolder(load, environment)

        def changed(path: str) -> None:
            if not path.endswith(CLAIMED) and folder.wants(path[len(folder.root) + 1 :]):
                wake()

        with ExitStack() as stack:
            with folder.reachable():
                stack.enter_context(folder.store.watch(folder.root, folder.pattern.depth, changed))
            yield


def _let_settle(folder: DropFolder, context: StepContext) -> None:
    """Watch new remote files once, before the target is opened. One that changes meanwhile stays for the next run."""
    if folder.store.is_remote:
        waits = [wait for wait in folder.listing().unsettled.values() if wait <= LONGEST_WAIT]
        if waits:
            context.log("info", f"Watching {folder.address} for {max(waits):.0f} s, to see which files are complete.")
            context.wait(max(waits))


KIND = Files()
