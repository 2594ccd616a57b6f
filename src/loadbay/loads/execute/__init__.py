"""`kind: execute`: runs SQL and commands, a step for each."""

from dataclasses import replace
from typing import Any

from loadbay.connectors import open_database
from loadbay.core.environment import Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.scripts import split_statements
from loadbay.core.secrets import redact_values
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Touches
from loadbay.definitions.execute import ExecuteLoad, Mode
from loadbay.loads.execute.job import Job
from loadbay.loads.execute.outcomes import columns_of
from loadbay.loads.execute.runtimes import Runtime, dialect_of, has_remote_files, select, text_of, written


class Execute:
    def touches(self, load: ExecuteLoad, environment: Environment) -> Touches:
        """A script can do anything, so only `needs` orders it."""
        return Touches()

    def steps(self, name: str, load: ExecuteLoad, options: RunOptions, environment: Environment) -> list[StepSpec]:
        job, definition = Job(name, load, options, environment), load.plain()
        runtimes = select(name, load, options, environment)
        modes = job.modes(runtimes)
        job.check_places(runtimes, modes)
        is_chain = load.stop_early or load.strict_execution
        # The rows may be fewer at a resume, and a step must keep its name.
        is_single = len(runtimes) == 1 and load.for_each is None
        specs: list[StepSpec] = []
        for runtime, mode in zip(runtimes, modes, strict=True):
            spec = StepSpec(
                name if is_single else f"{name}.{runtime.name}",
                name,
                load.kind,
                definition,
                options,
                detail={"runtime": vars(runtime), "mode": mode},
                after=(specs[-1].name,) if specs and is_chain else (),
                connections=(runtime.connection,),
                is_repeatable=False,
            )
            specs.append(spec)
        return specs

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        job, runtime, mode = _unpacked(spec, context.environment)
        load, outcome = job.load, job.perform(runtime, mode, context)
        if context.canceled and outcome.error is not None:
            return replace(outcome.changes, error=outcome.error)
        job.log_error(outcome, context)
        if load.model_fields_set & {"output_type", "output_result_columns"}:
            row = outcome.row(load, list(columns_of(load, [mode]))) or {}
            context.log("info", ", ".join(f"{name}: {value}" for name, value in row.items()))
        message = outcome.result_uri and f"The result is in {outcome.result_uri}."
        error = outcome.error and (f"{runtime.file}: {outcome.error}" if runtime.file else outcome.error)
        if error and not load.fail_on_error and not load.strict_execution:
            context.log("warning", error)
            return replace(outcome.changes, message=f"It ended with exit code {outcome.exit_code}.")
        return replace(outcome.changes, message=message or (None if error else "It succeeded."), error=error)

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        job, runtime, mode = _unpacked(spec, environment)
        place = job.target(runtime, mode)
        facts: dict[str, Any] = {"runtime": runtime.uri, "mode": mode, "result": place and place.uri}
        if dialect := dialect_of(runtime, job.load, environment):
            facts["statements"] = [bound.statement.text for bound in job.script(runtime, dialect)]
        else:
            facts["command"] = job.load.command or [runtime.path]
        explained: dict[str, Any] = redact_values(facts)
        return explained

    def check(self, load: ExecuteLoad, environment: Environment, *, offline: bool) -> list[str]:
        """Variables are not checked, since a run's parameters are not known yet."""
        job, databases, problems = Job("", load, RunOptions(), environment), set(), []
        try:
            for runtime in [] if offline and has_remote_files(load, environment) else written("", load, environment):
                if dialect := dialect_of(runtime, load, environment):
                    databases.add(runtime.connection)
                    try:
                        split_statements(text_of(runtime, load, environment), dialect)
                    except LoadbayError as error:
                        problems.append(f"{runtime.file or 'sql'}: {error}")
                else:
                    problems += job.command(runtime).problems()
            for name in () if offline else sorted(databases):
                with open_database(environment.connection(name), StepContext(environment), create=False):
                    pass
        except LoadbayError as error:
            problems.append(str(error))
        return problems


def _unpacked(spec: StepSpec, environment: Environment) -> tuple[Job, Runtime, Mode]:
    job = Job(spec.load, ExecuteLoad.model_validate(spec.definition), spec.options, environment)
    return job, Runtime(**spec.detail["runtime"]), spec.detail["mode"]


KIND = Execute()
