"""`kind: mart`: dimensions with surrogate keys, and then the facts that point at them."""

from collections.abc import Sequence
from typing import Any

from loadbay.connectors import open_database
from loadbay.core.environment import Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Touches
from loadbay.definitions.mart import MartLoad
from loadbay.loads import Holding, Others
from loadbay.loads.mart.layout import FEED, Layout


class Mart:
    def holdings(self, load: MartLoad, environment: Environment, others: Others) -> Sequence[Holding]:
        from loadbay.loads.holdings import tables_of

        return tables_of(load, self.touches(load, environment).writes, FEED, environment, others)

    def touches(self, load: MartLoad, environment: Environment) -> Touches:
        return Layout(load, environment).touches()

    def steps(self, name: str, load: MartLoad, options: RunOptions, environment: Environment) -> list[StepSpec]:
        layout, definition = Layout(load, environment), load.plain()
        layout.check()
        return [
            StepSpec(
                f"{name}.{part}",
                name,
                load.kind,
                definition,
                options,
                detail={"part": part},
                after=tuple(f"{name}.{dimension}" for dimension in layout.dimensions_of(part)),
                connections=(layout.connection,),
            )
            for part in layout.parts
        ]

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        from loadbay.loads.mart.dimensions import refresh_dimension
        from loadbay.loads.mart.facts import refresh_fact

        layout, part = Layout(MartLoad.model_validate(spec.definition), context.environment), spec.detail["part"]
        refresh = refresh_fact if part in layout.load.facts else refresh_dimension
        with (
            open_database(context.environment.connection(layout.connection), context) as database,
            database.guard(database.resolve(layout.table(part))),
        ):
            return refresh(database, layout, part, full=spec.options.full)

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        layout, part = Layout(MartLoad.model_validate(spec.definition), environment), spec.detail["part"]
        dimension = layout.load.dimensions.get(part)
        return {
            "from": str(layout.source(part)),
            "to": f"{layout.table(part)}@{environment.connection(layout.connection).name}",
            "as": f"type {dimension.type} dimension" if dimension else "fact",
            "key": layout.parts[part].key,
        }

    def check(self, load: MartLoad, environment: Environment, *, offline: bool) -> list[str]:
        found: list[str] = []
        try:
            layout = Layout(load, environment)
            layout.check()
            if not offline:
                from loadbay.loads.mart.inputs import problems

                connection = environment.connection(layout.connection)
                with open_database(connection, StepContext(environment), create=False) as database:
                    for part in layout.parts:
                        found += problems(database, layout, part)
                        found += database.missing_rights(database.resolve(layout.table(part)))
        except LoadbayError as error:
            return [str(error)]
        return list(dict.fromkeys(found))


KIND = Mart()
