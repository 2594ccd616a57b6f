import pytest

from loadbay import Project


@pytest.fixture
def stored(embedded):
    embedded.sql("""create table people (id integer primary key, mail text);
        insert into people values (1, 'a@example.com'), (2, 'b@example.com'), (3, 'c@example.com')""")
    embedded.loads["land"] = {"kind": "replicate", "from": "main.people@warehouse", "to": "land.*"}
    embedded.loads["store"] = {"kind": "storage", "from": {"load": "land"}, "to": "store.*"}
    people = {"from": "store.people", "key": "id"}
    embedded.define(
        dimensions={"person": people | {"type": 2}}, facts={"seen": people | {"dimensions": {"person": "id"}}}
    )
    embedded.ok(None)
    return embedded


def test_only_changed_rows_are_looked_at_until_full(stored):
    stored.sql("""update star.seen set mail = 'by hand' where id = 3;
        update star.person set mail = 'by hand' where id = 3;
        delete from people where id = 2; update people set mail = 'new' where id = 1""")
    done = stored.ok(None)
    assert (done["star.person"], done["star.seen"]) == ((2, 2, 0), (0, 1, 1))
    assert stored.ok(full=True) == {"star.person": (0, 1, 0), "star.seen": (0, 1, 0)}


def test_a_store_that_is_built_anew_is_compared(stored):
    Project(stored.root).drop("store", data=True)
    stored.sql("delete from people where id = 2")
    done = stored.ok(None)
    assert (done["star.person"], done["star.seen"]) == ((1, 1, 0), (0, 0, 1))


def test_a_column_that_comes_to_be_hidden_is_emptied_in_old_versions(stored):
    stored.sql("update people set mail = 'new' where id = 1")
    stored.ok(None)
    stored.loads["land"]["columns"] = {"people.mail": "exclude"}
    stored.define(**stored.loads["star"])
    stored.ok(None)
    assert stored.sql("select count(*), count(mail) from star.person") == [(6, 0)]
    assert "@" not in repr(stored.sql("select * from star.seen"))


def test_a_first_build_numbers_every_stored_version_without_a_merge(stored, monkeypatch):
    stored.loads["store"]["history"] = True
    stored.define(**stored.loads["star"])
    stored.sql("update people set mail = 'new' where id = 1; delete from people where id = 2")
    stored.ok(None)
    Project(stored.root).drop("star", data=True)
    monkeypatch.delattr("loadbay.loads.mart.members.staged_query")
    stored.ok()
    versions = stored.sql("select person_sk, id, hdr__version, hdr__deleted from star.person where id > 0 order by 1")
    assert versions == [(1, 1, 1, False), (2, 1, 2, False), (3, 2, 1, False), (4, 2, 2, True), (5, 3, 1, False)]
