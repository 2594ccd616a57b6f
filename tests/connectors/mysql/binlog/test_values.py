"""The log gives what a query gives."""

import json
import random
from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loadbay.connectors.source import as_text
from loadbay.core.types import is_moment
from tests.connectors.mysql.test_source import VALUES
from tests.servers.mariadb import MYSQL

MEMBERS = ", ".join(f"'m{number}'" for number in range(64))
MORE = [
    ("year", "1901"),
    ("tinyint", "-1"),
    ("point", "point(1, 2)"),
    ("char(100) character set utf8mb4", "'é  '"),
    ("char(0)", "''"),
    ("varchar(300) character set latin1", "x'81809d41'"),
    ("varchar(9) character set cp1251", "'Жук'"),
    ("varchar(9) character set sjis", "'表計算'"),
    ("char(9) character set utf16", "'😀 '"),
    ("tinytext character set ascii", "'a'"),
    ("longtext", "repeat('é', 70000)"),
    ("varbinary(5)", "x'000100'"),
    ("enum('é','b') character set latin1", "'é'"),
    ("enum('a')", "'refused'"),
    (f"enum({', '.join(repr(str(-number)) for number in range(1, 300))})", "'-299'"),
    (f"set({MEMBERS})", "'m63,m0,m9'"),
    ("set('ü','b') character set latin1", "''"),
    ("decimal(50,2) zerofill", "1.5"),
    ("float(7,2)", "1.1"),
    ("date", "'0000-00-00'"),
    ("date", "'2026-02-31'"),
    ("date", "'0000-03-01'"),
    ("datetime(3)", "'2026-00-05 01:02:03.004'"),
    ("timestamp(2) null", "0"),
    ("int as (c0 + 1) virtual", "default"),
    ("varchar(9) as (concat(c0, 'x')) stored", "default"),
    ("int invisible", "7"),
]
if not MYSQL:
    MORE += [("inet6", "'2001:db8:0:1::'"), ("inet4", "'10.0.0.0'"), ("text unique", "'long key'")]
    MORE += [("uuid", "'123e4567-e89b-42d3-a456-426614170000'"), ("text collate utf8mb4_uca1400_ai_ci", "'é'")]


def logged(watched, table, side="new"):
    return pa.Table.from_batches([getattr(item, side) for item in watched.items([table])])


def assert_same(watched, table, rows):
    queried = pa.Table.from_batches(watched.source.read(table, table.columns, order=["id"]))
    assert rows.schema == queried.schema
    rows.validate(full=True)
    for column in table.columns:
        assert rows[column.name].equals(queried[column.name]), column
    return queried


def create(watched, types, ending=""):
    columns = ", ".join(f"c{place} {type}" for place, type in enumerate(types))
    watched.given(f"set sql_mode = 'allow_invalid_dates'; create table t (id int primary key, {columns}) {ending}")
    [table] = watched.tables()
    return table


@pytest.mark.parametrize("moments_as_text", [False, True])
def test_every_type_is_logged_as_it_is_queried(watched, moments_as_text):
    types, values = zip(*[each[:2] for each in VALUES], *MORE, strict=True)
    table = create(watched, types)
    if moments_as_text:
        table = replace(table, columns=tuple(as_text(each) if is_moment(each.type) else each for each in table.columns))
    names = ", ".join(column.name for column in table.columns)
    watched.run(f"insert into t ({names}) values (1, {', '.join(values)}); insert into t (id) values (2)")
    assert_same(watched, table, logged(watched, table))
    watched.run("update t set id = id + 2")
    queried = assert_same(watched, table, logged(watched, table))
    watched.run("delete from t")
    assert logged(watched, table, "old").equals(queried)


def test_random_numbers_and_times_of_every_precision_are_logged_as_they_are_queried(watched):
    draw = random.Random(1).randrange

    def digits(count):
        return str(draw(10 ** draw(count + 1))).zfill(count)

    def clock(hours):
        return f"{draw(hours)}:{draw(60)}:{draw(60)}.{digits(6)}"

    makers = {}
    for scale in range(7):
        makers[f"time({scale})"] = lambda: f"'{'-' * draw(2)}{clock([1, 838][draw(2)])}'"
        makers[f"datetime({scale})"] = lambda: f"'{draw(9999):04}-{draw(13)}-{draw(32)} {clock(24)}'"
        makers[f"timestamp({scale}) null"] = lambda: f"'{draw(1971, 2037)}-{draw(1, 13)}-{draw(1, 29)} {clock(24)}'"
    for size in range(1, 66):
        scale = draw(min(size, 30) + 1)
        makers[f"decimal({size},{scale})"] = lambda a=size - scale, b=scale: f"{'-' * draw(2)}{digits(a)}.{digits(b)}"
    for bits in (1, 7, 8, 9, 33, 63, 64):
        makers[f"bit({bits})"] = lambda bits=bits: draw(2**bits)
    for type, bits in {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}.items():
        makers[type] = lambda bits=bits: draw(2**bits) - 2 ** (bits - 1)
        makers[f"{type} unsigned"] = lambda bits=bits: draw(2**bits)
    makers["double"] = makers["float"] = lambda: f"{draw(-(10**17), 10**17)}e{draw(-50, 20)}"
    makers["varchar(400)"] = makers["char(70) character set latin1"] = lambda: f"repeat('é', {draw(70)})"
    table = create(watched, makers, "partition by hash (id) partitions 3")
    rows = (", ".join(str(make()) if draw(9) else "null" for make in makers.values()) for _ in range(200))
    watched.run(f"insert into t values {', '.join(f'({id}, {row})' for id, row in enumerate(rows))}")
    assert_same(watched, table, logged(watched, table).sort_by("id"))


SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.text(max_size=200)
SCALARS |= st.floats(allow_nan=False, allow_infinity=False) | st.builds(
    "{}e{}".format, st.integers(), st.integers(-25, 25)
).map(float)
DOCUMENTS = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)
SPECIAL = [
    "json_array(1.50, -0.05, 10, 70000, date '2026-01-02', time '-100:02:03.4', timestamp '2026-01-02 03:04:05')",
    "json_object('a', repeat('x', 70000), 'b', json_array(70000, -1, true), 'c', 70000, 'd', null, 'e', -2)",
    "json_array(cast(repeat('ab', 60) as binary), cast('' as binary))",
    "'[1e14, 1e15, 1e16, 1e-15, 1e-16, 1234567890123456.5, -0.0, 0.0, 1.2345678901234567e-7, \"\\\\u007f\\\\u001f\"]'",
]


@pytest.fixture
def documents(watched):
    return create(watched, ["json"])


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(drawn=st.lists(DOCUMENTS, min_size=15, max_size=15))
def test_json_is_logged_as_it_is_queried(watched, documents, drawn):
    values = SPECIAL + [watched.session.escape(json.dumps(each)) for each in drawn]
    watched.given("delete from t")
    watched.run(f"insert into t values {', '.join(f'({id}, {value})' for id, value in enumerate(values))}")
    [changes] = watched.items([documents])
    assert changes.new["c0"].to_pylist() == [text for (text,) in watched.source.rows("select c0 from t order by id")]
