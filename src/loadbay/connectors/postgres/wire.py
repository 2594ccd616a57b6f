"""COPY straight from the socket of an idle, unencrypted session. libpq would hand over one row per call."""

import select
import socket
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import psycopg

from loadbay.connectors.postgres.copy_formats import BINARY_HEADER, BINARY_TRAILER
from loadbay.connectors.postgres.decoding import PADDING, PIECE_BYTES, Rows, numbers
from loadbay.core.buffers import Positions

# A message is a letter, a length that counts itself, and a body.
_HEAD = 5


def copied(session: psycopg.Connection[Any], statement: bytes) -> Generator[Rows, None, None]:
    """libpq sees none of the exchange, and is left as idle as it was."""
    with socket.socket(fileno=socket.dup(session.pgconn.socket)) as link:
        try:
            _send(link, b"Q" + (len(statement) + _HEAD).to_bytes(4) + statement + b"\0")
            answer = _answer(link)
            try:
                for rows in answer:  # noqa: UP028 - closing this must not close the answer, which is read to its end.
                    yield rows
            except GeneratorExit:
                with suppress(psycopg.Error):
                    session.cancel_safe(timeout=2)
                    for _ in answer:
                        pass
                raise
        except (psycopg.Error, GeneratorExit):
            raise
        except BaseException as error:
            session.close()  # The rest of the answer is on its way.
            if isinstance(error, OSError):
                raise psycopg.OperationalError(f"the connection was lost: {error}") from error
            raise


def _answer(link: socket.socket) -> Iterator[Rows]:
    """Read until the server is ready for the next query."""
    rest, wanted, header = b"", PIECE_BYTES, len(BINARY_HEADER)
    failure: psycopg.Error | None = None
    while True:
        data, at = _receive(link, rest, wanted), 0
        size = len(data) - len(PADDING)
        if size == len(rest):
            raise failure or ConnectionError("the server closed it")
        while (end := at + 1 + int.from_bytes(data[at + 1 : at + _HEAD])) <= size and at + _HEAD <= size:
            if data[at] == ord("d"):
                starts, ends = _run_of_rows(data, at, size)
                end = int(ends[-1])
                starts[0], header = starts[0] + header, 0
                is_last = data[starts[-1] : starts[-1] + 2] == BINARY_TRAILER
                yield Rows(data, starts[: len(starts) - is_last], ends[: len(ends) - is_last])
            elif data[at] == ord("E"):
                failure = _error(data[at + _HEAD : end])
            elif data[at] == ord("Z"):
                if failure:
                    raise failure
                return
            at = end
        rest = data[at:size]
        wanted = max(PIECE_BYTES, end - at if len(rest) >= _HEAD else 0)


def _run_of_rows(data: bytes, first: int, size: int) -> tuple[Positions, Positions]:
    """Return where the bodies start and end of a whole message of rows and of those that follow it directly.

    Any "d" may start one. Only those count that are reached from the first, in jumps that double.
    """
    found = first + np.flatnonzero(np.frombuffer(data, np.uint8)[first:size] == ord("d"))
    ends = found + 1 + numbers(data, found + 1, 4)
    is_whole = (ends > found + _HEAD) & (ends <= size)
    found, ends = found[is_whole], ends[is_whole]
    if not np.array_equal(found[1:], ends[:-1]):
        none = len(found)
        jump = np.searchsorted(found, ends)
        jump = np.append(np.where(found.take(jump, mode="clip") == ends, jump, none), none)
        path = np.zeros(1, np.int64)
        while path[-1] != none:
            path, jump = np.concatenate([path, jump[path]]), jump[jump]
        path = path[path != none]
        found, ends = found[path], ends[path]
    return found + _HEAD, ends


def _receive(link: socket.socket, rest: bytes, wanted: int) -> bytes:
    """Add to `rest` until there are so many bytes, or what may be the answer's end, or the server hangs up."""
    parts, size = [rest], len(rest)
    while size < wanted:
        _wait(link, select.POLLIN)
        try:
            part = link.recv(min(wanted - size, 1 << 20))
        except BlockingIOError:
            continue
        parts.append(part)
        size += len(part)
        if len(part) < 6 or part[-6:-1] == b"Z\0\0\0\5":
            break
    return b"".join([*parts, PADDING])


def _send(link: socket.socket, message: bytes) -> None:
    while message:
        _wait(link, select.POLLOUT)
        message = message[link.send(message) :]


def _wait(link: socket.socket, event: int) -> None:
    poll = select.poll()
    poll.register(link, event)
    poll.poll()


def _error(body: bytes) -> psycopg.Error:
    fields = {field[:1]: field[1:] for field in body.decode(errors="replace").split("\0")}
    error = psycopg.OperationalError(" ".join(filter(None, [fields.get("M"), fields.get("D")])))
    error.sqlstate = fields.get("C")
    return error
