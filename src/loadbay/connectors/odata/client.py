"""GET requests to one service. Nothing is ever sent to another host, whatever a link or redirect says."""

import json
import socket
import ssl
import zlib
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from ipaddress import ip_address
from urllib.parse import quote, unquote_plus, urlencode, urljoin, urlsplit

from loadbay.core import secrets
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.steps import StepContext
from loadbay.core.uris import parse_url
from loadbay.definitions.base import parse_duration

LARGEST_REPLY = 128 << 20
TRIES, MOST_REDIRECTS = 6, 5
# Seconds: the first pause, which doubles, and the longest Retry-After that is waited for.
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 900
_PASSING = (408, 429, 500, 502, 503, 504)
_PORTS = {"http": 80, "https": 443}


class Gone(UnavailableError):
    """The service no longer honours a link that it gave."""


class Unacceptable(DefinitionError):
    """The service does not speak the format that was asked for."""


class Client:
    def __init__(self, connection: Connection) -> None:
        url, options = parse_url(connection.url), connection.options
        self.name, scheme = connection.name, url.scheme.removeprefix("odata+")
        if not url.host:
            raise DefinitionError(f'The URL of "{self.name}" lacks a host, as in odata+https://crm.example/odata.')
        if scheme == "http" and not (options.get("allow_http") or _is_loopback(url.host)):
            raise DefinitionError(
                f'"{self.name}" would be read without encryption. Use odata+https://, or set allow_http: true.'
            )
        port = url.port or _PORTS[scheme]
        self._origin, host = (scheme, url.host.lower(), port), f"[{url.host}]" if ":" in url.host else url.host
        self.root = f"{scheme}://{host}:{port}{url.path.removesuffix('$metadata').rstrip('/')}/"
        # Such as sap-client. They go with every request. A $format would overrule what each asks for.
        self.parameters = {name: value for name, value in url.query.items() if name != "$format"}
        self._headers = {"Accept-Encoding": "gzip", "User-Agent": "loadbay"} | _credentials(connection)
        timeout = parse_duration(options.get("timeout") or "5m").total_seconds()
        self._http = (HTTPSConnection if scheme == "https" else HTTPConnection)(url.host, port, timeout=timeout)
        self._socket: socket.socket | None = None

    def resolve(self, link: str, base: str) -> str:
        """Return a link in full. It lacks the connection's parameters, which may be secret, so it can be stored."""
        try:
            parts = urlsplit(urljoin(base, link))
            origin = parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme)
        except ValueError:
            raise DataError(f"{self.name} gave a link that is not a URL.") from None
        if origin != self._origin:
            raise DefinitionError(
                f"{self.name} points to {origin[0]}://{origin[1]}:{origin[2]}, and nothing is sent to another host. "
                "If the service lives there, put that in the connection's URL."
            )
        pairs = [pair for pair in parts.query.split("&") if unquote_plus(pair.partition("=")[0]) not in self.parameters]
        return parts._replace(netloc=urlsplit(self.root).netloc, query="&".join(pairs), fragment="").geturl()

    def base(self, stated: str, url: str) -> str:
        """Return where a reply's relative links start. Behind a proxy it may state a host that only the proxy knows."""
        with suppress(DefinitionError):
            return self.resolve(stated, url)
        return url

    def get(self, url: str, headers: Mapping[str, str], context: StepContext) -> tuple[bytes, str]:
        """Return the reply, and the URL that gave it."""
        for _ in range(MOST_REDIRECTS + 1):
            url = self.resolve(url, self.root)
            reply, body = self._patiently(url, headers, context)
            if reply.status == 200:
                return body, url
            if reply.status not in (301, 302, 303, 307, 308) or not (location := reply.getheader("Location")):
                fault = f"{self._asked(url)}: {reply.status} {reply.reason}.{_explanation(body)}"
                if reply.status == 401:
                    fault += " Check the connection's user and password, or its token."
                raise {406: Unacceptable, 410: Gone, 415: Unacceptable}.get(reply.status, DefinitionError)(fault)
            url = self.resolve(location, url)
        raise UnavailableError(f"{self._asked(url)}: it redirects more than {MOST_REDIRECTS} times.")

    def interrupt(self) -> None:
        with suppress(OSError):
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._http.close()

    def _patiently(self, url: str, headers: Mapping[str, str], context: StepContext) -> tuple[HTTPResponse, bytes]:
        for number in range(TRIES):
            context.check_canceled()
            pause, was_open = FIRST_PAUSE * 2**number, self._http.sock is not None
            try:
                reply, body = self._exchange(url, headers)
                if reply.status not in _PASSING:
                    return reply, body
                fault = f"{reply.status} {reply.reason}.{_explanation(body)}"
                pause = retry_after(reply.getheader("Retry-After"), datetime.now(UTC)) or pause
            except (OSError, HTTPException, zlib.error) as error:
                self.close()
                context.check_canceled()
                fault = f"{'no answer in time' if isinstance(error, TimeoutError) else error}."
                if isinstance(error, ssl.SSLCertVerificationError):
                    raise DefinitionError(f"{self.name}: {fault} Name its authority in SSL_CERT_FILE.") from None
                if was_open and isinstance(error, ConnectionError):  # Servers close idle connections.
                    continue
            if pause > LONGEST_PAUSE:
                raise UnavailableError(f"{self._asked(url)}: {fault} It asks for a pause of {pause:,.0f} s.")
            if number < TRIES - 1:
                context.log("warning", f"{self._asked(url)}: {fault} Trying again in {pause:.0f} s.")
                context.wait(pause)
        raise UnavailableError(f"{self._asked(url)}: {fault} It was tried {TRIES} times.")

    def _exchange(self, url: str, headers: Mapping[str, str]) -> tuple[HTTPResponse, bytes]:
        parts = urlsplit(url)
        query = "&".join(filter(None, [parts.query, urlencode(self.parameters, quote_via=quote)]))
        target = quote(parts.path + (query and f"?{query}"), safe="%/?:@!$&'()*+,;=")
        self._http.request("GET", target, headers={**self._headers, **headers})
        self._socket = self._http.sock
        with self._http.getresponse() as reply:
            body = reply.read(LARGEST_REPLY + 1)
            if len(body) <= LARGEST_REPLY and reply.length:
                raise IncompleteRead(b"", reply.length)
        if body and len(body) <= LARGEST_REPLY and reply.getheader("Content-Encoding", "").lower() == "gzip":
            body = zlib.decompressobj(31).decompress(body, LARGEST_REPLY + 1)
        if len(body) > LARGEST_REPLY:
            self.close()
            raise DataError(
                f"{self._asked(url)}: the reply is larger than the limit of {LARGEST_REPLY >> 20} MB. "
                "Have the service send pages, or narrow the table with `where`."
            )
        return reply, body

    def _asked(self, url: str) -> str:
        return f"{self.name}, asked for {urlsplit(url).path}"


def retry_after(header: str | None, now: datetime) -> float | None:
    """Return the seconds to wait. The header gives those, or a date."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    try:
        moment = parsedate_to_datetime(text)
        return max((moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds(), 0)
    except (ValueError, OverflowError):
        return None


def _credentials(connection: Connection) -> dict[str, str]:
    url, options = parse_url(connection.url), connection.options
    user, password, token = options.get("user", url.user), options.get("password", url.password), options.get("token")
    if (user or password) and (token or not user):
        raise DefinitionError(f'Give "{connection.name}" either a user and password, or a token.')
    if user:
        secrets.note(login := b64encode(f"{user}:{password or ''}".encode()).decode())
        return {"Authorization": f"Basic {login}"}
    if token is None:
        return {}
    secrets.note(token := token.strip().removeprefix("Bearer "))
    if not (token and token.isascii() and token.isprintable()):
        raise DefinitionError(f'The token of "{connection.name}" must be one line of ASCII.')
    return {"Authorization": f"Bearer {token}"}


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _explanation(body: bytes) -> str:
    """Return the message of an OData error, which version 2 wraps with its language."""
    try:
        message = json.loads(body)["error"]["message"]
        return " " + secrets.redact(str(message["value"] if isinstance(message, dict) else message))[:500]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
