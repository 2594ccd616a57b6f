"""Plans and executions as GoodData writes them. Everything here is pure."""

from datetime import timedelta

from loadbay.catalog.outcomes import Outcome
from loadbay.core.secrets import redact
from loadbay.definitions.schedules import Schedule
from loadbay.operations.accounts import ADMIN
from loadbay.operations.plans import PlanView
from loadbay.operations.schedules import Listed
from loadbay.server.gdc.replies import Json, instant, link, problem, without_nulls

PROCESS_ID = "PROCESS_ID"
NO_RHYTHM: Json = {"cron": None, "timezone": "UTC", "triggerScheduleId": None, "reschedule": None}


def owner_of(plan: PlanView) -> str:
    return str(plan.notes.get("owner", ADMIN))


def name_of(plan: PlanView) -> str:
    return str(plan.notes.get("name", plan.name))


def process_of(plan: PlanView) -> str:
    """A plan of several loads goes by its first."""
    return next(iter(plan.loads), plan.name)


def params_of(plan: PlanView) -> dict[str, str]:
    return {name: redact(value) for name, value in plan.params.items()} | {PROCESS_ID: process_of(plan)}


def rhythm_of(plan: PlanView) -> Json:
    """An interval, or several inputs, cannot be written in these keys."""
    if plan.schedule is None:
        return NO_RHYTHM
    schedule = Schedule.model_validate(plan.schedule)
    inputs = schedule.after or schedule.after_all
    return {
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "triggerScheduleId": inputs[0] if len(inputs) == 1 else None,
        "reschedule": -(-schedule.retry // timedelta(minutes=1)) if schedule.retry else None,
    }


def state_of(plan: PlanView, listed: Listed | None) -> str:
    """A plan that only runs when asked has nothing to switch, so its state is only remembered."""
    if listed is None:
        return str(plan.notes.get("state", "ENABLED"))
    return "ENABLED" if listed.enabled else "DISABLED"


def schedule(base: str, plan: PlanView, listed: Listed | None, last: Outcome | None, success: Outcome | None) -> Json:
    own = link(base, "schedules", plan.name)
    fields = {
        "name": name_of(plan),
        "type": "MSETL",
        "state": state_of(plan, listed),
        "params": params_of(plan),
        "hiddenParams": dict.fromkeys(plan.hidden_params),
        **rhythm_of(plan),
        "description": listed and listed.schedule,
        "nextExecutionTime": instant(listed.next_run) if listed else None,
        "consecutiveFailedExecutionCount": listed.failures if listed else 0,
        "ownerLogin": owner_of(plan),
        "lastExecution": last and execution(base, plan, last),
        "lastSuccessful": success and execution(base, plan, success),
        "links": {"self": own, "executions": f"{own}/executions"},
    }
    return {"schedule": without_nulls(fields)}


def execution(base: str, plan: PlanView, run: Outcome) -> Json:
    log = link(base, "dataload", "processes", process_of(plan), "executions", run.id, "log")
    fields = {
        "createdTime": instant(run.created_time),
        "status": run.status,
        "trigger": "MANUAL" if run.trigger == "MANUAL" else "CRON",
        "user_id": owner_of(plan),
        "startTime": instant(run.start_time),
        "log": log if run.start_time else None,
        "endTime": instant(run.end_time),
        "error": _error(run) if run.end_time else None,
        "links": {"self": link(base, "schedules", run.plan, "executions", run.id)},
    }
    return {"execution": without_nulls(fields)}


def _error(run: Outcome) -> Json:
    if run.status not in ("ERROR", "TIMEOUT"):
        return {}
    message = "\n".join(filter(None, (run.error, run.cause)))
    return {"error": problem(f"execution_{run.status.lower()}", message)}
