"""The streaming replication protocol. A thread reads ahead, and keeps the server waiting while the target is slow."""

import select
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import call, itemgetter

import psycopg
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn

from loadbay.core.errors import LoadbayError

# What is read ahead. A message costs Python about so many bytes more than it has.
_MOST_BYTES, _OVERHEAD = 12 << 20, 40
_STATUS_SECONDS = 0.25
# The server sends each message by itself, and takes half as long again if each wakes the reader.
_NAP_SECONDS = 0.004
_NOTHING_YET = (0, b"")


class Stream:
    """Takes over a replication connection."""

    def __init__(
        self, link: PGconn, command: str, is_plain: bool, sort: Callable[[psycopg.Error], LoadbayError]
    ) -> None:
        result = link.exec_(command.encode())
        if result.status != ExecStatus.COPY_BOTH:
            raise psycopg.errors.error_from_result(result)
        self._link, self._sort = link, sort
        # A read of an encrypted connection gives one record, which is one message.
        self._reads = 1 if is_plain else 256
        self._changed = threading.Condition()
        self._messages: list[bytes] = []
        self._size = self._received = 0
        self._failure: BaseException | None = None
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def take(self, seconds: float, end: int | None) -> list[bytes]:
        """Return the messages that have come after so long, or once they are many or reach a position."""

        def is_enough() -> bool:
            has_ended = end is not None and self._received >= end and self._messages
            return bool(has_ended or self._failure or self._size >= _MOST_BYTES)

        with self._changed:
            self._changed.wait_for(is_enough, seconds)
            if self._failure:
                raise self._failure
            messages, self._messages, self._size = self._messages, [], 0
        return messages

    def confirm(self, position: int) -> None:
        """On a broken stream it does nothing: `take` raises, and a later confirmation includes this one."""
        with self._changed, suppress(psycopg.Error):
            self._send_status(position)

    def close(self) -> None:
        self._is_closing = True
        self._thread.join()
        # Hanging up with messages unread resets the connection, which could cost the last confirmation.
        with suppress(psycopg.Error):
            self._link.put_copy_end()
            deadline = time.monotonic() + 2
            while time.monotonic() < deadline:
                self._link.flush()
                self._link.consume_input()
                while (size := self._link.get_copy_data(1)[0]) > 0:
                    pass
                if size < 0:
                    return
                self._wait(0.01)

    def _run(self) -> None:
        told = 0.0
        try:
            while not self._is_closing:
                with self._changed:
                    has_read = self._size < _MOST_BYTES and self._read()
                    if time.monotonic() - told > _STATUS_SECONDS:
                        self._send_status()
                        told = time.monotonic()
                if not has_read:
                    time.sleep(_NAP_SECONDS)
                    self._wait(0.02)
        except BaseException as error:
            with self._changed:
                self._failure = self._sort(error) if isinstance(error, psycopg.Error) else error
                self._changed.notify()

    def _read(self) -> bool:
        """Return whether so much came that more may be there already."""
        link, messages = self._link, list[bytes]()
        link.consume_input()
        if self._wait(0):
            deque(map(call, repeat(link.consume_input, self._reads - 1)), 0)
        try:
            # No Python runs for a message. Past the stream's end it raises.
            messages += map(bytes, map(itemgetter(1), iter(partial(link.get_copy_data, 1), _NOTHING_YET)))
        except psycopg.OperationalError:
            result = link.get_result()
            if result and result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result) from None
            raise psycopg.OperationalError("the server ended the stream of changes") from None
        if not messages:
            return False
        size = sum(map(len, messages))
        self._messages += messages
        self._size += size + _OVERHEAD * len(messages)
        self._received = max(self._received, int.from_bytes(messages[-1][1:9]))
        self._changed.notify()
        return size > 4096

    def _send_status(self, confirmed: int = 0) -> None:
        """With nothing confirmed, a server that shuts down is content with what was received. It always answers."""
        self._link.put_copy_data(struct.pack(">cQQQq?", b"r", self._received, confirmed, confirmed, 0, True))
        self._link.flush()

    def _wait(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._link.socket, select.POLLIN)
        return bool(poll.poll(seconds * 1000))
