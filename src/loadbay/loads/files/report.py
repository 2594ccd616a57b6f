"""What a pass tells of its files: lines in the log, and the step's result."""

from collections import Counter
from collections.abc import Mapping, Sequence

from loadbay.core.steps import StepContext, StepResult
from loadbay.loads.files.decisions import standing
from loadbay.loads.files.ledger import Line

_SHOWN_ERRORS, _FEW_FILES, _FEW_NAMES = 5, 20, 5


class Report:
    def __init__(self, context: StepContext) -> None:
        self._log = context.log
        self._result = context.committed
        self._errors: list[str] = []
        self._outcomes: Counter[str] = Counter()

    def committed(self, result: StepResult, lines: Sequence[Line], twins: Sequence[Line]) -> None:
        """`twins` are the earlier lines with the content of any of these."""
        self._result.add(result)
        self._outcomes.update(line.outcome for line in lines)
        first_paths = {line.digest: line.path for line in twins}
        for line in lines:
            if line.outcome == "duplicate":
                self._log("info", f"{line.path} was loaded before with the same content, and is skipped.")
            if line.outcome != "loaded":
                continue
            if line.loaded and (twin := first_paths.setdefault(line.digest, line.path)) != line.path:
                self._log("info", f"{line.path} has the same content as {twin}. It is loaded as a new delivery.")
            loaded = f"{line.path}: {line.loaded:,} row{'s' * (line.loaded != 1)} loaded"
            if line.rejected:
                self._log("warning", f"{loaded}, {line.rejected:,} rejected.")
            elif len(lines) <= _FEW_FILES:
                self._log("info", f"{loaded}.")

    def sent_again(self, lines: Sequence[Line], history: Mapping[str, list[Line]]) -> None:
        for line in lines:
            earlier = standing(history.get(line.path, []))
            if line.outcome == "loaded" and earlier and earlier[-1].rejected and line.loaded > earlier[-1].rejected:
                self._log(
                    "warning",
                    f"{line.path} was loaded before, less its rejects, and all its rows are now added again. "
                    "To mend rejects, deliver only the rows that `loadbay rejects --rows` writes.",
                )

    def ignored(self, paths: Sequence[str]) -> None:
        if paths:
            more = f" and {len(paths) - _FEW_NAMES} more" if len(paths) > _FEW_NAMES else ""
            self._log("info", f"Left alone, as `from` does not match: {', '.join(paths[:_FEW_NAMES])}{more}.")

    def complain(self, message: str, *, try_again: bool = False) -> None:
        self._errors.append(message)
        self._result.is_unfinished |= try_again
        # The first ones reach the log as the step's error.
        if len(self._errors) > _SHOWN_ERRORS:
            self._log("error", message)

    def result(self) -> StepResult:
        counts = [
            f"{self._outcomes[name]} {name}" for name in ("loaded", "duplicate", "failed") if self._outcomes[name]
        ]
        shown, more = self._errors[:_SHOWN_ERRORS], len(self._errors) - _SHOWN_ERRORS
        self._result.is_delivery = self._outcomes["loaded"] > 0
        self._result.has_failed_file = self._outcomes["failed"] > 0
        self._result.message = f"Files: {', '.join(counts)}." if counts else "No new files."
        self._result.error = "\n".join([*shown, f"… and {more} more in the log."] if more > 0 else shown) or None
        return self._result
