"""Lakes in S3."""

import io
import json
import uuid
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from loadbay import Project
from loadbay.connectors import open_database
from loadbay.connectors.lake.bucket import BucketPlace
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import UnavailableError
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.core.types import Column
from loadbay.writing.bookkeeping import LostSwap
from loadbay.writing.target import Target
from tests.support import query


class Bucket:
    def __init__(self, s3, root):
        self.client, self.root, self.name = s3.client, root, uuid.uuid4().hex
        self.options = {"endpoint": s3.endpoint, "region": "us-east-1", **s3.keys}
        self.context = StepContext(Environment(root))
        self.client.create_bucket(Bucket=self.name)

    def connection(self, format):
        return Connection("lake", f"{format}+s3://{self.name}/my lake", self.options)

    @contextmanager
    def target(self, format):
        with open_database(self.connection(format), self.context, shared=False) as database:
            yield Target(database, TableName(None, "t"), "feed")

    def keys(self, suffix):
        found = self.client.list_objects_v2(Bucket=self.name).get("Contents", ())
        return [each["Key"] for each in found if each["Key"].endswith(suffix)]

    def ids(self, format):
        """Read the table without loadbay."""
        if format == "delta":
            options = {f"aws_{key}": value for key, value in self.options.items()} | {"aws_allow_http": "true"}
            table = DeltaTable(f"s3://{self.name}/my lake/main/t", storage_options=options)
            return sorted(pa.table(table.scan())["id"].to_pylist())
        bodies = (self.client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in self.keys(".parquet"))
        return sorted(id for body in bodies for id in pq.read_table(io.BytesIO(body))["id"].to_pylist())


@pytest.fixture
def bucket(s3, tmp_path):
    return Bucket(s3, tmp_path)


def write(transaction, ids, mode="append"):
    transaction.evolve([Column("id", pa.int64())])
    transaction.write([pa.record_batch({"id": ids})], mode)
    transaction.advance({"last": ids[-1]})


@pytest.mark.parametrize("format", ["delta", "csv"])
def test_tables_go_to_a_bucket_and_come_back(bucket, tmp_path, format):
    erp, back = (f"duckdb:///{tmp_path}/{name}.duckdb" for name in ("erp", "back"))
    lake = {"url": bucket.connection(format).url, **bucket.options}
    loads = {
        "out": {"kind": "replicate", "from": "main.*@erp", "to": "raw.*@lake"},
        "back": {"kind": "replicate", "from": "raw.*@lake", "to": f"*@{back}"},
    }
    (tmp_path / "loadbay.yaml").write_text(json.dumps({"connections": {"erp": erp, "lake": lake}, "loads": loads}))
    project = Project(tmp_path)
    for rows in ([(1, "a"), (2, "")], [(3, "c")]):
        query(erp, f"CREATE OR REPLACE TABLE t AS FROM (VALUES {str(rows)[1:-1]}) v(id, v)")
        assert [step.error for step in project.run().steps if step.error] == []
        assert query(back, "FROM t ORDER BY id") == rows


@pytest.mark.parametrize("format", ["delta", "parquet"])
def test_of_two_racing_writers_one_loses_and_leaves_nothing(bucket, format):
    with bucket.target(format) as slow, bucket.target(format) as quick:
        for ids, mode, after in (([1], "append", [1]), ([2], "append", [1, 2]), ([3], "replace", [3])):
            with pytest.raises(LostSwap), slow.transaction(slow.stream()) as losing:
                write(losing, [9], mode)
                with quick.transaction(quick.stream()) as winning:
                    write(winning, ids, mode)
            assert (bucket.ids(format), slow.stream().position) == (after, {"last": ids[0]})
            assert slow.database.rows("SELECT id FROM main.t ORDER BY id") == [(id,) for id in after]
    assert bucket.keys(".draft") == []


def test_a_put_that_is_sent_twice_has_not_lost_to_itself(bucket):
    place = BucketPlace(bucket.connection("parquet"), bucket.context)
    with place._store.client() as client:
        client.meta.events.register("needs-retry.s3.PutObject", lambda attempts, **_: 0 if attempts == 1 else None)
    assert [place.create("entry", b"same"), place.create("entry", b"same")] == [True, False]
    place.close()


def test_a_missing_bucket_is_named(bucket):
    bucket.client.delete_bucket(Bucket=bucket.name)
    with pytest.raises(UnavailableError, match=f"s3://{bucket.name} does not exist"), bucket.target("delta") as target:
        target.stream()
