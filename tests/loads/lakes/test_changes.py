import pytest

from tests.servers.odata import OData
from tests.support import query, wait_until

OPERATION, SEQUENCE = "header__change_oper", "header__change_seq"


@pytest.fixture
def logged(postgres_url):
    yield postgres_url
    own = "FROM pg_replication_slots WHERE database = current_database()"
    wait_until(lambda: not query(postgres_url, f"SELECT 1 {own} AND active"))
    query(postgres_url, f"SELECT pg_drop_replication_slot(slot_name) {own}")


def told(site, table, *columns):
    rows = site.rows(f"{table}__ct", SEQUENCE, OPERATION, *columns)
    assert len({row[0] for row in rows}) == len(rows)
    return [row[1:] for row in rows]


def test_changes_are_applied_and_stored_once_wherever_a_kill_falls(delta, logged):
    delta.source = logged
    delta.change("""CREATE TABLE a (id int PRIMARY KEY, v int, large text); CREATE TABLE b (id int PRIMARY KEY);
                    ALTER TABLE a ALTER large SET STORAGE EXTERNAL; INSERT INTO a VALUES (0, 0, repeat('x', 9000))""")
    delta.replicate(method="cdc", changes=["apply", "store"])
    delta.cut_off(after=1)
    stops = [
        lambda: delta.cut_off(after=3),
        lambda: delta.kill("between_tables"),
        lambda: delta.kill("before_progress"),
    ]
    for n, stop in enumerate(stops, 1):
        # A change of key that was applied twice would lose the value that the log leaves out.
        delta.change(f"UPDATE a SET id = {n}, v = {n}; TRUNCATE b; INSERT INTO b VALUES ({n})")
        stop()
    delta.change("INSERT INTO b VALUES (4)")
    delta.sync()
    assert (delta.rows("raw.a"), delta.rows("raw.b")) == ([(3, 3, "x" * 9000)], [(3,), (4,)])
    updates = [each for n in (1, 2, 3) for each in (("B", n - 1, None), ("U", n, "x" * 9000))]
    assert told(delta, "raw.a", "id", "large") == [("R", None, None), *updates]
    refills = [each for n in (1, 2, 3) for each in (("T", None), ("I", n))]
    assert told(delta, "raw.b", "id") == [("R", None), *refills, ("I", 4)]
    delta.project.drop("sync")
    assert not query(logged, "SELECT 1 FROM pg_replication_slots WHERE database = current_database()")


def test_change_files_have_each_change_once_despite_a_kill_and_a_new_column(parquet, logged):
    parquet.source = logged
    parquet.change("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    parquet.replicate(method="cdc", changes=["store"])
    parquet.sync()
    parquet.change("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
    parquet.kill("between_tables")
    assert (len(told(parquet, "raw.a")), len(told(parquet, "raw.b"))) == (2, 1)
    parquet.change("ALTER TABLE a ADD v int")
    parquet.change("DELETE FROM a; INSERT INTO b VALUES (2)")
    parquet.sync()
    assert [each for each in told(parquet, "raw.a", "id") if each[0] != "R"] == [("I", 1), ("D", 1)]
    assert told(parquet, "raw.b", "id") == [("R", None), ("I", 1), ("I", 2)]


def test_change_files_have_the_changes_that_were_unread_when_columns_changed(parquet, logged):
    parquet.source = logged
    parquet.change("CREATE TABLE a (id int PRIMARY KEY, v int)")
    parquet.replicate(method="cdc", changes=["store"])
    parquet.sync()
    parquet.change("INSERT INTO a VALUES (1, 1), (2, 2)")
    parquet.change("UPDATE a SET v = 3 WHERE id = 1; DELETE FROM a WHERE id = 2")
    parquet.change("ALTER TABLE a ADD w int, ALTER v TYPE bigint; INSERT INTO a VALUES (4, 5000000000, 4)")
    parquet.sync()
    assert [each for each in told(parquet, "raw.a", "id", "v", "w", "header__change_mask") if each[0] != "R"] == [
        ("I", 1, 1, None, b"\x03"),
        ("I", 2, 2, None, b"\x03"),
        ("U", 1, 3, None, b"\x03"),
        ("D", 2, None, None, b"\x01"),
        ("I", 4, 5_000_000_000, 4, b"\x07"),
    ]


@pytest.fixture
def service():
    with OData("4.0") as service:
        service.people = service.add("People", {"Id": "Int64", "Name": "String"})
        for id in (1, 2):
            service.people.put(Id=id, Name="old")
        yield service


def test_a_services_changes_are_stored_once_when_a_commit_stops_halfway(delta, service):
    delta.source = service.url
    delta.replicate(method="cdc", changes=["apply", "store"])
    delta.sync()
    service.people.delete(1)
    delta.cut_off(after=1)
    service.people.put(Id=2, Name="new")
    delta.sync()
    assert delta.rows("raw.People") == [(2, "new")]
    assert told(delta, "raw.People", "Id") == [("R", None), ("D", 1), ("U", 2)]


def test_a_service_is_reloaded_into_a_folder(parquet, service):
    parquet.source = service.url
    parquet.replicate()
    parquet.sync()
    service.people.delete(1)
    parquet.sync()
    assert parquet.rows("raw.People") == [(2, "old")]
