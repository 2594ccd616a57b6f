"""Real servers for tests and benchmarks: each lives in a temporary folder and listens on loopback only."""

import socket


class ServerMissing(Exception):
    """The server's programs are not installed. The message says how to get them."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
