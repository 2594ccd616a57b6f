import time
from contextlib import closing
from dataclasses import replace

import psycopg
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from loadbay.connectors.postgres import pieces, stream
from loadbay.connectors.source import as_text
from tests.connectors.test_source_types import POSTGRES, literal
from tests.support import query

TABLE = "create table t (id int primary key, v text)"
LARGE = "(select string_agg(md5(n::text), '') from generate_series(1, 1600) n)"
MORE_TYPES = {
    "timestamp(3)": ["2026-01-02 03:04:05.678", "4713-01-01 BC"],
    "a_padded_domain": ["a", " b "],
    "an_address_domain": ["::1", "::/8"],
    "a_pair": ["(1,)", "(,)"],
    "an_enum[]": ["{ok}"],
    "bpchar": ["a  "],
    "cidr": ["10.0.0.1"],
    "name": ["a "],
    "xml": ["<a>b</a>", '<?xml version="1.0"?><a/>'],
    "numeric(5,0)": ["-12345"],
    "tsvector": ["a:1 b"],
}


def comparable(table):
    """Python has no value for some, and NaN differs from itself."""
    return {
        name: [repr(each) for each in values.cast(f"int{values.type.bit_width}").to_pylist()]
        if pa.types.is_temporal(values.type)
        else [repr(each) for each in values.to_pylist()]
        for name, values in zip(table.column_names, table.columns, strict=True)
    }


@settings(max_examples=4, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(data=st.data())
def test_the_log_gives_the_values_of_the_first_copy_for_every_type(capture, postgres_url, data):
    values = MORE_TYPES | {
        name: [*always, *data.draw(st.lists(drawn, min_size=3, max_size=3))]
        for name, (drawn, always) in POSTGRES.items()
    }
    values["numeric(10,2)"].remove("NaN")
    database, columns = postgres_url.rpartition("/")[2], ", ".join(f'"{name}" {name}' for name in values)
    query(
        postgres_url,
        f"""drop schema public cascade; create schema public; create type an_enum as enum ('ok', '');
        create domain an_integer_domain as integer; create domain a_padded_domain as char(4);
        create domain an_address_domain as inet; create type a_pair as (a int, b text);
        create table t (id int primary key, {columns}); alter table t replica identity full;
        alter database {database} set timezone = 'Asia/Tokyo'; alter database {database} set datestyle = german;
        alter database {database} set bytea_output = escape; alter database {database} set extra_float_digits = -3""",
    )
    it = capture().start()
    rows = [[at, *(column[at] if at < len(column) else None for column in values.values())] for at in range(9)]
    query(postgres_url, "insert into t values " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows))
    [table] = it.tables
    copied = pa.Table.from_batches(it.source.read(table, table.columns, order=["id"]))
    query(postgres_url, "delete from t")
    [changes] = it.items()
    it.log.retire()
    for logged in (changes.new[:9], changes.old[9:]):
        assert logged.schema == copied.schema
        assert comparable(logged) == comparable(copied)


def test_changes_come_in_order_with_old_keys_and_truncates(capture, postgres_url):
    query(postgres_url, TABLE)
    it = capture().start()
    query(postgres_url, "insert into t values (1, 'a'), (2, null); update t set v = '' where id = 1")
    query(postgres_url, "update t set id = 9 where id = 2; delete from t where id = 1; truncate t")
    query(postgres_url, "insert into t values (3, 'c')")
    assert it.story() == [
        ("I", None, (1, "a")),
        ("I", None, (2, None)),
        ("U", None, (1, "")),
        ("U", (2,), (9, None)),
        ("D", (1,), None),
        "truncate",
        ("I", None, (3, "c")),
    ]
    assert it.story() == []


def test_a_large_value_left_alone_is_unsent_unless_the_old_row_has_it(capture, postgres_url):
    query(postgres_url, f"create table t (id int primary key, v text); insert into t values (1, {LARGE})")
    [(large,)] = query(postgres_url, "select v from t")
    it = capture().start()
    query(postgres_url, "update t set id = 2")
    assert it.story() == [("U", (1,), (2,))]
    query(postgres_url, "alter table t replica identity full; update t set id = 3")
    assert it.story() == [("U", (2, large), (3, large))]


def test_generated_columns_are_worked_out_for_each_change(capture, postgres_url):
    query(
        postgres_url,
        """create table t (id int primary key, half numeric(5,1) generated always as (10.0 / id) stored, v text,
        loud char(9) generated always as (upper(left(v, 5)) || id) stored,
        one bool generated always as (true) stored)""",
    )
    it = capture().start()
    query(postgres_url, """insert into t (id, v) values (3, 'a"\\,'), (4, null); update t set id = 8 where id = 3""")
    query(postgres_url, f"delete from t where id = 4; update t set v = {LARGE}; update t set id = 5")
    [changes] = it.items()
    assert [str(each) for each in changes.new["half"].to_pylist()] == ["3.3", "2.5", "1.3", "None", "1.3", "2.0"]
    assert changes.new["loud"].to_pylist() == ['A"\\,3', None, 'A"\\,8', None, "C4CA48", None]
    assert changes.new["one"].to_pylist() == [True, True, True, None, True, True]
    assert {name: flags.nonzero()[0].tolist() for name, flags in changes.unsent.items()} == {"v": [5], "loud": [5]}


def test_partitions_are_one_table_whatever_their_order_of_columns(capture, postgres_url):
    query(
        postgres_url,
        f"""{TABLE} partition by range (id); create table low partition of t for values from (0) to (10);
        create table high (v text, id int not null); alter table t attach partition high default""",
    )
    it = capture().start()
    query(postgres_url, "insert into t values (1, 'a'); update t set id = 11; update high set v = 'b'; truncate t")
    moved = [("D", (1,), None), ("I", None, (11, "a"))]
    assert it.story() == [("I", None, (1, "a")), *moved, ("U", None, (11, "b")), "truncate"]


@pytest.mark.parametrize(
    "change", ["add w int default 1", "drop v", "rename v to w", "alter v type varchar(3)", "replica identity nothing"]
)
def test_each_transaction_in_another_shape_is_an_event(capture, postgres_url, change):
    query(postgres_url, TABLE)
    it = capture().start()
    query(postgres_url, f"insert into t values (1); alter table t {change}; insert into t values (2), (3)")
    query(postgres_url, "insert into t values (4)")
    assert it.story() == [("I", None, (1, None)), "reshape", "reshape"]


def test_only_the_transaction_with_nan_asks_for_text(capture, postgres_url):
    query(postgres_url, "create table t (id int primary key, v numeric(3,0))")
    it = capture().start()
    start = it.position
    for row in ("1, 1", "2, 'NaN'", "3, 3"):
        query(postgres_url, f"insert into t values ({row})")
    assert it.story() == [("I", None, (1, 1)), "needs_text", ("I", None, (3, 3))]
    [table] = it.tables
    it.position, it.tables = start, [replace(table, columns=(table.columns[0], as_text(table.columns[1])))]
    assert [new for _, _, new in it.story()] == [(1, "1"), (2, "NaN"), (3, "3")]


def test_a_large_transaction_comes_in_bounded_pieces_with_a_position_only_at_its_end(
    capture, postgres_url, monkeypatch
):
    monkeypatch.setattr(stream, "_MOST_BYTES", 100_000)
    monkeypatch.setattr(pieces, "_HELD_BYTES", 50_000)
    query(postgres_url, TABLE)
    it = capture().start()
    query(postgres_url, "insert into t select n, repeat('x', 200) from generate_series(1, 20000) n")
    read = [piece for piece in it.pieces() if piece.items]
    assert [piece.position is None for piece in read] == [True] * (len(read) - 1) + [False]
    assert max(len(piece.items[0]) for piece in read) < 5000
    assert [id for piece in read for id in piece.items[0].new["id"].to_pylist()] == list(range(1, 20001))
    assert len({int(position) for piece in read for position in piece.items[0].positions}) == 1


def test_a_mark_tells_what_its_snapshot_had(capture, postgres_url):
    query(postgres_url, TABLE)
    it = capture().start()
    with psycopg.connect(postgres_url) as slow:
        slow.execute("insert into t values (2)")
        query(postgres_url, "insert into t values (1)")
        before = it.log.position()
        with it.source.snapshot():
            slow.commit()
            query(postgres_url, "insert into t values (3)")
            mark = it.log.mark(before)
    [changes] = it.items()
    assert changes.new["id"].to_pylist() == [1, 2, 3]
    assert it.log.copied(mark, changes.transactions, changes.positions).tolist() == [True, False, False]


def test_the_stream_outlasts_a_slow_target(capture, postgres_url, monkeypatch):
    monkeypatch.setattr(stream, "_MOST_BYTES", 1)
    monkeypatch.setattr(stream, "_STATUS_SECONDS", 0.02)
    query(postgres_url, TABLE)
    it = capture(f"{postgres_url}?options=-cwal_sender_timeout%3D1000").start()
    with closing(it.log.read(it.tables, it.position, follow=True)) as read:
        next(read)
        time.sleep(1.3)
        query(postgres_url, "insert into t values (1)")
        assert next(piece for piece in read if piece.items).items[0].new["id"].to_pylist() == [1]
