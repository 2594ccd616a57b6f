"""Source databases that hold the seeded rows, with a primary key."""

from dataclasses import dataclass

import psycopg

from bench.data import TYPES, Dataset, checksum, generate
from bench.trials import TABLE, Bench
from tests.servers.mariadb import MariaDb
from tests.servers.postgres import Postgres
from tests.support import query

COLUMNS = ", ".join(f"{name} {sql_type}" for name, sql_type in TYPES.items())
CURSOR = "created_at"


@dataclass(frozen=True)
class Origin:
    """The tables of the schema `bench`, and the checksum of all their rows."""

    url: str
    tables: list[str]
    dataset: Dataset

    @property
    def everything(self) -> str:
        return f"({' union all '.join(f'select * from {table}' for table in self.tables)}) everything"


def in_postgres(
    bench: Bench, rows: int, tables: int = 1, indexed: bool = False, server: Postgres | None = None
) -> Origin:
    dataset, url = generate(bench.scratch / "data", rows, tables), (server or bench.postgres).create_database()
    names = [TABLE] if tables == 1 else [f"{TABLE}_{number}" for number in range(tables)]
    with psycopg.connect(url) as session:
        session.execute("create schema bench")
        for name, path in zip(names, dataset.files, strict=True):
            session.execute(f"create table {name} ({COLUMNS})")
            with session.cursor().copy(f"copy {name} from stdin (format csv, header, freeze)") as copy:
                copy.write(path.read_bytes())
            session.execute(f"alter table {name} add primary key (id)")
            if indexed:
                session.execute(f"create index on {name} ({CURSOR})")
    query(url, "analyze")
    query(url, "checkpoint")
    return Origin(url, names, Dataset([], dataset.checksum))


def in_mysql(bench: Bench, rows: int | None = None) -> Origin:
    dataset = generate(bench.scratch / "data", rows or bench.rows)
    server = bench.stack.enter_context(MariaDb(innodb_buffer_pool_size="1G"))
    fields = ", ".join(f"@{name}" if name in ("active", "note") else name for name in TYPES)
    query(
        server.url(),
        f"""set sql_log_bin = 0, unique_checks = 0, foreign_key_checks = 0; create database bench;
        create table {TABLE} ({COLUMNS.replace("timestamp", "datetime")}, primary key (id));
        load data infile '{dataset.files[0]}' into table {TABLE} character set utf8mb4
        fields terminated by ',' optionally enclosed by '"' ignore 1 lines ({fields})
        set active = (@active = 'true'), note = nullif(@note, '')""",
    )
    return Origin(server.url("bench"), [TABLE], Dataset([], dataset.checksum))


def changed(origin: Origin, every: int, since: str) -> Origin:
    """Updates one row in `every`, and stamps them with the seconds after `since`."""
    stamp = f"timestamp '{since}' + (1 + id / {every}) * interval '1 second'"
    query(origin.url, f"update {TABLE} set quantity = quantity + 1, {CURSOR} = {stamp} where id % {every} = 0")
    query(origin.url, f"vacuum analyze {TABLE}")
    return Origin(origin.url, origin.tables, Dataset([], checksum(origin.url, TABLE)))
