import json

from loadbay.operations.plans import plan_of
from loadbay.operations.project import ProjectHandle
from loadbay.scheduler.warm_up import packages_of


def test_only_what_scheduled_loads_use_is_warmed_up(tmp_path):
    hourly = {"schedule": {"every": "1h"}}
    loads = {
        "command": {"kind": "execute", "command": ["true"], **hourly},
        "query": {"kind": "execute", "sql": "select 1", "connection": "db", **hourly},
        "broken": {"kind": "execute", "sql": "select 1", "connection": "unset", **hourly},
        "by_hand": {"kind": "files", "from": "in/*.csv", "to": "sales@warehouse"},
    }
    connections = {"db": "sqlite:///db.sqlite", "unset": "${env:UNSET}"}
    (tmp_path / "loadbay.yaml").write_text(json.dumps({"loads": loads, "connections": connections}))
    project = ProjectHandle(tmp_path)
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    assert packages_of([plan_of(defined, "command")]) == {"loads.execute"}
    assert packages_of(plan_of(defined, name) for name in loads) == {"loads.execute", "writing", "connectors.sqlite"}
