import re
import sqlite3
from contextlib import closing
from datetime import timedelta

from playwright.sync_api import expect

from loadbay import Project
from loadbay.catalog import runs, utc_now

MARKUP = "<img src=x onerror=alert(1)>"
MIXED = """
loads:
  fine: {kind: execute, sql: select 1}
  wrong: {kind: execute, sql: select nothing}
  overdue: {kind: files, from: in/*.csv, to: t@warehouse, expect: {within: 1s}}
plans:
  both: {loads: [fine, wrong]}
"""
SERVICE = """
connections: {erp: {url: "sqlite:///erp.db"}}
loads:
  copy: {kind: replicate, from: orders@erp, to: landing.orders@warehouse, method: cursor, cursor: id}
  tenants: {kind: distribute, from: out_*@erp, to: "ws_${client_id}.*@warehouse", workspaces: [acme]}
"""


def names(answer):
    return re.findall(r'<tr id="entry-([^"]+)"', answer.text)


def test_the_overview_moves_trouble_to_the_top_by_itself_and_keeps_the_focus(serve, visit, page):
    served = serve(MIXED, scheduler=False)
    page.clock.install()
    visit(served)
    links = page.locator("tbody th a")
    expect(links).to_have_text(["both", "fine", "overdue", "wrong"])
    page.get_by_role("link", name="wrong").focus()

    Project(served.root).run("both")
    served.app.state.project.now = lambda: utc_now() + timedelta(minutes=1)
    served.app.state.project.close()
    page.clock.fast_forward(3000)

    expect(page.get_by_role("heading", level=1)).to_have_text("2 failed, 1 late")
    expect(links).to_have_text(["both", "wrong", "overdue", "fine"])
    expect(page.get_by_role("link", name="wrong")).to_be_focused()
    expect(page.locator("#entry-fine .strip a")).to_have_attribute("data-state", "OK")
    expect(page.locator("#entry-wrong .strip a")).to_have_attribute("data-state", "ERROR")


def test_the_overview_is_paged_and_searched(serve):
    loads = "".join(f"  l{n:03}: {{kind: execute, sql: select 1}}\n" for n in range(60))
    client = serve(f"loads:\n{loads}", scheduler=False).client("viewer")
    assert names(client.get("/")) + names(client.get("/?offset=50")) == [f"l{n:03}" for n in range(60)]
    assert names(client.get("/?search=L059")) == ["l059"]
    assert names(client.get("/?state=FAILED")) == []


def test_the_overview_tells_of_a_dead_scheduler_and_of_a_broken_edit(serve):
    served = serve(MIXED, scheduler=False)
    client = served.client("viewer")
    with served.project.catalog() as catalog, catalog.owners.hold() as owner:
        catalog.schedulers.take_charge(owner)
        assert "Scheduler running" in client.get("/").text
    assert "The scheduler is dead" in client.get("/").text

    (served.root / "loadbay.yaml").write_text("loads: {fine: {kind: exekute}}")
    answer = client.get("/")
    assert answer.status_code == 200
    assert "line 1: loads.fine.kind" in answer.text
    assert "wrong" in names(answer)


def test_controls_are_offered_only_to_a_role_that_may_use_them(serve):
    free = "  free: {loads: [fine], params: {GDC_DATALOAD_SINGLE_RUN_LOAD_MODE: UNRESTRICTED}}"
    served = serve(MIXED + free, scheduler=False)
    for role, wanted in (("viewer", set()), ("operator", {"both"}), ("administrator", {"both", "free"})):
        client = served.client(role)
        assert set(re.findall('data-run="(both|free)"', client.get("/").text)) == wanted
        pages = client.get("/plans/both").text + client.get("/plans/free").text
        for control in ("run", "scheduling"):
            assert set(re.findall(f'data-{control}="(both|free)"', pages)) == wanted


def test_markup_in_file_names_errors_and_cells_stays_text(serve, visit):
    load = "{kind: files, from: in/*.csv, to: t@warehouse, reject_limit: 1, columns: {n: {type: integer}}}"
    served = serve(f"loads: {{sales: {load}}}", scheduler=False)
    (served.root / "in").mkdir()
    (served.root / "in" / f"a{MARKUP}.csv").write_text(f"id,n\n1,1\n2,{MARKUP}\n")
    (served.root / "in" / f"b{MARKUP}.csv").write_text(f"id,n\n3,{MARKUP}\n4,{MARKUP}\n")
    assert Project(served.root).run("sales").status == "ERROR"

    page = visit(served)
    for link, holder in ((None, ".why"), ("sales", ".notice.bad"), ("Files", "td .mono"), ("Rejected rows", "td pre")):
        if link:
            page.get_by_role("link", name=link, exact=True).click()
        expect(page.locator(f"main {holder}").first).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)


def test_positions_and_workspaces_are_read_from_the_target_only_on_their_own_pages(serve):
    served = serve(SERVICE, scheduler=False)
    with closing(sqlite3.connect(served.root / "erp.db")) as source:
        source.executescript(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1), (4711);"
            "CREATE TABLE out_sales (cp__id INTEGER, x__client_id TEXT, x__timestamp TIMESTAMP);"
            "INSERT INTO out_sales VALUES (1, 'acme', '2026-03-04 05:06:07')"
        )
    assert Project(served.root).run().status == "OK"
    client = served.client("viewer")
    assert ">4711<" in client.get("/loads/copy/positions").text
    assert "05:06:07" in client.get("/loads/tenants/workspaces").text
    assert "Every load" in client.get("/executions?load=copy").text

    (served.root / "loadbay.yaml").write_text(SERVICE.replace("@warehouse", "@sqlite:///loadbay.yaml"))
    assert "The target could not be asked" in client.get("/loads/copy/positions").text
    assert "<h2>History</h2>" in client.get("/loads/copy").text


def test_a_chart_of_very_large_runs_shows_fewer_of_them(serve, monkeypatch):
    served = serve(MIXED, scheduler=False)
    ids = [Project(served.root).run("both").id for _ in range(3)]
    monkeypatch.setattr(runs, "MOST_STEPS", 3)
    with served.project.catalog() as catalog:
        assert [each.run.id for each in runs.measured(catalog.database, "both", 10)] == ids[:0:-1]
        assert [each.run.id for each in runs.measured(catalog.database, "fine", 10)] == ids[::-1]
