"""One module per family. A workload takes the `Bench` and yields rows of the table."""

from bench.workloads import arrival, csv_loads, distribution, formats, memory, models, replication, scheduler, steps

WORKLOADS = {
    "csv-to-duckdb": csv_loads.into_duckdb,
    "csv-to-postgres": csv_loads.into_postgres,
    "many-files": csv_loads.many_files,
    "postgres-to-postgres": replication.postgres_to_postgres,
    "postgres-to-duckdb": replication.postgres_to_duckdb,
    "mysql-to-postgres": replication.mysql_to_postgres,
    "mysql-to-duckdb": replication.mysql_to_duckdb,
    "many-tables": replication.many_tables,
    "merge-to-postgres": replication.merge_into_postgres,
    "merge-to-duckdb": replication.merge_into_duckdb,
    "idle-tables": replication.idle_tables,
    "compare-and-verify": replication.compare_and_verify,
    "distribute": distribution.beside_a_loop,
    "distribute-scale": distribution.at_scale,
    "formats": formats.into_duckdb,
    "models": models.on_duckdb,
    "steps": steps.logged,
    "start-up": steps.looking,
    "arrival": arrival.latency,
    "memory": memory.into_postgres,
    "scheduler": scheduler.under_load,
    "history": scheduler.long_history,
}
