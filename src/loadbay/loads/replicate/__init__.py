"""`kind: replicate`: tables are kept in step with those of another database, each by a step of its own."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from loadbay.connectors import SERVICES, dialect_of, open_database, open_source
from loadbay.core.environment import DEFAULT_CONNECTION, Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.patterns import target_of
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Tables, Touches
from loadbay.core.uris import parse_data_uri
from loadbay.definitions.replicate import CHANGES_SUFFIX, ReplicateLoad
from loadbay.loads import Holding, Others
from loadbay.loads.verification.verdicts import Verdict

if TYPE_CHECKING:
    from loadbay.connectors.database import Database
    from loadbay.connectors.service import Service
    from loadbay.loads.replicate.copies import TableCopy


class Replicate:
    def touches(self, load: ReplicateLoad, environment: Environment) -> Touches:
        origin, destination = parse_data_uri(load.source), parse_data_uri(load.to)
        pattern, to = (parse_table_name(environment.expand(uri.path)) for uri in (origin, destination))
        # The pattern matches itself, which gives the narrowest pattern for its copies.
        written = target_of(pattern, pattern, to) if pattern.schema or "*" not in (to.schema or "") else to
        tables = [written, *[TableName(written.schema, written.name + CHANGES_SUFFIX)] * ("store" in load.changes)]
        return Touches(
            frozenset([Tables.on(origin.connection or "", pattern, environment)]),
            frozenset(Tables.on(destination.connection or DEFAULT_CONNECTION, each, environment) for each in tables),
        )

    def steps(self, name: str, load: ReplicateLoad, options: RunOptions, environment: Environment) -> list[StepSpec]:
        from loadbay.connectors.places import side
        from loadbay.loads.replicate.selection import selected
        from loadbay.loads.replicate.surveys import surveys

        origin, pattern = side(load.source, environment)
        destination = environment.connection(side(load.to, environment)[0])
        with open_source(environment.connection(origin), StepContext(environment), destination) as source:
            copies = selected(load, environment, source)
            definition, shared = load.plain(), surveys(copies, options)
            is_single = len(copies) == 1 and "*" not in str(pattern) and not load.follows_log

            def step_of(copy: "TableCopy") -> StepSpec:
                return StepSpec(
                    name if is_single else f"{name}.{copy.name}",
                    name,
                    load.kind,
                    definition,
                    options,
                    detail={"copy": copy, "survey": shared.get(copy.name)},
                    priority=copy.priority,
                    connections=tuple(dict.fromkeys([copy.source_connection, copy.target_connection])),
                )

            if source.connection.scheme in SERVICES:
                from loadbay.loads.replicate.services import plan as served

                return served.steps(load, cast("Service", source), copies, step_of)
            if not load.follows_log:
                return list(map(step_of, copies))
            from loadbay.loads.replicate.log import plan

            return plan.steps(load, source, copies, step_of)

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        from loadbay.loads.replicate.table import replicate

        if "served" in spec.detail:
            from loadbay.loads.replicate.services.step import run

            return run(ReplicateLoad.model_validate(spec.definition), spec.detail["served"], spec.options, context)
        if "capture" in spec.detail:
            from loadbay.loads.replicate.log import step

            return step.run(spec, context)
        copy, survey = spec.detail["copy"], spec.detail["survey"]
        if survey and survey.finds_idle(copy, context):
            return StepResult(is_idle=True)
        return replicate(copy, spec.options, context)

    def holdings(self, load: ReplicateLoad, environment: Environment, others: Others) -> Sequence[Holding]:
        from loadbay.loads.holdings import tables_of
        from loadbay.loads.replicate.copies import FEED
        from loadbay.loads.replicate.log import plan

        held = tables_of(load, self.touches(load, environment).writes, FEED, environment, others)
        return [*plan.holdings(load, environment, [table for each in held for table in each.tables]), *held]

    def verify(
        self, name: str, load: ReplicateLoad, context: StepContext, *, select: Sequence[str], repair: bool
    ) -> list[Verdict]:
        from loadbay.loads.replicate.verify import verify

        return verify(name, load, context, select, repair)

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        if "served" in spec.detail:
            tables = [explained(copy, environment) for copy in spec.detail["served"]]
            return tables[0] if len(tables) == 1 else {"tables": tables}
        if "copy" not in spec.detail:
            from loadbay.loads.replicate.log import plan

            return plan.explained(spec.detail["capture"])
        facts = {"reloaded_because": spec.detail.get("reason"), "copied_already": spec.detail.get("is_copied")}
        return explained(spec.detail["copy"], environment) | {name: fact for name, fact in facts.items() if fact}

    def check(self, load: ReplicateLoad, environment: Environment, *, offline: bool) -> list[str]:
        from loadbay.connectors.places import side
        from loadbay.loads.replicate import cursor
        from loadbay.loads.replicate.hashing import secret_of
        from loadbay.loads.replicate.selection import selected

        try:
            origin, destination = (environment.connection(side(uri, environment)[0]) for uri in (load.source, load.to))
            dialect_of(destination)
            if "hash" in load.columns.values():
                secret_of(load.hash_key, environment)
            if offline:
                return []
            with open_source(origin, StepContext(environment), destination) as source:
                copies = selected(load, environment, source)
                sound = [copy for copy in copies if not copy.problem]
                found = source.missing_rights([copy.source for copy in sound])
                found += [problem for copy in sound for problem in cursor.problems(source, copy)]
                with open_database(destination, StepContext(environment), create=False) as database:
                    for copy in copies:
                        found += _problems(copy, database)
                    if origin.scheme in SERVICES:
                        from loadbay.loads.replicate.services import plan as served

                        found += served.problems(load, cast("Service", source), copies)
                    elif load.follows_log:
                        from loadbay.loads.replicate.log import plan

                        found += plan.problems(load, source, database, copies)
        except LoadbayError as error:
            return [str(error)]
        return list(dict.fromkeys(found))


def explained(copy: "TableCopy", environment: Environment) -> dict[str, Any]:
    kept = [column.name for column in copy.columns]
    facts = {
        "from": f"{copy.source.name}@{environment.connection(copy.source_connection).name}",
        "to": f"{copy.target}@{environment.connection(copy.target_connection).name}",
        "method": copy.method,
        "cursor": copy.cursor,
        "key": list(copy.key),
        "where": copy.where,
        "columns": kept,
        "hashed": list(copy.hashed),
        "excluded": [column.name for column in copy.source.columns if kept and column.name not in kept],
        "error": copy.problem,
    }
    return {name: fact for name, fact in facts.items() if fact}


def _problems(copy: "TableCopy", database: "Database") -> list[str]:
    from loadbay.loads.replicate.copies import FEED, settled
    from loadbay.writing.target import Target

    try:
        target = Target(database, copy.target, FEED)
        if missing := database.missing_rights(target.table):
            return missing
        settled(copy, target.stream().position)
    except LoadbayError as error:
        return [str(error)]
    return []


KIND = Replicate()
