"""`kind: transform`: SELECT files become tables and views, in the order in which they read each other."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from loadbay.connectors import open_database
from loadbay.core.environment import Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Touches
from loadbay.definitions.transform import TransformLoad
from loadbay.loads import Holding, Others
from loadbay.loads.transform.models import Model, Models


class Transform:
    def holdings(self, load: TransformLoad, environment: Environment, others: Others) -> Sequence[Holding]:
        from loadbay.loads.holdings import tables_of
        from loadbay.loads.transform.views import FEED

        return tables_of(load, self.touches(load, environment).writes, FEED, environment, others)

    def touches(self, load: TransformLoad, environment: Environment) -> Touches:
        return Models(load, environment).touches()

    def steps(self, name: str, load: TransformLoad, options: RunOptions, environment: Environment) -> list[StepSpec]:
        definition = load.plain()
        return [
            StepSpec(
                f"{name}.{model.name}",
                name,
                load.kind,
                definition,
                options,
                detail={"model": asdict(model)},
                after=tuple(f"{name}.{other}" for other in model.after),
                connections=(model.connection,),
            )
            for model in Models(load, environment).in_order()
        ]

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        from loadbay.loads.transform.building import build

        model = Model(**spec.detail["model"])
        with open_database(context.environment.connection(model.connection), context) as database:
            return build(database, model, spec.options)

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        model = Model(**spec.detail["model"])
        to = f"{model.table}@{environment.connection(model.connection).name}"
        problem = {"problem": model.problem} if model.problem else {}
        return {"sql": model.path, "to": to, "materialize": model.materialize} | problem

    def check(self, load: TransformLoad, environment: Environment, *, offline: bool) -> list[str]:
        try:
            models = Models(load, environment).in_order()
            found = [model.problem for model in models if model.problem]
            if not offline:
                connection = environment.connection(models[0].connection)
                with open_database(connection, StepContext(environment), create=False) as database:
                    for model in models:
                        found += database.missing_rights(database.resolve(model.table))
        except LoadbayError as error:
            return [str(error)]
        return list(dict.fromkeys(found))


KIND = Transform()
