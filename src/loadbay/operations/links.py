"""One-time links that sign in without a password. Whoever can write the catalog can make one."""

import re

from loadbay.core.credentials import hash_secret, new_secret
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.operations.accounts import ADMIN, known_name
from loadbay.operations.project import ProjectHandle
from loadbay.operations.sessions import LINK_LIFETIME, LINK_PATH, Sessions

VALIDITY = f"It works once, within {LINK_LIFETIME.seconds // 60} minutes."
_ADDRESS_FILE = "address"
_URL = re.compile(r"(?:(https?)://)?((?:[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?)/?")


def public_address(written: str) -> str:
    """A bare name stands for HTTPS."""
    if not (found := _URL.fullmatch(written.strip().lower())):
        raise DefinitionError(f'"{written}" must be a URL without a path, such as https://loadbay.example.com.')
    return f"{found[1] or 'https'}://{found[2]}"


def welcome(project: ProjectHandle, address: str) -> str | None:
    """Keep the address for later links. Return the way in, if no administrator has a password."""
    address = re.sub(r"//(0\.0\.0\.0|\[::\]):", "//localhost:", address)
    with project.catalog(create=True):
        (Environment(project.root).state_dir / _ADDRESS_FILE).write_text(address, encoding="utf-8")
    if Sessions(project).has_administrator():
        return None
    return f"Sign in at {sign_in_link(project, ADMIN)}\n{VALIDITY} `loadbay user link` prints a new one."


def sign_in_link(project: ProjectHandle, name: str, url: str | None = None) -> str:
    """Without `url`, it leads to where `serve` last started."""
    kept = Environment(project.root).state_dir / _ADDRESS_FILE
    if url is None and not kept.exists():
        raise DefinitionError(f"{project.root} has not been served yet. Start `loadbay serve`, or give --url.")
    address, code = public_address(kept.read_text(encoding="utf-8") if url is None else url), new_secret()
    with project.catalog(create=True) as catalog:
        catalog.accounts.open_session(hash_secret(code), "link", known_name(catalog, name), LINK_LIFETIME, None)
    return f"{address}{LINK_PATH}?code={code}"
