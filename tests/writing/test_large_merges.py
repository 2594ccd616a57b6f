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
