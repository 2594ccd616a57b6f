from datetime import datetime
from decimal import Decimal

import pytest

from loadbay.connectors import open_source
from loadbay.connectors.postgres.session import Postgres
from loadbay.core.environment import Environment
from loadbay.core.errors import DataError, DefinitionError, LoadbayError, UnavailableError
from loadbay.core.steps import StepContext
from tests.support import query


def opened(url, folder):
    environment = Environment(folder)
    return open_source(environment.connection(url), StepContext(environment))


def described(source):
    return {table.name.name: table for table in source.tables(lambda name: True)}


def read(source, table, *rest):
    return [row for batch in source.read(table, table.columns, *rest) for row in batch.to_pylist()]


@pytest.fixture(params=["from the socket", "through libpq"])
def either_way(request, monkeypatch):
    if request.param == "through libpq":
        monkeypatch.setattr(Postgres, "_is_plain", False)


def test_values_that_look_like_messages_and_notices_between_rows_are_told_apart(postgres_url, tmp_path, either_way):
    query(
        postgres_url,
        r"""create function noisy(i int) returns int language plpgsql as
        $$ begin if i % 9000 = 0 then raise notice 'd'; end if; return i; end $$;
        create view t as select noisy(i) a, decode(repeat('6400000006ffff5a0000000549', i % 20), 'hex') b
        from generate_series(1, 60000) i union all select 0, decode(repeat('64', 5000000), 'hex')""",
    )
    with opened(postgres_url, tmp_path) as source:
        rows = read(source, described(source)["t"])
    lookalike = bytes.fromhex("6400000006ffff5a0000000549")
    assert rows == [*({"a": i, "b": lookalike * (i % 20)} for i in range(1, 60001)), {"a": 0, "b": b"d" * 5000000}]


def test_tables_views_and_keys_come_from_the_catalogue(target_url, tmp_path):
    query(target_url, "create table t (a int, b text, c numeric(10,2), d timestamp, primary key (b, a))")
    query(target_url, "insert into t values (10, '', 0.99, '2026-01-02 03:04:05'), (9, 'it''s', null, null)")
    query(target_url, "create view v as select a from t")
    with opened(target_url, tmp_path) as source, source.snapshot():
        table, view = described(source).values()
        assert (table.key, table.is_view, view.is_view) == (("b", "a"), False, True)
        assert table.name.schema == source.default_schema
        assert read(source, table, None, ["a"]) == [
            {"a": 9, "b": "it's", "c": None, "d": None},
            {"a": 10, "b": "", "c": Decimal("0.99"), "d": datetime(2026, 1, 2, 3, 4, 5)},
        ]
        for column in table.columns:
            [(text,)] = source.rows(f"select {source.text_of(column.name, column)} from t where a = 10")
            assert read(
                source, view, f"a in (select a from t where {column.name} = {source.literal(text, column)})"
            ) == [{"a": 10}]


def test_a_source_cannot_be_written(target_url, tmp_path):
    query(target_url, "create table t (a int)")
    with opened(target_url, tmp_path) as source, pytest.raises(LoadbayError, match=r"read.?only"):
        source.rows("insert into t values (1) returning a")


@pytest.mark.parametrize("scheme", ["duckdb", "sqlite"])
def test_a_missing_file_is_an_error_and_is_not_made(scheme, tmp_path):
    with pytest.raises(DefinitionError, match="does not exist"), opened(f"{scheme}:///none.db", tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_postgres_partitions_heirs_and_generated_columns(postgres_url, tmp_path):
    query(
        postgres_url,
        """create table parts (a int primary key, b int generated always as (a * 2) stored) partition by list (a);
        create table part_1 partition of parts for values in (1); insert into parts values (1);
        create table parent (a int primary key); create table heir () inherits (parent);
        insert into parent values (1); insert into heir values (1)""",
    )
    with opened(postgres_url, tmp_path) as source:
        assert {name: (table.key, read(source, table)) for name, table in described(source).items()} == {
            "heir": ((), [{"a": 1}]),
            "parent": ((), [{"a": 1}, {"a": 1}]),
            "parts": (("a",), [{"a": 1, "b": 2}]),
        }


def test_the_statements_that_are_named_give_an_account_all_rows(postgres_url, tmp_path):
    role = postgres_url.rpartition("/")[2]
    query(
        postgres_url,
        f"""create role {role} login; create schema s; create table s.t as select generate_series(1, 2) as a;
        alter table s.t enable row level security; create policy few on s.t using (a = 1)""",
    )
    with opened(postgres_url.replace("postgres@", f"{role}@"), tmp_path) as source:
        table = described(source)["t"]
        bypass, *grants = (line.partition("Run: ")[2] for line in source.missing_rights([table]))
        query(postgres_url, ";".join(grants))
        with pytest.raises(DefinitionError, match="row-level security"):
            read(source, table)
        query(postgres_url, bypass)
        assert (source.missing_rights([table]), len(read(source, table))) == ([], 2)


def test_a_servers_own_settings_change_no_value(postgres_url, tmp_path):
    for setting in ("DateStyle = German", "IntervalStyle = sql_standard", "extra_float_digits = -5", "TimeZone = 9"):
        query(postgres_url, f"alter database {postgres_url.rpartition('/')[2]} set {setting}")
    values = "array[timestamptz '2026-01-02 00:00Z'] a, interval '1 month' b, array[0.1::float8 + 0.2] c"
    query(postgres_url, f"create table t as select {values}")
    with opened(postgres_url, tmp_path) as source:
        assert read(source, described(source)["t"]) == [
            {"a": '{"2026-01-02 00:00:00+00"}', "b": "1 mon", "c": "{0.30000000000000004}"}
        ]


def test_a_snapshot_is_shared_and_outlasts_reads_that_fail_or_are_given_up(postgres_url, tmp_path, either_way):
    query(postgres_url, "create table t as select generate_series(1, 500000) as a")
    with opened(postgres_url, tmp_path) as source, opened(postgres_url, tmp_path) as other, source.snapshot() as token:
        table = described(source)["t"]
        query(postgres_url, "delete from t")
        batches = source.read(table, table.columns)
        next(batches)
        batches.close()
        with pytest.raises(DataError, match="division by zero"):
            read(source, table, "1 / (a - 50000) < 5")
        with other.snapshot(token):
            assert read(source, table, "a = 7") == read(other, table, "a = 7") == [{"a": 7}]


def test_a_connection_that_breaks_in_a_read_is_no_short_table(postgres_url, tmp_path, either_way):
    query(postgres_url, "create view t as select generate_series(1, 50000000) as a")
    with opened(postgres_url, tmp_path) as source:
        table, [(process,)] = described(source)["t"], source.rows("select pg_backend_pid()")
        batches = source.read(table, table.columns)
        next(batches)
        query(postgres_url, f"select pg_terminate_backend({process})")
        with pytest.raises(UnavailableError):
            list(batches)


def test_long_rows_come_in_small_batches(target_url, tmp_path):
    long = "hex(zeroblob(500000))" if target_url.startswith("sqlite") else "repeat('x', 1000000)"
    series = "with recursive n (i) as (select 1 union all select i + 1 from n where i < 400)"
    query(target_url, f"create view t as {series} select case when i > 300 then {long} else 'x' end as a from n")
    with opened(target_url, tmp_path) as source:
        table = described(source)["t"]
        sizes = [batch.nbytes for batch in source.read(table, table.columns)]
    assert sum(sizes) > 100_000_000
    assert max(sizes) < 20_000_000
