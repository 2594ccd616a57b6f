import json

import pytest

DRIVERS = {"postgres": "psycopg", "mysql": "pymysql", "sqlite": "pysqlite"}


@pytest.mark.parametrize(("cursor", "key"), [("id", True), ("id", False), ("timestamp", False), ("zoned", True)])
@pytest.mark.parametrize("source", DRIVERS)
def test_a_source_without_checksums_loses_and_doubles_nothing(pair, source, cursor, key):
    tables = pair(source, "sqlite", cursor, key)
    file = tables.folder / "loadbay.yaml"
    project = json.loads(file.read_text())
    project["connections"]["erp"] = tables.source.replace("://", f"+{DRIVERS[source]}://", 1)
    file.write_text(json.dumps(project))
    tables.add({1: 0, 2: 100_000, 3: 200_000, 4: None})
    changes = [
        "SELECT 1",
        "SELECT 1",
        "UPDATE events SET note = 'same count' WHERE id IN (3, 4)",
        tables.insertion({5: 200_000, 6: 199_990}),
        tables.insertion({7: 300_000}),
    ]
    for change in changes:
        tables.sql(change)
        tables.run()
        assert tables.copied() == tables.sql("SELECT id, note FROM events ORDER BY id, note")
    tables.sql("UPDATE events SET note = 'settled' WHERE id = 2")
    tables.run()
    assert (2, "new") in tables.copied()
    tables.sql("UPDATE events SET id = id + 10, stamp = " + tables.value(-5) + " WHERE id = 1")
    tables.run()
    assert tables.copied() == tables.sql("SELECT id, note FROM events ORDER BY id, note")
