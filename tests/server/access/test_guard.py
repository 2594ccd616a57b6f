import pytest
from fastapi import Request
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core import secrets
from loadbay.core.errors import UnavailableError
from loadbay.server.access.guard import MAX_BODY_BYTES, is_own_host
from tests.server.serving import served


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with served(tmp_path_factory.mktemp("guard"), scheduler=False, names=["loadbay.example:8443"]) as server:

        @server.app.post("/api/size")
        async def size(request: Request):
            return len(await request.body())

        @server.app.post("/api/number")
        def number(body: dict[str, int]):
            return body

        @server.app.get("/api/failure")
        def failure(expected: bool):
            secrets.note("s3cret-of-the-source")
            raise (UnavailableError if expected else KeyError)("No luck with s3cret-of-the-source")

        yield server.client()


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "LOCALHOST", "[::1]:80", "127.0.0.1", "Loadbay.Example.")),
        *((host, 400) for host in ("other.example", "localhost.other.example", "a@localhost", "localhost/x", "")),
    ],
)
def test_only_its_own_names_are_answered(client, host, status):
    assert client.get("/health", headers={"Host": host}).status_code == status


@given(st.text(), st.sampled_from(["localhost", "127.0.0.1", "[::1]", "own.example"]))
def test_no_text_makes_another_sites_name_its_own(text, own):
    assert not is_own_host(f"{own}{text}.other.example", {"own.example"})


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://localhost:1"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_another_site_cannot_change_anything(client, headers, status):
    assert client.post("/api/size", headers={"Host": "localhost:1", **headers}).status_code == status


@pytest.mark.parametrize("path", ["/api/size", "/api/number"])
@pytest.mark.parametrize("sent", [bytes, lambda body: iter([body[:1000], body[1000:]])], ids=["whole", "chunked"])
def test_a_body_is_limited(client, path, sent):
    body, headers = b"{}".ljust(MAX_BODY_BYTES), {"Content-Type": "application/json"}
    assert client.post(path, data=sent(body), headers=headers).status_code == 200
    assert client.post(path, data=sent(body + b" "), headers=headers).status_code == 413


def test_errors_hold_no_secret_and_no_traceback(client, caplog):
    expected, unexpected = (client.get("/api/failure", params={"expected": each}) for each in (True, False))
    assert (expected.status_code, expected.json()) == (503, {"detail": "No luck with ***"})
    assert (unexpected.status_code, "luck" in unexpected.text, "KeyError" in unexpected.text) == (500, False, False)
    assert "KeyError: 'No luck with ***'" in caplog.text
    invalid = client.post("/api/number", json={"n": "my password"})
    assert (invalid.status_code, "body.n" in invalid.text, "my password" in invalid.text) == (422, True, False)


@pytest.mark.parametrize("path", ["/health", "/nothing", "/api/failure?expected=false"])
def test_every_answer_has_a_strict_policy(client, path):
    headers = client.get(path).headers
    policy = headers["Content-Security-Policy"]
    assert (policy.startswith("default-src 'none'"), "unsafe" in policy) == (True, False)
    assert (headers["X-Content-Type-Options"], headers["Cache-Control"]) == ("nosniff", "no-store")
