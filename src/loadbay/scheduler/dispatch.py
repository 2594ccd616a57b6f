"""Starts what waits in the queue, as far as the limit allows."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import timedelta

from loadbay.catalog import Catalog
from loadbay.catalog.executions import HEARTBEAT_SECONDS
from loadbay.catalog.queue import Entry
from loadbay.control.audience import Audience
from loadbay.control.plans import Plan
from loadbay.control.runner import execute
from loadbay.core.errors import DefinitionError, PlanActiveError, describe_error
from loadbay.definitions.project import MAX_EXECUTIONS
from loadbay.scheduler.reloads import reloading


class Dispatcher:
    def __init__(self, catalog: Catalog, audience: Audience, nudge: Callable[[], None]) -> None:
        self._catalog, self._audience, self._nudge = catalog, audience, nudge
        self._threads = ThreadPoolExecutor(MAX_EXECUTIONS, "execution")
        self.cancel = threading.Event()
        # By plan: the execution, and whether it did all that it could.
        self.running: dict[str, tuple[int, Future[bool]]] = {}
        # The plans that wait on a log nearly all the time, and so do not count against the limit.
        self._streams: set[str] = set()

    def is_running(self, plan: str) -> bool:
        """In this process or another. Asking whether an owner lives takes a moment, so our own are not asked."""
        return plan in self.running or self._catalog.executions.active(plan) is not None

    def ready(self, limit: int) -> list[Entry]:
        limit = min(limit + len(self._streams & self.running.keys()), MAX_EXECUTIONS)
        if len(self.running) >= limit:
            return []
        heads = [entry for entry in self._catalog.queue.heads(limit) if entry.plan not in self.running]
        return heads[: limit - len(self.running)]

    def start(self, entry: Entry, plans: Mapping[str, Plan]) -> None:
        plan = plans.get(entry.plan)
        (self._streams.add if plan and _is_stream(entry, plan) else self._streams.discard)(entry.plan)
        run = self._threads.submit(self._run, entry, plan)
        self.running[entry.plan] = entry.id, run
        run.add_done_callback(lambda _: self._nudge())

    def collect(self) -> set[int]:
        """Forget those that have ended, and return the ones among them that finished."""
        ended = [self.running.pop(plan) for plan, (_, run) in list(self.running.items()) if run.done()]
        return {id for id, run in ended if not run.exception() and run.result()}

    def close_orphans(self) -> None:
        """The queue may be waiting for a dead process's run. Only those that have gone silent are asked."""
        silent_since = self._catalog.now() - timedelta(seconds=2 * HEARTBEAT_SECONDS)
        self._catalog.executions.close_orphans("heartbeat_time < ?", silent_since)

    def wait(self, seconds: float) -> bool:
        return not wait([run for _, run in self.running.values()], seconds).not_done

    def end_streams(self) -> None:
        for plan in self._streams & self.running.keys():
            self._catalog.executions.want(self.running[plan][0])

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _run(self, entry: Entry, plan: Plan | None) -> bool:
        catalog = self._catalog
        try:
            if plan is None:
                raise DefinitionError(f'There is no load or plan named "{entry.plan}" any more.')
            return execute(self._as_asked(entry, plan), catalog, self._audience, self.cancel, queued=entry.id).finished
        except PlanActiveError:
            # It was canceled a moment ago, or `loadbay run` got in first and it keeps its place.
            return False
        except Exception as error:
            self._audience.log(entry.plan, "error", describe_error(error))
            catalog.queue.refuse(entry.id, describe_error(error))
            catalog.load_states.note_refusal(entry.id, entry.plan, describe_error(error))
            catalog.executions.close_orphans("id = ?", entry.id)
            return False

    def _as_asked(self, entry: Entry, plan: Plan) -> Plan:
        request, steps = self._catalog.executions.request(entry.id), self._catalog.steps
        options = replace(request.options, params={**plan.options.params, **request.options.params})
        plan, names = replace(plan, options=options, select=request.select), set(request.only)
        if plan.schedule and entry.trigger != "MANUAL":
            now, state = self._catalog.now(), self._catalog.schedules.state(plan.name)
            spacing = reloading(plan.schedule, state.anchor if state else now, entry.scheduled_time or now)
            plan = replace(plan, options=replace(options, is_continuous=_is_stream(entry, plan)))
            plan = plan if options.full else replace(plan, reloading=spacing)
        if old := request.resumed_from:
            withheld = frozenset() if entry.trigger == "MANUAL" else steps.in_doubt(old)
            plan = replace(plan, done=steps.succeeded(old), withheld=withheld)
            names = {step.load for step in steps.of(old) if step.status != "OK"} or names
        if not names:
            return plan
        if not (chosen := {name: load for name, load in plan.loads.items() if name in names}):
            raise DefinitionError("The loads that were left to run are no longer in the plan.")
        return replace(plan, loads=chosen)


def _is_stream(entry: Entry, plan: Plan) -> bool:
    is_continuous = plan.schedule is not None and plan.schedule.continuous and entry.trigger != "MANUAL"
    return is_continuous and any(load.follows_log for load in plan.loads.values())
