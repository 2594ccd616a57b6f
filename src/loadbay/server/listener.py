"""Answers HTTP on a thread beside the scheduler."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from loadbay.core.errors import UnavailableError


@contextmanager
def listening(app: FastAPI, host: str, port: int) -> Iterator[str]:
    """Yield the address. Port 0 takes any free one."""
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=2)
    config.load()
    ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET)
    except OSError as error:
        raise UnavailableError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --host or --port."
        ) from None
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    with listener:
        address = f"http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
