"""One module per family. A workload takes the `Bench` and yields rows of the table."""

from bench.workloads import arrival, csv_loads, formats, memory, models, scheduler, steps

WORKLOADS = {
    "csv-to-duckdb": csv_loads.into_duckdb,
    "csv-to-postgres": csv_loads.into_postgres,
    "many-files": csv_loads.many_files,
    "formats": formats.into_duckdb,
    "models": models.on_duckdb,
    "steps": steps.logged,
    "start-up": steps.looking,
    "arrival": arrival.latency,
    "memory": memory.into_postgres,
    "scheduler": scheduler.under_load,
    "history": scheduler.long_history,
}
