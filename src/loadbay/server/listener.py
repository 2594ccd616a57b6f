"""Answers HTTP on a thread beside the scheduler."""

import ipaddress
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from loadbay.core.errors import DefinitionError, UnavailableError


@dataclass(frozen=True)
class Transport:
    certificate: Path | None = None
    # Without it, the key is in the certificate's file.
    private_key: Path | None = None
    allows_plain_http: bool = False
    # Besides loopback, those whose X-Forwarded-For and X-Forwarded-Proto are believed.
    proxies: Sequence[str] = ()


_PLAIN = Transport()


@contextmanager
def listening(app: FastAPI, host: str, port: int, transport: Transport = _PLAIN) -> Iterator[str]:
    """Yield the address. Port 0 takes any free one."""
    server = uvicorn.Server(_config(app, transport))
    with _socket(host, port, transport) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        scheme = "https" if transport.certificate else "http"
        address = f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _config(app: FastAPI, transport: Transport) -> uvicorn.Config:
    if transport.private_key and not transport.certificate:
        raise DefinitionError("--tls-key needs --tls-cert.")
    try:
        proxies = [str(ipaddress.ip_network(each, strict=False)) for each in transport.proxies]
    except ValueError as error:
        raise DefinitionError(f"--proxy takes an address or a network such as 10.0.0.0/24: {error}.") from None
    config = uvicorn.Config(
        app,
        ssl_certfile=transport.certificate,
        ssl_keyfile=transport.private_key,
        forwarded_allow_ips=["127.0.0.1", "::1", *proxies],
        ws="none",
        lifespan="off",
        server_header=False,
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except OSError as error:
        raise DefinitionError(
            f"The certificate {transport.certificate} or its key cannot be used: {error.strerror}. "
            "--tls-cert and --tls-key take PEM files that belong together, without a passphrase."
        ) from None
    return config


def _socket(host: str, port: int, transport: Transport) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        place = str(socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4][0])
        if not (ipaddress.ip_address(place).is_loopback or transport.certificate or transport.allows_plain_http):
            raise DefinitionError(
                f"Other machines can reach {host}, and plain HTTP would show them passwords and tokens. "
                "Give --tls-cert and --tls-key, or --allow-plain-http if a proxy or a private network protects it."
            )
        listener = socket.create_server((place, port), family=family)
    except OSError as error:
        raise UnavailableError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --host or --port."
        ) from None
    # Connections inherit it. Otherwise an answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
