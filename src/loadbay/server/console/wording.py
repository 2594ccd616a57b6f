"""Figures, times and states as the pages say them."""

from datetime import datetime

from loadbay.core.secrets import redact

_STATES = {
    "OK": "OK",
    "ERROR": "Failed",
    "TIMEOUT": "Timed out",
    "SCHEDULED": "Queued",
    "DISABLED": "Blocked",
    "NEW": "Not run yet",
}
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def state_word(state: str) -> str:
    return _STATES.get(state.upper(), state.capitalize())


def number(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def duration(seconds: float | None) -> str:
    """In the two largest units."""
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    parts: list[str] = []
    rest = round(seconds)
    for unit, length in _UNITS:
        count, rest = divmod(rest, length)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def relative(moment: datetime, now: datetime) -> str:
    seconds = (moment - now).total_seconds()
    for unit, length in _UNITS:
        if count := int(abs(seconds) // length):
            return f"in {count} {unit}" if seconds > 0 else f"{count} {unit} ago"
    return "now"


def excerpt(text: str, most: int = 300) -> str:
    """Secrets go before the cut, which could leave half of one."""
    text = redact(text)
    return text if len(text) <= most else f"{text[:most]}…"


def shown(value: object) -> object:
    """Every value on its way into a page: text loses its secrets, and the stray bytes of a file's name are spelled."""
    if value is None:
        return ""
    return redact(value).encode(errors="backslashreplace").decode() if type(value) is str else value
