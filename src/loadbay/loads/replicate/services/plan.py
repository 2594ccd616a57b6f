"""A service's steps: one for each table, or one for all where the service sends them together."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from loadbay.connectors.service import Service
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import StepSpec
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.replicate.copies import TableCopy
from loadbay.writing.change_table import change_table


def steps(
    load: ReplicateLoad, service: Service, copies: Sequence[TableCopy], step_of: Callable[[TableCopy], StepSpec]
) -> list[StepSpec]:
    if found := problems(load, service, copies):
        raise DefinitionError(found[0])
    if service.is_one_feed:
        model = step_of(copies[0])
        return [replace(model, name=model.load, detail={"served": tuple(copies)})]
    return [replace(step_of(copy), detail={"served": (copy,)}) for copy in copies]


def problems(load: ReplicateLoad, service: Service, copies: Sequence[TableCopy]) -> list[str]:
    stored = {str(change_table(copy.target)).lower() for copy in copies if "store" in load.changes}
    faults = {
        "A service has no cursor. With method: cdc it sends what has changed.": any(c.cursor for c in copies),
        "A service has no slot or publication.": load.slot or load.publication,
        "A service may send a table whole at any time, so `changes` needs apply as well.": "apply" not in load.changes,
        f"{service.connection.name} takes no `where`. Narrow it in its `config`, or filter in a model.": (
            not service.takes_where and any(copy.where for copy in copies)
        ),
        "A table has the name of another's change table. `exclude` it.": stored
        & {str(c.target).lower() for c in copies},
    }
    return [text for text, applies in faults.items() if applies]
