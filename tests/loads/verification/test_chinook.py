import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from tests.support import query


def create_chinook(url, folder):
    """The servers' scripts start by making a database of their own, which is left out."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.partition(":///")[2])) as session:
            session.executescript(f"PRAGMA synchronous = OFF; {(folder / 'Chinook_Sqlite.sql').read_text('utf-8-sig')}")
        return
    name, start = ("MySql", "USE `Chinook`;") if url.startswith("mysql") else ("PostgreSql", r"\c chinook;")
    script = (folder / f"Chinook_{name}.sql").read_text("utf-8-sig").split(start)[1]
    query(url, script.strip())


@pytest.mark.parametrize("source_url", ["postgresql", "mysql", "sqlite"], indirect=True)
def test_chinook_replicates_and_verifies_equal(pair, shared_data):
    expected = json.loads((shared_data / "chinook/expected.json").read_text())
    create_chinook(pair.source, shared_data / "chinook")
    pair.run()

    found = pair.project.verify("copy")
    assert found.equal, [table for table in found.tables if table.status != "equal"]
    assert {(table.rows_moved, *table.columns_read) for table in found.tables} == {(2,)}
    names = {table.table.replace("_", "").lower(): table.table for table in found.tables}
    assert len(names) == len(expected["rows"])
    for name, rows in expected["rows"].items():
        assert pair.at_target(f'SELECT count(*) FROM "{names[name.lower()]}"') == [(rows,)]
    total = "total" if names["invoice"].islower() else "Total"
    totals = pair.at_target(f'SELECT "{total}" FROM "{names["invoice"]}"')
    assert sum(Decimal(value) for (value,) in totals) == Decimal(expected["invoice_total"])
