import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from time import time

import pytest

from loadbay.connectors import open_source
from loadbay.connectors.log import LogLost
from loadbay.connectors.mysql.binlog import log
from loadbay.core.environment import Connection
from loadbay.core.errors import CanceledError, DefinitionError, UnavailableError
from tests.servers.mariadb import MYSQL
from tests.support import query, wait_until

TABLE = "create table t (id int primary key, v int)"


@contextmanager
def server_set(watched, name, value):
    [(_, usual)] = watched.run(f"show global variables like '{name}'").fetchall()
    watched.run(f"set global {name} = '{value}'")
    try:
        yield
    finally:
        watched.run(f"set global {name} = '{usual}'")


def test_changes_come_in_order_with_their_transactions(watched):
    watched.given(f"{TABLE}; create table u (id int primary key) engine myisam; create table other (id int)")
    tables, before, began = watched.tables()[1:], watched.position, int(time())
    watched.run("begin; insert into t values (1, 1), (2, null); update t set id = id + 2; commit")
    middle = watched.log.position()
    watched.run("insert into u values (7); insert into other values (1); delete from t where id = 3; truncate u")
    later = [("u", "I", (7,)), ("t", "D", (3, 1)), ("u", "truncate")]
    first = [("t", "I", (1, 1)), ("t", "I", (2, None)), ("t", "U", (1, 1), (3, 1)), ("t", "U", (2, None), (4, None))]
    assert watched.story(tables) == first + later
    assert watched.story(tables) == []
    watched.position = middle
    assert watched.story(tables) == later
    watched.position = before
    [changes] = watched.items(tables[:1])
    assert len(set(changes.transactions[:4])) == 1 and before < changes.positions[3] <= middle < changes.positions[4]
    assert changes.has_old.tolist() == [False, False, True, True, True]
    assert began * 10**6 <= changes.times.min() <= changes.times.max() <= time() * 10**6


def test_a_read_crosses_files_checksum_settings_and_a_crash(watched, mariadb, mysql_url):
    watched.given(TABLE)
    origin = watched.log.origin(watched.position)
    watched.run("insert into t values (1, 1); flush binary logs; flush binary logs")
    with server_set(watched, "binlog_checksum", "NONE"):
        watched.run("insert into t values (2, 2)")
    watched.run("insert into t values (3, 3); flush logs")
    mariadb.stop()
    mariadb.start()
    query(mysql_url, "insert into t values (4, 4)")
    with open_source(watched.source.connection, watched.source.context) as watched.source:
        watched.log = watched.source.log("shop")
        assert watched.log.origin(watched.position) == origin
        assert watched.story() == [("t", "I", (id, id)) for id in (1, 2, 3, 4)]
        assert watched.story() == []


def test_a_large_transaction_comes_in_pieces_with_a_position_only_at_its_end(watched, monkeypatch):
    monkeypatch.setattr(log, "PIECE_BYTES", 100_000)
    watched.given("create table t (id int primary key, v text)")
    watched.run("insert into t values (0, '')")
    first_end = watched.log.position()
    watched.run(f"insert into t values {', '.join(f'({id}, repeat(1, 5000))' for id in range(1, 1001))}")
    pieces = watched.pieces()
    sizes = [sum(map(len, piece.items)) for piece in pieces]
    assert sum(sizes) == 1001 and max(sizes) < 500
    ends = {piece.position: sum(sizes[: place + 1]) for place, piece in enumerate(pieces) if piece.position}
    assert ends.pop(watched.position) == 1001 and ends.items() <= {first_end: 1}.items()
    assert [piece.is_last for piece in pieces] == [False] * (len(pieces) - 1) + [True]


def test_a_row_may_be_larger_than_a_packet(watched):
    watched.given("create table t (id int primary key, v longblob)")
    watched.run("insert into t values (1, repeat('a', 9e6)); update t set v = repeat('b', 9e6)")
    assert watched.story()[1] == ("t", "U", (1, b"a" * 9_000_000), (1, b"b" * 9_000_000))


def test_readers_follow_side_by_side_and_move_on_past_other_tables(watched):
    watched.given(f"{TABLE}; create table other (id int)")
    tables = watched.tables()[1:]
    readers = [watched.source.log("shop").read(tables, watched.position, follow=True) for _ in range(2)]
    assert [next(reader).position for reader in readers] == [watched.position] * 2
    watched.run("insert into t values (1, 1); insert into other values (1)")
    end = watched.log.position()
    for reader in readers:
        items = []
        while (piece := next(reader)).position < end:
            items += piece.items
        assert [len(item) for item in items + piece.items] == [1]
    watched.source.context.cancel()
    for reader in readers:
        with pytest.raises(CanceledError):
            next(reader)


def test_a_broken_stream_may_be_tried_again(watched):
    with closing(watched.log.read([], watched.position, follow=True)) as reader:
        next(reader)
        watched.run(f"kill {newest_reader(watched)}")
        with pytest.raises(UnavailableError):
            list(islice(reader, 100))


def newest_reader(watched):
    return watched.source.rows("select max(id) from information_schema.processlist where command like 'Binlog%'")[0][0]


def test_the_bytes_behind_are_counted_over_files(watched):
    watched.given("create table t (id int primary key, v longblob)")
    watched.log.acknowledge(watched.position)
    watched.run("insert into t values (1, repeat('a', 50000)); flush logs; insert into t values (2, repeat(1, 50000))")
    assert 100_000 < watched.log.retained() < 102_000


def test_a_purged_binlog_is_never_skipped(watched):
    watched.given(TABLE)
    watched.run("insert into t values (1, 1); flush logs")
    last = watched.source.rows("show binary logs")[-1][0]
    wait_until(lambda: watched.run(f"purge binary logs to '{last}'") and watched.run("show binary logs").rowcount == 1)
    with pytest.raises(LogLost, match=r"purged.*binlog_expire_logs_seconds"):
        watched.story()


def test_a_reset_binlog_is_told_apart_even_when_it_has_grown_as_long(watched):
    reset = "reset binary logs and gtids" if MYSQL else "reset master"
    wait_until(lambda: not newest_reader(watched))
    watched.given(f"{reset}; {TABLE}")
    origin = watched.log.origin(watched.position)
    wait_until(lambda: not newest_reader(watched) and time() > int(origin.partition("@")[2]) + 1.05)
    watched.run(reset)
    with pytest.raises(LogLost, match="reset, or this is another server"):
        watched.story()
    watched.run("insert into t values (1, 1); insert into t values (2, 2)")
    assert watched.log.origin(watched.position) != origin


XA = "xa start 'a'; insert into t values (2, '1'); xa end 'a'"
UNDECODABLE = {
    "binlog_format = ROW": "set binlog_format = statement; insert into t values (2, '1')",
    "binlog_row_image = FULL": "set binlog_row_image = minimal; update t set v = '2'",
    "binlog_row_metadata = FULL": "set global binlog_row_metadata = minimal; delete from t;"
    "set global binlog_row_metadata = full",
    "XA transaction": f"{XA}; xa prepare 'a'; xa rollback 'a'",
}
if MYSQL:
    UNDECODABLE["binlog_transaction_compression = OFF"] = "set binlog_transaction_compression = on; delete from t"
    UNDECODABLE["binlog_row_value_options = ''"] = (
        "set binlog_row_value_options = partial_json; update t set v = json_set(v, '$[1]', 2)"
    )
else:
    UNDECODABLE["log_bin_compress = OFF"] = (
        "set global log_bin_compress = 1; delete from t; set global log_bin_compress = 0"
    )


@pytest.mark.parametrize("named", UNDECODABLE)
def test_what_cannot_be_decoded_stops_the_read_and_names_the_setting(watched, named):
    watched.given("create table t (id int primary key, v json); insert into t values (1, json_array(space(999), 1))")
    watched.run(UNDECODABLE[named])
    with pytest.raises(LogLost, match=named):
        watched.story()


def test_an_xa_transaction_is_read_only_if_it_has_one_phase(watched):
    watched.given(TABLE)
    watched.run(f"{XA}; xa commit 'a' one phase")
    assert watched.story() == [("t", "I", (2, 1))]
    watched.given(f"delete from t; {XA}; xa prepare 'a'")
    watched.run("xa commit 'a'")
    with pytest.raises(LogLost, match="XA transaction"):
        watched.story()


def test_rows_of_an_older_shape_are_events_and_a_new_index_is_none(watched):
    watched.given(TABLE)
    watched.run("insert into t values (1, 1); alter table t modify v int unsigned; insert into t values (2, 4e9)")
    watched.run("alter table t add index (v); create index i on t ((v + 1))" if MYSQL else "create index i on t (v)")
    watched.run("optimize table t; delete from t where id = 1")
    assert watched.story() == [("t", "reshape"), ("t", "reshape"), ("t", "I", (2, 4 * 10**9)), ("t", "D", (1, 1))]


def test_a_table_made_from_a_query_is_one_transaction(watched):
    watched.run("create table t (primary key (id)) select 1 as id; insert into t values (2)")
    assert watched.story() == [("t", "reshape"), ("t", "I", (1,)), ("t", "I", (2,))]


def test_rows_that_were_logged_and_then_rolled_back_ask_for_a_new_copy(watched):
    watched.given(f"{TABLE}; create table u (id int) engine myisam")
    watched.run("begin; insert into t values (1, 1); savepoint s; insert into t values (2, 2)")
    watched.run("insert into u values (1); rollback to s; commit")
    # MySQL takes them out of the log.
    undone = [] if MYSQL else [("t", "I", (2, 2)), ("t", "reshape")]
    assert watched.story(watched.tables()[:1]) == [("t", "I", (1, 1)), *undone]


def test_a_key_with_a_zero_date_asks_for_text(watched):
    watched.given("set sql_mode = ''; create table t (day date primary key)")
    watched.run("insert into t values ('2026-01-01'); insert into t values ('0000-00-00')")
    assert [(item.kind, item.column) for item in watched.items()] == [("needs_text", "day")] * 2


def test_a_snapshot_has_all_before_its_mark_even_while_a_commit_is_slow(watched, mysql_url):
    watched.given(TABLE)
    slow = "binlog_group_commit_sync_delay = {0}" if MYSQL else "binlog_commit_wait_usec = {0}"
    watched.run(f"set global {slow.format(300_000)}")
    writer = threading.Thread(target=query, args=(mysql_url, "insert into t values (1, 1)"))
    writer.start()
    wait_until(lambda: watched.log._end(watched.source.rows) > watched.position, interval=0.005)
    before = watched.log.position()
    with watched.source.snapshot():
        mark, copied = watched.log.mark(before), watched.source.rows("select id from t")
        writer.join()
        watched.run(f"set global {slow.format(0 if MYSQL else 100_000)}; insert into t values (2, 2)")
    [changes] = watched.items()
    assert watched.log.copied(mark, changes.transactions, changes.positions).tolist() == [bool(copied), False]


@pytest.fixture
def reader(watched, mysql_url):
    """The log of an account that may only read the tables."""
    name = watched.source.default_schema
    watched.run(f"create user {name}@'127.0.0.1'; grant select on {name}.* to {name}@'127.0.0.1'")

    @contextmanager
    def opened():
        with open_source(Connection("shop", mysql_url.replace("root", name)), watched.source.context) as source:
            yield source.log("shop")

    yield opened
    watched.run(f"drop user {name}@'127.0.0.1'")


def test_each_problem_is_mended_by_the_statement_that_it_names(watched, reader):
    watched.given(TABLE)
    with server_set(watched, "binlog_format", "MIXED"), server_set(watched, "binlog_row_metadata", "MINIMAL"):
        with reader() as limited:
            problems = limited.problems(watched.tables())
            with pytest.raises(DefinitionError, match="GRANT REPLICATION SLAVE"):
                limited.prepare(watched.tables())
        assert len(problems) == (5 if MYSQL else 4)
        for problem in problems:
            watched.run(problem.rpartition(": ")[2])
        with reader() as watched.log:
            assert watched.log.problems(watched.tables()) == []
            watched.given("insert into t values (1, 1)")
            watched.run("delete from t")
            assert watched.story() == [("t", "D", (1, 1))]


def test_tables_whose_changes_the_binlog_lacks_are_named(watched, reader):
    child = "create table {} (id int primary key, t int, foreign key (t) references t (id) {})"
    watched.run(f"{TABLE}; create view v as select 1; create table keyless (id int); create table own (id int)")
    watched.run(f"{child.format('cascades', 'on delete cascade')}; {child.format('nulls', 'on update set null')}")
    watched.run(f"{child.format('strict', '')}; create table volatile (id int primary key) engine memory")
    wanted = {"v": "view", "keyless": "key", "cascades": "DELETE CASCADE", "nulls": "SET NULL", "volatile": "MEMORY"}
    if not MYSQL:
        watched.run("create table past (id int primary key) with system versioning")
        watched.run("create table packed (id int primary key, v text compressed)")
        wanted |= {"past": "versioned", "packed": "COMPRESSED"}
    tables = [replace(table, key=("id",)) if table.name.name == "own" else table for table in watched.tables()]
    with reader() as limited:
        found = {name.name: reason for name, reason in limited.obstacles(tables).items()}
    assert found.keys() == wanted.keys() and all(wanted[name] in found[name] for name in wanted)
