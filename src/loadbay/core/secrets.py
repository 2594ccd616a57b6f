"""Keeps the secrets that this process has seen out of everything it stores or prints."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from loadbay.core.uris import parse_url

MASK = "***"
# Masking a shorter word wherever it stands would garble messages. In a URL it is masked by its place.
MIN_LENGTH = 4

_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|credential|auth", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(\b[a-z][\w+]{0,30}://[^\s:/]*:)(?!\d+/|\$\{)\S+(@[^\s@]*)", re.IGNORECASE)
_QUERY_SECRET = re.compile(r"([?&]\w{0,30}(?:password|pwd|secret|token)=)(?!\$\{)[^\s&\"']+", re.IGNORECASE)
_known: tuple[str, ...] = ()


def note(secret: str) -> None:
    global _known
    if len(secret) >= MIN_LENGTH and secret not in _known:
        spellings = {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), unquote(secret)}
        _known = tuple(sorted({*_known, *spellings}, key=len, reverse=True))


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def note_reference(name: str, value: str, *, from_file: bool = False) -> None:
    """Note the value of a variable, file or setting if it is a secret. A folder's or table's name is not."""
    if from_file or is_secret_name(name):
        note(value)


def note_url(text: str) -> None:
    if "://" in text:
        url = parse_url(text)
        note(url.password or "")
        for name, value in url.query.items():
            note_reference(name, value)


def note_written(value: object, name: str = "") -> bool:
    """Note the secrets that stand literally in plain data, and say whether there were any."""
    if isinstance(value, Mapping | list):
        items = value.items() if isinstance(value, Mapping) else (("", item) for item in value)
        return sum(note_written(item, key) for key, item in items) > 0
    if not isinstance(value, str):
        return False
    candidates = {name: value}
    if "://" in value:
        url = parse_url(re.sub(r"\$\{[^}]*\}", "${}", value))
        candidates = {**url.query, "password": url.password or ""}
    found = [text for key, text in candidates.items() if text and "${" not in text and _SECRET_NAME.search(key)]
    for secret in found:
        note(secret)
    return bool(found)


def redact_values(value: Any) -> Any:
    """Redact each text in plain data. Once it is JSON, a secret may be spelled with escapes."""
    if isinstance(value, Mapping):
        return {key: redact_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_values(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MASK)
    return _QUERY_SECRET.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}\2", text))
