"""Runs the runtimes of one load or one `execute`, and says how each went."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from loadbay.connectors import locate, open_database
from loadbay.core.commands import Command, command_of
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, LoadbayError
from loadbay.core.scripts import generate, variables
from loadbay.core.secrets import redact
from loadbay.core.steps import RunOptions, StepContext
from loadbay.definitions.execute import ExecuteLoad, Mode
from loadbay.loads.execute.outcomes import Outcome
from loadbay.loads.execute.places import File, Table, pipeline_variables, place_of
from loadbay.loads.execute.runtimes import Runtime, dialect_of, text_of
from loadbay.loads.execute.scripts import RESULT_COLUMNS, Bound, Report, is_query, prepare, run_script

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Job:
    name: str
    load: ExecuteLoad
    options: RunOptions
    environment: Environment

    def modes(self, runtimes: Sequence[Runtime]) -> list[Mode]:
        """A query is only counted, unless it is in a batch with a command."""
        if self.load.execution_mode is not None:
            return [self.load.execution_mode] * len(runtimes)
        modes = list(map(self._own_mode, runtimes))
        if self.load.processing_type == "batch" and "transfer" in modes:
            return ["transfer"] * len(runtimes)
        return modes

    def check_places(self, runtimes: Sequence[Runtime], modes: Sequence[Mode]) -> None:
        """Refuse, before anything runs, a template that is wrong or would let one result overwrite another."""
        taken, scripts = set(), {Path(runtime.path).resolve() for runtime in runtimes if runtime.path}
        for runtime, mode in zip(runtimes, modes, strict=True):
            error_log = self._place(self.load.error_data_uri, runtime) if self.load.stores_errors else None
            place = self.target(runtime, mode)
            for file in (place, error_log):
                if isinstance(file, File) and file.path.resolve() in scripts:
                    raise DefinitionError(f"{file.uri} is run here, and would be overwritten. Name another file.")
            if place is None:
                continue
            if place.uri in taken and (isinstance(place, File) or self.load.target_data_def.mode == "replace"):
                raise DefinitionError(f"Two results would go to {place.uri}. Put ${{input_logical_name}} in its name.")
            taken.add(place.uri)

    def target(self, runtime: Runtime, mode: Mode) -> File | Table | None:
        is_stored = mode == "transfer" and self.load.stores_results
        return self._place(self.load.target_data_uri, runtime) if is_stored else None

    def script(self, runtime: Runtime, dialect: str) -> list[Bound]:
        text = text_of(runtime, self.load, self.environment)
        text = generate(text, runtime.row, dialect) if runtime.row else text
        return prepare(text, {**variables(self.options), **runtime.row}, dialect)

    def command(self, runtime: Runtime) -> Command:
        load, environment = self.load, self.environment
        base = locate(f".@{runtime.connection}", environment)[1] if load.run else environment.root
        times = {name: time for name, time in variables(self.options).items() if isinstance(time, datetime)}
        values = {f"param_{name}": value for name, value in self.options.params.items()}
        values |= {f"row_{name}": value for name, value in runtime.row.items()}
        words = ["/bin/sh", "-c"] * load.shell + load.command
        folder = Path(base, Path(environment.expand(load.cwd or ".")).expanduser())
        command = command_of(words, folder, load.env, {**values, **times}, environment)
        if runtime.path is not None:
            command.words = [runtime.path]
        return command

    def perform(self, runtime: Runtime, mode: Mode, context: StepContext) -> Outcome:
        """A failure is in the outcome. So is a cancel, which the context tells apart."""
        outcome = Outcome(runtime, start_time=datetime.now(UTC))
        try:
            if (dialect := dialect_of(runtime, self.load, self.environment)) is None:
                self._run_command(self.command(runtime), mode, outcome, context)
            elif is_query(script := self.script(runtime, dialect)):
                self._run_query(script[0], mode, outcome, context)
            else:
                self._run_script(script, mode, outcome, context)
        except LoadbayError as error:
            outcome.fail(str(error))
        outcome.end_time = datetime.now(UTC)
        return outcome

    def log_error(self, outcome: Outcome, context: StepContext) -> None:
        if outcome.error is None or not self.load.stores_errors:
            return
        from loadbay.loads.execute.storing import batch_of, store

        runtime = outcome.runtime
        facts = {"message": outcome.error, "executable": runtime.executable, "connection": runtime.connection}
        try:
            place = self._place(self.load.error_data_uri, runtime)
            if isinstance(place, File) and place.path.suffix in ("", ".log", ".txt"):
                batch = batch_of({"line": str}, [[redact(f"{name}: {text}")] for name, text in facts.items()])
            else:
                batch = batch_of(dict.fromkeys(facts, str), [list(map(redact, facts.values()))])
            store([batch], place, context)
            outcome.error_uri = place.uri
        except LoadbayError as error:
            context.log("warning", f"The error log was not stored: {error}")

    def _run_query(self, query: Bound, mode: Mode, outcome: Outcome, context: StepContext) -> None:
        place, connection = self.target(outcome.runtime, mode), self.environment.connection(outcome.runtime.connection)
        with open_database(connection, context, shared=query.leaves_no_state) as database:
            if mode == "load":
                outcome.count = database.count(query.sql, *query.parameters)
                return
            with closing(database.read(query.sql, *query.parameters)) as batches:
                outcome.count = self._store(batches, place, outcome, context) if place else sum(map(len, batches))

    def _run_script(self, script: list[Bound], mode: Mode, outcome: Outcome, context: StepContext) -> None:
        place, connection = self.target(outcome.runtime, mode), self.environment.connection(outcome.runtime.connection)
        report = Report()
        try:
            with open_database(connection, context, shared=all(bound.leaves_no_state for bound in script)) as database:
                report = run_script(script, database)
                if report.error is not None:  # The session may be broken, and an error keeps it from being handed on.
                    raise LoadbayError(report.error)
        except LoadbayError as error:
            outcome.fail(str(error))
        outcome.count, outcome.changes = len(report.rows), report.changes
        if place and not context.canceled and (report.rows or outcome.error is None):
            from loadbay.loads.execute.storing import batch_of

            self._store([batch_of(RESULT_COLUMNS, report.rows)], place, outcome, context)

    def _run_command(self, command: Command, mode: Mode, outcome: Outcome, context: StepContext) -> None:
        place = self.target(outcome.runtime, mode)
        # The output waits in a file, so that the command does not run while its target is locked.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as spool:
            with closing(command.output(context)) as output:
                for lines in output:
                    if place:
                        spool.write("\n".join([*lines, ""]))
            outcome.count = command.lines
            if command.error is not None:
                outcome.fail(command.error, command.exit_code)
            if place:
                from loadbay.loads.execute.storing import batch_of

                spool.seek(0)
                chunks = chain([spool.readlines(1 << 20)], iter(lambda: spool.readlines(1 << 20), []))
                batches = (batch_of({"line": str}, [[line[:-1]] for line in chunk]) for chunk in chunks)
                self._store(batches, place, outcome, context)

    def _store(
        self, batches: Iterable["pa.RecordBatch"], place: File | Table, outcome: Outcome, context: StepContext
    ) -> int:
        from loadbay.loads.execute.storing import store

        count = store(batches, place, context, self.load.target_data_def, self.load.target_media_type)
        outcome.result_uri = place.uri
        return count

    def _own_mode(self, runtime: Runtime) -> Mode:
        if "target_data_uri" in self.load.model_fields_set:  # Whoever names a target wants the rows.
            return "transfer"
        dialect = dialect_of(runtime, self.load, self.environment)
        try:
            return "load" if dialect and is_query(self.script(runtime, dialect)) else "transfer"
        except DefinitionError:  # It fails when its turn comes.
            return "load"

    def _place(self, template: str, runtime: Runtime) -> File | Table:
        values = {**pipeline_variables(self.name, self.options), **runtime.row, "input_logical_name": runtime.name}
        return place_of(template, values, self.environment)
