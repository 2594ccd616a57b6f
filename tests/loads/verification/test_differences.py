import random

import pytest

VALUES = {
    "a": ["NULL", "''", "'x'", "'X'", "'x '", "'x,y'", "'null'", "'é😀'"],
    "b": ["NULL", "''", "'x'", "',y'", "'1:x'"],
    "n": ["NULL", "0", "-1", "9007199254740993"],
    "price": ["NULL", "0", "0.5", "-0.05", "10", "100.10"],
    "day": ["NULL", "'1969-12-31'", "'2026-03-01'"],
    "stamp": ["NULL", "'1969-12-31 23:59:59.5'", "'2026-03-01 00:00:00'", "'2026-03-01 00:00:00.000001'"],
    "flag": ["NULL", "true", "false"],
    "ratio": ["NULL", "0.1", "0.10000000000000002", "1e300"],
}
KEYS = {"integer": ("bigint", lambda n: str(n**3)), "text": ("varchar(20)", lambda n: f"'k{n}'")}


def create(pair, key_type):
    stamp = "datetime(6)" if pair.source.startswith("mysql") else "timestamp"
    columns = f"a varchar(9), b text, n bigint, price decimal(9,2), day date, stamp {stamp}, flag boolean"
    pair.at_source(f"CREATE TABLE t (id {key_type} PRIMARY KEY, {columns}, ratio double precision)")


def insertion(rows):
    return "INSERT INTO t VALUES " + ", ".join(f"({key}, {', '.join(row.values())})" for key, row in rows.items())


@pytest.mark.parametrize("key", KEYS)
def test_exactly_the_planted_differences_are_found_and_mended(pair, key):
    chance, (key_type, spell) = random.Random(key), KEYS[key]
    keys = [spell(n) for n in range(-150, 150)]
    rows = {key: {name: chance.choice(values) for name, values in VALUES.items()} for key in keys}
    absent = {key: rows.pop(key) for key in chance.sample(keys, 10)}
    create(pair, key_type)
    pair.at_source(insertion(rows))
    pair.run()
    equal = pair.verify()
    assert (equal.status, equal.source_rows, equal.target_rows) == ("equal", 290, 290)
    # The floats and one checksum, from each side: no value's text differs between the engines.
    assert (equal.columns_read, equal.rows_moved) == (["ratio"], 2 * 290 + 2)

    for _ in range(2):
        added = dict(absent.popitem() for _ in range(chance.randint(1, 5)))
        victims = chance.sample(sorted(rows), 20)
        gone, changed = victims[:4], victims[4:]
        statements = [insertion(added), f"DELETE FROM t WHERE id IN ({', '.join(gone)})"]
        for victim, name in zip(changed, [*VALUES] * 2, strict=True):
            rows[victim][name] = chance.choice([value for value in VALUES[name] if value != rows[victim][name]])
            statements.append(f"UPDATE t SET {name} = {rows[victim][name]} WHERE id = {victim}")
        rows = {key: row for key, row in rows.items() if key not in gone}
        pair.at_source(*statements)
        planted = {"missing": added, "extra": gone, "changed": changed}
        assert pair.faults() == {(fault, key.strip("'")) for fault, keys in planted.items() for key in keys}
        pair.assert_repairs()


@pytest.mark.parametrize("key_type", ["bigint", "varchar(20)"])
def test_few_rows_move_when_few_differ(pair, key_type):
    digits = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10))
    numbers = f"SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS n FROM {', '.join(f'({digits}) {x}' for x in 'abcd')}"
    pair.at_source(
        f"CREATE TABLE t (id {key_type} PRIMARY KEY, note text)", f"INSERT INTO t SELECT n, 'a' FROM ({numbers}) q"
    )
    pair.run()
    assert pair.verify().rows_moved == 2
    pair.at_source("UPDATE t SET note = 'b' WHERE id = '7001'")
    verdict = pair.verify(repair=True)
    assert (verdict.status, verdict.changed, verdict.source_rows) == ("repaired", 1, 10_000)
    assert verdict.rows_moved < 300


def test_rows_that_look_alike_are_told_apart(pair):
    twins = [("NULL, 'x'", "'', 'x'"), ("'a', 'b'", "'b', 'a'"), ("'a,', 'b'", "'a', ',b'"), ("'ab', ''", "'a', 'b'")]
    twins += [("'a', 'b'", "'A', 'b'"), ("'a', 'b'", "'a ', 'b'"), ("NULL, 'x'", "'null', 'x'")]
    blind = " COLLATE NOCASE" * pair.source.startswith(("sqlite", "duckdb"))
    first = ", ".join(f"({n}, {twin[0]})" for n, twin in enumerate(twins))
    pair.at_source(f"CREATE TABLE t (id int PRIMARY KEY, a text{blind}, b text)", f"INSERT INTO t VALUES {first}")
    pair.run()
    for number in range(len(twins)):  # One at a time, so that each must show in a checksum.
        pair.at_source(f"DELETE FROM t WHERE id = {number}", f"INSERT INTO t VALUES ({number}, {twins[number][1]})")
        verdict = pair.verify(repair=True)
        assert (verdict.status, verdict.changed) == ("repaired", 1), twins[number]
    assert pair.at_target("SELECT * FROM t ORDER BY id") == pair.at_source("SELECT * FROM t ORDER BY id")


def test_copies_of_a_row_count_where_there_is_no_key(pair):
    pair.at_source("CREATE TABLE t (a text, n int)", "INSERT INTO t VALUES ('x', 1), ('x', 1), ('y', NULL), ('z', 3)")
    pair.run()
    pair.at_target("DELETE FROM t WHERE a = 'x'", "INSERT INTO t VALUES ('y', NULL), ('y', NULL)")
    verdict = pair.verify()
    assert (verdict.source_rows, verdict.target_rows, verdict.missing, verdict.extra) == (4, 4, 2, 2)
    assert pair.faults() == {("missing", "x", "1"), ("extra", "y", None)}
    pair.assert_repairs()
    assert pair.at_target("SELECT * FROM t ORDER BY a") == [("x", 1), ("x", 1), ("y", None), ("z", 3)]


def test_a_key_that_changes_its_case_is_another_key(each_source):
    pair = each_source
    pair.at_source("CREATE TABLE t (id varchar(9) PRIMARY KEY)", "INSERT INTO t VALUES ('a'), ('b')")
    pair.run()
    pair.at_source("UPDATE t SET id = 'A' WHERE id = 'a'")
    assert pair.faults() == {("missing", "A"), ("extra", "a")}
    pair.assert_repairs()


def test_a_key_may_be_null_or_at_the_ends_of_its_type(each_target):
    pair, keys = each_target, ["NULL", -(2**63), 2**63 - 1, *range(100)]
    pair.at_source("CREATE TABLE t (id bigint, n int)", f"INSERT INTO t VALUES {', '.join(f'({k}, 0)' for k in keys)}")
    pair.define(tables={"t": {"key": ["id"]}})
    pair.run()
    pair.at_source("UPDATE t SET n = 1 WHERE id IS NULL OR id NOT BETWEEN 0 AND 100")
    assert pair.faults() == {("changed", None), ("changed", str(-(2**63))), ("changed", str(2**63 - 1))}
    pair.assert_repairs()


def test_two_rows_with_one_key_cannot_swap_their_floats(files):
    files.at_source("CREATE TABLE t (id int, a text, f real)", "INSERT INTO t VALUES (1, 'a', 0.5), (1, 'b', 1.5)")
    files.define(tables={"t": {"key": ["id"]}})
    files.run()
    files.at_target("UPDATE t SET f = 2 - f")
    assert files.faults() == {("changed", "1")}
    files.assert_repairs()


def test_values_of_the_wrong_type_in_a_sqlite_copy_are_differences(files):
    rows = ", ".join(f"({n}, {n}, '2026-01-01 10:00:00')" for n in range(100))
    files.at_source("CREATE TABLE t (id int PRIMARY KEY, n int, at timestamp)", f"INSERT INTO t VALUES {rows}")
    files.run()
    files.at_target("UPDATE t SET n = 'many', at = 'noon' WHERE id = 5", "UPDATE t SET id = 'seven' WHERE id = 7")
    assert files.faults() == {("changed", "5"), ("missing", "7"), ("extra", "seven")}
    files.assert_repairs()


def test_a_wide_table_is_compared_in_its_last_column(pair):
    columns = ", ".join(f"c{n} int" for n in range(300))
    pair.at_source(f"CREATE TABLE t (id int PRIMARY KEY, {columns})", "INSERT INTO t (id) VALUES (1), (2)")
    pair.run()
    assert pair.verify().rows_moved == 2
    pair.at_source("UPDATE t SET c299 = 0 WHERE id = 2")
    assert pair.faults() == {("changed", "2")}
