"""Folders of this machine, mounted ones too."""

import os
from pathlib import Path

from loadbay.connectors.local.store import LocalStore
from loadbay.core.environment import Connection, Environment


def locate(connection: Connection, path: str, environment: Environment) -> tuple[LocalStore, str]:
    base = connection.url[len("file://") :] if connection.url.lower().startswith("file://") else connection.url
    root = environment.root.resolve()
    full = Path(os.path.normpath(root / os.path.expanduser(base) / os.path.expanduser(path)))
    return LocalStore(root), full.as_posix()
