"""Finds what would make a file load fail, without moving anything."""

from loadbay.connectors import locate, open_database
from loadbay.core.environment import Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.steps import StepContext
from loadbay.definitions.files import FilesLoad
from loadbay.loads.files.delivery import Delivery
from loadbay.loads.files.folder import DropFolder
from loadbay.loads.files.ledger import FEED
from loadbay.loads.files.readings import Families
from loadbay.loads.files.settings import Settings, settings_of
from loadbay.writing.naming import fold
from loadbay.writing.target import Target


def problems(load: FilesLoad, environment: Environment, *, offline: bool) -> list[str]:
    found = []
    try:
        if not offline:
            DropFolder(load, environment).listing()
        elif not locate(load.source, environment)[0].is_remote:
            DropFolder(load, environment)
    except LoadbayError as error:
        found.append(str(error))
    try:
        if offline and load.format.descfile and locate(load.format.descfile, environment)[0].is_remote:
            return found
        settings = settings_of(load, environment)
        for date_format in (None, *(column.date_format for column in settings.columns.values())):
            Families.of(settings.format, date_format)
        found += [] if offline else _target_problems(settings, environment)
    except LoadbayError as error:
        found.append(str(error))
    return found


def _target_problems(settings: Settings, environment: Environment) -> list[str]:
    with open_database(settings.connection, StepContext(environment), create=False) as database:
        target = Target(database, settings.table, FEED)
        names = {fold(name) for name in Delivery(target, target.stream(), settings, [], []).plan([])[0].slots}
        declared = [name for name, own in settings.columns.items() if own.type]
        unknown = [
            f'{settings.table} has no column "{name}".'
            for name in (*settings.key, *declared)
            if fold(name) not in names
        ]
        return (unknown if names else []) + database.missing_rights(target.table)
