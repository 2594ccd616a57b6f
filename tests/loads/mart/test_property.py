import random
import signal
from datetime import UTC, datetime

from tests.support import loadbay, query

DIMENSIONS = {
    "person": {"from": "store.people", "key": "id", "type": 2, "columns": ["town"]},
    "latest": {"from": "store.people", "key": "id"},
}
ROLES = {"person": "buyer", "payer": {"dimension": "person", "key": "payer"}, "latest": "buyer"}
SALES = {"from": "store.sales", "key": "id", "dimensions": ROLES}
FACTS = {"dated": SALES | {"as_of": "sold"}, "today": SALES}


def contents(star, schema):
    """Everything but the numbering of surrogate keys and batches."""
    version = "least({0}.person_sk, 1), {0}.id, {0}.town, {0}.hdr__deleted, {0}.hdr__from_timestamp, {0}.hdr__version"
    queries = [f"select {version.format('p')}, hdr__to_timestamp from {schema}.person p"]
    queries += [f"select least(latest_sk, 1), id, town, mood, hdr__deleted from {schema}.latest"]
    queries += [
        f"""select f.id, sold, {version.format("p")}, {version.format("q")}, least(l.latest_sk, 1), l.town
            from {schema}.{fact} f join {schema}.person p using (person_sk)
            join {schema}.person q on q.person_sk = payer_sk join {schema}.latest l using (latest_sk)"""
        for fact in FACTS
    ]
    return [sorted(star.sql(text), key=repr) for text in queries]


def town_at(towns, buyer, sold):
    seen = towns.get(buyer, [(None, None)])
    return [seen[0], *(state for state in seen[1:] if sold is None or state[0] <= sold)][-1][1]


def test_a_mart_refreshed_step_by_step_and_killed_equals_one_built_at_once(star):
    chance, shop = random.Random(star.url[0]), f"sqlite:///{star.root}/shop.db"
    query(shop, "create table people (id integer primary key, town text, mood integer)")
    query(shop, "create table sales (id integer primary key, buyer integer, payer integer, sold timestamp)")
    star.loads["land"] = {"kind": "replicate", "from": f"*@{shop}", "to": "land.*", "method": "compare"}
    star.loads["store"] = {"kind": "storage", "from": {"load": "land"}, "to": "store.*", "history": True}
    for name in ("once", "star"):
        star.define(name, dimensions=DIMENSIONS, facts=FACTS)
    times, towns, keys = [datetime(2001, 1, 1), datetime(2999, 1, 1)], {}, set()
    for turn in range(5):
        ids = chance.sample(range(8 + 3 * turn), 8)
        people = (f"({id}, '{chance.choice('ab')}', {chance.randrange(2)})" for id in ids[2:])
        query(shop, f"insert or replace into people values {', '.join(people)}")
        query(shop, f"delete from people where id in {tuple(ids[:2])}")
        whom, when = ["null", *range(20)], ["null", *(f"'{time}'" for time in times)]
        ids = chance.sample(range(80), 30)
        sales = (f"({id}, {chance.choice(whom)}, {chance.choice(whom)}, {chance.choice(when)})" for id in ids[5:])
        query(shop, f"insert or replace into sales values {', '.join(sales)}")
        query(shop, f"delete from sales where id in {tuple(ids[:5])}")
        star.ok("land")
        star.ok("store")
        times.append(datetime.now(UTC).replace(tzinfo=None))
        for id, town in query(shop, "select id, town from people"):
            towns.setdefault(id, []).append((times[-1], town))
        if turn == 2:
            point = f"{chance.choice(['before_commit', 'after_commit'])}:{chance.randint(2, 3)}"
            killed = loadbay("-C", star.root, "run", "star", env={"LOADBAY_CRASH_AT": point})
            assert killed.returncode == -signal.SIGKILL
            continue
        star.ok()
        now = set(star.sql("select person_sk, id, hdr__from_timestamp from star.person"))
        assert keys <= now
        keys = now
    assert set(star.ok().values()) == {(0, 0, 0)}
    star.ok("once")
    assert contents(star, "star") == contents(star, "once")
    sold = {id: (buyer, at and datetime.fromisoformat(at)) for id, buyer, _, at in query(shop, "select * from sales")}
    joined = star.sql("select f.id, town from star.dated f join star.person using (person_sk)")
    assert sorted(joined) == sorted((id, town_at(towns, *sale)) for id, sale in sold.items())
