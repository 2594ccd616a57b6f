import random
from datetime import timedelta

import pytest

from loadbay.scheduler.calendars import next_after
from tests.scheduler.world import BlindKind, World


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe"])
def test_a_year_with_outages_fires_each_tick_at_most_once_and_accounts_for_all(tmp_path, monkeypatch, zone):
    BlindKind(monkeypatch)
    world, chance = World(tmp_path), random.Random(zone)
    world.define(
        "retention: 1000d",
        night=f"{{cron: '30 2 * * *', timezone: {zone}}}",
        midnight=f"{{every: 1d, timezone: {zone}, missed: skip}}",
        month=f"{{every: 1mo, day: 31, timezone: {zone}}}",
        hours="{every: 17h, missed: skip}",
    )
    start, end, expected, uptimes = world.time, world.time + timedelta(days=365), {}, []
    with world.project.catalog() as catalog:
        for name, load in world.project.defined(catalog).loads.items():
            ticks = expected[name] = [next_after(load.schedule, start - timedelta.resolution, start)]
            while ticks[-1] <= end:
                ticks.append(next_after(load.schedule, ticks[-1], start))
            ticks.pop()
    moments = sorted({tick for ticks in expected.values() for tick in ticks})
    while not uptimes or uptimes[-1][1] < end:
        since, until = world.time, min(end, world.time + timedelta(days=chance.uniform(0, 20)))
        uptimes.append((since, until))
        with world.serving() as scheduler:
            for world.time in [since, *(moment for moment in moments if since < moment <= until)]:
                world.turn(scheduler)
                scheduler.settle()
        world.time = min(end, until + timedelta(days=chance.choice([0.01, 1, 15]) * chance.random()))

    with world.project.catalog() as catalog:
        for name, ticks in expected.items():
            rows = catalog.database.rows("SELECT scheduled_time, status FROM execution WHERE plan = ?", name)
            recorded, outcomes = catalog.schedules.ticks(name, 10_000)[::-1], []
            for each in recorded:
                assert (each.first_time, each.last_time) == (
                    ticks[len(outcomes)],
                    ticks[len(outcomes) + each.count - 1],
                )
                outcomes += [each.outcome] * each.count
            outcome_of = dict(zip(ticks, outcomes, strict=True))
            assert sorted(row["scheduled_time"] for row in rows) == [t for t in ticks if outcome_of[t] == "QUEUED"]
            assert {row["status"] for row in rows} == {"OK"}
            for tick in ticks:
                if any(since <= tick <= until for since, until in uptimes):
                    assert outcome_of[tick] == "QUEUED"
                elif name in ("midnight", "hours"):
                    assert outcome_of[tick] == "MISSED"
