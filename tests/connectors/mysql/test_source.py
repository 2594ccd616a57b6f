import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from loadbay.connectors import open_source
from loadbay.connectors.source import NeedsText
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import CanceledError, DefinitionError, UnavailableError
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT
from tests.servers.mariadb import MYSQL
from tests.support import query, wait_until

WIDE = "12345678901234567890123456789012345.123456789012345678901234567891"
# The type, a value in SQL, and what is read.
VALUES = [
    ("tinyint(1)", "5", 5),
    ("tinyint unsigned", "255", 255),
    ("smallint unsigned", "65535", 65535),
    ("mediumint", "-8388608", -8388608),
    ("int unsigned zerofill", "4294967295", 4294967295),
    ("int(8) zerofill", "10", 10),
    ("bigint", "-9223372036854775808", -(2**63)),
    ("bigint unsigned", "18000000000000000001", Decimal(18000000000000000001)),
    ("decimal(30,10)", "-12345678901234567890.0123456789", Decimal("-12345678901234567890.0123456789")),
    ("decimal(65,30)", WIDE, WIDE),
    ("bit(1)", "1", 1),
    ("bit(64)", "18446744073709551615", Decimal(2**64 - 1)),
    ("year", "2155", 2155),
    ("year", "0", 0),
    ("float", "16777215", 16777215.0),
    ("float", "0.1", pa.scalar(0.1, pa.float32()).as_py()),
    ("double", "0.30000000000000004", 0.1 + 0.2),
    ("double", "1.7976931348623157e308", sys.float_info.max),
    ("date", "'0007-03-01'", date(7, 3, 1)),
    ("datetime(6)", "'9999-12-31 23:59:59.999999'", datetime.max),
    ("timestamp(6) null", "'2026-01-01 09:00:00.000001'", datetime(2026, 1, 1, 0, 0, 0, 1, UTC)),
    ("time", "'24:00:00'", "24:00:00"),
    ("time(6)", "'-838:59:58.000001'", "-838:59:58.000001"),
    ("enum('b','unsigned')", "'unsigned'", "unsigned"),
    ("set('a','b','c')", "'c,a'", "a,c"),
    # MariaDB keeps the text, and MySQL spells it anew.
    ("json", """'{"n":  9007199254740995}'""", f'{{"n":{" " if MYSQL else "  "}9007199254740995}}'),
    *[("uuid", "'123e4567-e89b-12d3-a456-426614174000'", "123e4567-e89b-12d3-a456-426614174000")] * (not MYSQL),
    ("varchar(9)", "''", ""),
    ("text character set utf8mb4", r"'😀 \\ '' % \0\n\\'", "😀 \\ ' % \0\n\\"),
    ("text character set latin1", "'Grüße €'", "Grüße €"),
    ("varchar(9) collate utf8mb4_bin", "'NULL'", "NULL"),
    ("binary(3)", "x'fb'", b"\xfb\0\0"),
    ("blob", "x''", b""),
    ("mediumblob", "repeat(x'ff', 70000)", b"\xff" * 70000),
]


@pytest.fixture
def connect(mysql_url, tmp_path):
    @contextmanager
    def opened(url=mysql_url, **context):
        with open_source(Connection("shop", url), StepContext(Environment(tmp_path), **context)) as source:
            yield source

    return opened


def counting(last, alias="numbers"):
    """A table whose column `seq` counts from 1."""
    return f"json_table(concat('[0', repeat(',0', {last - 1}), ']'), '$[*]' columns (seq for ordinality)) {alias}"


def described(source):
    return {table.name.name: table for table in source.tables(lambda name: name.schema == source.default_schema)}


def read(source, table, columns=None, **options):
    batches = source.read(table, columns or table.columns, **options)
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


@pytest.fixture
def every_type(mysql_url):
    columns = ", ".join(f"c{place} {type}" for place, (type, _, _) in enumerate(VALUES))
    values = ", ".join(value for _, value, _ in VALUES)
    query(mysql_url, f"create table t ({columns}); insert into t values ({values}); insert into t values ()")


def test_every_type_is_read_exactly_and_apart_from_null(connect, every_type):
    with connect() as source:
        table = described(source)["t"]
        [batch] = source.read(table, table.columns)
    assert batch.schema.types == [column.type for column in table.columns]
    assert [column.to_pylist() for column in batch.columns] == [[value, None] for _, _, value in VALUES]


def test_a_value_is_found_again_by_its_text_and_by_arrows(connect, every_type):
    with connect() as source:
        table = described(source)["t"]
        for column in table.columns:
            texts = [read(source, table, [replace(column, type=TEXT)])[0][0]]
            texts += source.rows(f"select {source.text_of(column.name, column)} from t")[0]
            if column.type != pa.binary():
                texts.append(next(iter(list(source.read(table, [column]))))[0].cast(TEXT)[0].as_py())
            for text in texts:
                assert len(read(source, table, where=f"{column.name} = {source.literal(text, column)}")) == 1, column


def test_neighbouring_large_numbers_are_told_apart(connect, mysql_url):
    query(mysql_url, f"create table t (n decimal(65,30)); insert into t values ({WIDE}), ({WIDE[:-1]}2)")
    with connect() as source:
        table = described(source)["t"]
        assert read(source, table, where=f"n = {source.literal(WIDE, table.columns[0])}") == [(WIDE,)]


def test_dates_of_no_calendar_become_null_and_are_counted(connect, mysql_url):
    rows = "('0000-00-00', 0), ('2026-02-31', '2026-01-01 09:00'), ('2026-00-05', 0), ('0007-03-01', null)"
    table = "create table t (day date not null, at timestamp null)"
    query(mysql_url, f"set sql_mode = 'allow_invalid_dates'; {table}; insert into t values {rows}")
    log = []
    with connect(log=lambda *line: log.append(line)) as source:
        table = described(source)["t"]
        midnight = datetime(2026, 1, 1, tzinfo=UTC)
        assert read(source, table) == [(None, None), (None, midnight), (None, None), (date(7, 3, 1), None)]
    assert table.columns[0].nullable
    assert [level for level, _ in log] == ["warning"] * 2
    assert '3 of the dates in "day"' in log[0][1] and '2 of the dates in "at"' in log[1][1]


def test_a_key_with_a_zero_date_must_travel_as_text(connect, mysql_url):
    query(mysql_url, "create table t (day date primary key); insert ignore into t values ('0000-00-00')")
    with connect() as source:
        table = described(source)["t"]
        with pytest.raises(NeedsText):
            read(source, table)
        assert read(source, table, [replace(table.columns[0], type=TEXT)]) == [("0000-00-00",)]


def test_the_catalogue_has_keys_views_and_odd_names(connect, mysql_url):
    query(
        mysql_url,
        f"""create table `a``%b` (x int, `y.z` int, primary key (`y.z`, x)) partition by hash (x) partitions 3;
        insert into `a``%b` values (1, 2); create view v as select x from `a``%b`;
        create table kept (id int primary key) {"" if MYSQL else "with system versioning; create sequence s"}""",
    )
    with connect(mysql_url.replace("mysql:", "mariadb:")) as source:
        tables = described(source)
        facts = {name: (table.key, table.is_view) for name, table in tables.items()}
        assert facts == {"a`%b": (("y.z", "x"), False), "v": ((), True), "kept": (("id",), False)}
        assert [read(source, table) for table in tables.values()] == [[(1, 2)], [], [(1,)]]


def test_an_enum_is_sorted_as_it_is_compared(connect, mysql_url):
    query(mysql_url, "create table t (e enum('z', 'a')); insert into t values ('z'), ('a')")
    with connect() as source:
        assert read(source, described(source)["t"], order=["e"]) == [("a",), ("z",)]


def test_a_snapshot_outlasts_other_commits_and_an_abandoned_read(connect, mysql_url):
    query(mysql_url, f"create table t as select seq, repeat('x', 1000) x from {counting(40000)} order by seq")
    with connect() as source:
        table = described(source)["t"]
        with source.snapshot():
            query(mysql_url, "delete from t where seq > 1")
            with closing(source.read(table, table.columns)) as batches:
                assert next(batches).num_rows < 40000
            assert read(source, table, table.columns[:1]) == [(number,) for number in range(1, 40001)]
        assert len(read(source, table)) == 1


def test_the_session_cannot_write(connect, mysql_url):
    query(mysql_url, "create table t (a int)")
    with connect() as source:
        for statement in ("insert into t values (1)", "drop table t"):
            with pytest.raises(DefinitionError, match="READ ONLY"):
                source.rows(statement)


def test_wide_rows_come_in_batches_of_bounded_size(connect, mysql_url):
    query(mysql_url, f"create view t as select seq, repeat('x', if(seq < 500, 1, 1000000)) x from {counting(600)}")
    with connect() as source:
        table = described(source)["t"]
        sizes = [(batch.num_rows, batch.nbytes) for batch in source.read(table, table.columns)]
    assert sum(rows for rows, _ in sizes) == 600 and max(size for _, size in sizes) < 12e6


def test_a_row_may_span_packets(connect, mysql_url):
    query(mysql_url, f"create view t as select repeat('a', 9e6) a, repeat('b', 9e6) b, seq from {counting(2)}")
    with connect() as source:
        rows = read(source, described(source)["t"])
    assert [row == ("a" * 9_000_000, "b" * 9_000_000, place) for place, row in enumerate(rows, 1)] == [True, True]


def test_a_cancel_ends_a_long_query(connect, mysql_url):
    query(mysql_url, "create view t as select sleep(100) a")

    def cancel():
        wait_until(lambda: query(mysql_url, "select 1 from information_schema.processlist where state = 'User sleep'"))
        source.context.cancel()

    with connect() as source, pytest.raises(CanceledError):
        threading.Thread(target=cancel).start()
        read(source, described(source)["t"])


def test_a_connection_that_breaks_in_a_read_is_an_error(connect, mysql_url):
    query(mysql_url, f"create view t as select a.seq from {counting(10000, 'a')}, {counting(10000, 'b')}")
    with connect() as source, pytest.raises(UnavailableError, match="shop"):
        table, [(session,)] = described(source)["t"], source.rows("select connection_id()")
        batches = source.read(table, table.columns)
        next(batches)
        query(mysql_url, f"kill {session}")
        list(batches)


def test_a_table_with_a_forbidden_column_is_named_with_its_grant(connect, mysql_url):
    user = mysql_url.rpartition("/")[2]
    query(
        mysql_url,
        f"""create table open (a int); create table half (a int, b int);
        create user {user}@localhost identified by 'p@/é'; grant select on open to {user}@localhost;
        grant select (a) on half to {user}@localhost""",
    )
    with connect(mysql_url.replace("root@", f"{user}:p%40%2F%C3%A9@")) as source:
        [problem] = source.missing_rights(list(described(source).values()))
    assert f"GRANT SELECT ON `{user}`.`half` TO `{user}`@`localhost`" in problem


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("root@", "root:hunter2@", "Access denied"), ("/db_", "/no_", "Unknown database"), ("/db_", "/?x=", "ssl_ca")],
)
def test_a_wrong_url_is_explained_without_its_password(connect, mysql_url, old, new, said):
    with pytest.raises(DefinitionError, match=said) as caught, connect(mysql_url.replace(old, new)):
        pass
    assert "hunter2" not in str(caught.value)


def test_a_missing_extra_is_named(connect, monkeypatch):
    monkeypatch.delitem(sys.modules, "loadbay.connectors.mysql.source", raising=False)
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(DefinitionError, match=r'pip install "loadbay\[mysql\]"'), connect():
        pass
