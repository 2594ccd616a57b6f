"""dlt_csv.py FOLDER URL TYPES: dlt at its fastest. Runs in the peers' environment."""

import json
import sys
from pathlib import Path

import dlt

HINTS = {
    "bigint": {"data_type": "bigint"},
    "integer": {"data_type": "bigint", "precision": 32},
    "decimal(12,2)": {"data_type": "decimal", "precision": 12, "scale": 2},
    "double precision": {"data_type": "double"},
    "boolean": {"data_type": "bool"},
    "date": {"data_type": "date"},
    "timestamp": {"data_type": "timestamp", "timezone": False},
    "text": {"data_type": "text"},
}

folder, url, types = sys.argv[1:]
paths = sorted(str(path) for path in Path(folder).iterdir())
columns = {name: {"name": name, **HINTS[sql_type]} for name, sql_type in json.loads(types).items()}


def arrow_batches():
    from dlt.common.destination import DestinationCapabilitiesContext
    from dlt.common.libs.pyarrow import columns_to_arrow
    from pyarrow import csv

    schema = columns_to_arrow(columns, DestinationCapabilitiesContext.generic_capabilities(), "UTC")
    options = csv.ConvertOptions(column_types=schema, strings_can_be_null=True)
    for path in paths:
        yield from csv.open_csv(path, csv.ReadOptions(block_size=16 << 20), convert_options=options)


def imported_files():
    for path in paths:
        yield dlt.mark.with_file_import(path, "csv")


table_format = None
if url.startswith("delta:///"):
    destination, rows, file_format = (
        dlt.destinations.filesystem(url.removeprefix("delta:///")),
        arrow_batches,
        "parquet",
    )
    table_format = "delta"
elif url.startswith("duckdb:///"):
    destination, rows, file_format = dlt.destinations.duckdb(url.removeprefix("duckdb:///")), arrow_batches, "parquet"
else:
    destination, rows, file_format = dlt.destinations.postgres(url), imported_files, "csv"
pipeline = dlt.pipeline("sales", destination=destination, dataset_name="bench", pipelines_dir="pipelines")
pipeline.run(
    dlt.resource(rows, name="sales", columns=columns, table_format=table_format), loader_file_format=file_format
)
