"""Data URIs, `path@connection`, and the URLs of connections."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from loadbay.core.errors import DefinitionError

_SCHEME = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_HOST = re.compile(r"(?P<host>\[[^\]]*\]|[^:/?]*)(?::(?P<port>\d+))?(?P<path>/[^?]*)?(?:\?(?P<query>.*))?", re.DOTALL)
# A password is often pasted with its "@" and "/" unescaped, so it runs to the last "@" before the query.
_LOGIN = re.compile(
    r"(?P<user>[^:/?]*)(?::(?!\d+(?:/[^?]*\?|\?\w+=))(?P<password>.*?(?=@[^@?]*\?\w+=)|.*))?@", re.DOTALL
)


@dataclass(frozen=True)
class DataUri:
    path: str
    # A name or a URL. Without one, `path` is a local path or a file's URL.
    connection: str | None = None

    def __str__(self) -> str:
        return self.path if self.connection is None else f"{self.path}@{self.connection}"


@dataclass(frozen=True)
class Url:
    scheme: str
    user: str | None
    password: str | None = field(repr=False)
    host: str
    port: int | None
    path: str
    query: dict[str, str] = field(repr=False)


def is_url(text: str) -> bool:
    return _SCHEME.match(text) is not None


def parse_data_uri(text: str) -> DataUri:
    """Split at the first `@` outside parentheses, braces and quotes."""
    if is_url(text):
        return DataUri(text)
    depth, quote = 0, ""
    for place, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "\"'" and character in text[place + 1 :]:
            quote = character
        elif character in "({":
            depth += 1
        elif character in ")}":
            depth = max(depth - 1, 0)
        elif character == "@" and depth == 0:
            if not text[place + 1 :]:
                raise DefinitionError(f'"{text}" lacks a connection after the "@".')
            return DataUri(text[:place], text[place + 1 :])
    return DataUri(text)


def parse_url(text: str) -> Url:
    scheme, _, rest = text.partition("://")
    login = _LOGIN.match(rest)
    place = _HOST.fullmatch(rest, login.end() if login else 0)
    user, password = (login["user"], login["password"]) if login else (None, None)
    return Url(
        scheme=scheme.lower(),
        user=user and unquote(user),
        password=password and unquote(password),
        host=unquote(place["host"].strip("[]")) if place else rest[login.end() if login else 0 :],
        port=int(place["port"]) if place and place["port"] else None,
        path=place["path"] or "" if place else "",
        query=dict(parse_qsl(place["query"] or "")) if place else {},
    )
