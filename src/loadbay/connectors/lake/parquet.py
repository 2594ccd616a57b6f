"""Folders of Parquet files."""

from loadbay.connectors.lake.folders import Folder
from loadbay.connectors.lake.places import Place
from loadbay.core.environment import Connection


def open_format(place: Place, connection: Connection) -> Folder:
    return Folder(place)
