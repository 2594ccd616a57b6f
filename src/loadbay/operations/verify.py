"""Compares a load's targets with its source, and on request mends them."""

from collections.abc import Sequence
from contextlib import closing

from loadbay.control.audience import Audience
from loadbay.core.errors import DefinitionError
from loadbay.core.sessions import Sessions
from loadbay.loads import Verifiable, kind_of
from loadbay.loads.verification.verdicts import Verification
from loadbay.operations.project import ProjectHandle
from loadbay.operations.workspaces import distributing


def verify(
    project: ProjectHandle,
    load: str,
    *,
    repair: bool = False,
    select: Sequence[str] = (),
    workspaces: Sequence[str] = (),
) -> Verification:
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    definition = defined.load(load)
    if not isinstance(kind := kind_of(definition.kind), Verifiable):
        raise DefinitionError(
            f'"{load}" is of kind {definition.kind}, which copies no table: there is nothing to verify.'
        )
    context = Audience().context(load, defined.environment)
    with closing(Sessions()) as context.sessions:
        if workspaces:
            verify_workspaces = distributing(defined, load).verify_workspaces
            tables = verify_workspaces(load, definition, context, workspaces, select=select, repair=repair)
        else:
            tables = kind.verify(load, definition, context, select=select, repair=repair)
    return Verification(load, all(table.status in ("equal", "repaired") for table in tables), tables)
