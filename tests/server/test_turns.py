import asyncio

from loadbay.server import turns


def most_at_once(count, work):
    running, most = 0, 0

    async def app(*_):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await work()
        running -= 1

    async def crowd():
        taking_turns = turns.Turns(app)
        await asyncio.wait_for(asyncio.gather(*(taking_turns({}, None, None) for _ in range(count))), 30)

    asyncio.run(crowd())
    return most


def test_quick_requests_take_turns(monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", 30)
    assert most_at_once(20, lambda: asyncio.sleep(0)) == turns.AT_ONCE


def test_requests_that_wait_hold_up_no_others():
    assert most_at_once(5, asyncio.Barrier(5).wait) == 5
