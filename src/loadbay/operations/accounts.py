"""Add, list and remove users and tokens."""

import re

from loadbay.catalog import Catalog
from loadbay.catalog.accounts import Account, AccountKind, Role
from loadbay.core.credentials import hash_password, hash_secret, new_secret
from loadbay.core.errors import DefinitionError
from loadbay.operations.project import ProjectHandle

ADMIN = "admin"
ROLES: tuple[Role, ...] = ("viewer", "operator", "administrator")
MIN_PASSWORD, MAX_PASSWORD = 10, 1000
NAME = re.compile(r"[a-z0-9][a-z0-9_.@+-]{0,99}")


def add_user(project: ProjectHandle, name: str, role: str, password: str) -> Account:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise DefinitionError(f"A password needs {MIN_PASSWORD} to {MAX_PASSWORD:,} characters.")
    return _add(project, name, "user", role, hash_password(password))


def add_token(project: ProjectHandle, name: str, role: str) -> tuple[Account, str]:
    """The token is returned this once."""
    token = new_secret("lb_")
    return _add(project, name, "token", role, hash_secret(token)), token


def accounts(project: ProjectHandle, kind: AccountKind) -> list[Account]:
    with project.catalog() as catalog:
        return catalog.accounts.of_kind(kind)


def remove(project: ProjectHandle, name: str, kind: AccountKind) -> None:
    """Its sessions end with it."""
    if folded(name) == ADMIN:
        raise DefinitionError(f"{ADMIN} is built in. Change LOADBAY_TOKEN, or run `loadbay user sign-out {ADMIN}`.")
    with project.catalog() as catalog:
        if not catalog.accounts.remove(folded(name), kind):
            raise DefinitionError(f'There is no {kind} named "{name}". `loadbay {kind} list` lists them.')


def sign_out(project: ProjectHandle, name: str) -> None:
    with project.catalog() as catalog:
        catalog.accounts.end_sessions_of(known_name(catalog, name))


def known_name(catalog: Catalog, written: str) -> str:
    if (name := folded(written)) != ADMIN and not catalog.accounts.named(name):
        raise DefinitionError(f'There is no user named "{written}". `loadbay user list` lists them.')
    return name


def folded(name: str) -> str:
    return name.strip().lower()


def _add(project: ProjectHandle, written: str, kind: AccountKind, role: str, hash: str) -> Account:
    if not NAME.fullmatch(name := folded(written)):
        raise DefinitionError(f'"{written}" cannot be a name. Use up to 100 of a-z, 0-9 and _ . @ + -')
    if len(meant := [each for each in ROLES if folded(role) in (each, each.removesuffix("istrator"))]) != 1:
        raise DefinitionError(f'There is no role "{role}". Choose viewer, operator or administrator.')
    if name == ADMIN:
        raise DefinitionError(f"{ADMIN} is built in, and its password is LOADBAY_TOKEN. Choose another name.")
    with project.catalog(create=True) as catalog, catalog.database.transaction():
        is_new, account = catalog.accounts.add(name, kind, meant[0], hash), catalog.accounts.named(name)
    assert account is not None
    if not is_new:
        raise DefinitionError(f'"{name}" is taken. To replace it, first run `loadbay {account.kind} remove {name}`.')
    return account
