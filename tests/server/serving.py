"""A project that is served on loopback, in this process."""

import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests
from fastapi.routing import iter_route_contexts

from loadbay.control.audience import Audience
from loadbay.operations.accounts import ROLES, add_token
from loadbay.operations.project import ProjectHandle
from loadbay.operations.serve import Service
from loadbay.server.app import create_app
from loadbay.server.listener import listening
from tests.support import wait_until

# Tests set it as LOADBAY_TOKEN, so it is also the password of `admin`.
FIRST_TOKEN = "the-first-administrators-token"


class Client(requests.Session):
    """Takes paths, keeps cookies, and follows no redirect."""

    def __init__(self, url, token=None):
        super().__init__()
        self.url, self.trust_env = url, False
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, url, **keys):
        return super().request(method, self.url + url, **{"timeout": 60, **keys, "allow_redirects": False})


@dataclass
class Served:
    url: str
    root: Path
    project: ProjectHandle
    app: object
    # By role. Each token is named after its role, and is that login's password.
    tokens: dict
    stack: ExitStack

    def client(self, role="administrator"):
        """A role of None is a stranger."""
        return self.stack.enter_context(Client(self.url, self.tokens[role] if role else None))


@contextmanager
def served(root, yaml=None, *, scheduler=True, names=()):
    """Without the scheduler, what is queued stays queued."""
    if yaml is not None:
        (root / "loadbay.yaml").write_text(yaml)
    project = ProjectHandle(root)
    tokens = {role: add_token(project, role, role)[1] for role in ROLES}
    service = Service(project, Audience())
    app = create_app(service, names)
    with closing(app.state.project), listening(app, "127.0.0.1", 0) as url, ExitStack() as stack:
        if scheduler:
            thread = threading.Thread(target=service.run, daemon=True)
            thread.start()
            for ending in (thread.join, service.stop, service.stop):
                stack.callback(ending)
            wait_until(lambda: service.scheduler and service.scheduler.role == "active", interval=0.005)
        yield Served(url, root, project, app, tokens, stack)


def routes_of(app):
    """Each method and path, whoever added it. A mounted application has no methods, so it stands as a GET."""
    found = iter_route_contexts(app.routes)
    return sorted({(method, route.path) for route in found for method in route.methods or ["GET"]})
