"""Reading lakes that others wrote."""

import json
import struct
import uuid
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

import loadbay
from loadbay.core.errors import DefinitionError
from tests.support import query

BACK = "duckdb:///back.duckdb"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copied(url, columns="*"):
    loadbay.copy(f"t@{url}", f"t@{BACK}", mode="replace")
    return query(BACK, f"SELECT {columns} FROM t ORDER BY id")


def test_a_partitioned_delta_table_is_read_as_its_last_version(tmp_path):
    rows = {
        "id": [1, 2, 3, 4],
        "region": ["a/b %20=c", None, "007", "gone"],
        "day": [date(2020, 1, 2), date(2020, 1, 2), None, None],
        "amount": [Decimal("1.10")] * 4,
    }
    write_deltalake("lake/t", pa.table(rows), partition_by=["region", "day"])
    DeltaTable("lake/t").delete("id = 4")
    later = pa.table({"id": [5], "region": ["x"], "day": [date(2021, 1, 1)], "at": [datetime(1970, 1, 2, tzinfo=UTC)]})
    write_deltalake("lake/t", later, mode="append", schema_mode="merge")
    assert copied("delta:///lake", 'id, region, day, amount, epoch("at")') == [
        *((*row, None) for row in list(zip(*rows.values(), strict=True))[:3]),
        (5, "x", date(2021, 1, 1), None, 86400),
    ]


def test_a_mistyped_folder_points_at_the_url():
    with pytest.raises(DefinitionError, match="no tables at all: check its URL"):
        copied("delta:///lkae")


def test_a_filtered_read_finds_nan():
    loadbay.copy(pa.table({"id": [1, 2, 3], "f": [float("nan"), -1.0, -2.0]}), "t@delta:///lake")
    reader = QueryBuilder().register("t", DeltaTable("lake/main/t"))
    assert pa.table(reader.execute("SELECT id FROM t WHERE f > 0").read_all()).to_pylist() == [{"id": 1}]


def test_a_lake_is_replicated_by_cursor_and_verified(tmp_path):
    load = {"kind": "replicate", "from": "shop.*@delta:///lake", "to": f"*@{BACK}", "method": "cursor"}
    load["tables"] = {"t": {"key": ["id"], "cursor": "id"}}
    (tmp_path / "loadbay.yaml").write_text(json.dumps({"loads": {"sync": load}}))
    project = loadbay.Project(tmp_path)
    for id in (1, 2):
        write_deltalake("lake/shop/t", pa.table({"id": [id], "v": ["a"]}), mode="append")
        assert [(step.error, step.rows_inserted) for step in project.run("sync").steps] == [(None, 1)]
    assert project.verify("sync").equal
    DeltaTable("lake/shop/t").update({"v": "'b'"}, predicate="id = 1")
    assert not project.verify("sync").equal


def rewrite_log(tmp_path, change):
    log = tmp_path / f"lake/t/_delta_log/{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    change({name: facts for action in actions for name, facts in action.items()})
    log.write_text("\n".join(map(json.dumps, actions)))


def test_deletion_vectors_are_refused_once_they_are_used(tmp_path):
    write_deltalake("lake/t", pa.table({"id": range(40)}), configuration={"delta.enableDeletionVectors": "true"})
    assert len(copied("delta:///lake")) == 40
    # A roaring bitmap with row 3 alone.
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 3)
    stored = struct.pack(f">BI{len(bitmap)}sI", 1, len(bitmap), bitmap, zlib.crc32(bitmap))
    (tmp_path / f"lake/t/deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(stored)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap), "cardinality": 1}
    rewrite_log(tmp_path, lambda actions: actions["add"].update(deletionVector=vector))
    with pytest.raises(DefinitionError, match="uses deletion vectors"):
        copied("delta:///lake")


def test_mapped_columns_are_refused():
    write_deltalake("lake/t", pa.table({"id": [1]}), configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(DefinitionError, match="uses column mapping"):
        copied("delta:///lake")


def test_files_outside_a_delta_table_are_not_read(tmp_path):
    write_deltalake("lake/t", pa.table({"id": [1]}))
    rewrite_log(tmp_path, lambda actions: actions["add"].update(path="../other/rows.parquet"))
    with pytest.raises(DefinitionError, match="files outside its folder"):
        copied("delta:///lake")


def test_parquet_files_are_one_table_if_their_types_agree(tmp_path):
    (tmp_path / "lake/t").mkdir(parents=True)
    pq.write_table(pa.table({"id": [1]}), "lake/t/a[1].parquet")
    pq.write_table(pa.table({"v": [""], "id": [2]}), "lake/t/b.parquet")
    assert copied("parquet:///lake") == [(1, None), (2, "")]
    pq.write_table(pa.table({"id": [0.5]}), "lake/t/c.parquet")
    with pytest.raises(DefinitionError, match="is not one table"):
        copied("parquet:///lake")


@pytest.mark.parametrize(
    ("format", "files", "reason"),
    [
        ("csv", ["a.csv"], "types are not known"),
        ("parquet", ["day=1/a.parquet"], "partitioned"),
        ("parquet", ["a.parquet", "_delta_log/0.json"], "is a Delta table"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(tmp_path, format, files, reason):
    for path in (tmp_path / "lake/t" / name for name in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    with pytest.raises(DefinitionError, match=reason):
        copied(f"{format}:///lake")
