"""The Scheduling dialog, filled in. It saves through /api/v1."""

from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Request, Response

from loadbay.definitions.schedules import WEEKDAYS, Schedule
from loadbay.operations import plans, schedules
from loadbay.operations.overview import follows_log
from loadbay.server.access import Operator
from loadbay.server.console.rendering import render
from loadbay.server.dependencies import Project

_UNITS = ("m", "h", "d", "w", "mo")

router = APIRouter()


@dataclass(frozen=True)
class Form:
    current: dict[str, Any]
    # Empty for a rhythm that the fields cannot say, such as a cron.
    unit: str = "h"
    count: int = 1
    date: str = ""
    time: str = ""
    # Empty for a new schedule, which starts in the browser's zone.
    zone: str = ""


@router.get("/plans/{plan}/scheduling")
def scheduling_dialog(request: Request, caller: Operator, project: Project, plan: str) -> Response:
    view = plans.plan(project, plan)
    return render(
        request,
        caller,
        "scheduling.html",
        plan=view,
        form=form_of(view.schedule),
        listed=schedules.schedule(project, plan) if view.schedule else None,
        is_fixed=view.schedule_origin not in (None, "api"),
        reloads=follows_log(project, view.loads),
        weekdays=WEEKDAYS,
    )


def form_of(plain: dict[str, Any] | None) -> Form:
    if plain is None:
        return Form({})
    schedule = Schedule.model_validate(plain)
    current = schedule.model_dump(mode="json", exclude_defaults=True)
    every, start, date, time = schedule.every, schedule.start, "", ""
    if start:
        start = start.astimezone(ZoneInfo(schedule.timezone)) if start.tzinfo else start
        date, time = f"{start:%Y-%m-%d}", f"{start:%H:%M:%S}".removesuffix(":00")
    unit, count = (every.unit, every.count) if every and every.unit in _UNITS else ("", 1)
    return Form(current, unit, count, date, time, schedule.timezone)
