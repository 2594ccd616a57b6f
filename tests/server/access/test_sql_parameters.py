"""Parameters that hold SQL need the administrator, by whichever way they would get to a run."""

import pytest

from loadbay import Project
from tests.server.serving import served

MODE, DATASETS = "GDC_DATALOAD_SINGLE_RUN_LOAD_MODE", "GDC_DATALOAD_DATASETS"
UNRESTRICTED = {MODE: " unrestricted", DATASETS: '[{"dataset": "a", "uploadMode": "FULL", "condition": "1 = 1"}]'}
GROUPS = {"dataload_groups_query": "select 1", "dataload_groups": "a"}
YAML = f"""
connections: {{warehouse: {{url: 'sqlite:///target.db'}}, stage: {{url: 'sqlite:///stage.db'}}}}
loads:
  tenants: {{kind: distribute, from: out_*@stage, to: 'ws_${{client_id}}.*@warehouse', workspaces: [acme]}}
plans:
  stored: {{loads: [tenants], params: {UNRESTRICTED}}}
"""
V1, GDC = "/api/v1", "/gdc/projects/default/schedules"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("sql"), YAML, scheduler=False) as server:
        yield server


def ways(params, hidden=False):
    ours, theirs = ("hidden_params", "hiddenParams") if hidden else ("params", "params")
    schedule = {"type": "MSETL", "cron": "0 0 * * *", "params": {"PROCESS_ID": "tenants"}}
    return [
        ("POST", f"{V1}/plans/tenants/executions", {ours: params}),
        ("PUT", f"{V1}/plans/own", {"loads": ["tenants"], ours: params}),
        ("POST", f"{GDC}/tenants/executions", {"execution": {theirs: params}}),
        ("POST", GDC, {"schedule": schedule | {theirs: schedule.get(theirs, {}) | params}}),
    ]


def only_for_the_administrator(server, method, path, body=None):
    refused, admitted = (server.client(role).request(method, path, json=body) for role in ("operator", "administrator"))
    assert (refused.status_code, "administrator" in refused.text, admitted.ok) == (403, True, True), admitted.text


@pytest.mark.parametrize(("method", "path", "body"), ways(UNRESTRICTED) + ways(GROUPS))
def test_in_a_request(server, method, path, body):
    only_for_the_administrator(server, method, path, body)


@pytest.mark.parametrize(("method", "path", "body"), ways(UNRESTRICTED, hidden=True) + ways(GROUPS, hidden=True))
def test_they_cannot_be_hidden(server, method, path, body):
    assert server.client("operator").request(method, path, json=body).status_code in (400, 403, 422)


def test_stored_in_a_plan(server):
    only_for_the_administrator(server, "POST", f"{V1}/plans/stored/executions", {})
    only_for_the_administrator(server, "PUT", f"{V1}/schedules/stored", {"every": "1d"})
    only_for_the_administrator(server, "POST", f"{V1}/schedules/stored/enable")
    only_for_the_administrator(server, "POST", f"{GDC}/stored/executions", {"execution": {"params": {"retry": "true"}}})


def test_in_an_execution_that_is_resumed(server):
    failed = Project(server.root).run("tenants", params=GROUPS)
    only_for_the_administrator(server, "POST", f"{V1}/executions/{failed.id}/resume")


@pytest.mark.parametrize("loads", [{"new": {"kind": "execute", "command": ["true"]}}, [{"sql": "select 1"}]])
def test_no_request_defines_a_load(server, loads):
    assert server.client().put(f"{V1}/plans/new", json={"loads": loads}).status_code in (400, 422)
