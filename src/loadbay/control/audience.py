"""Who is told of work while it goes on."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import partial

from loadbay.core.environment import Environment
from loadbay.core.secrets import redact
from loadbay.core.steps import Level, Reject, StepContext


class Audience:
    """This one passes messages to `logging`. Any thread may call it."""

    def log(self, step: str, level: Level, message: str) -> None:
        logging.getLogger("loadbay").log(getattr(logging, level.upper()), "%s: %s", step, redact(message))

    def started(self, step: str) -> None:
        pass

    def tally(self, counts: Mapping[str, int]) -> None:
        """How many steps of the execution have each status."""

    def progress(self, step: str, rows: int, share: float | None) -> None:
        pass

    def ended(self, step: str) -> None:
        pass

    def context(self, name: str, environment: Environment) -> StepContext:
        """For work outside an execution. With no catalog to keep them, its rejects are logged."""

        def tell_rejects(rejects: Sequence[Reject]) -> None:
            for reject in rejects:
                column = "" if reject.column is None else f', column "{reject.column}"'
                self.log(name, "warning", f"Rejected {reject.file}, line {reject.line}{column}: {reject.reason}")

        return StepContext(
            environment,
            attempt_id=f"{name}_{os.urandom(6).hex()}",
            log=partial(self.log, name),
            progress=partial(self.progress, name),
            keep_rejects=tell_rejects,
        )
