import shutil
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import UTC, datetime, timedelta

import pytest
from fastapi import HTTPException

from loadbay.core.errors import DefinitionError
from loadbay.operations import accounts
from loadbay.operations.links import sign_in_link, welcome
from loadbay.operations.project import ProjectHandle
from loadbay.operations.sessions import Caller, Sessions
from loadbay.server.access.attempts import MAX_WAITING, PER_ADDRESS_AND_LOGIN, PER_LOGIN, WINDOW_SECONDS, Attempts
from tests.server.serving import FIRST_TOKEN

PLANS, ADMIN = "/api/v1/plans", Caller("admin", "administrator")


def link(server, name="admin"):
    return sign_in_link(server.project, name, server.url).removeprefix(server.url)


def log_in(client, login, password, **keys):
    return client.post("/gdc/account/login", json={"postUserLogin": {"login": login, "password": password}}, **keys)


def with_token(server, token):
    return server.client(None).get(PLANS, headers={"Authorization": f"bearer {token}"}).status_code


def test_a_link_signs_in_once_with_a_guarded_cookie(serve):
    server = serve(scheduler=False)
    path, first, second = link(server), server.client(None), server.client(None)
    cookie = first.get(path).headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, "Secure" in cookie) == (True, True, False)
    assert second.get(path).headers["Location"] == "/sign-in?link=expired"
    assert (first.get(PLANS).status_code, second.get(PLANS).status_code) == (200, 401)
    assert "Secure" in second.get(link(server), headers={"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]


def test_removing_a_token_ends_it_with_its_sessions_and_links(serve):
    server = serve(scheduler=False)
    by_token, by_cookie, unused = server.client("viewer"), server.client(None), link(server, "viewer")
    by_cookie.get(link(server, "viewer"))
    assert [each.get(PLANS).status_code for each in (by_token, by_cookie)] == [200, 200]
    accounts.remove(server.project, "Viewer", "token")
    accounts.add_token(server.project, "viewer", "administrator")
    by_cookie.get(unused)
    assert [each.get(PLANS).status_code for each in (by_token, by_cookie)] == [401, 401]


def test_a_deleted_catalog_takes_its_tokens_along(serve):
    server = serve(scheduler=False)
    assert with_token(server, server.tokens["viewer"]) == 200
    shutil.rmtree(server.root / ".loadbay")
    assert [with_token(server, each) for each in (server.tokens["viewer"], FIRST_TOKEN)] == [401, 200]


def test_guessing_is_stopped_and_leaves_the_administrator_a_way_in(serve):
    server = serve(scheduler=False)
    client = server.client(None)
    assert {log_in(client, "admin", "wrong").status_code for _ in range(PER_ADDRESS_AND_LOGIN)} == {401}
    refused = log_in(client, " ADMIN", FIRST_TOKEN)
    assert (refused.status_code, 0 < int(refused.headers["Retry-After"]) <= WINDOW_SECONDS) == (429, True)
    assert log_in(server.client(None), "admin", FIRST_TOKEN, headers={"X-Forwarded-For": "127.0.0.2"}).ok
    client.get(link(server))
    assert (client.get(PLANS).status_code, with_token(server, FIRST_TOKEN)) == (200, 200)


def test_a_short_first_token_cannot_be_guessed_quickly_and_one_stale_token_locks_nobody_out(serve, monkeypatch):
    monkeypatch.setenv("LOADBAY_TOKEN", "sh0rt-one")
    server = serve(scheduler=False)
    assert {with_token(server, "stale") for _ in range(PER_ADDRESS_AND_LOGIN + 1)} == {401}
    assert with_token(server, "sh0rt-one") == 200
    assert [with_token(server, n) for n in range(PER_ADDRESS_AND_LOGIN)][-1] == 429
    assert [with_token(server, each) for each in ("sh0rt-one", server.tokens["viewer"])] == [429, 200]


def test_a_limit_holds_across_addresses_and_ends_however_often_it_is_hit():
    now = 0
    attempts = Attempts(lambda: now)
    for address in range(PER_LOGIN):
        attempts.make("succeeds", "admin", lambda: ADMIN)
        attempts.make(str(address), "admin", lambda: None)
    while now < WINDOW_SECONDS:
        with pytest.raises(HTTPException):
            attempts.make("another", "admin", lambda: ADMIN)
        now += 1
    assert attempts.make("another", "admin", lambda: ADMIN) == ADMIN


def test_right_sign_ins_at_once_wait_their_turn_up_to_a_limit():
    attempts, released = Attempts(), threading.Event()
    with ThreadPoolExecutor(MAX_WAITING + 1) as pool:
        made = [
            pool.submit(attempts.make, "a", "admin", lambda: released.wait(30) and ADMIN)
            for _ in range(MAX_WAITING + 1)
        ]
        refused = next(as_completed(made))
        released.set()
    assert refused.exception().status_code == 429
    assert [each.result() for each in made if each is not refused] == [ADMIN] * MAX_WAITING


def test_links_and_sessions_expire_and_are_not_each_other(tmp_path):
    now = datetime(2027, 1, 1, tzinfo=UTC)
    project = ProjectHandle(tmp_path, lambda: now)
    sessions = Sessions(project)
    code, session = sign_in_link(project, "admin", "localhost").partition("=")[2], sessions.open(ADMIN)
    assert (sessions.of_session(code), sessions.of_link(session), sessions.of_token(session)) == (None, None, None)
    now += timedelta(minutes=15)
    assert (sessions.of_link(code), sessions.of_session(session)) == (None, ADMIN)
    now += timedelta(days=7)
    assert sessions.of_session(session) is None


def test_a_new_first_token_ends_sessions_and_none_admits_nobody(tmp_path, monkeypatch):
    monkeypatch.delenv("LOADBAY_TOKEN", raising=False)
    project = ProjectHandle(tmp_path)
    assert (Sessions(project).of_first_token(""), Sessions(project).of_password("admin", "")) == (None, None)
    assert "http://localhost:1/sign-in/link?code=" in welcome(project, "http://0.0.0.0:1")
    session = Sessions(project).open(ADMIN)
    (tmp_path / ".env").write_text(f"LOADBAY_TOKEN={FIRST_TOKEN}")
    assert (Sessions(project).of_password("admin", FIRST_TOKEN), Sessions(project).of_session(session)) == (ADMIN, None)
    assert welcome(project, "http://localhost:1") is None


def test_only_hashes_are_stored_and_a_secret_fits_only_its_own_login(tmp_path):
    project, password = ProjectHandle(tmp_path), "eine längere Parole"
    accounts.add_user(project, "Night-Shift", "Operator", password)
    token, sessions = accounts.add_token(project, "monitor", "viewer")[1], Sessions(project)
    assert sessions.of_password("night-shift ", password) == Caller("night-shift", "operator")
    assert sessions.of_password("monitor", token) == Caller("monitor", "viewer")
    assert (sessions.of_password("night-shift", token), sessions.of_password("admin", token)) == (None, None)
    kept = [password, token, sessions.open(ADMIN), sign_in_link(project, "admin", "localhost").partition("=")[2]]
    stored = b"".join(path.read_bytes() for path in tmp_path.glob(".loadbay/catalog*"))
    assert (b"night-shift" in stored, [each for each in kept if each.encode() in stored]) == (True, [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda project: accounts.add_token(project, "Monitor", "admin"), "is taken"),
        (lambda project: accounts.add_token(project, "admin", "viewer"), "built in"),
        (lambda project: accounts.add_token(project, "a b", "viewer"), "cannot be a name"),
        (lambda project: accounts.add_token(project, "a", "root"), "Choose viewer"),
        (lambda project: accounts.add_user(project, "a", "viewer", "short"), "needs 10"),
        (lambda project: accounts.remove(project, "monitor", "user"), "no user named"),
        (lambda project: sign_in_link(project, "nobody", "localhost"), "no user named"),
        (lambda project: sign_in_link(project, "admin", "https://localhost/below"), "without a path"),
        (lambda project: sign_in_link(project, "admin"), "not been served"),
    ],
)
def test_a_mistake_is_named(tmp_path, call, message):
    accounts.add_token(project := ProjectHandle(tmp_path), "monitor", "viewer")
    with pytest.raises(DefinitionError, match=message):
        call(project)
    assert [each.role for each in accounts.accounts(project, "token")] == ["viewer"]
