import os
import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from loadbay import Project
from tests.connectors.type_table import PAGE, type_table
from tests.support import query

TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))
MOMENTS = ["infinity", "-infinity", "12000-01-01 00:00:00.5", "0007-03-01 00:00:00"]
DATES = ["infinity", "-infinity", "12000-01-01", "0007-03-01"]
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def whole(bits, signed=True):
    low = -(2 ** (bits - 1)) * signed
    return st.integers(low, low + 2**bits - 1), [low, low + 2**bits - 1]


def decimals(digits, scale, *odd):
    most = 10**digits - 1
    return st.integers(-most, most).map(lambda n: f"{Decimal(f'{n}e-{scale}'):f}"), list(odd)


def only(*texts):
    return st.sampled_from(texts), list(texts)


# For each type: what is drawn, and what is always there.
SHARED = {
    "boolean": only("true", "false"),
    "smallint": whole(16),
    "integer": whole(32),
    "bigint": whole(64),
    "decimal(30,10)": decimals(30, 10, "0.0000000001"),
    "real": (st.floats(width=32), ["NaN", "-Infinity"]),
    "double precision": (st.floats(), ["NaN", "Infinity", 0.1 + 0.2]),
    "text": (TEXTS, ["", "\\N", 'a,"b"\r\n', "\\."]),
    "time": (st.times(), ["24:00:00"]),
    "uuid": (st.uuids(), [UUID]),
    "json": only('{"a":  1.10, "a": 2}', "null", '""'),
    "interval": only("1 year 2 months -3 days 04:05:06.000007", "0 seconds"),
    "time with time zone": only("12:00:00+02"),
}
POSTGRES = SHARED | {
    "numeric(10,2)": decimals(10, 2, "NaN"),
    "numeric(45,5)": decimals(45, 5, "NaN"),
    "numeric": decimals(60, 20, "NaN", "1.10", "1e-30"),
    "varchar(5)": only("", "äöü "),
    "char(5)": only("a", ""),
    "bytea": (st.binary().map(lambda value: f"\\x{value.hex()}"), ["\\x", "\\x00ff"]),
    "date": (st.dates(), [*DATES, "0044-03-15 BC"]),
    "timestamp": (st.datetimes(), [*MOMENTS, "0001-12-31 10:00:00 BC"]),
    "timestamptz": (st.datetimes(timezones=st.just(UTC)), [*MOMENTS, "0044-03-15 10:00:00+02 BC"]),
    "jsonb": only('{"a": 1.10}', "null"),
    "integer[]": only("{}", "{1,NULL}", "{{1,2},{3,4}}", "[0:0]={1}"),
    "text[]": only('{"",NULL,"NULL","a,b"}'),
    "int4range": only("[1,5)", "empty"),
    "inet": only("10.0.0.1", "10.0.0.0/8"),
    "bit(3)": only("101"),
    "money": only("12.34"),
    "an_enum": only("ok", ""),
    "an_integer_domain": whole(32),
}
DUCKDB = SHARED | {
    "tinyint": whole(8),
    "ubigint": whole(64, signed=False),
    "hugeint": whole(128),
    "uhugeint": whole(128, signed=False),
    "blob": only("", "\\x00\\xFF"),
    "date": (st.dates(), [*DATES, "0044-03-15 (BC)"]),
    "timestamp": (st.datetimes(), MOMENTS),
    "timestamptz": (st.datetimes(datetime(1600, 1, 1), timezones=st.just(UTC)), MOMENTS),
    "timestamp_s": only("2026-01-02 03:04:05", "infinity"),
    "timestamp_ns": only("2026-01-02 03:04:05.123456789", "infinity"),
    "bit": only("101"),
    "enum('ok', '')": only("ok", ""),
    "integer[]": only("[]", "[1, NULL]"),
    "uuid[]": only(f"[{UUID}]"),
    "struct(a decimal(30,10), b text)": only("{'a': 12345678901234567890.0123456789, 'b': ''}"),
    "map(text, integer)": only("{a=1}"),
}
SQLITE = {
    "integer": whole(64),
    "real": (st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False), [0.5]),
    "text": (TEXTS, [""]),
    "blob": (st.binary(), [b""]),
    "boolean": only(0, 1),
    "numeric(10,2)": decimals(10, 2, "0.99"),
    "decimal_text(30,10)": decimals(30, 10, "0.0000000001"),
    "date": (st.dates(), ["0007-03-01"]),
    "time": (st.times(), []),
    "datetime": (st.datetimes(), []),
}
TYPES = {"postgresql": POSTGRES, "duckdb": DUCKDB, "sqlite": SQLITE}


@pytest.fixture(params=TYPES)
def source_url(request, tmp_path):
    if request.param != "postgresql":
        yield f"{request.param}:///{tmp_path}/source.{request.param}"
        return
    server = request.getfixturevalue("postgres")
    server.start()
    url = server.create_database()
    query(url, "create type an_enum as enum ('ok', ''); create domain an_integer_domain as integer")
    yield url
    server.drop_database(url)


def replicate(folder, source, target, table="t", to="t", method="reload"):
    (folder / "loadbay.yaml").write_text(
        f"connections: {{a: {{url: '{source}'}}, b: {{url: '{target}'}}}}\n"
        f"loads: {{it: {{kind: replicate, from: {table}@a, to: {to}@b, method: {method}}}}}\n"
    )
    execution = Project(folder).run("it")
    assert execution.status == "OK", execution.steps[0].message


def literal(value):
    if value is None or isinstance(value, bytes):
        return "NULL" if value is None else f"x'{value.hex()}'"
    return "'" + str(value).replace("'", "''") + "'"


def fill(url, table, names, columns):
    query(url, f"create table {table} (id integer, {', '.join(f'c{at} {name}' for at, name in enumerate(names))})")
    rows = [[at, *(column[at] if at < len(column) else None for column in columns)] for at in range(9)]
    spell = "set TimeZone = 'UTC'; " * url.startswith("duckdb")
    query(url, f"{spell}insert into {table} values " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows))


def read_back(scheme, place, name):
    """SQL by which the source's own engine reads a value that has been to the target and back."""
    column = f"c{place}"
    if scheme == "sqlite":
        return f"cast({column} as real)" if name.startswith("numeric") else column
    if scheme == "duckdb" and re.search(r"\[|struct|map", name):
        return f"to_json({column}::json::{name})::text"
    if scheme == "duckdb" and name == "date":
        column = rf"regexp_replace({column}::text, ' BC$', ' (BC)')"
    return f"cast(cast({column} as {name}) as text)"


@settings(max_examples=3, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(data=st.data())
def test_every_type_survives_the_way_to_every_target_and_back(source_url, target_url, tmp_path, data):
    scheme = source_url.partition(":")[0]
    types, table = TYPES[scheme], f"t{len(list(tmp_path.glob('*.turn')))}"
    (tmp_path / f"{table}.turn").touch()
    columns = [[*always, *data.draw(st.lists(drawn, min_size=3, max_size=3))] for drawn, always in types.values()]
    fill(source_url, table, types, columns)
    replicate(tmp_path, source_url, target_url, table, table)
    replicate(tmp_path, source_url, target_url, table, table, "compare")
    replicate(tmp_path, target_url, source_url, table, f"{table}_back")
    values = ", ".join(read_back(scheme, place, name) for place, name in enumerate(types))
    before, after = (
        dict(zip(types, zip(*query(source_url, f"select {values} from {name} order by id"), strict=True), strict=True))
        for name in (table, f"{table}_back")
    )
    if target_url.startswith("sqlite"):  # It has no negative zero.
        for name in {"real", "double precision"} & set(types) if scheme != "sqlite" else ():
            before[name] = tuple(text and re.sub(r"^-(0|0\.0)$", r"\1", text) for text in before[name])
    assert {name: (before[name], after[name]) for name in types if before[name] != after[name]} == {}


def test_the_manual_has_todays_types(source_url, postgres_url, tmp_path):
    """With WRITE_DOCS=1 it writes them."""
    scheme = source_url.partition(":")[0]
    table = type_table(source_url, list(TYPES[scheme]), postgres_url, tmp_path)
    if os.environ.get("WRITE_DOCS"):
        PAGE.write_text(re.sub(rf"(?im)(^## {scheme}\n\n)(\|.*\n)*", lambda match: match[1] + table, PAGE.read_text()))
    assert table in PAGE.read_text()


def test_a_sqlite_column_that_gains_other_values_becomes_text(target_url, tmp_path):
    source = f"sqlite:///{tmp_path}/source.db"
    query(source, "create table t (id integer primary key, a integer, b date, c numeric(10,2), d)")
    query(source, "insert into t values (1, 9007199254740993, '2026-01-02', 1.25, 1)")
    replicate(tmp_path, source, target_url)
    query(source, "insert into t values (2, 'n/a', '2026-02-30', 1.005, x'00'), (3, 0.1 + 0.2, 20260102, '', 2.5)")
    replicate(tmp_path, source, target_url)
    assert query(target_url, "select a, b, c, d from t order by id") == [
        ("9007199254740993", "2026-01-02", "1.25", "1"),
        ("n/a", "2026-02-30", "1.005", "\\x00"),
        ("0.30000000000000004", "20260102", "", "2.5"),
    ]


@pytest.mark.parametrize("source_url", ["postgresql"], indirect=True)
def test_a_decimal_that_gains_nan_keeps_it(source_url, target_url, tmp_path):
    query(source_url, "create table t (id int primary key, a numeric(10,2)); insert into t values (1, 1.5)")
    replicate(tmp_path, source_url, target_url)
    query(source_url, "insert into t values (2, 'NaN')")
    for method in ("compare", "compare", "reload"):
        replicate(tmp_path, source_url, target_url, method=method)
        assert query(target_url, "select cast(a as text) from t order by id") == [("1.50",), ("NaN",)]
