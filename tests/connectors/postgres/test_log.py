import re
import shutil
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest

from loadbay.connectors.log import LogLost
from loadbay.core.errors import DefinitionError, UnavailableError
from tests.servers.postgres import Postgres
from tests.support import query, wait_until

TABLE = "create table t (id int primary key, v text)"
PUBLISHED = "select tablename from pg_publication_tables order by 1"
CONFIRMED = "select confirmed_flush_lsn - '0/0' from pg_replication_slots where database = current_database()"


def mend(url, problems):
    for problem in problems:
        query(url, re.search(r"Run[^:]*: (.*?)( \(or have.*)?$", problem)[1])


def test_a_table_without_a_usable_identity_is_never_published(capture, postgres_url):
    query(
        postgres_url,
        f"""{TABLE}; create view a_view as table t; create table keyless (id int);
        create table deferred (id int primary key deferrable); create unlogged table unlogged (id int primary key);
        create table nothing (id int primary key); alter table nothing replica identity nothing;
        create table other (id int primary key, v int not null constraint v unique);
        alter table other replica identity using index v;
        create table parted (id int primary key) partition by range (id); create table part partition of parted default;
        alter table part replica identity nothing;
        create table computed (v int, id int generated always as (v) stored primary key)""",
    )
    it = capture().start()
    assert {table.name: reason for table, reason in it.log.obstacles(it.tables).items()} == {
        "a_view": "it is a view",
        "keyless": "it has no primary key",
        "deferred": "its primary key is deferrable",
        "unlogged": "unlogged is unlogged",
        "nothing": "the replica identity of nothing does not hold its key",
        "other": "the replica identity of other does not hold its key",
        "parted": "the replica identity of part does not hold its key",
        "computed": "the replica identity of computed does not hold its key",
    }
    assert query(postgres_url, PUBLISHED) == [("t",)]
    assert it.log.obstacles([replace(table, key=("v",)) for table in it.tables if table.name.name == "other"]) == {}
    query(postgres_url, "alter table t drop constraint t_pkey; alter table keyless add primary key (id)")
    it.start()
    assert query(postgres_url, PUBLISHED) == [("keyless",)]
    assert it.source.rows("show transaction_read_only") == [("on",)]
    it.log.retire()
    it.log.retire()
    assert query(postgres_url, CONFIRMED) == query(postgres_url, "select 1 from pg_publication") == []


def test_the_statements_that_problems_name_are_enough(capture, postgres_url):
    user = f"u{uuid.uuid4().hex}"
    query(postgres_url, f"{TABLE}; create role {user} login")
    it = capture(postgres_url.replace("postgres@", f"{user}@"))
    problems = it.log.problems(it.describe())
    assert len(problems) == 3
    mend(postgres_url, problems)
    it.start()
    query(postgres_url, "insert into t values (1)")
    assert it.story() == [("I", None, (1, None))]
    assert it.log.origin(it.position) == capture().log.origin(it.position) != ""


def test_a_named_slot_and_publication_are_checked_used_and_left(capture, postgres_url):
    query(postgres_url, f'{TABLE}; create table u (id int primary key); create publication "It\'s" for table t (id)')
    query(postgres_url, "alter publication \"It's\" set (publish = 'insert')")
    it = capture(slot=f"s{uuid.uuid4().hex}", publication="It's")
    with pytest.raises(DefinitionError, match="leaves out some kinds of change"):
        it.start()
    for _ in range(2):
        problems = it.log.problems(it.tables)
        assert len(problems) == 2
        mend(postgres_url, problems)
    it.start()
    query(postgres_url, "insert into t values (1, 'a')")
    assert it.story() == [("I", None, (1, "a"))]
    it.log.retire()
    assert query(postgres_url, CONFIRMED)
    assert query(postgres_url, PUBLISHED) == [("t",), ("u",)]


def test_a_named_slot_may_be_older_than_the_publication(capture, postgres_url):
    slot = f"s{uuid.uuid4().hex}"
    query(postgres_url, TABLE)
    query(postgres_url, f"select pg_create_logical_replication_slot('{slot}', 'pgoutput')")
    query(postgres_url, "insert into t values (1)")
    it = capture(slot=slot).start()
    query(postgres_url, "insert into t values (2)")
    assert it.story() == [("I", None, (2, None))]


def test_the_slot_advances_while_only_other_tables_change(capture, postgres_url):
    query(postgres_url, TABLE)
    it = capture().start()
    query(postgres_url, "create table busy as select generate_series(1, 20000)")
    end = it.log.position()
    assert it.log.retained() > 1_000_000
    assert it.story() == []
    assert query(postgres_url, CONFIRMED)[0][0] < end <= it.position
    it.log.acknowledge(it.position)
    assert query(postgres_url, CONFIRMED) == [(it.position,)]
    query(postgres_url, "insert into busy values (1)")
    with closing(it.log.read(it.tables, it.position, follow=True)) as read:
        later = next(piece.position for piece in read if piece.position > it.position)
        it.log.acknowledge(later)
    assert query(postgres_url, CONFIRMED) == [(later,)]


@pytest.mark.parametrize("fate", ["dropped", "made again", "advanced"])
def test_a_slot_that_lost_changes_stops_the_read(capture, postgres_url, fate):
    query(postgres_url, TABLE)
    it = capture().start()
    query(postgres_url, "insert into t values (1)")
    advance = f"pg_replication_slot_advance('{it.name}', pg_current_wal_lsn())"
    query(postgres_url, "select " + (advance if fate == "advanced" else f"pg_drop_replication_slot('{it.name}')"))
    if fate == "made again":
        it.log.prepare(it.tables)
    with pytest.raises(LogLost, match=fate):
        it.pieces()


def test_a_table_joins_only_when_its_earlier_writers_have_ended(capture, postgres_url):
    it = capture().start()
    query(postgres_url, TABLE)
    with ThreadPoolExecutor() as pool, psycopg.connect(postgres_url) as slow:
        slow.execute("insert into t values (1)")
        joining = pool.submit(it.log.prepare, it.describe())
        wait_until(lambda: query(postgres_url, PUBLISHED))
        with pytest.raises(TimeoutError):
            joining.result(0.2)
    joining.result()
    query(postgres_url, "insert into t values (2)")
    assert it.story() == [("I", None, (2, None))]


def test_a_copy_waits_for_a_writer_that_may_be_committing_however_long(capture, postgres_url):
    query(postgres_url, TABLE)
    it = capture().start()
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    with ThreadPoolExecutor() as pool, psycopg.connect(postgres_url) as idle:
        idle.execute("insert into t values (1)")
        pool.submit(query, postgres_url, "insert into t values (2); select pg_sleep(1)")
        wait_until(lambda: query(postgres_url, sleeping) or query(postgres_url, "table t"))
        it.log.before_copy(it.tables[0])
        assert query(postgres_url, "select id from t") == [(2,)]


def test_an_epoch_changes_with_what_the_log_does_not_tell(capture, postgres_url):
    query(
        postgres_url,
        """create type mood as enum ('ok'); create table t (id int primary key, v int, m mood) partition by list (id);
        create table one partition of t for values in (1)""",
    )
    it = capture().start()
    seen = [it.log.epochs(it.tables)]
    query(postgres_url, "insert into t values (1, 1); analyze; create index on t (v)")
    assert it.log.epochs(it.tables) == seen[0]
    for statement in (
        "alter table t alter v type int using v + 1",
        "alter type mood rename value 'ok' to 'fine'",
        "truncate one",
        "alter table t detach partition one",
        f"alter publication {it.name} drop table t; alter publication {it.name} add table t",
    ):
        query(postgres_url, statement)
        seen.append(it.log.epochs(it.tables))
        assert seen[-1] != seen[-2], statement


def test_settings_tls_a_shutdown_and_an_invalidated_slot(capture, tmp_path):
    """These need a server of their own."""
    with Postgres(fsync="off", max_slot_wal_keep_size="0") as server:
        url = server.url()
        query(url, TABLE)
        it = capture(url)
        [problem] = it.log.problems(it.describe())
        mend(url, [problem])
        data = server.log.parent / "data"
        files = ["-keyout", data / "server.key", "-out", data / "server.crt"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost"]
        subprocess.run(["openssl", "req", "-x509", *key, *files], check=True, capture_output=True)
        shutil.chown(data / "server.key", data.stat().st_uid)
        query(url, "alter system set ssl = on")
        server.stop()
        server.start()
        it = capture(f"{url}?sslmode=require").start()
        query(url, "insert into t select generate_series(1, 20000)")
        assert sum(map(len, it.items())) == 20000
        with closing(it.log.read(it.tables, it.position, follow=True)) as read:
            next(read)
            server.stop()
            with pytest.raises(UnavailableError):
                list(read)
        server.start()
        for statement in ["insert into t values (0); delete from t; select pg_switch_wal()", "checkpoint"] * 2:
            query(url, statement)
        again = capture(url)
        again.log, again.position = again.source.log(it.name), it.position
        again.describe()
        with pytest.raises(LogLost, match="invalidated"):
            again.pieces()
        again.start()
        query(url, "insert into t values (1)")
        assert again.story() == [("I", None, (1, None))]
