import pyarrow as pa
import pytest

import loadbay
from tests.support import query


@pytest.mark.parametrize(
    ("definition", "doubled"),
    [("", False), (", primary key (id)", False), (", own text default 'kept'", False), ("", True)],
)
def test_a_merge_of_many_rows_gives_what_one_of_few_does(target_url, definition, doubled):
    query(target_url, f"create table t (id bigint, n bigint{definition})")
    old = [*range(3000), *[1500] * doubled]
    loadbay.copy(pa.table({"id": old, "n": [0] * len(old)}), f"t@{target_url}", mode="append")
    if "own" in definition:
        query(target_url, "update t set own = 'by hand'")
    new = pa.table({"id": range(1000, 3500), "n": [1] * 2500})
    result = loadbay.copy(new, f"t@{target_url}", mode="merge", key="id")
    assert (result.rows_inserted, result.rows_updated, result.rows_deleted) == (500, 2000 + doubled, 0)
    assert query(target_url, "select count(*), sum(n) from t") == [(3500 + doubled, 2500 + doubled)]
    if "own" in definition:
        assert query(target_url, "select count(*) from t where own = 'by hand'") == [(3000,)]


def test_a_merge_frees_a_unique_value_before_a_new_row_takes_it(postgres_url):
    query(postgres_url, "create table t (id bigint primary key, mail text unique); insert into t values (1, 'a')")
    loadbay.copy(pa.table({"id": [2, 1], "mail": ["a", "b"]}), f"t@{postgres_url}", mode="merge", key="id")
    assert query(postgres_url, "select * from t order by id") == [(1, "b"), (2, "a")]


def test_a_merge_of_some_columns_needs_no_value_for_a_required_one_of_a_row_that_exists(postgres_url):
    query(postgres_url, "create table t (id bigint primary key, n bigint, own text not null default 'new')")
    query(postgres_url, "insert into t values (1, 0, 'kept')")
    loadbay.copy(pa.table({"id": [1, 2], "n": [5, 6]}), f"t@{postgres_url}", mode="merge", key="id")
    assert query(postgres_url, "select * from t order by id") == [(1, 5, "kept"), (2, 6, "new")]
