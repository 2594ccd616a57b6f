"""`/metrics`, in Prometheus's text format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily

from loadbay.catalog.load_states import FAILED
from loadbay.operations.metrics import Figures, figures
from loadbay.operations.status import LoadStatus
from loadbay.server.dependencies import Project

router = APIRouter(tags=["metrics"])

_Figure = float | datetime | None
_OF_LOADS: dict[str, tuple[str, Callable[[LoadStatus], _Figure]]] = {
    "load_failed": ("Whether its last run failed.", lambda load: load.status in FAILED),
    "load_late": ("Whether it is behind what `expect` asks.", lambda load: load.late),
    "load_running": ("Whether it is running.", lambda load: load.running),
    "load_last_success_timestamp_seconds": ("When it last succeeded.", lambda load: load.last_success),
    "load_last_delivery_timestamp_seconds": ("When it last loaded a file.", lambda load: load.last_delivery),
    "load_lag_seconds": ("How far it is behind its source's log.", lambda load: load.lag_seconds),
    "load_retained_bytes": ("How much log its source keeps for it.", lambda load: load.retained_bytes),
}


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(project: Project) -> Response:
    text = generate_latest(_Collector(figures(project)))
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


@dataclass
class _Collector:
    figures: Figures

    def collect(self) -> Iterator[Metric]:
        yield from _states(self.figures)
        yield from _executions(self.figures)
        yield from _steps(self.figures)


def _states(found: Figures) -> Iterator[Metric]:
    status = found.status
    yield GaugeMetricFamily("loadbay_ok", "Whether nothing is failed, late or wrongly defined.", status.ok)
    yield GaugeMetricFamily("loadbay_scheduler_up", "Whether a scheduler is in charge.", status.scheduler.running)
    yield _gauge("queue_depth", "Executions that wait.", "plan", found.depths.items())
    loads = [load for load in status.loads if load.kind != "plan"]
    for name, (meaning, figure) in _OF_LOADS.items():
        yield _gauge(name, meaning, "load", ((load.name, figure(load)) for load in loads))


def _executions(found: Figures) -> Iterator[Metric]:
    ended = CounterMetricFamily("loadbay_executions", "Executions that have ended.", labels=["plan", "status"])
    took = SummaryMetricFamily("loadbay_execution_duration_seconds", "How long they ran.", labels=["plan", "status"])
    # A counter that starts at 1 hides the first failure from `increase`.
    counts = {(plan, status): 0 for plan in found.depths for status in ("OK", *FAILED)}
    for total in found.executions:
        counts[total.plan, total.status] = total.count
        took.add_metric([total.plan, total.status], total.count, total.seconds)
    for labels, count in counts.items():
        ended.add_metric(labels, count)
    yield from (ended, took)
    good = [total for total in found.executions if total.status == "OK"]
    times, lengths = [(t.plan, t.last_time) for t in good], [(t.plan, t.last_seconds) for t in good]
    yield _gauge("plan_last_success_timestamp_seconds", "When it last succeeded.", "plan", times)
    yield _gauge("plan_last_success_duration_seconds", "How long its last success took.", "plan", lengths)


def _steps(found: Figures) -> Iterator[Metric]:
    rows = CounterMetricFamily("loadbay_rows", "Rows of the steps that have ended.", labels=["load", "change"])
    took = SummaryMetricFamily("loadbay_step_duration_seconds", "How long steps ran.", labels=["load", "status"])
    changes = ("inserted", "updated", "deleted", "rejected")
    counts = {(load.name, change): 0 for load in found.status.loads if load.kind != "plan" for change in changes}
    for total in found.steps:
        took.add_metric([total.load, total.status], total.count, total.seconds)
        for change in changes:
            counts[total.load, change] = counts.get((total.load, change), 0) + getattr(total, change)
    for labels, count in counts.items():
        rows.add_metric(labels, count)
    yield from (rows, took)


def _gauge(name: str, meaning: str, label: str, figures: Iterable[tuple[str, _Figure]]) -> Metric:
    gauge = GaugeMetricFamily(f"loadbay_{name}", meaning, labels=[label])
    for key, figure in figures:
        if figure is not None:
            gauge.add_metric([key], figure.timestamp() if isinstance(figure, datetime) else figure)
    return gauge
