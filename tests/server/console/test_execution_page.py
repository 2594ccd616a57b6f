import json
import random
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.server.console.recorded import recording

expect.set_options(timeout=20_000)

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;</pre><b id=made>"


@pytest.fixture
def served(serve):
    return serve("loads: {nightly: {kind: execute, sql: select 1}}", scheduler=False)


@pytest.fixture
def run(served):
    with recording(served.project) as run:
        yield run


def step(page, name):
    return page.locator("#steps").get_by_title(name, exact=True)


def next_poll(page):
    with page.expect_response("**/log?*"):
        page.clock.run_for(1000)


def test_a_thousand_steps_fold_to_what_failed_and_update_in_place(page, visit, served, run):
    run.add("erp", {f"erp.t{n}": () for n in range(999)}, layer="landing")
    run.add("report", {"report": ()}, needs=["erp"], layer="mart")
    with run.catalog.database.transaction():
        for n in range(600):
            run.end(f"erp.t{n}", rows_inserted=2)
    run.end("erp.t900", error="The first.")
    run.end("erp.t800", error="The second.")
    visit(served, run.path, "viewer")

    expect(page.locator("#states button")).to_have_text(["All 1,000", "✕2 Failed", "398 Waiting", "✓600 OK"])
    expect(page.locator("#layers button")).to_have_text(["landing✕2397✓600", "mart1"])
    expect(page.locator("#failure")).to_contain_text("First to fail: erp.t900 The first.")
    expect(page.locator(".step")).to_have_count(6)
    expect(step(page, "erp.t800").get_by_role("img")).to_have_accessible_name("Failed")

    page.click("text=Show all 999 steps")
    step(page, "erp.t700").click()
    expect(page.locator("#panel-title")).to_have_text("erp.t700")
    scrolled = page.evaluate("document.getElementById('steps').scrollTop")
    run.end("erp.t700", rows_inserted=1234)
    expect(page.locator("#step")).to_contain_text("1,234")
    expect(step(page, "erp.t700")).to_have_attribute("data-state", "OK")
    expect(step(page, "erp.t700")).to_be_focused()
    expect(step(page, "erp.t700")).to_have_attribute("aria-current", "true")
    assert page.evaluate("document.getElementById('steps').scrollTop") == scrolled > 0

    page.fill("#find", " T99")
    expect(page.locator(".step")).to_have_count(10)
    page.fill("#find", "")
    page.click("#states >> text=2 Failed")
    page.click("[data-view=timeline]")
    page.reload()
    expect(page.locator(".row .step .name")).to_have_text(["t800", "t900"])
    expect(page.locator(".track[data-state=ERROR] i:visible")).to_have_count(2)


def test_the_graph_puts_each_step_after_its_needs_and_works_by_keyboard(page, visit, served, run):
    run.add("m", {"m.a": (), "m.b": ["m.a"], "m.c": ["m.a", "m.b"]})
    run.add("last", {"last": ()}, needs=["m"])
    run.end("m.a", error="No table.")
    run.catalog.steps.disable(run.attempts["m.b"], "m.a")
    visit(served, run.path, "viewer")

    lefts = [step(page, name).bounding_box()["x"] for name in ("m.a", "m.b", "m.c", "last")]
    assert lefts == sorted(set(lefts))
    assert page.locator("#steps path").evaluate_all("all => all.map(p => p.getAttribute('d')).join('')").count("M") == 4

    page.focus("[data-view=timeline]")
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#step-blocker")).to_have_text("Did not run, because m.a failed.")
    page.click("#step-blocker a")
    expect(page.locator("#step-error")).to_have_text("No table.")
    page.keyboard.press("Escape")
    expect(page.locator("#panel-title")).to_have_text("Log")
    expect(step(page, "m.a")).to_be_focused()


def test_markup_in_names_errors_and_logs_stays_text(page, visit, served, run):
    name = f"m.{MARKUP}"
    run.add("m", {name: (), "m.b": [name]}, layer=MARKUP)
    run.log(name, MARKUP)
    run.end(name, error=MARKUP, message=MARKUP)
    run.finish("ERROR", MARKUP)
    visit(served, run.path, "viewer")

    page.click("#failure a")
    expect(page.locator("#panel-title")).to_have_text(name)
    for place in ("#step-error", "#step-message", "#log li", "#layers", "[aria-current] .name", "#failure p"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("main img, #made")).to_have_count(0)
    page.click("[data-view=timeline]")
    expect(page.locator(".row [aria-current] .name")).to_have_text(MARKUP)


def test_a_long_log_shows_its_end_pages_back_and_is_followed_only_while_it_can_change(page, visit, served, run):
    run.add("m", {"m.a": (), "m.b": ()})
    run.log("m.a", *(f"line {n}" for n in range(400)))
    run.log("m.a", "a traceback", level="debug")
    run.log("m.b", "of another step")
    page.clock.install()
    visit(served, f"{run.path}?step=m.a", "viewer")
    lines = page.locator("#log li")

    expect(lines).to_have_count(300)
    expect(lines.last).to_contain_text("line 399")
    expect(lines.last).to_be_in_viewport()
    page.click("#earlier")
    expect(lines).to_have_count(400)
    expect(page.locator("#earlier")).to_be_hidden()
    run.log("m.a", "new")
    next_poll(page)
    expect(lines).to_have_count(401)
    expect(lines.last).not_to_be_in_viewport()

    page.evaluate("""() => {
        const plain = fetch;
        Object.assign(window, {polls: 0, fetch: (path, rest) => (polls += path.endsWith('/state'), plain(path, rest))});
        Object.defineProperty(document, 'hidden', {value: true, configurable: true});
    }""")
    page.clock.run_for(10_000)
    assert page.evaluate("polls") == 0

    run.log("m.a", "the last")
    run.finish("CANCELED")
    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    expect(lines.last).to_contain_text("the last")
    expect(page.locator("#status")).to_have_text("Canceled")
    page.clock.run_for(10_000)
    assert page.evaluate("polls") == 1


def test_any_graph_is_laid_out_with_each_node_once_and_each_edge_rightwards(page, served):
    chance, graphs = random.Random(1), []
    for size in (*range(1, 30), 200):
        names = [f"n{n}" for n in range(size)]
        graphs.append({name: chance.sample(names[:n], min(n, chance.randrange(3))) for n, name in enumerate(names)})
    page.goto(f"{served.url}/sign-in")
    layouts = page.evaluate(
        """async (graphs) => {
            const { layOut } = await import("/static/execution/layout.js");
            const laid = graphs.map((needs) => layOut(Object.keys(needs), new Map(Object.entries(needs))));
            return JSON.stringify(laid, ["columns", "edges", "loose", "name", "depth"]);
        }""",
        graphs,
    )
    for needs, layout in zip(graphs, json.loads(layouts), strict=True):
        placed = [slot["name"] for column in layout["columns"] for slot in column if "name" in slot]
        assert sorted(placed + layout["loose"]) == sorted(needs)
        drawn = [(path[0]["name"], path[-1]["name"]) for path in layout["edges"]]
        assert drawn == [(need, name) for name in needs for need in needs[name]]
        assert all(a["depth"] < b["depth"] for path in layout["edges"] for a, b in pairwise(path))


def test_what_does_not_exist_is_not_found(served):
    for path in ("/executions/7", "/executions/7/state", "/executions/7/log", "/run-dialog?plan=x"):
        assert served.client().get(path).status_code == 404
