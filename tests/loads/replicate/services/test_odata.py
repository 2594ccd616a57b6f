import gzip
import random
import threading
from base64 import b64encode
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal

import pytest

from loadbay import copy
from loadbay.connectors.odata import client
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import RunOptions, StepContext
from loadbay.definitions.project import parse_load
from loadbay.loads.replicate import KIND
from tests.servers.odata import OData
from tests.support import loadbay, query
from tests.test_tutorial import blocks


@pytest.fixture
def service(request, monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.001)
    with OData(getattr(request, "param", "4.0")) as service:
        yield service


@pytest.fixture
def people(service, site):
    people = service.add("People", {"Id": "Int64", "Name": "String", "City": "String"})
    for id in range(1, 6):
        people.put(Id=id, Name=f"n{id}", City="Oslo")
    site.define(service.url)
    return people


def table_of(people):
    return sorted((row["Id"], row["Name"], row["City"]) for row in people.rows.values())


@pytest.mark.parametrize(
    ("service", "target_url"), [("2", "postgresql"), ("4.0", "duckdb"), ("4.01", "sqlite")], indirect=True
)
def test_random_changes_and_tombstones_leave_the_copy_equal(service, site, people, target_url):
    site.target, chance = target_url, random.Random(8)
    site.define(service.url)
    assert site.run() == (5, 0, 0)
    for count in (12, 12, 12, 2, 2, 0):
        service.requests.clear()
        start = len(people.changes)
        for _ in range(count):
            id, value = chance.randrange(8), chance.choice([None, "", "Å'\":null", "null"])
            if (id,) not in people.rows:
                people.put(Id=id, Name=value, City="Rome")
            elif chance.random() < 0.3:
                people.delete(id)
            else:
                people.put(Id=id, **{chance.choice(["Name", "City"]): value})
        counts = site.run()
        assert site.rows("People") == table_of(people)
        # Only Atom leaves open which came last, when a row has both a tombstone and an entry.
        kinds = {(key, values is None) for key, values in people.changes[start:]}
        is_unclear = service.version == "2" and len(dict(kinds)) < len(kinds)
        assert all("deltatoken" in path or "$metadata" in path for path, _ in service.requests) != is_unclear
    assert counts == (0, 0, 0)
    assert [verdict.status for verdict in site.project.verify("sync").tables] == ["equal"]


@pytest.mark.parametrize("service", ["2", "4.0"], indirect=True)
def test_tombstones_find_rows_by_keys_of_several_parts(service, site):
    lines = service.add("Lines", {"id": "String", "No": "Int32"}, key=("id", "No"))
    for id, number in [("a,b='c')/?#%", 1), ("a", 1), ("a", 2)]:
        lines.put(id=id, No=number)
    site.define(service.url)
    site.run()
    lines.delete("a,b='c')/?#%", 1)
    lines.delete("a", 2)
    assert site.run() == (0, 0, 2)
    assert site.rows("Lines") == [("a", 1)]


@pytest.mark.parametrize("service", ["2"], indirect=True)
def test_deletions_that_only_atom_has_are_applied(service, site, people):
    site.define(f"{service.url}?$format=json")
    site.run()
    service.requests.clear()
    people.put(Id=1, Name=None)
    for id in (2, 3, 4):
        people.delete(id)
    assert site.run() == (0, 1, 3)
    assert all("deltatoken" in path or "$metadata" in path for path, _ in service.requests)
    people.delete(5)
    people.put(Id=5, Name="back", City="Rome")
    site.run()
    assert site.rows("People") == table_of(people)


@pytest.mark.parametrize("service", ["2"], indirect=True)
@pytest.mark.parametrize("reply", [(406, {}, b""), (200, {}, {"d": {"results": []}})])
def test_a_service_without_atom_has_its_tombstones_in_json(service, site, people, reply):
    site.run()
    changes = 200, {}, {"d": {"results": [], "__deleted": [{"__metadata": {"uri": "People(3)"}}]}}
    service.intercept = lambda path: (
        "token" in path and (reply if "atom" in service.requests[-1][1]["Accept"] else changes)
    )
    assert site.run() == (0, 0, 1)


def test_a_relative_link_starts_from_the_context(service, site, people):
    pages = {
        "/odata/People": {"@context": "pages/$metadata#People", "value": [{"Id": 1}], "@nextLink": "2"},
        "/odata/pages/2": {"@context": "urn:inner:$metadata#People", "value": [{"Id": 2}], "@nextLink": "3"},
        "/odata/pages/3": {"value": [{"Id": 3}]},
    }
    service.intercept = lambda path: path in pages and (200, {}, pages[path])
    assert site.run() == (3, 0, 0)


def test_values_of_version_4_arrive_exactly(service, site):
    service.types = """<EnumType Name="Size"><Member Name="Big"/></EnumType>
        <ComplexType Name="Address"><Property Name="City" Type="Edm.String"/>
        <Property Name="Zip" Type="Edm.String"/></ComplexType>"""
    cases = {
        "Id": ("Int64", "9007199254740993", 9007199254740993),
        "Price": ('Decimal Precision="30" Scale="10"', "12345678901234567890.0123456789", Decimal),
        "Any": ('Decimal Scale="variable"', "1e-30", "1e-30"),
        "Far": ("Double", "-INF", float("-inf")),
        "Day": ("Date", "0007-03-01", date(7, 3, 1)),
        "Clock": ("TimeOfDay", "07:59:59.999", time(7, 59, 59, 999000)),
        "Short": ("TimeOfDay", "07:59", time(7, 59)),
        "Fine": ("DateTimeOffset", "2026-01-02T03:04:05.1234567Z", "2026-01-02T03:04:05.1234567Z"),
        "Data": ("Binary", "-_8", b"\xfb\xff"),
        "Size": ("S.Size", "Big", "Big"),
        "Tags": ("Collection(Edm.Decimal)", [1, None], "[1,null]"),
    }
    things = service.add("Things", {name: case[0] for name, case in cases.items()} | {"Home": "S.Address"})
    things.put(**{name: case[1] for name, case in cases.items()}, Home={"City": "Oslo", "Zip": "007"})
    site.target = f"duckdb:///{site.folder}/target.duckdb"
    site.define(service.url)
    site.run()
    expected = [Decimal(given) if wanted is Decimal else wanted for _, given, wanted in cases.values()]
    assert site.rows("Things") == [(*expected, "Oslo", "007")]
    for home, wanted in [({"City": "Rome"}, ("Rome", "007")), (None, (None, None))]:
        things.put(Id="9007199254740993", Home=home)
        site.run()
        assert site.rows("Things") == [(*expected, *wanted)]


@pytest.mark.parametrize("service", ["2"], indirect=True)
def test_dates_of_version_2_and_deletions_as_sap_sends_them(service, site):
    types = {"Id": "Int32", "At": "DateTime", "Zoned": "DateTimeOffset", "Clock": "Time", "ODQ_CHANGEMODE": "String"}
    things = service.add("Things", types)
    for id in (1, 2, 3):
        things.put(Id=id, At="/Date(-1500)/", Zoned="/Date(7200000+0060)/", Clock="PT13H5M")
    site.target = f"duckdb:///{site.folder}/target.duckdb"
    site.define(service.url)
    site.run()
    reply = {"results": [{"Id": 2, "ODQ_CHANGEMODE": "D"}], "__deleted": [{"__metadata": {"uri": "Things(3)"}}]}
    service.intercept = lambda path: "deltatoken" in path and (200, {}, {"d": reply})
    site.run()
    assert site.rows("Things", '"At", epoch(Zoned), Clock') == [
        (datetime(1969, 12, 31, 23, 59, 58, 500000), 3600, time(13, 5))
    ]


def test_a_value_that_outgrows_its_type_widens_the_column(service, site):
    things = service.add("Things", {"Id": "Int32", "Price": 'Decimal Precision="5" Scale="2"'})
    things.put(Id=1, Price="1.25")
    site.target = f"duckdb:///{site.folder}/target.duckdb"
    site.define(service.url)
    site.run()
    things.put(Id=2, Price="1.005")
    site.run()
    assert site.rows("Things") == [(1, "1.25"), (2, "1.005")]


def test_a_run_killed_before_its_commit_keeps_the_old_link(site, people):
    site.run()
    before = table_of(people)
    people.delete(1)
    people.put(Id=9, Name="new", City="Rome")
    assert loadbay("run", cwd=site.folder, env={"LOADBAY_CRASH_AT": "before_commit"}).returncode == -9
    assert site.rows("People") == before
    assert site.run() == (1, 0, 1)


def test_an_expired_link_a_new_column_or_an_emptied_copy_reloads(service, site, people):
    site.run()
    people.delete(1)
    service.oldest_token = len(people.changes)
    assert site.run() == (0, 0, 1)
    query(site.target, "DELETE FROM People")
    assert site.run() == (4, 0, 0)
    people.properties["Age"] = "Int16"
    people.rows[2,]["Age"] = 7
    site.run()
    assert site.rows("People", "Id, Age")[0] == (2, 7)


def test_a_set_without_tracking_waits_for_its_reload(service, site, people):
    regions = service.add("Regions", {"Id": "Int32"}, is_tracked=False)
    regions.put(Id=1)
    load = parse_load({"kind": "replicate", "from": f"*@{service.url}", "to": f"*@{site.target}", "method": "cdc"})
    environment, early = Environment(site.folder), RunOptions(is_reload_due=False)

    def run(options):
        for spec in KIND.steps("sync", load, RunOptions(), environment):
            KIND.run(replace(spec, options=options), StepContext(environment))
        return len(site.rows("People")), len(site.rows("Regions"))

    assert run(early) == (5, 1)
    regions.put(Id=2)
    people.delete(1)
    assert run(early) == (4, 1)
    assert run(RunOptions()) == (4, 2)


def test_an_empty_reload_is_refused_unless_allowed(service, site, people):
    site.define(service.url, method="reload")
    site.run()
    people.rows.clear()
    assert "allow_empty" in site.error()
    assert len(site.rows("People")) == 5
    site.define(service.url, method="reload", allow_empty=True)
    assert site.run() == (0, 0, 5)


def test_hidden_columns_stay_hidden_in_the_copy_and_the_change_table(service, site, people):
    settings = {"columns": {"City": "exclude", "Name": "hash"}, "hash_key": "pepper", "changes": ["apply", "store"]}
    site.define(service.url, **settings)
    site.run()
    people.put(Id=1, Name="n2", City="Secret")
    people.delete(3)
    site.run()
    [(_, first), (_, second), *_] = site.rows("People")
    assert first == second and len(first) == 64
    stored = site.rows("People__ct", "header__change_seq, header__change_oper, Id, Name")
    assert [row[1:] for row in stored[-2:]] == [("U", 1, first), ("D", 3, None)]
    assert b"Secret" not in b"".join(path.read_bytes() for path in site.folder.glob("target.db*"))
    people.properties["Phone"] = "String"
    assert "new columns: Phone" in site.error()


def test_where_is_sent_as_a_filter(service, site, people):
    people.put(Id=2, City="A&B")
    site.define(service.url, tables={"People": {"where": "City eq 'A&B'"}})
    site.run()
    assert site.rows("People") == [(2, "n2", "A&B")]


def test_retry_after_is_waited_for_and_tries_are_bounded(service, site, people, monkeypatch):
    waits, replies = [], [(429, {"Retry-After": "7"}, b""), (503, {}, b"")]
    monkeypatch.setattr(StepContext, "wait", lambda _, seconds: waits.append(seconds))
    service.intercept = lambda path: "skiptoken" in path and replies and replies.pop(0)
    assert site.run() == (5, 0, 0)
    assert waits == [7, 0.002]
    service.intercept = lambda path: "People" in path and (503, {}, {"error": {"message": "Closed."}})
    assert "503 Service Unavailable. Closed. It was tried 6 times" in site.error()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, {}, {"value": [{"Id": 1}], "@odata.nextLink": "People?$skiptoken=2"}), "loop"),
        ((200, {}, b"<html>Log in</html>"), "not valid JSON"),
        ((200, {}, {"error": "no"}), "no list of entities"),
        ((200, {}, {"value": [7]}), "not a JSON object"),
        ((200, {}, {"value": [{"Id": 1, "Name": [], "Name@odata.nextLink": "x"}]}), "only a part of Name"),
        ((200, {}, {"value": [{"Id": 1, "Id@Core.ValueException": {"value": "2"}}]}), "inexact value of Id"),
        ((200, {}, b" " * 5000), "larger than the limit"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 5000)), "larger than the limit"),
        ((200, {"Content-Length": 99, "Connection": "close"}, {"value": []}), "tried 6 times"),
        ((302, {"Location": "People?$skiptoken=2"}, b""), "redirects more than"),
        ((429, {"Retry-After": "86400"}, b""), "pause of 86,400 s"),
    ],
)
def test_a_bad_page_leaves_the_copy_as_it_was(service, site, people, monkeypatch, reply, message):
    monkeypatch.setattr(client, "LARGEST_REPLY", 4000)
    site.run()
    people.put(Id=1, Name="changed")
    service.intercept = lambda path: "skiptoken" in path and reply
    assert message in site.error(full=True)
    assert len(site.rows("People")) == 5 and site.rows("People")[0][1] == "n1"


def test_a_silent_service_ends_by_either_timeout(service, site, people, monkeypatch):
    monkeypatch.setattr(client, "TRIES", 1)
    released = threading.Event()
    service.intercept = lambda path: "People" in path and not released.wait(60)
    site.define({"url": service.url, "timeout": "1s"})
    assert "no answer in time" in site.error()
    site.define(service.url, timeout="1s")
    assert site.project.run().steps[0].status == "TIMEOUT"
    released.set()


@pytest.mark.parametrize("way", ["@odata.nextLink", "@odata.deltaLink", "redirect"])
def test_nothing_is_sent_to_another_host(service, site, people, way):
    with OData() as other:
        link = f"{other.root}People"
        reply = (307, {"Location": link}, b"") if way == "redirect" else (200, {}, {"value": [], way: link})
        service.intercept = lambda path: "People" in path and reply
        site.define({"url": service.url, "token": "t0ken-value"})
        assert "nothing is sent to another host" in site.error()
        assert other.requests == []
    assert {headers["Authorization"] for _, headers in service.requests} == {"Bearer t0ken-value"}


def test_credentials_are_sent_and_never_kept(service, site, people, monkeypatch):
    monkeypatch.setenv("CRM", "pa55-word")
    login = b64encode(b"etl:pa55-word").decode()
    site.define({"url": f"{service.url}?sap-client=100", "user": "etl", "password": "${env:CRM}"})
    site.run()
    assert all(path.count("sap-client=100") == 1 for path, _ in service.requests)
    assert {headers["Authorization"] for _, headers in service.requests} == {f"Basic {login}"}
    service.intercept = lambda path: "People" in path and (401, {}, {"error": {"message": f"{login} pa55-word"}})
    assert "401 Unauthorized. *** ***" in site.error()
    assert b"pa55-word" not in site.state() and login.encode() not in site.state()


def test_copy_reads_a_set_once(service, site, people):
    source, target = f"People@{service.url}", f"folk@{site.target}"
    assert copy(source, target).rows_inserted == 5
    with pytest.raises(DefinitionError, match="exists"):
        copy(source, target)
    people.delete(1)
    assert copy(source, target, mode="merge").rows_deleted == 0
    assert copy(source, target, mode="replace").rows_deleted == 1
    assert site.rows("folk") == table_of(people)


def test_the_documented_project_runs(service, site, monkeypatch):
    service.add("Customers", {"Id": "Int32", "Email": "String"}).put(Id=1, Email="a@example.com")
    service.add("Orders", {"Id": "Int32", "Country": "String"}).put(Id=1, Country="NO")
    monkeypatch.setenv("CRM_TOKEN", "t0ken-value")
    monkeypatch.setenv("HASH_KEY", "pepper")
    site.define(service.url)
    text = blocks("services.md", "yaml")[0].replace("odata+https://crm.example/odata", service.url)
    (site.folder / "loadbay.yaml").write_text(text)
    assert site.project.check().problems == []
    assert [step.rows_inserted for step in site.project.run().steps] == [1, 1]
