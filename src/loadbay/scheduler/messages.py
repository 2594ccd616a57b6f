"""What an alert says, and its way out through Apprise."""

import logging
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from loadbay.catalog.alerts import Alert, Event
from loadbay.catalog.load_states import ALARMING_FAILURES
from loadbay.core import secrets
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.definitions.alerts import Destination, When

MAX_DETAIL = 1500

# For each event: the word of `when` that asks for it, its headline, and Apprise's type.
_EVENTS: dict[Event, tuple[When, str, str]] = {
    "error": ("error", "failed", "failure"),
    "unreachable": ("error", "failed to check its source", "failure"),
    "failing": ("error", f"failed {ALARMING_FAILURES} times in a row", "failure"),
    "disabled": ("error", "had its schedule disabled", "failure"),
    "late": ("late", "is late", "warning"),
    "rejects": ("rejects", "has rejects", "warning"),
    "schema_change": ("schema_change", "had a schema change", "info"),
    "recovered": ("recovered", "recovered", "success"),
}
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MENTION = re.compile(r"(?<![^\W_])@|@(?=everyone|here|channel|all\b|room)", re.IGNORECASE)


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    type: str = "info"


def wants(destination: Destination, event: Event) -> bool:
    return _EVENTS[event][0] in destination.when


def message_of(alert: Alert, project: str) -> Message:
    _, headline, type = _EVENTS[alert.event]
    detail = secrets.redact(alert.detail)
    lines = [detail if len(detail) <= MAX_DETAIL else f"{detail[:MAX_DETAIL]}…", f"{alert.time:%Y-%m-%d %H:%M:%S} UTC"]
    if alert.execution_id is not None:
        command = f"rejects {alert.name}" if alert.event == "rejects" else f"logs {alert.execution_id}"
        lines.append(f"More: loadbay {command}")
    return Message(title_of(project, f"{alert.name} {headline}"), "\n".join(lines), type)


def title_of(project: str, headline: str) -> str:
    return f"loadbay: {headline}" if project == "default" else f"loadbay ({project}): {headline}"


def inert(text: str) -> str:
    """Chat services find mentions, tags and links even in plain text, and share no way to escape them."""
    text = _MENTION.sub("＠", _CONTROL.sub(" ", secrets.redact(text)))
    return re.sub(r"<(?=\S)", "‹", text).replace("](", "] (")


def send(destination: Destination, environment: Environment, message: Message | None) -> None:
    """Without a message, only see that the URL can be used."""
    import apprise

    # Its debug lines hold URLs and payloads.
    logging.getLogger("apprise").propagate = False
    url = environment.expand(destination.to).strip()
    secrets.note(url)
    asset = apprise.AppriseAsset(app_id="loadbay", app_desc="loadbay", async_mode=False, service_timeout=0)
    services = apprise.Apprise(asset=asset)
    if not services.add(url):
        raise DefinitionError("Apprise cannot use this URL. Compare it with the form that its service needs.")
    if message is None:
        return
    said: list[Any] = []
    if not services.notify(
        inert(message.body),
        " ".join(inert(message.title).split()),
        message.type,
        body_format="text",
        log_callback=lambda entry, _: said.append(entry.message),
        log_level=logging.WARNING,
    ):
        raise UnavailableError(_without_parts(url, str(said[0]) if said else "The service did not take it.")[:300])


def _without_parts(url: str, text: str) -> str:
    """Any part of the URL may be a token, and a service's complaint may quote it."""
    parts = set(re.findall(r"[\w-]{4,}", f"{url} {unquote(url)}".partition("://")[2]))
    for part in sorted(parts, key=len, reverse=True):
        text = re.sub(re.escape(part), secrets.MASK, text, flags=re.IGNORECASE)
    return text
