"""Keeps a crowd of requests from slowing the scheduler, whose threads share the interpreter with theirs."""

import asyncio

from starlette.types import ASGIApp, Receive, Scope, Send

AT_ONCE = 2
# A request that takes longer is waiting, say for a locked target or a slow client, so the next one starts beside it.
TURN_SECONDS = 0.05


class Turns:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._places = asyncio.Semaphore(AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._places:
            answering = asyncio.ensure_future(self._app(scope, receive, send))
            await asyncio.wait([answering], timeout=TURN_SECONDS)
        await answering
