"""Replies are the records of the operations, spelled as `--json` spells them."""

import json
from dataclasses import dataclass
from typing import Literal

from fastapi import Response

from loadbay.core.plain import plain

# A client acts on these, also if a hidden parameter happens to be spelled like one.
_NAMES = frozenset(
    {"name", "plan", "load", "step", "blocked_by", "needs_steps", "needs_loads", "hidden_params", "next"}
    | {"status", "last_status", "trigger", "kind", "origin", "schedule_origin", "level", "workspace", "dataset"}
)


@dataclass(frozen=True)
class Refusal:
    detail: str


@dataclass(frozen=True)
class Delivery:
    file: str
    outcome: Literal["loaded", "duplicate", "failed", "undone"]
    rows: int
    rejected: int
    size: int
    time: str
    error: str | None


def reply(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Secrets are masked."""
    return Response(json.dumps(plain(value, _NAMES)), status, headers, "application/json")
