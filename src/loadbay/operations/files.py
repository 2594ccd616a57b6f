"""The files that a load has seen."""

from typing import Any

from loadbay.connectors import open_database
from loadbay.core.environment import Environment
from loadbay.core.steps import StepContext
from loadbay.definitions.files import FilesLoad
from loadbay.loads.files.folder import DropFolder
from loadbay.loads.files.ledger import FEED, Ledger
from loadbay.loads.files.settings import target_of
from loadbay.writing.target import Target


def ledger(environment: Environment, load: FilesLoad) -> list[dict[str, Any]]:
    """Return the ledger's lines for the load's folder, oldest first."""
    (table, connection), prefix = target_of(load, environment), DropFolder(load, environment).path("")
    with open_database(connection, StepContext(environment), create=False) as database:
        target = Target(database, table, FEED)
        lines = Ledger(target, target.stream()).all()
    return [
        {
            "file": line.path.removeprefix(prefix),
            "outcome": line.outcome,
            "rows": line.loaded,
            "rejected": line.rejected,
            "size": line.size,
            "time": line.time,
            "error": line.error,
        }
        for line in lines
        if line.path.startswith(prefix)
    ]
