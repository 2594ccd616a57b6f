"""Every page and list with a long history, and the scheduler while clients poll."""

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path
from statistics import median, quantiles

from bench.report import Result
from bench.trials import Bench
from bench.workloads.scheduler import GOAL_MS, PAST_STEPS, SPACED, STEPS_PER_RUN, define, invent_history, start_delays
from loadbay import Project
from loadbay.catalog import Catalog
from loadbay.control.audience import Audience
from loadbay.operations.accounts import add_token
from loadbay.operations.project import ProjectHandle
from loadbay.operations.serve import Service
from loadbay.server.app import create_app
from tests.server.serving import Client, routes_of
from tests.support import LOADBAY, query, wait_until

CLIENTS, POLL_SECONDS = 50, 0.1
# They neither list nor show anything of the project.
LEFT_OUT = re.compile(r"/sign-in|/static/|/gdc/account/|openapi")
# No execution has this status, so nothing ends the search early.
FILTERS = ("status=TIMEOUT", "plan=nightly&status=TIMEOUT", "load=l0")


def with_history(bench: Bench) -> Iterator[Result]:
    runs, folder = max(min(PAST_STEPS, bench.rows) // STEPS_PER_RUN, 1), bench.scratch
    prepare(folder, runs)
    token, setting = add_token(ProjectHandle(folder), "bench", "operator")[1], f"{runs * STEPS_PER_RUN:,} past steps"
    with _serving(folder) as url, Client(url, token) as client:
        timed = {path: median(_ms(client, path) for _ in range(2 + bench.repeat)) for path in paths(folder, runs)}
        print("\n".join(f"  {ms:6.1f} ms  {path}" for path, ms in timed.items()), file=sys.stderr)
        slowest = max(timed, key=timed.get)
        measured = f"median {median(timed.values()):.0f} ms, slowest {timed[slowest]:.0f} ms (`{slowest}`)"
        title = f"{len(timed)} pages and calls, {SPACED} loads, {setting}"
        yield Result(title, measured, f"< {GOAL_MS} ms", timed[slowest] < GOAL_MS)
        with closing(Catalog(folder / ".loadbay", create=False)) as catalog, _polling(url, token, runs) as answers:
            delays = start_delays(catalog, together=0)
    p99 = quantiles(delays, n=100, method="inclusive")[-1]
    measured = (
        f"p99 {p99:.0f} ms, median {median(delays):.0f} ms; {len(answers)} answers, median {median(answers):.0f} ms"
    )
    yield Result(f"Due → started, while {CLIENTS} clients poll", measured, f"p99 ≤ {GOAL_MS} ms", p99 <= GOAL_MS)


def prepare(folder: Path, runs: int) -> None:
    """The history belongs to the plan `nightly`. Real runs follow it, so that each page has something to show."""
    define(folder, SPACED)
    with (folder / "loadbay.yaml").open("a") as file:
        file.write(
            "  sales: {kind: files, from: inbox/*.csv, to: sales@warehouse}\n"
            "  tenants: {kind: distribute, from: out_*@stage, to: 'ws_${client_id}.*@warehouse', workspaces: [acme]}\n"
            "connections: {stage: {url: 'sqlite:///stage.db'}}\n"
            f"plans: {{nightly: {{loads: {json.dumps([f'l{n}' for n in range(STEPS_PER_RUN)])}, "
            "schedule: {cron: '0 0 29 2 *'}}}\n"
        )
    (folder / "inbox").mkdir()
    (folder / "inbox/a.csv").write_text("id\n1\n")
    query(f"sqlite:///{folder}/stage.db", "create table out_orders as select 1 as cp__id, 'acme' as x__client_id")
    invent_history(folder, runs, "nightly")
    for plan in ("nightly", "sales", "tenants"):
        Project(folder).run(plan)


def paths(folder: Path, runs: int) -> list[str]:
    """Whatever the server answers to a GET, so that no new page is forgotten."""
    plans, execution = ("nightly", "l0"), (str(runs),)
    values = {"plan": plans, "schedule": plans[:1], "id": execution, "execution": execution, "project_id": ("default",)}
    values |= {"load": ("l0",), "process": ("l0",), "part": ("files", "rejects")}
    found = [f"/api/v1/executions?{each}" for each in FILTERS]
    for method, path in routes_of(create_app(Service(ProjectHandle(folder), Audience()))):
        if method == "GET" and not LEFT_OUT.search(path):
            names = re.findall(r"\{(\w+)\}", path)
            load = {"files": "sales", "rejects": "sales", "{part}": "sales", "datasets": "tenants"}
            own = {"load": (load.get(path.rpartition("/")[2], "l0"),)}
            for chosen in product(*((values | own)[name] for name in names)):
                found.append(path.format(**dict(zip(names, chosen, strict=True))))
    return [f"{path}?plan=nightly" if path == "/run-dialog" else path for path in found]


@contextmanager
def _serving(folder: Path) -> Iterator[str]:
    log = folder / "serve.log"
    with (
        log.open("w") as file,
        subprocess.Popen([LOADBAY, "-C", folder, "serve", "--port", "0"], stderr=file) as server,
    ):
        try:
            yield wait_until(lambda: re.search(r"Listening on (\S+)\n", log.read_text()))[1]
        finally:
            server.terminate()


@contextmanager
def _polling(url: str, token: str, execution: int) -> Iterator[list[float]]:
    """Each client asks with hardly a pause, for the overview or for an execution in one of its three forms."""
    polled = ["/", f"/executions/{execution}/state", f"/api/v1/executions/{execution}"]
    polled.append(f"/gdc/projects/default/schedules/nightly/executions/{execution}")
    done, answers = threading.Event(), []

    def poll(number: int) -> None:
        time.sleep(number / CLIENTS * POLL_SECONDS)
        with Client(url, token) as client:
            while not done.wait(POLL_SECONDS):
                answers.append(_ms(client, polled[number % len(polled)]))

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = pool.map(poll, range(CLIENTS))
        try:
            yield answers
        finally:
            done.set()
        list(clients)


def _ms(client: Client, path: str) -> float:
    start = time.perf_counter()
    if (answer := client.get(path)).status_code != 200:
        raise SystemExit(f"GET {path} answered {answer.status_code}: {answer.text[:500]}")
    return (time.perf_counter() - start) * 1000
