"""Finds what is wrong with a request before it is queued, without opening the source."""

from collections.abc import Iterator

from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import RunOptions
from loadbay.definitions.distribute import DistributeLoad
from loadbay.loads.distribute.parameters import DATASETS, GROUPS_QUERY, Request, request_of
from loadbay.loads.distribute.values import refuse

# As their URLs start. The dialect of any other source is known only once it is open.
_DIALECTS = ("postgres", "mysql", "sqlite", "duckdb")


def admit(load: DistributeLoad, options: RunOptions, environment: Environment) -> None:
    request = request_of(options)
    refuse(list(_unreadable(request)))
    if request.workspaces and not load.workspaces.query:
        from loadbay.loads.distribute.workspaces import chosen, listed

        chosen(listed(load, None, environment), request.workspaces)
    if request.groups_query:
        _admit_query(request.groups_query, load, environment)


def _unreadable(request: Request) -> Iterator[str]:
    for number, dataset in enumerate(request.datasets, 1):
        for key, text in (("condition", dataset.condition), ("customColumns", dataset.custom_columns)):
            if text is not None:
                from loadbay.loads.distribute.grammar import parse

                try:
                    parse(text)
                except DefinitionError as error:
                    yield f"{DATASETS}, entry {number}, {key}: {error}"


def _admit_query(sql: str, load: DistributeLoad, environment: Environment) -> None:
    from loadbay.connectors.places import side
    from loadbay.loads.distribute.groups_query import checked

    scheme = environment.connection(side(load.source, environment)[0]).scheme
    try:
        for dialect in filter(scheme.startswith, _DIALECTS):
            checked(sql, dialect)
    except DefinitionError as error:
        raise DefinitionError(f"{GROUPS_QUERY}: {error}") from None
