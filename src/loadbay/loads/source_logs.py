"""What can be done with a source's log when there is neither a definition nor a target."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from loadbay.connectors import open_source
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import OpenedAs, StepContext

if TYPE_CHECKING:
    from loadbay.connectors.log import ChangeLog


@contextmanager
def open_log(connection: str, environment: Environment, opened_as: OpenedAs) -> Iterator["ChangeLog"]:
    with open_source(environment.connection(connection), StepContext(environment)) as source:
        if (log := source.log(*opened_as)) is None:
            raise DefinitionError(f'The connection "{source.connection.name}" has no log.')
        yield log
