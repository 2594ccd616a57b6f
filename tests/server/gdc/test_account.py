from datetime import timedelta

import pytest

from tests.server.gdc.shop import P, execute, refused

LOGIN, TOKEN = "/gdc/account/login", "/gdc/account/token"


def logged_in(site, name="operator"):
    client, given = site.client(None), {"login": name, "password": site.tokens[name], "remember": 1, "verify_level": 0}
    reply = client.post(LOGIN, json={"postUserLogin": given})
    assert reply.status_code == 200, reply.text
    return client, reply


def missing(reply):
    refused(reply, 401)
    return reply.headers["WWW-Authenticate"].rpartition("cookie=")[2]


def test_a_login_gives_both_tokens_as_cookies_and_as_headers(still):
    client, reply = logged_in(still)
    sst, tt = reply.headers["X-GDC-AuthSST"], reply.headers["X-GDC-AuthTT"]
    links = {"profile": "/gdc/account/profile/operator", "state": f"{LOGIN}/operator"}
    assert reply.json() == {"userLogin": links | {"token": sst}}
    cookies = {each.name: (each.value, each.path, each.has_nonstandard_attr("HttpOnly")) for each in client.cookies}
    assert cookies == {"GDCAuthSST": (sst, "/gdc/account", True), "GDCAuthTT": (tt, "/gdc", True)}
    assert client.get(links["profile"]).json()["accountSetting"]["login"] == "operator"
    assert still.client(None).get(f"{P}/schedules", headers={"X-GDC-AuthTT": tt}).status_code == 200


def test_a_401_names_the_missing_token_and_neither_stands_for_the_other(still):
    stranger, headers = still.client(None), logged_in(still)[1].headers
    assert missing(stranger.get(f"{P}/schedules")) == missing(stranger.get("/gdc/projects/x/schedules")) == "GDCAuthTT"
    assert missing(stranger.get(TOKEN)) == "GDCAuthSST"
    assert missing(stranger.get(f"{P}/schedules", headers={"X-GDC-AuthTT": headers["X-GDC-AuthSST"]})) == "GDCAuthTT"
    assert missing(stranger.get(TOKEN, headers={"X-GDC-AuthSST": headers["X-GDC-AuthTT"]})) == "GDCAuthSST"


def test_the_long_token_buys_a_new_short_one_when_that_has_expired(serve):
    site = serve("name: shop", scheduler=False)
    client, handle = logged_in(site)[0], site.app.state.project
    now = handle.now
    handle.now = lambda: now() + timedelta(minutes=11)
    handle.close()
    assert missing(client.get(f"{P}/schedules")) == "GDCAuthTT"
    reply = client.get(TOKEN)
    assert reply.json() == {"userToken": {"token": reply.headers["X-GDC-AuthTT"]}}
    assert client.get(f"{P}/schedules").status_code == 200


def test_logging_out_ends_every_token_of_that_login_and_no_other(still):
    (client, first), other, stranger = logged_in(still), logged_in(still)[0], still.client(None)
    second = client.get(TOKEN)
    refused(client.delete(f"{LOGIN}/viewer"), 404)
    assert client.delete(first.json()["userLogin"]["state"]).status_code == 204
    assert not client.cookies
    for reply in (first, second):
        assert missing(stranger.get(f"{P}/schedules", headers={"X-GDC-AuthTT": reply.headers["X-GDC-AuthTT"]}))
    assert missing(stranger.get(TOKEN, headers={"X-GDC-AuthSST": first.headers["X-GDC-AuthSST"]}))
    assert other.get(f"{P}/schedules").status_code == 200


@pytest.mark.parametrize(
    ("given", "status"),
    [({"login": "admin", "password": "wrong"}, 401), ({"login": "admin"}, 400), ({"login": 1, "password": "x"}, 400)],
)
def test_a_wrong_login_gets_no_token(still, given, status):
    reply = still.client(None).post(LOGIN, json={"postUserLogin": given})
    assert refused(reply, status) and not reply.cookies


def test_a_login_has_the_role_of_its_user(still):
    assert "operator" in refused(execute(logged_in(still, "viewer")[0], "ping"), 403)


def test_another_site_cannot_use_the_cookies(still):
    client, body = logged_in(still)[0], {"execution": {}}
    refused(client.post(f"{P}/schedules/ping/executions", json=body, headers={"Origin": "http://other.example"}), 403)
