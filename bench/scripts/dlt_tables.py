"""dlt_tables.py SOURCE SCHEMA URL [CURSOR]: dlt at its fastest. Runs in the peers' environment."""

import sys

import dlt
from dlt.sources.sql_database import sql_database

source, schema, url, *cursor = sys.argv[1:]
tables = sql_database(
    source.replace("mysql://", "mysql+pymysql://"),
    schema,
    backend="connectorx",
    backend_kwargs={"return_type": "arrow_stream", "conn": source},
    chunk_size=100_000,
)
for table in tables.resources.values():
    if cursor:
        table.apply_hints(incremental=dlt.sources.incremental(*cursor), write_disposition="merge")
    else:
        table.apply_hints(write_disposition="replace")

if url.startswith("duckdb:///"):
    destination = dlt.destinations.duckdb(url.removeprefix("duckdb:///"))
else:
    destination = dlt.destinations.postgres(url)
pipeline = dlt.pipeline("sales", destination=destination, dataset_name="bench", pipelines_dir="pipelines")
pipeline.run(tables, loader_file_format="parquet")
