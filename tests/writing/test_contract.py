"""What every target must do."""

import json
import math
import threading
import uuid
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loadbay
from loadbay.connectors import open_database
from loadbay.control.audience import Audience
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.names import TableName
from loadbay.core.types import TEXT, Column
from loadbay.writing.bookkeeping import LostSwap
from loadbay.writing.merge import DELIVERY
from loadbay.writing.queries import Query
from loadbay.writing.target import Target
from tests.support import query

COLUMNS = [Column("id", pa.int64()), Column("v", TEXT)]
LAKES = ("delta", "parquet")
TARGETS = ["duckdb", "postgresql", "sqlite", *LAKES]
# Folders of text commit as those of Parquet do. They differ in how values are written.
TEXT_FOLDERS = ("csv", "jsonl")
also_as_text = pytest.mark.parametrize("target_url", [*TARGETS, *TEXT_FOLDERS], indirect=True)
ID = uuid.UUID("0a1b2c3d-0000-4000-8000-00000000abcd")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=TARGETS)
def target_url(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres_url")
    return f"{request.param}:///{tmp_path}/target.{request.param}"


@pytest.fixture
def session(target_url, tmp_path):
    @contextmanager
    def opened():
        context = Audience().context("test", Environment(tmp_path))
        with open_database(Connection("target", target_url, {"lock_wait": "1s"}), context) as database:
            yield Target(database, TableName(None, "t"), "feed")

    return opened


@pytest.fixture
def copy(target_url):
    """Copies CSV text, or anything else that `loadbay.copy` takes, into the table t."""

    def run(source, **settings):
        if isinstance(source, str):
            with open("in.csv", "w") as file:
                file.write(source)
            source = "in.csv"
        return loadbay.copy(source, f"t@{target_url}", **settings)

    return run


def batch(*rows):
    return pa.record_batch([*zip(*rows, strict=True)], pa.schema([(c.name, c.type) for c in COLUMNS]))


def write(target, batches, mode="append", key=(), position=None):
    with target.transaction(target.stream()) as transaction:
        transaction.evolve(COLUMNS)
        transaction.write(batches, mode, key)
        transaction.advance(position or {})
    return transaction.result


def rows(target):
    return target.database.rows("SELECT * FROM t ORDER BY 1")


def only(url, *schemes):
    return url.partition(":")[0] in schemes


@also_as_text
def test_rows_and_position_commit_together(session):
    with session() as target:
        write(target, [batch((1, "a"))], position={"at": 1})
        assert write(target, [batch((1, "a")), batch((2, None))], position={"at": 2}).rows_inserted == 2
    with session() as target:
        assert rows(target) == [(1, "a"), (1, "a"), (2, None)]
        assert (target.stream().version, target.stream().position) == (2, {"at": 2})


@pytest.mark.parametrize(("mode", "key"), [("append", []), ("replace", []), ("merge", ["id"])])
def test_a_write_that_fails_leaves_rows_columns_and_position(session, mode, key):
    def failing():
        yield batch((1, "new"), (2, "new"))
        raise DataError("bad row")

    with session() as target:
        write(target, [batch((1, "old"))], position={"at": 1})
        with pytest.raises(DataError, match="bad row"), target.transaction(target.stream()) as transaction:
            transaction.evolve([*COLUMNS, Column("more", TEXT)])
            transaction.advance({"at": 2})
            transaction.write(failing(), mode, key)
        assert (rows(target), target.stream().position) == ([(1, "old")], {"at": 1})
        assert write(target, [batch((3, "c"))], mode, key).rows_inserted == 1


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_writer_that_loses_the_swap_writes_nothing(session, earlier):
    with session() as slow, session() as quick:
        for _ in range(earlier):
            write(quick, [])
        seen = slow.stream()
        write(quick, [batch((1, "quick"))])
        with pytest.raises(LostSwap), slow.transaction(seen) as transaction:
            transaction.write([batch((2, "slow"))], "replace")
        assert rows(slow) == [(1, "quick")]


def test_a_second_writer_waits_for_the_guard(session):
    with session() as first, session() as second:
        writer = threading.Thread(target=write, args=(second, [batch((2, "second"))], "replace"))
        with first.database.guard(first.table):
            write(first, [batch((1, "first"))])
            writer.start()
            writer.join(0.1)
            assert writer.is_alive()
            assert rows(first) == [(1, "first")]
        writer.join()
        assert rows(first) == [(2, "second")]


@pytest.mark.parametrize("target_url", ["postgresql", "sqlite", "delta"], indirect=True)
def test_the_wait_for_a_guard_is_bounded(session):
    with session() as first, session() as second, first.database.guard(first.table):
        with pytest.raises(UnavailableError, match="another load"):
            write(second, [])
        assert second.stream().version == 0


def test_a_reader_sees_all_old_or_all_new_rows(session):
    with session() as target, session() as reader:
        write(target, [batch((1, "old"), (2, "old"))])
        seen = []

        def watched():
            for id in (3, 4, 5):
                yield batch((id, "new"))
                seen.append(rows(reader))

        result = write(target, watched(), "replace")
        assert seen == [[(1, "old"), (2, "old")]] * 3
        assert (result.rows_deleted, result.rows_inserted, len(rows(reader))) == (2, 3, 3)


def test_only_the_delivered_partitions_are_replaced_by_their_latest_delivery(session):
    with session() as target:
        write(target, [batch((1, "old"), (1, "old"), (2, "kept"), (None, "old"))])
        new = batch((1, "superseded"), (None, "new"), (1, "new"), (1, "new"))
        write(target, [new.append_column(DELIVERY.name, pa.array([0, 0, 1, 1]))], "replace", ["id"])
        assert sorted(rows(target), key=str) == [(1, "new"), (1, "new"), (2, "kept"), (None, "new")]


def test_merge_tells_keys_apart_matches_null_and_lets_the_last_win(copy, target_url):
    copy("a,b,v\n7,41,x\n74,1,y\n,1,z\n")
    result = copy("a,b,v\n7,41,first\n,1,null\n7,41,last\n1,,new\n1,,newer\n", mode="merge", key=["a", "b"])
    assert (result.rows_inserted, result.rows_updated) == (1, 2)
    found = query(target_url, "SELECT * FROM t ORDER BY v")
    assert found == [(7, 41, "last"), (1, None, "newer"), (None, 1, "null"), (74, 1, "y")]


def test_merge_leaves_the_columns_that_a_file_lacks(copy, target_url):
    copy("id,v,w\n1,a,b\n")
    copy("id,w,x\n1,c,d\n2,e,f\n", mode="merge", key="id")
    assert query(target_url, "SELECT * FROM t ORDER BY 1") == [(1, "a", "c", "d"), (2, None, "e", "f")]


def test_keys_still_match_after_their_column_widens(copy, target_url):
    copy("id,day,v\n1,2026-01-02,old\n")
    copy("id,day,v\n1,2026-01-02,new\n1.5,2026-01-02 10:00:00,new\n", mode="merge", key=["id", "day"])
    assert query(target_url, "SELECT v FROM t") == [("new",), ("new",)]


# A lake has none of these.
@pytest.mark.parametrize("target_url", ["duckdb", "postgresql", "sqlite"], indirect=True)
def test_a_reload_keeps_views_indexes_grants_and_the_rows_that_point_at_it(copy, target_url):
    cascade = "" if only(target_url, "duckdb") else "ON DELETE CASCADE"
    query(target_url, "CREATE TABLE t (id bigint PRIMARY KEY, v text, w text)")
    query(target_url, "CREATE INDEX by_w ON t (w)")
    query(target_url, f"CREATE TABLE child (id bigint REFERENCES t (id) {cascade})")
    query(target_url, "CREATE VIEW shown AS SELECT id, v FROM t")
    if only(target_url, "postgresql"):
        query(target_url, "GRANT SELECT ON t TO PUBLIC")
    copy("id,v,w\n1,old,x\n2,old,x\n", mode="append")
    query(target_url, "INSERT INTO child VALUES (1)")
    copy("id,v,w\n1,new,x\n3,new,x\n", mode="replace")
    assert query(target_url, "SELECT * FROM shown ORDER BY 1") == [(1, "new"), (3, "new")]
    assert query(target_url, "SELECT * FROM child") == [(1,)]
    query(target_url, "DROP INDEX by_w")
    if only(target_url, "postgresql"):
        assert query(target_url, "SELECT has_table_privilege('public', 't', 'SELECT')") == [(True,)]


def test_copy_needs_a_mode_for_a_table_that_exists(copy, target_url):
    copy("id,v\n1,a\n")
    with pytest.raises(DefinitionError, match="--mode"):
        copy("id,v\n2,b\n")
    assert query(target_url, "SELECT * FROM t") == [(1, "a")]


# For each column: its type, its values, and how SQLite stores them where that differs.
EXACT = {
    "int8": (pa.int8(), [-128, 127], None),
    "int64": (pa.int64(), [-(2**63), 2**63 - 1], None),
    "uint32": (pa.uint32(), [0, 2**32 - 1], None),
    "uint64": (pa.uint64(), [0, 2**64 - 1], ["0", str(2**64 - 1)]),
    "real": (pa.float32(), [1.5, -math.inf], None),
    "double": (pa.float64(), [0.1 + 0.2, 5e-324], None),
    "flag": (pa.bool_(), [True, False], None),
    "text": (pa.large_string(), ["", ' \\N,"é"\r\n😀'], None),
    "view": (pa.string_view(), ["007", "NULL"], None),
    "bytes": (pa.binary(), [b"", b"\0\xff"], None),
    "words": (pa.dictionary(pa.int8(), pa.string()), ["1", "b"], None),
    "day": (pa.date32(), [date(7, 3, 1), date(9999, 12, 31)], ["0007-03-01", "9999-12-31"]),
    "clock": (pa.time64("ns"), [time(0), time(23, 59, 59, 1)], ["00:00:00", "23:59:59.000001"]),
    "local": (
        pa.timestamp("ns"),
        [datetime(1969, 12, 31, 23, 59, 59, 1), datetime(2026, 1, 2)],
        ["1969-12-31 23:59:59.000001", "2026-01-02 00:00:00"],
    ),
}
for precision, scale, texts in [
    (30, 10, ["-0.0000000001", "99999999999999999999.9999999999"]),
    (38, 0, ["9" * 38, "-1" + "0" * 36]),
    (38, 37, ["9." + "9" * 37, "-0." + "0" * 36 + "1"]),
    (9, 3, ["0.000", "10000.010"]),
]:
    EXACT[f"decimal_{scale}"] = (pa.decimal128(precision, scale), [*map(Decimal, texts)], texts)


@also_as_text
@pytest.mark.parametrize("way", ["stream", "parquet", "merge", "beside jsonb"])
def test_every_type_arrives_exactly(copy, target_url, tmp_path, way):
    table = pa.table({"id": [1, 2, 3]} | {name: pa.array([*v, None], type) for name, (type, v, _) in EXACT.items()})
    pq.write_table(table, tmp_path / "in.parquet")
    copy(tmp_path / "in.parquet" if way == "parquet" else table.to_reader(2))
    if way == "merge":
        assert copy(table, mode="merge", key="id").rows_updated == 3
    if way == "beside jsonb":  # With such a column, rows go to PostgreSQL as text.
        query(target_url, f"ALTER TABLE t ADD COLUMN extra {'jsonb' if only(target_url, 'postgresql') else 'text'}")
        copy(table.append_column("extra", [["{}"] * 3]), mode="replace")
    found = dict(zip(EXACT, [*zip(*query(target_url, "SELECT * FROM t ORDER BY id"), strict=True)][1:], strict=False))
    is_sqlite = only(target_url, "sqlite")
    if only(target_url, *LAKES, *TEXT_FOLDERS):  # They have no type for a time of day.
        found["clock"] = tuple(text and time.fromisoformat(text) for text in found["clock"])
    assert found == {name: (*((is_sqlite and texts) or values), None) for name, (_, values, texts) in EXACT.items()}


def test_values_without_a_common_type_arrive_whole(copy, target_url):
    wide = Decimal("1" * 45)
    columns = {
        "nan": [math.nan],
        "id": pa.array([ID.bytes], pa.binary(16)).cast(pa.uuid()),
        "wide": pa.array([wide], pa.decimal256(45, 0)),
        "fine": pa.array([1_000_000_001], pa.timestamp("ns")),
        "span": pa.array([90], pa.duration("s")),
        "zoned": pa.array([datetime(2026, 1, 2, 3, tzinfo=UTC)], pa.timestamp("s", "Asia/Tokyo")),
    }
    copy(pa.table(columns))
    [(nan, *texts)] = query(target_url, "SELECT nan, id, wide, fine, span FROM t")
    assert math.isnan(float(nan))
    assert texts == [str(ID), str(wide), "1970-01-01 00:00:01.000000001", "00:01:30"]
    assert query(target_url, "SELECT count(*) FROM t WHERE zoned = '2026-01-02 03:00:00Z'") == [(1,)]


def test_nested_values_stay_nested_or_become_json(copy, target_url):
    values = [{"tags": [1, None], "name": "a"}, {"tags": [], "name": None}, None]
    copy(pa.table({"id": [1, 2, 3], "v": values}))
    copy(pa.table({"id": [1, 2, 3], "v": values}), mode="merge", key="id")
    found = [v for (v,) in query(target_url, "SELECT v FROM t ORDER BY id")]
    assert [json.loads(v) if isinstance(v, str) else v for v in found] == values


@pytest.mark.parametrize("type", [pa.duration("ns"), pa.list_(pa.timestamp("ns", "UTC"))])
def test_nanoseconds_that_cannot_be_kept_are_refused(copy, type):
    with pytest.raises(DataError, match="nanoseconds"):
        copy(pa.table({"v": pa.array([[1] if pa.types.is_list(type) else 1], type)}))


ALL = ("duckdb", "postgresql", "sqlite")
# Where, the column's type, a value that fits, how it reads as text, and one that must be refused.
MADE_BY_HAND = [
    (ALL, "integer", "2.0", "2", "2.6"),
    (ALL, "integer", "5", "5", 2.6),
    (ALL, "decimal(5,2)", "1.25", "1.25", "1.005"),
    (ALL, "decimal(5,2)", 1.25, "1.25", Decimal("1000.00")),
    (ALL, "double precision", "0.5", "0.5", 2**53 + 1),
    (ALL, "date", "2026-01-02 00:00:00", "2026-01-02", datetime(2026, 1, 2, 3)),
    (ALL, "text NOT NULL", "a", "a", None),
    (("postgresql",), "varchar(3)", "äöü", "äöü", "abc "),
    (("postgresql",), "text", "a", "a", "a\0"),
    (("postgresql",), "numeric", "1" * 45 + ".5", "1" * 45 + ".5", "abc"),
    (("postgresql",), "numeric(50,2)", "1.25", "1.25", "1.005"),
    (("sqlite",), "numeric", "19.90", "19.9", "1234567890123456.78"),
    (("sqlite",), "string", "0a", "0a", "00501"),
    (("postgresql", "duckdb"), "uuid", str(ID).upper(), str(ID), "0a1b"),
    (("postgresql", "duckdb"), "timestamp(0)", "2026-01-02T03:04:05", "2026-01-02 03:04:05", "2026-01-02 03:04:05.6"),
]


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize(
    ("target_url", "type", "good", "stored", "bad"),
    [(scheme, *case) for schemes, *case in MADE_BY_HAND for scheme in schemes],
    indirect=["target_url"],
)
def test_a_table_made_by_hand_takes_only_what_it_holds_exactly(copy, target_url, type, good, stored, bad, as_csv):
    def source(value):
        return f"id,v\n1,{'' if value is None else value}\n" if as_csv else pa.table({"id": [1], "v": [value]})

    query(target_url, f"CREATE TABLE t (id integer, v {type}, note text NOT NULL DEFAULT 'filled')")
    copy(source(good), mode="append")
    with pytest.raises(DataError, match=f'line {1 + as_csv}, column "v": '):
        copy(source(bad), mode="replace")
    assert query(target_url, "SELECT CAST(v AS text), note FROM t") == [(stored, "filled")]


@pytest.mark.parametrize("target_url", ["postgresql"], indirect=True)
def test_a_type_that_only_the_database_reads_is_checked_by_it(copy, target_url):
    query(target_url, "CREATE TABLE t (id integer, v jsonb)")
    copy('id,v\n1,"{""a"": [1, null]}"\n2,\n', mode="append")
    with pytest.raises(DataError, match=r'in\.csv.*column "v"'):
        copy("id,v\n3,{oops\n", mode="append")
    assert query(target_url, "SELECT v FROM t ORDER BY id") == [({"a": [1, None]},), (None,)]


ROWS = st.lists(st.tuples(st.sampled_from([None, 1, 2, 3]), st.sampled_from([None, "", "a", "A"])), max_size=8)


@pytest.mark.parametrize("key", [[], ["id"]])
@pytest.mark.parametrize("is_query", [False, True])
def test_a_compare_writes_only_the_differences(session, target_url, key, is_query):
    @settings(max_examples=4 if only(target_url, *LAKES) else 15)
    @given(ROWS, ROWS)
    def check(old, new):
        if key:
            old, new = list(dict(old).items()), list(dict(new).items())
        write(target, [batch(*old)] if old else [], "replace")
        source = [batch(*new)] if new else []
        if is_query:
            write(Target(target.database, TableName(None, "s"), "feed"), source, "replace")
        result = write(target, Query("SELECT * FROM s -- all") if is_query else source, "compare", key)
        assert Counter(rows(target)) == Counter(new)
        updated = sum(id in dict(old) and dict(old)[id] != v for id, v in new) if key else 0
        inserted, deleted = (Counter(new) - Counter(old)).total(), (Counter(old) - Counter(new)).total()
        counts = (result.rows_inserted, result.rows_updated, result.rows_deleted)
        assert counts == (inserted - updated, updated, deleted - updated)

    with session() as target:
        check()


def test_a_compare_by_key_mends_a_table_that_holds_a_key_twice(session):
    with session() as target:
        write(target, [batch((1, "a"), (1, "a"), (2, "b"))])
        write(target, [batch((1, "a"), (2, "old"), (2, "c"))], "compare", ["id"])
        assert rows(target) == [(1, "a"), (2, "c")]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_a_compare_sees_every_change_of_spelling(session, target_url, key):
    changes = {
        "duckdb": [
            ("'{}'::json", "'{ }'::json"),
            ("interval '1 month'", "interval '30 days'"),
            ("[NULL::text]", "['NULL']"),
        ],
        "postgresql": [("'{}'::json", "'{ }'::json"), ("1.0", "1.00"), ("NULL::int[]", "'{}'::int[]")],
        "lake": [
            ("'{}'::json", "'{ }'::json"),
            ("interval '1 month'", "interval '30 days'"),
            ("[NULL]::text[]", "['NULL']"),
        ],
        "sqlite": [("1", "1.0"), ("1", "'1'")],
    }
    with session() as target:
        for old, new in changes["lake" if only(target_url, *LAKES) else target_url.partition(":")[0]]:
            written = []
            for value in (old, old, new):
                with target.transaction(target.stream()) as transaction:
                    transaction.write(Query(f"SELECT 1 AS id, {value} AS v"), "compare", key, may_reshape=True)
                written.append(transaction.result.rows_inserted + transaction.result.rows_updated)
            assert written == [1, 0, 1], new
            target.database.execute("DROP TABLE t")


@pytest.mark.parametrize("mode", ["append", "replace", "merge", "compare"])
def test_a_query_is_never_cast_to_fit_a_table(session, mode):
    with session() as target:
        write(target, [batch((1, "a"))])
        with pytest.raises(DefinitionError, match="the query gives"):
            write(target, Query("SELECT 2.6 AS id, v FROM t"), mode, ["id"] if mode == "merge" else [])
        assert rows(target) == [(1, "a")]
