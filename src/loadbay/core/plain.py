"""Results as the plain data that `--json` and the HTTP API give."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

from loadbay.core.secrets import redact


class Data(str):
    """Text from the user's own tables. It is shown as it is, even if a password happens to be spelled the same."""

    __slots__ = ()


def plain(value: Any) -> Any:
    """In values that JSON holds exactly. A decimal is text, because most readers make a float of a number."""
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, int | Data) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date | time):
        return value.isoformat()
    return f"\\x{value.hex()}" if isinstance(value, bytes) else redact(str(value))
