"""What a posted schedule asks for, in the words of a plan. Everything here is pure."""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from loadbay.core.errors import DefinitionError
from loadbay.operations.plans import PlanView
from loadbay.server.gdc import shapes
from loadbay.server.gdc.bodies import MAX_NAME, parameters, present, refuse_others, text
from loadbay.server.gdc.replies import Json
from loadbay.server.gdc.shapes import PROCESS_ID

MAX_RESCHEDULE = 525_600
_KEYS = ("name", "type", "state", "params", "hiddenParams", *shapes.NO_RHYTHM, "triggerExecutionStatus")
# Scripts send back what they were given.
_IGNORED = (
    "description",
    "nextExecutionTime",
    "consecutiveFailedExecutionCount",
    "ownerLogin",
    "lastExecution",
    "lastSuccessful",
    "links",
)


@dataclass(frozen=True)
class Wish:
    name: str | None
    state: str
    process: str
    params: dict[str, str]
    # None keeps a value.
    hidden: dict[str, str | None]
    # With the keys of `shapes.NO_RHYTHM`.
    rhythm: Json

    def new_id(self) -> str:
        """Its end is random, as names may repeat and a new schedule must not take over a deleted one's history."""
        words = re.findall(r"[a-z0-9]+", (self.name or self.process).lower())
        return f"{'-'.join(words)[:40] or 'schedule'}-{secrets.token_hex(4)}"

    def schedule(self, old: PlanView | None = None) -> Json | None:
        """As in the project file. What `old` has that GoodData's keys cannot say is kept, as far as it still fits."""
        kept = {key: value for key, value in ((old and old.schedule) or {}).items() if key != "enabled"}
        before = shapes.rhythm_of(old) if old else shapes.NO_RHYTHM
        cron, zone, trigger, minutes = (self.rhythm[key] for key in shapes.NO_RHYTHM)
        if (cron, trigger) != (before["cron"], before["triggerScheduleId"]):
            lasting = ("retry", "missed", "start", "reload_every") if cron else ("retry",) if trigger else ()
            kept = {key: kept[key] for key in lasting if key in kept}
            kept |= {"cron": cron} if cron else {"after": [trigger]} if trigger else {}
        if not kept:
            if minutes:
                raise DefinitionError("reschedule: Only a schedule with a cron or a triggerScheduleId is retried.")
            return None
        if kept.get("cron") or kept.get("every"):
            kept["timezone"] = zone
        if minutes != before["reschedule"]:
            kept["retry"] = minutes and f"{minutes}m"
        return kept | ({"enabled": False} if self.state == "DISABLED" else {})


def wish_of(given: Json, old: PlanView | None = None, state: str = "ENABLED") -> Wish:
    """With `params` it is a whole schedule. Without, it names only what is to change in `old`."""
    refuse_others({key: None for key in given if key not in _IGNORED}, _KEYS, "schedule")
    if old and "params" not in given:
        given = {"params": shapes.params_of(old), **shapes.rhythm_of(old), **given}
    _word(given, "type", ("MSETL",))
    _word(given, "triggerExecutionStatus", ("OK",))
    params = present(given, "params")
    if not (process := params.pop(PROCESS_ID, None)):
        raise DefinitionError(f"params: {PROCESS_ID} is missing. It is the name of the load to run.")
    if len(name := text(given, "name") or "") > MAX_NAME:
        raise DefinitionError(f"name: It can have at most {MAX_NAME} characters.")
    if old and "hiddenParams" not in given:
        given = given | {"hiddenParams": dict.fromkeys(old.hidden_params)}
    state, hidden = _word(given, "state", ("ENABLED", "DISABLED")) or state, parameters(given, "hiddenParams")
    return Wish(name or None, state, process, unmasked(params, old) if old else params, hidden, _rhythm(given))


def unmasked(params: dict[str, str], plan: PlanView) -> dict[str, str]:
    """A value that comes back as it was shown stands for the real one, of which a secret part was masked."""
    shown = shapes.params_of(plan)
    return {name: plan.params.get(name, value) if value == shown.get(name) else value for name, value in params.items()}


def _rhythm(given: Json) -> Json:
    cron, trigger = text(given, "cron"), text(given, "triggerScheduleId")
    if cron and trigger:
        raise DefinitionError("Give either a cron or a triggerScheduleId, and null for the other.")
    zone, minutes = text(given, "timezone") or "UTC", _minutes(given.get("reschedule"))
    return {"cron": cron, "timezone": zone, "triggerScheduleId": trigger, "reschedule": minutes}


def _minutes(value: Any) -> int | None:
    if value in (None, ""):
        return None
    if not re.fullmatch(r"[0-9]{1,6}", str(value).strip()) or int(value) > MAX_RESCHEDULE:
        raise DefinitionError(f"reschedule: It must be a whole number of minutes up to {MAX_RESCHEDULE:,}, or null.")
    return int(value) or None


def _word(given: Json, key: str, valid: tuple[str, ...]) -> str:
    word = (text(given, key) or "").strip().upper()
    if word and word not in valid:
        raise DefinitionError(f"{key}: It must be {' or '.join(valid)}.")
    return word
