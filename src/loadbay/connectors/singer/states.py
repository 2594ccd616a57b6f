"""A tap has one state, and each table commits its own share of it: its mark."""

import json
from collections.abc import Collection, Mapping
from typing import Any


class _Number(str):
    """A fraction as the tap spelled it."""


def mark_in(state: str, stream: str, streams: Collection[str]) -> dict[str, Any] | None:
    """Return the stream's bookmark and what belongs to no one of the `streams`, as JSON. None if both are empty."""
    given = _loads(state)
    bookmarks = given.pop("bookmarks", None) or {}
    # It would make the tap pass over the streams before that one.
    given.pop("currently_syncing", None)
    rest = given if any(given.values()) else {}
    if others := {name: value for name, value in bookmarks.items() if value and name not in streams}:
        rest["bookmarks"] = others
    own = bookmarks.get(stream) or None
    return {"bookmark": _dumps(own), "rest": _dumps(rest)} if own or rest else None


def state_of(marks: Mapping[str, Mapping[str, Any] | None]) -> tuple[str, set[str]]:
    """Return the state to start from, and the streams that it lets go on. All others will be sent whole.

    What belongs to no one stream might make the tap skip rows of any, so it is used only if all agree on it.
    """
    rests = {mark and mark["rest"] for mark in marks.values()}
    rest = _loads(agreed) if len(rests) == 1 and (agreed := rests.pop()) else {}
    own = {name: bookmark for name, mark in marks.items() if mark and (bookmark := _loads(mark["bookmark"]))}
    bookmarks = rest.get("bookmarks", {}) | own
    return _dumps(rest | ({"bookmarks": bookmarks} if bookmarks else {})), set(marks if rest else own)


def _loads(text: str) -> Any:
    return json.loads(text, parse_float=_Number)


def _dumps(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{_dumps(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_dumps, value))}]"
    return str(value) if isinstance(value, _Number) else json.dumps(value)
