"""Replies are the records of the operations, spelled as `--json` spells them."""

import json
from dataclasses import dataclass
from typing import Literal

from fastapi import Response

from loadbay.core.plain import plain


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
    return Response(json.dumps(plain(value)), status, headers, "application/json")
