import re

import pytest

from tests.server.serving import routes_of, served

OPEN = {
    ("GET", "/health"),
    ("GET", "/sign-in"),
    ("POST", "/sign-in"),
    ("GET", "/sign-in/link"),
    ("GET", "/static/{name:path}"),
    ("POST", "/gdc/account/login"),
}
# They change nothing but the caller's own session.
FOR_VIEWERS = re.compile(r"/sign-out|/gdc/account/login/\{\w+\}|/api/v1/schedule-previews")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    yaml = "name: '1'\nloads: {'1': {kind: execute, sql: select 1}}"
    with served(tmp_path_factory.mktemp("walk"), yaml, scheduler=False) as server:
        yield server


def ask(client, method, path):
    return client.request(method, re.sub(r"\{.*?\}", "1", path), json=None if method in ("GET", "HEAD") else {})


def is_refused(answer):
    return answer.status_code == 401 or (answer.is_redirect and answer.headers["location"].startswith("/sign-in"))


def test_the_walk_finds_every_part_of_the_server(server):
    routes = routes_of(server.app)
    assert set(routes) >= OPEN
    assert {path.split("/")[1] for _, path in routes} >= {"", "api", "gdc", "metrics", "executions"}


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Accept": "text/html"},
        {"Authorization": "Bearer wrong"},
        {"Cookie": "loadbay_session=x; GDCAuthTT=x; GDCAuthSST=x", "X-GDC-AuthTT": "x", "X-GDC-AuthSST": "x"},
    ],
)
def test_every_route_refuses_a_stranger(server, headers):
    client = server.client(None)
    client.headers.update(headers)
    assert [route for route in routes_of(server.app) if route not in OPEN and not is_refused(ask(client, *route))] == []


def test_every_route_that_changes_something_refuses_a_viewer_and_admits_an_operator(server):
    changing = [
        (method, path)
        for method, path in routes_of(server.app)
        if method not in ("GET", "HEAD") and (method, path) not in OPEN and not FOR_VIEWERS.fullmatch(path)
    ]
    viewer, operator = server.client("viewer"), server.client("operator")
    assert changing
    assert [route for route in changing if ask(viewer, *route).status_code != 403] == []
    assert [route for route in changing if ask(operator, *route).status_code in (401, 403, 500)] == []
