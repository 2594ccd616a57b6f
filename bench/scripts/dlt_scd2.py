"""dlt_scd2.py FILE DATABASE: scd2 at its fastest, given only changed rows. Runs in the peers' environment."""

import sys

import dlt
import pyarrow.parquet as pq

file, database = sys.argv[1:]
# With a merge key it retires no absent row, and with a version column it hashes none.
strategy = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "version"}
rows = dlt.resource(
    pq.ParquetFile(file).iter_batches(500_000), name="sales", write_disposition=strategy, merge_key="id"
)
destination = dlt.destinations.duckdb(database)
pipeline = dlt.pipeline("sales", destination=destination, dataset_name="store", pipelines_dir="pipelines")
pipeline.run(rows, loader_file_format="parquet")
