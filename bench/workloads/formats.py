"""The same rows in each format and in awkward dialects, beside clean CSV."""

import bz2
import gzip
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import duckdb
import pyarrow as pa
import xlsxwriter
import xlwt

from bench.data import COLUMNS, TYPES, Dataset, generate
from bench.report import Result
from bench.trials import TABLE, Bench, Command, Trial
from tests.support import LOADBAY, query

GOAL = 3
WIDE_COLUMNS = 500
XLS_ROWS = 65_535
GERMAN = """replace(amount::text, '.', ',') as amount, replace(score::text, '.', ',') as score,
    strftime(due_on, '%d.%m.%Y') as due_on, strftime(created_at, '%d.%m.%Y %H:%M:%S') as created_at"""


@dataclass(frozen=True)
class Case:
    title: str
    dataset: Dataset
    has_goal: bool = False
    # The bytes that the time is divided by, where they are not the file's own.
    unpacked: int | None = None
    settings: dict[str, object] = field(default_factory=dict)
    check: Callable[[str], None] | None = None


def into_duckdb(bench: Bench) -> Iterator[Result]:
    clean = None
    for case in _cases(bench):
        [path] = case.dataset.files

        def load(trial: Trial, case: Case = case, path: Path = path) -> Command:
            trial.write_project(**{"from": f"inbox/{path.name}"}, **case.settings)
            return Command([LOADBAY, "-C", trial.folder, "run"])

        [cost] = bench.measure(case.dataset, "DuckDB", {case.title: load}, bench.repeat, case.check).values()
        size = case.unpacked or path.stat().st_size
        clean = clean or cost.seconds / size
        ratio = cost.seconds / size / clean
        yield Result(
            f"{case.title} → DuckDB, {case.dataset.checksum[0]:,} rows, {size / 1e6:.1f} MB",
            str(cost),
            f"≤ {GOAL}× clean CSV" if case.has_goal else "",
            ratio <= GOAL if case.has_goal else None,
            ratio=f"{ratio:.2f}× the time per byte",
        )


def _cases(bench: Bench) -> Iterator[Case]:
    clean = generate(bench.scratch / "data", bench.rows)
    [csv], rows = clean.files, _typed(clean)
    yield Case("Clean CSV", clean)

    def written(name: str, select: str, options: str = "header") -> Dataset:
        duckdb.execute(f"copy ({select}) to '{bench.scratch / name}' ({options})")
        return Dataset([bench.scratch / name], clean.checksum)

    german = written("german.csv", f"select * replace ({GERMAN}) from {rows}", "delimiter ';'")
    yield Case("Semicolons, decimal commas, day-first dates", german, True)
    # The bad rows are extra, so the good ones keep their checksum.
    copies = f"(from {rows}), unnest(case when id % 100 = 99 then [false, true] else [false] end) u(is_bad)"
    bad = written(
        "bad.csv", f"select * exclude (is_bad) replace (if(is_bad, 'n/a', quantity::text) as quantity) from {copies}"
    )
    settings = {"reject_limit": bench.rows, "columns": {"quantity": {"type": "integer"}}}
    yield Case("CSV with 1% bad rows", bad, True, settings=settings)

    few = generate(bench.scratch / "few", max(bench.rows // 20, 1))
    extra = [f"(id * 7919 + {n}) % 100000" for n in range(WIDE_COLUMNS - len(COLUMNS))]
    wide = written("wide.csv", f"select *, {', '.join(f'{e} as c{n}' for n, e in enumerate(extra))} from {_typed(few)}")

    def check_wide(url: str) -> None:
        differs = " or ".join(f"c{n} is distinct from {value}" for n, value in enumerate(extra))
        if query(url, f"select count(*) from {TABLE} where {differs}") != [(0,)]:
            raise SystemExit("The wide file's extra columns were loaded wrong.")

    yield Case(f"CSV of {WIDE_COLUMNS} columns", Dataset(wide.files, few.checksum), True, check=check_wide)
    yield Case("JSON Lines", written("rows.jsonl", f"from {rows}", "format json"), True)
    yield Case("JSON array", written("rows.json", f"from {rows}", "format json, array"), True)
    yield Case("Parquet", written("rows.parquet", f"from {rows}", "format parquet"))
    for suffix in ("gz", "zst", "bz2", "zip"):
        yield Case(f"CSV in .{suffix}", Dataset([_packed(csv, suffix)], clean.checksum), unpacked=csv.stat().st_size)
    yield Case("XLSX", _workbook(bench.scratch / "rows.xlsx", few))
    yield Case(
        "XLS", _workbook(bench.scratch / "rows.xls", generate(bench.scratch / "xls", min(few.checksum[0], XLS_ROWS)))
    )


def _typed(dataset: Dataset) -> str:
    return f"read_csv('{dataset.files[0]}', header = true, columns = {TYPES})"


def _packed(csv: Path, suffix: str) -> Path:
    path = csv.with_suffix(f".csv.{suffix}")
    if suffix == "zip":
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            archive.write(csv, csv.name)
        return path
    openers = {"gz": lambda: gzip.open(path, "wb", 6), "bz2": lambda: bz2.open(path, "wb")}  # noqa: SIM115
    with csv.open("rb") as plain, openers.get(suffix, lambda: pa.CompressedOutputStream(str(path), "zstd"))() as packed:
        shutil.copyfileobj(plain, packed)
    return path


def _workbook(path: Path, dataset: Dataset) -> Dataset:
    rows = [list(COLUMNS), *duckdb.execute(f"from {_typed(dataset)}").fetchall()]
    patterns = [{"date": "yyyy-mm-dd", "timestamp": "yyyy-mm-dd hh:mm:ss"}.get(t, "General") for t in TYPES.values()]
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        sheet, styles = book.add_sheet("rows"), [xlwt.easyxf(num_format_str=pattern) for pattern in patterns]
    else:
        book = xlsxwriter.Workbook(path)
        sheet, styles = book.add_worksheet(), [book.add_format({"num_format": pattern}) for pattern in patterns]
    for number, row in enumerate(rows):
        for place, cell in enumerate(row):
            sheet.write(number, place, cell, styles[place])
    book.save(path) if path.suffix == ".xls" else book.close()
    return Dataset([path], dataset.checksum)
