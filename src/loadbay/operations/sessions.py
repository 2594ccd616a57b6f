"""Who a password, token, session or sign-in link stands for, and what they may run."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from loadbay.catalog import Catalog
from loadbay.catalog.accounts import Account, Role, SessionKind
from loadbay.core.credentials import hash_secret, is_password, is_same, new_secret
from loadbay.core.environment import Environment
from loadbay.operations.accounts import ADMIN, NAME, ROLES, accounts, folded
from loadbay.operations.project import ProjectHandle

SESSION_LIFETIME, LINK_LIFETIME = timedelta(days=7), timedelta(minutes=15)
LINK_PATH = "/sign-in/link"


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


_ADMINISTRATOR = Caller(ADMIN, "administrator")


def role_to_run(*params: Mapping[str, object]) -> Role:
    """Give every set that takes part: the caller's, the plan's, and those of an execution that is repeated."""
    from loadbay.loads.distribute.parameters import needs_administrator

    return "administrator" if any(map(needs_administrator, params)) else "operator"


class Sessions:
    """Asks the catalog every time, so that a removal takes effect at once."""

    def __init__(self, project: ProjectHandle) -> None:
        self._project = project
        # It is stored nowhere. Sessions are hashed with it, so a new one ends them.
        self.first_token = Environment(project.root).expand("${env:LOADBAY_TOKEN:-}").strip()

    def has_administrator(self) -> bool:
        """Whether anyone could sign in as one without a link."""
        return bool(self.first_token) or any(each.role == "administrator" for each in accounts(self._project, "user"))

    def of_first_token(self, token: str) -> Caller | None:
        return _ADMINISTRATOR if self.first_token and is_same(token, self.first_token) else None

    def of_token(self, token: str) -> Caller | None:
        with self._project.catalog() as catalog:
            return _caller(catalog.accounts.with_hash(hash_secret(token)))

    def of_password(self, login: str, password: str) -> Caller | None:
        """A token is the password of its name."""
        name = folded(login)
        if (caller := self.of_first_token(password) or self.of_token(password)) and caller.name == name:
            return caller
        if name == ADMIN or not NAME.fullmatch(name):
            return None
        with self._project.catalog() as catalog:
            stored = catalog.accounts.password_hash(name)
            if is_password(password, stored) and stored:
                return _caller(catalog.accounts.with_hash(stored))
        return None

    def of_link(self, code: str) -> Caller | None:
        """This uses the link up."""
        with self._project.catalog() as catalog:
            name = catalog.accounts.holder(hash_secret(code), "link")
            return _named(catalog, name) if name and catalog.accounts.end_session(hash_secret(code)) else None

    def of_session(self, secret: str, kind: SessionKind = "session") -> Caller | None:
        with self._project.catalog() as catalog:
            name = catalog.accounts.holder(self._hash(secret), kind)
            return _named(catalog, name) if name else None

    def open(
        self,
        caller: Caller,
        lifetime: timedelta = SESSION_LIFETIME,
        *,
        kind: SessionKind = "session",
        parent: str | None = None,
    ) -> str:
        """Return its secret. `parent` is the secret of a refresh, and the two end together."""
        secret = new_secret()
        with self._project.catalog(create=True) as catalog:
            catalog.accounts.open_session(
                self._hash(secret), kind, caller.name, lifetime, parent and self._hash(parent)
            )
        return secret

    def end(self, secret: str) -> None:
        with self._project.catalog() as catalog:
            catalog.accounts.end_session(self._hash(secret))

    def _hash(self, secret: str) -> str:
        return hash_secret(secret, f"session {self.first_token}")


def _named(catalog: Catalog, name: str) -> Caller | None:
    return _ADMINISTRATOR if name == ADMIN else _caller(catalog.accounts.named(name))


def _caller(account: Account | None) -> Caller | None:
    return Caller(account.name, account.role) if account else None
