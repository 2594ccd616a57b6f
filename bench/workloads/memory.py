"""Peak memory must not grow with the number of rows or with their width."""

import shutil
from collections.abc import Iterator

from bench.data import generate
from bench.report import Result
from bench.trials import Bench, loadbay

GOAL_MEGABYTES = 400


def into_postgres(bench: Bench) -> Iterator[Result]:
    """Each size is loaded once: the largest files hold several gigabytes."""
    for rows, note_bytes in [(bench.rows, 0), (bench.rows * 10, 0), (max(1, bench.rows // 400), 1_000_000)]:
        dataset = generate(bench.scratch / "data", rows, note_bytes=note_bytes)
        cost = bench.measure(dataset, "PostgreSQL", {"loadbay": loadbay}, repeat=1)["loadbay"]
        shutil.rmtree(bench.scratch / "data")
        title = f"Memory, CSV → PostgreSQL, {rows:,} rows{' of 1 MB' if note_bytes else ''}"
        yield Result(title, str(cost), f"≤ {GOAL_MEGABYTES} MB", cost.megabytes <= GOAL_MEGABYTES)
