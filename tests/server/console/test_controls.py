import pytest
from playwright.sync_api import expect

from loadbay.operations import pages
from loadbay.operations.run import queue
from loadbay.operations.stop import cancel

expect.set_options(timeout=20_000)

PROJECT = """
loads:
  greet: {kind: execute, shell: true, command: 'echo "hello $LOADBAY_PARAM_WHO"'}
  check: {kind: execute, shell: true, command: 'test -e fixed || { echo not yet; exit 3; }', needs: [greet]}
  after: {kind: execute, command: ['true'], needs: [check]}
  slow: {kind: execute, shell: true, command: 'echo begun; sleep 600'}
  tenants: {kind: distribute, from: stage.out_*@warehouse, to: 'ws_${client_id}.*@warehouse', workspaces: [a, b, c]}
plans:
  nightly: {loads: [greet, check, after], params: {WHO: world}}
  free: {loads: [tenants], params: {dataload_groups_query: select 1}}
"""


@pytest.fixture
def idle(serve):
    return serve(PROJECT, scheduler=False)


def canceled(served, plan):
    id = queue(served.project, plan).id
    cancel(served.project, id)
    return f"/executions/{id}"


def test_a_run_takes_a_parameter_fails_and_is_resumed(page, visit, serve):
    served = serve(PROJECT)
    visit(served, "/plans/nightly", "operator")
    page.get_by_role("button", name="Run nightly").click()
    expect(page.locator("dialog [name=extent], dialog [name=workspaces]")).to_have_count(0)
    page.get_by_label("Value of WHO").fill("moon")
    page.dblclick("dialog .primary")

    expect(page.locator("#status")).to_have_text("Failed")
    expect(page.locator("#log")).to_contain_text("hello moon")
    expect(page.locator("#summary")).to_contain_text("WHO=moon")
    expect(page.locator("#failure a")).to_have_text("check")
    page.click(".step[title=after]")
    expect(page.locator("#step-blocker a")).to_have_text("check")

    (served.root / "fixed").touch()
    page.dblclick("[data-resume]")
    expect(page.locator("#status")).to_have_text("OK")
    expect(page.locator(".step .name")).to_have_text(["check", "after"])
    page.click("text=Resumes #1")
    expect(page.get_by_role("link", name="Resumed by #2")).to_have_attribute("href", "/executions/2")
    expect(page.locator("[data-resume]")).to_have_count(0)
    assert len(pages.executions(served.project).items) == 2


def test_stop_ends_a_running_execution(page, visit, serve):
    served = serve(PROJECT)
    id = served.client().post("/api/v1/plans/slow/executions").json()["id"]
    visit(served, f"/executions/{id}", "operator")
    expect(page.locator("#log")).to_contain_text("begun")
    page.click("[data-stop]")
    expect(page.locator(".step")).to_have_attribute("data-state", "CANCELED")
    expect(page.locator("#status")).to_have_text("Canceled")
    expect(page.locator("[data-resume]")).to_be_visible()


def test_the_dialog_shows_a_refusal_and_then_queues_a_range_for_workspaces(page, visit, idle):
    page.expected += ["status of 4"]
    visit(idle, canceled(idle, "tenants"), "operator")
    page.click("[data-run]")
    page.get_by_label("A range again").check()
    page.click("dialog .primary")
    expect(page.locator("dialog [role=alert]")).to_have_text("A range needs From, To or both.")
    page.get_by_label("From", exact=True).fill("<b>soon</b>")
    page.click("dialog .primary")
    expect(page.locator("dialog [role=alert]")).to_contain_text("<b>soon</b>")

    page.get_by_label("From", exact=True).fill("2026-04-01")
    page.get_by_label("Workspaces").fill("a, c")
    page.click("[data-add]")
    page.keyboard.type("queryParallelism")
    for key in ("Tab", "2", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#status")).to_have_text("Queued")
    with idle.project.catalog() as catalog:
        asked = catalog.executions.request(2).options
    assert (asked.start, asked.end, asked.workspaces) == ("2026-04-01", None, ("a", "c"))
    assert (asked.full, asked.params) == (False, {"queryParallelism": "2"})


def test_a_resume_that_came_too_late_says_why(page, visit, idle):
    page.expected += ["409"]
    path = canceled(idle, "nightly")
    visit(idle, path, "operator")
    expect(page.locator("#no-steps")).to_have_text("No step ran.")
    idle.client().post(f"/api/v1{path}/resume").raise_for_status()
    page.locator("[data-resume]").click()
    expect(page.locator("dialog [role=alert]")).to_contain_text("resumed already, by execution 2")


def test_controls_are_offered_only_to_those_who_may_use_them(idle):
    def offered(role, path):
        text = idle.client(role).get(path).text
        return [control for control in ("run", "stop", "resume") if f"data-{control}=" in text]

    ended, with_sql = canceled(idle, "nightly"), canceled(idle, "free")
    waiting = f"/executions/{queue(idle.project, 'slow').id}"
    assert offered("viewer", ended) == offered("viewer", waiting) == []
    assert (offered("operator", ended), offered("operator", waiting)) == (["run", "resume"], ["stop"])
    assert (offered("operator", with_sql), offered("administrator", with_sql)) == ([], ["run", "resume"])
    assert idle.client("operator").get("/run-dialog?plan=free").status_code == 403
