"""Results as the plain data that `--json` and the HTTP API give."""

import math
from collections.abc import Container, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

from loadbay.core.secrets import redact


class Data(str):
    """Text from the user's own tables. It is shown as it is, even if a password happens to be spelled the same."""

    __slots__ = ()


def plain(value: Any, unmasked: Container[str] = ()) -> Any:
    """In values that JSON holds exactly. A decimal is text, because most readers make a float of a number.

    The fields of records that are named in `unmasked` must be plain already, and are left as they are.
    """
    if value is None or isinstance(value, int | Data):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        items = ((field.name, getattr(value, field.name)) for field in fields(value))
        return {name: item if name in unmasked else plain(item, unmasked) for name, item in items}
    if isinstance(value, Mapping):
        return {str(key): plain(item, unmasked) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, unmasked) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date | time):
        return value.isoformat()
    return f"\\x{value.hex()}" if isinstance(value, bytes) else redact(str(value))
