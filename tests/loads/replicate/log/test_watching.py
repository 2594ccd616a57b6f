import uuid

from loadbay.operations.project import ProjectHandle
from tests.support import loadbay, query

TABLES = "CREATE TABLE items (id int PRIMARY KEY, v int); CREATE TABLE others (id int PRIMARY KEY)"
PUBLICATIONS = "SELECT pubname FROM pg_publication"


def known(capture):
    with ProjectHandle(capture.root).catalog() as catalog:
        return catalog.log_states.current()["erp"]


def test_lag_grows_while_one_table_stays_behind(capture_of):
    capture = capture_of("postgresql", "postgresql")
    capture.change(TABLES)
    capture.sync()
    complete = known(capture).complete_time
    query(capture.target, "ALTER TABLE items ALTER v TYPE smallint")
    capture.change("INSERT INTO items VALUES (1, 100000); INSERT INTO others VALUES (1)")
    assert "items stays behind" in capture.errors()
    assert known(capture).complete_time == complete
    query(capture.target, "ALTER TABLE items ALTER v TYPE int")
    capture.sync()
    assert known(capture).complete_time > complete


def test_naming_a_slot_or_publication_later_leaves_nothing_behind_and_loses_nothing(capture_of):
    capture, slot = capture_of("postgresql", "postgresql"), f"s{uuid.uuid4().hex}"
    capture.change(TABLES)
    capture.sync()
    capture.change(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")
    capture.define(slot=slot)
    capture.sync()
    assert "loadbay drop erp:1" in loadbay("status", cwd=capture.root).stdout
    capture.project.drop("erp:1")
    assert capture.slots() == [slot]
    capture.change("INSERT INTO items VALUES (1, 1)")
    assert capture.sync()["erp._log"].rows_inserted == 1
    capture.change("CREATE PUBLICATION mine FOR TABLE items, others")
    capture.define(slot=slot, publication="mine")
    capture.sync()
    assert query(capture.source, PUBLICATIONS) == [("mine",)]
