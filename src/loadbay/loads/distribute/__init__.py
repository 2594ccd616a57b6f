"""`kind: distribute`: one output stage feeds many workspaces, a chunk of them in each step."""

from collections.abc import Sequence
from typing import Any

from loadbay.core.environment import Environment
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Touches
from loadbay.definitions.distribute import DistributeLoad
from loadbay.loads import DatasetState, Holding, Others
from loadbay.loads.verification.verdicts import Verdict


class Distribute:
    def touches(self, load: DistributeLoad, environment: Environment) -> Touches:
        from loadbay.loads.distribute.lineage import touches

        return touches(load, environment)

    def steps(self, name: str, load: DistributeLoad, options: RunOptions, environment: Environment) -> list[StepSpec]:
        from loadbay.loads.distribute.expansion import chunks_of
        from loadbay.loads.distribute.parameters import request_of

        chunks, definition = chunks_of(load, request_of(options), environment), load.plain()
        return [
            StepSpec(
                name if len(chunks) == 1 else f"{name}.{chunk.name}",
                name,
                load.kind,
                definition,
                options,
                detail={"chunk": chunk},
                priority=chunk.workspaces[0].priority,
                connections=tuple(dict.fromkeys([chunk.source, *(each.connection for each in chunk.workspaces)])),
            )
            for chunk in chunks
        ]

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        chunk = spec.detail["chunk"]
        if not (chunk.jobs or chunk.broken):
            return StepResult(is_idle=True)
        from loadbay.loads.distribute.loading import load_chunk
        from loadbay.loads.distribute.workspaces import make_folders

        make_folders(chunk.workspaces, context.environment)
        # A resume has the load time of the execution that it continues.
        started = spec.options.load_time
        return load_chunk(spec.load, chunk, str(started.timestamp()) if started else context.attempt_id, context)

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        from loadbay.loads.distribute.explaining import explained

        return explained(spec.detail["chunk"])

    def check(self, load: DistributeLoad, environment: Environment, *, offline: bool) -> list[str]:
        from loadbay.loads.distribute.explaining import problems

        return problems(load, environment, offline=offline)

    def verify(
        self, name: str, load: DistributeLoad, context: StepContext, *, select: Sequence[str], repair: bool
    ) -> list[Verdict]:
        return self.verify_workspaces(name, load, context, (), select=select, repair=repair)

    def verify_workspaces(
        self,
        name: str,
        load: DistributeLoad,
        context: StepContext,
        ids: Sequence[str],
        *,
        select: Sequence[str],
        repair: bool,
    ) -> list[Verdict]:
        from loadbay.loads.distribute.verify import verify

        return verify(name, load, context, ids, select, repair)

    def dataset_names(self, load: DistributeLoad, environment: Environment) -> list[str]:
        from loadbay.loads.distribute.stage import read_stage
        from loadbay.loads.distribute.states import open_stage

        with open_stage(load, StepContext(environment)) as source:
            return [dataset.name for dataset in read_stage(load, source, environment)[0]]

    def workspaces_in(self, spec: StepSpec) -> Sequence[Any]:
        return tuple(spec.detail["chunk"].workspaces)

    def dataset_states(
        self, load: DistributeLoad, context: StepContext, ids: Sequence[str], page: slice
    ) -> tuple[int, list[DatasetState]]:
        from loadbay.loads.distribute.states import dataset_states

        return dataset_states(load, context, ids, page)

    def holdings(self, load: DistributeLoad, environment: Environment, others: Others) -> Sequence[Holding]:
        return self.holdings_of(load, environment, others, ())

    def holdings_of(
        self, load: DistributeLoad, environment: Environment, others: Others, ids: Sequence[str]
    ) -> Sequence[Holding]:
        from loadbay.loads.distribute.retiring import holdings

        return holdings(load, environment, others, ids)


KIND = Distribute()
