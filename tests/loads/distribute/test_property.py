"""Random histories of a stage, with loads in every mode and loads that are cut off, against a simple model."""

import random
from datetime import datetime, timedelta
from itertools import count

import pytest

from tests.loads.distribute.stages import MODE, Stage

CLIENTS = ("acme", "Acme", "globex")


class History:
    """Every value names its client. Versions of a key never tie, since a stage does not say which is later."""

    def __init__(self, stage, chance):
        self.stage, self.chance, self.now, self.serial = stage, chance, datetime(2026, 1, 1), count(1)
        self.rows = {"out_orders": [], "out_events": [], "out_deleted_orders": []}
        self.undated = count(100)

    def grow(self):
        pick, self.now = self.chance.choice, self.now + timedelta(hours=self.chance.choice([0, 3]))
        new = {table: [] for table in self.rows}
        for client in self.chance.choices(CLIENTS, k=8):
            stamp = str(self.now - timedelta(minutes=pick(range(30)), microseconds=next(self.serial)))
            odd = pick([stamp] * 8 + [None, f"2999{stamp[4:]}"])
            city, deleted = f"{client}:{pick('ab')}", pick([False, False, False, True])
            new["out_orders"].append((pick(range(4)) if odd else next(self.undated), city, client, odd, deleted))
            new["out_events"].append((city, client, pick([odd, str(self.now)])))
            new["out_deleted_orders"] += [(f"{client}:{pick('ab')}", client, stamp)] * (self.chance.random() < 0.15)
        for table, rows in new.items():
            self.rows[table] += rows
            if rows:
                self.stage.insert(table, *rows)

    def model(self, client):
        own = sorted((row for row in self.rows["out_orders"] if row[2] == client), key=lambda row: row[3] or "")
        sides = self.rows["out_deleted_orders"]
        orders = [
            (id, city)
            for id, city, _, stamp, deleted in {row[0]: row for row in own}.values()
            if not deleted and not any(city == what and (stamp or "") <= when for what, _, when in sides)
        ]
        return sorted(orders, key=repr), sorted(what for what, whose, _ in self.rows["out_events"] if whose == client)

    def options(self):
        low, high = sorted(str(self.now - timedelta(minutes=self.chance.randrange(400))) for _ in range(2))
        full, incremental = {"params": {MODE: "FULL"}}, {"params": {MODE: "INCREMENTAL"}}
        return self.chance.choice(
            [{}, {}, incremental, full, {"start": low}, {"end": high}, {"start": low, "end": high}]
        )


def cutting_off(visits):
    left = count(visits, -1)

    def crash_point(name):
        if next(left) <= 0:
            raise RuntimeError(f"cut off {name}")

    return crash_point


@pytest.mark.parametrize("seed", range(1))
def test_each_workspace_equals_the_model_after_any_history(tmp_path, target_url, seed, monkeypatch):
    stage, chance = Stage(tmp_path, target_url, target_url), random.Random(f"{seed}{target_url[:4]}")
    stage.with_events()
    stage.with_side_table()
    stage.define([{"id": f"w{n}", "client_id": client} for n, client in enumerate(CLIENTS)])
    history = History(stage, chance)
    stage.run()
    for round in range(7):
        history.grow()
        options, is_cut = history.options(), chance.random() < 0.25
        if is_cut:
            with monkeypatch.context() as patch:
                patch.setattr("loadbay.writing.target.crash_point", cutting_off(chance.randrange(8)))
                stage.project.run("tenants", **options)
        else:
            stage.run(**options)
        is_complete = not is_cut and not options.keys() & {"start", "end"}
        if round == 6:
            is_complete = bool(stage.run())
        for n, client in enumerate(CLIENTS):
            orders, events = stage.rows(f"w{n}"), stage.events(f"w{n}")
            assert all(text.startswith(f"{client}:") for text in [*events, *(city for _, city in orders)])
            assert not is_complete or (orders, events) == history.model(client)
