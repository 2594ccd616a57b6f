"""Seeded CSV files, and the checksum that a table must have once they are loaded."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
from deltalake import DeltaTable

from tests.support import query

SEED = 20270101
PIECE_BYTES = 50_000_000  # Written at a time: DuckDB would otherwise hold thousands of wide rows at once.
COUNTRIES = ["DE", "FR", "US", "GB", "JP", "BR", "IN", "ZA", "CZ", "AU"]
NOTES = ["leave at the door", "call first, then ring twice", "Grüße aus Köln", "gift wrap", "second attempt"]

# Name: SQL type, and its value in row i. draw(i, k, n) is the row's k-th random number below n.
COLUMNS = {
    "id": ("bigint", "i"),
    "customer_id": ("bigint", "draw(i, 1, 1000000)"),
    "quantity": ("integer", "draw(i, 2, 100)"),
    "amount": ("decimal(12,2)", "draw(i, 3, 10000000) * 0.01"),
    "score": ("double precision", "(1000 + draw(i, 4, 999000)) / 1e6"),
    "active": ("boolean", "draw(i, 5, 2) = 1"),
    "due_on": ("date", "date '2020-01-01' + draw(i, 6, 2000)"),
    "created_at": ("timestamp", "timestamp '2020-01-01' + to_seconds(draw(i, 7, 150000000))"),
    "country": ("text", f"{COUNTRIES}[1 + draw(i, 8, {len(COUNTRIES)})]"),
    "email": ("text", "'user' || draw(i, 9, 1000000) || '@example.com'"),
    "token": ("text", f"md5(i || '/{SEED}')"),
    "note": ("text", f"{NOTES}[1 + draw(i, 10, {len(NOTES) + 1})]"),  # Past the list's end is NULL.
}
TYPES = {name: sql_type for name, (sql_type, _) in COLUMNS.items()}

# A row as the same text in DuckDB and PostgreSQL. The arithmetic fails on a column that landed as text.
ROW_TEXT = """concat_ws('|', id + 0, customer_id + 0, quantity + 0, (amount + 0)::decimal(18,4),
    (score + 0)::decimal(18,8), 1 - active::integer, due_on - date '2000-01-01',
    extract(epoch from created_at)::bigint, country, email, token, coalesce(note, 'no note'))"""
MYSQL_ROW_TEXT = """concat_ws('|', id, customer_id, quantity, cast(amount as decimal(18,4)),
    cast(score as decimal(18,8)), 1 - active, datediff(due_on, '2000-01-01'),
    timestampdiff(second, '1970-01-01', created_at), country, email, token, coalesce(note, 'no note'))"""


@dataclass(frozen=True)
class Dataset:
    files: list[Path]
    checksum: tuple[int, int]


def generate(folder: Path, rows: int, files: int = 1, note_bytes: int = 0) -> Dataset:
    """Writes `files` files of `rows` rows each. `note_bytes` makes every row about that long."""
    folder.mkdir(parents=True)
    paths = [folder / f"rows-{number:05}.csv" for number in range(files)]
    values = {name: f"({value})::{sql_type}" for name, (sql_type, value) in COLUMNS.items()}
    if note_bytes:
        values["note"] = f"repeat('n' || md5(i::text), {note_bytes // 33})"
    columns = ", ".join(f"{value} as {name}" for name, value in values.items())
    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        connection.execute(f"create macro draw(i, k, n) as (hash(hash(i * 16 + k) // 2 + {SEED}) % n)::integer")
        connection.execute(f"create macro numbered(low, high) as table select {columns} from range(low, high) r(i)")
        piece, piece_rows, total = folder / "piece", PIECE_BYTES // (150 + note_bytes), 0
        for number, path in enumerate(paths):
            end = (number + 1) * rows
            with path.open("wb") as file:
                file.write(f"{','.join(COLUMNS)}\n".encode())
                for low in range(number * rows, end, piece_rows):
                    source = f"numbered({low}, {min(low + piece_rows, end)})"
                    connection.sql(f"from {source}").write_csv(str(piece), header=False)
                    file.write(piece.read_bytes())
                    total += connection.execute(checksum_sql("duckdb", source)).fetchall()[0][1]
    piece.unlink()
    return Dataset(paths, (rows * files, total))


def verify(dataset: Dataset, url: str, table: str, loader: str) -> None:
    landed = checksum(url, table)
    if landed != dataset.checksum:
        raise SystemExit(f"{loader} loaded (rows, checksum) {landed}, but the files hold {dataset.checksum}.")


def checksum(url: str, table: str) -> tuple[int, int]:
    if url.startswith("delta:///"):
        rows = DeltaTable(Path(url.removeprefix("delta:///"), *table.split("."))).to_pyarrow_dataset()
        return duckdb.from_arrow(rows).query("landed", checksum_sql("duckdb", "landed")).fetchall()[0]
    return query(url, checksum_sql(url.partition(":")[0], table))[0]


def checksum_sql(dialect: str, table: str) -> str:
    if dialect == "mysql":
        return f"select count(*), sum(cast(conv(left(md5({MYSQL_ROW_TEXT}), 8), 16, 10) as signed)) from {table}"
    digits = f"substr(md5({ROW_TEXT}), 1, 8)"
    number = f"('0x' || {digits})::bigint" if dialect == "duckdb" else f"('x' || {digits})::bit(32)::bigint"
    return f"select count(*), sum({number}) from {table}"
