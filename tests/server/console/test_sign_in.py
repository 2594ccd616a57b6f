import pytest
from playwright.sync_api import expect

PROJECT = "loads: {ping: {kind: execute, sql: select 1}}"


def test_signing_in_leads_to_the_page_that_was_asked_for_and_signing_out_ends_the_session(serve, page):
    served = serve(PROJECT, scheduler=False)
    page.expected.append("401")
    page.goto(f"{served.url}/loads/ping")
    page.get_by_label("Name").fill("viewer")
    page.get_by_label("Password or token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")

    page.get_by_label("Password or token").fill(served.tokens["viewer"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("ping")
    expect(page.get_by_role("button")).to_have_text(["Sign out"])

    [cookie] = page.context.cookies()
    page.wait_for_load_state()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    assert served.client(None).get("/", cookies={cookie["name"]: cookie["value"]}).status_code == 401


def test_signing_in_never_leads_to_another_site(serve):
    served = serve(PROJECT, scheduler=False)
    form = {"login": "viewer", "password": served.tokens["viewer"]}
    for wanted in ("//other.example", "/\\other.example", "/\t/other.example", "https://other.example"):
        assert served.client(None).post("/sign-in", params={"next": wanted}, data=form).headers["location"] == "/"


@pytest.mark.parametrize("path", ["/loads/pong", "/loads/ping/files", "/static/missing.js"])
def test_what_does_not_exist_is_a_page_that_says_so(serve, path):
    answer = serve(PROJECT, scheduler=False).client("viewer").get(path, headers={"Accept": "text/html"})
    assert answer.status_code == 404
    assert "<h1>Not found</h1>" in answer.text
