"""Two clients that were written for GoodData, unchanged but for the address."""

import importlib.util
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import unavailable
from tests.server.gdc.shop import MODE, created, id_of, loaded
from tests.server.serving import FIRST_TOKEN

CLIENTS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "loadbay/gooddata-bear-9.9.0-gd-0.1.11")


@pytest.fixture(autouse=True)
def _installed():
    if not CLIENTS.is_dir() or not shutil.which("node"):
        unavailable("GoodData's clients are not installed. Run `make servers`.")


def test_the_python_client_logs_in_executes_a_schedule_and_polls_it_to_ok(shop, monkeypatch):
    spec = importlib.util.spec_from_file_location("gd", CLIENTS / "python/gd/__init__.py")
    gd = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(gd)
    # Every address comes from this function. Left alone, the constructor would log in at gooddata.com.
    gd._url = lambda _domain, endpoint: f"{shop.url}/{endpoint}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    id = id_of(created(shop.client(), "tenants", {MODE: "FULL"}))

    client = gd.GoodData("admin", FIRST_TOKEN, "unused", "shop")
    with client.session.session:
        assert id in [item["schedule"]["name"] for item in client.list_schedules()]
        for datasets, dataset in ((["dataset.id_1"], "id_1"), (None, "id_2")):
            poller = client.execute_schedule(id, datasets)
            poller.wait(interval=0.02)
            assert poller.status == "OK" and loaded(shop, dataset) == [2016, 2017, 2018]


def test_the_javascript_client_logs_in_executes_a_schedule_polls_it_to_ok_and_logs_out(shop):
    command = ["node", Path(__file__).with_name("bear.mjs"), CLIENTS, shop.url, "admin", FIRST_TOKEN]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"statuses": ["SCHEDULED", "OK"], "loggedIn": [True, False]}
    assert loaded(shop, "id_1") == [2016, 2017, 2018]
