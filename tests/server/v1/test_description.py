import os
import re
import subprocess
import sys
from pathlib import Path

from tests.server.v1.calls import call, ended, queue

DOCS = (Path(__file__).parents[3] / "docs" / "api.md").read_text()
# For a longer search: FUZZ_EXAMPLES=200 FUZZ_SEED=7 pytest -k schemathesis --timeout 0
EXAMPLES, SEED = os.environ.get("FUZZ_EXAMPLES", "6"), os.environ.get("FUZZ_SEED", "1")
PROJECT = """
loads:
  sales: {kind: files, from: inbox/*.csv, to: sales@warehouse, reject_limit: 1, settle: 0s, columns: {n: {type: int}}}
  broken: {kind: execute, sql: "select nothing", schedule: {cron: "0 0 29 2 *"}}
"""
# Most requests name something that exists, so that they get past the 404.
SETTINGS = """
[dictionaries.names]
values = ["sales", "broken", "mine"]
[dictionaries.ids]
values = [1, 2]
[parameters]
"path.plan" = {dictionary = "names", probability = 0.8}
"path.load" = {dictionary = "names", probability = 0.8}
"path.id" = {dictionary = "ids", probability = 0.8}
"""


def test_schemathesis_finds_no_server_error_and_no_reply_off_its_type(serve, tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "a.csv").write_text("n,word\n1,good\nx,bad\n")
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    server = serve(PROJECT)
    api = server.client()
    call(api, "PUT", "/plans/mine", {"loads": ["sales"], "hidden_params": {"a": "b"}, "schedule": {"every": "9w"}})
    assert [ended(api, queue(api, plan))["status"] for plan in ("sales", "broken")] == ["OK", "ERROR"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/api/v1/openapi.json"]
    command += ["--url", server.url, "--header", f"Authorization: {api.headers['Authorization']}", "--seed", SEED]
    command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
    command += ["--phases", os.environ.get("FUZZ_PHASES", "fuzzing"), "--max-examples", EXAMPLES]
    command += ["--max-redirects", "0", "--generation-database", "none", "--suppress-health-check", "all"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"NO_PROXY": "*"}, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 100


def test_the_examples_in_the_docs_work(serve):
    server = serve(re.search(r"```yaml\n(.*?)```", DOCS, re.DOTALL)[1])
    script = "".join(re.findall(r"```sh\n(.*?)```", DOCS, re.DOTALL))
    env = os.environ | {"URL": server.url, "TOKEN": server.tokens["operator"], "no_proxy": "*"}
    done = subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'loadbay_executions_total{plan="report",status="OK"} 1.0' in done.stdout
    assert "2027-03-02T02:30:00+01:00" in done.stdout and "s3cr3t" not in done.stdout


def test_the_docs_have_every_route_and_metric(serve):
    api = serve(PROJECT, scheduler=False).client("viewer")
    paths = call(api, "GET", "/openapi.json")["paths"]
    routes = {f"{method.upper()} {path.removeprefix('/api/v1')}" for path in paths for method in paths[path]}
    assert routes | {"GET /api/v1/openapi.json"} == set(re.findall(r"`([A-Z]+ /[^`]*)`", DOCS))
    assert set(re.findall(r"# TYPE (\w+)", api.get("/metrics").text)) == set(re.findall(r"`(loadbay_\w+)`", DOCS))
