"""A small stage with a keyed dataset, `orders`, and a project that distributes it."""

import pytest

from tests.loads.distribute.stages import Stage


@pytest.fixture
def stage(tmp_path):
    """From one DuckDB file to another."""
    return Stage(tmp_path, f"duckdb:///{tmp_path}/erp.duckdb", f"duckdb:///{tmp_path}/target.duckdb")


@pytest.fixture
def stage_in_each(tmp_path, target_url):
    """The stage and the workspaces are in one database of each kind."""
    return Stage(tmp_path, target_url, target_url)
