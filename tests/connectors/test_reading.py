from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from loadbay.connectors import open_database
from loadbay.core.environment import Environment
from loadbay.core.errors import DataError, LoadbayError
from loadbay.core.steps import StepContext

SERIES = "with recursive n (i) as (select 1 union all select i + 1 from n where i < 30000) select {} from n"


def opened(url, folder):
    environment = Environment(folder)
    return open_database(environment.connection(url), StepContext(environment))


@pytest.fixture
def database(target_url, tmp_path):
    with opened(target_url, tmp_path) as database:
        yield database


def row(database, sql):
    return [column[0].as_py() for column in pa.Table.from_batches(database.read(sql)).columns]


def test_rows_come_in_several_batches_of_one_schema(database):
    batches = list(database.read(SERIES.format("i, case when i = 30000 then $1 end as late"), "x"))
    assert len(batches) > 1
    assert pa.Table.from_batches(batches).to_pylist()[-2:] == [{"i": 29999, "late": None}, {"i": 30000, "late": "x"}]


def test_no_rows_still_name_their_columns(database):
    assert [(batch.schema.names, len(batch)) for batch in database.read("select 1 as a where 1 = 0")] == [(["a"], 0)]


def test_a_read_that_is_closed_early_leaves_the_session_usable(database):
    batches = database.read(SERIES.format("i"))
    next(batches)
    batches.close()
    assert not database.roll_back()
    assert database.count("select null as a, null as a union all select 1, 2") == 2


def test_counting_works_out_the_columns_and_an_error_has_the_drivers_code(database):
    failing = {"sqlite": "json(a)"}.get(database.dialect, "a::int")
    database.run("create table t as select 'x' as a")
    with pytest.raises(LoadbayError) as caught:
        database.count(f"select {failing} from t")
    codes = {"duckdb": "ConversionException", "postgres": "22P02", "sqlite": "SQLITE_ERROR"}
    assert database.error_code(caught.value) == codes[database.dialect]


def test_postgres_values_are_exact_or_refused(postgres_url, tmp_path):
    exact = {
        "1.10::numeric(30,2)": Decimal("1.10"),
        f"{'9' * 45}.5": f"{'9' * 45}.5",
        "interval '1 month'": "1 mon",
        "array[[1,null]]::int[]": "{{1,NULL}}",
        "'{\"a\": 1.10}'::json": '{"a": 1.10}',
        "'\\x00ff'::bytea": b"\0\xff",
        "date '0007-03-01'": date(7, 3, 1),
        "time '01:02:03.000004'": time(1, 2, 3, 4),
        "timestamptz '2026-01-02 03:00+02'": datetime(2026, 1, 2, 1, tzinfo=UTC),
    }
    with opened(postgres_url, tmp_path) as database:
        assert row(database, f"select {', '.join(exact)}") == list(exact.values())
        with pytest.raises(DataError, match="Select it as text"):
            row(database, "select date 'infinity'")


def test_duckdb_types_that_arrow_would_spoil_come_as_text(tmp_path):
    with opened("duckdb:///a.duckdb", tmp_path) as database:
        assert row(database, f"select {2**128 - 1}::uhugeint, '12:00:00+02'::timetz, 1") == [
            str(2**128 - 1),
            "12:00:00+02",
            1,
        ]


@pytest.mark.parametrize("value", ["date 'infinity'", "timestamp '-infinity'"])
def test_duckdb_refuses_an_infinite_date(tmp_path, value):
    with opened("duckdb:///a.duckdb", tmp_path) as database, pytest.raises(DataError, match="Select it as text"):
        row(database, f"select {value}")


def test_a_sqlite_column_of_mixed_types_is_text_from_its_first_batch(tmp_path):
    with opened("sqlite:///a.db", tmp_path) as database:
        assert row(database, SERIES.format("case when i < 30000 then 9007199254740993 else 0.5 end")) == [
            "9007199254740993"
        ]
