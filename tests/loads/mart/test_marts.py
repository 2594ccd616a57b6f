import pytest

from loadbay import Project

TABLES = """
    create table shops (land text, nr integer, "Town" text); insert into shops values ('no', 1, 'Oslo');
    create table sales (id integer, land text, shop text, sold timestamptz);
    insert into sales values (1, 'no', '1', '2001-01-01'), (2, 'no', '2', null), (3, null, '1', null),
                             (null, 'no', '1', '2999-01-01')"""
SHOP = {"from": "shops", "key": ["LAND", "nr"], "type": 2}
SALE = {"from": "sales", "key": "id", "dimensions": {"shop": ["land", "shop"]}, "as_of": "sold"}
JOINED = 'select f.id, shop_sk, "Town" from star.sale f join star.shop using (shop_sk) order by 1'


def define(star, shop=(), sale=(), **keys):
    star.define(dimensions={"shop": SHOP | dict(shop)}, facts={"sale": SALE | dict(sale)}, **keys)


def test_plain_tables_are_compared_through_changes_of_rows_and_columns(star):
    star.sql(TABLES)
    define(star)
    assert star.ok() == {"star.shop": (3, 0, 0), "star.sale": (4, 0, 0)}
    assert star.sql(JOINED) == [(1, 1, "Oslo"), (2, -1, None), (3, 0, None), (None, 1, "Oslo")]
    star.sql("""alter table shops alter nr type bigint; alter table shops add size integer;
        update shops set "Town" = 'Alta'; insert into shops values ('no', 2, 'Moss', 7), ('se', 9000000000, 'Lund', 1);
        alter table sales add note text; delete from sales where id = 3""")
    star.ok()
    assert star.sql(JOINED) == [(1, 1, "Oslo"), (2, 3, "Moss"), (None, 2, "Alta")]
    assert star.ok(full=True) == {"star.shop": (0, 0, 0), "star.sale": (0, 0, 0)}
    star.sql("alter table shops drop size; delete from shops where nr = 2; alter table sales alter id type bigint")
    star.ok()
    assert star.sql("select shop_sk, size, hdr__deleted from star.shop where nr = 2 order by 1") == [
        (3, 7, False),
        (5, None, True),
    ]
    assert star.sql(JOINED)[1] == (2, 5, "Moss")


def test_another_type_needs_full_and_a_dropped_mart_takes_up_its_tables(star):
    star.sql(TABLES)
    define(star)
    star.ok()
    define(star, {"type": 1})
    steps = star.run()
    assert "--full" in steps["shop"].error and steps["sale"].status == "DISABLED"
    star.ok(full=True)
    Project(star.root).drop("star")
    star.sql("""update shops set "Town" = 'Alta'""")
    assert star.ok() == {"star.shop": (0, 1, 0), "star.sale": (0, 0, 0)}
    Project(star.root).drop("star", data=True)
    assert star.sql("select * from information_schema.tables where table_schema = 'star'") == []


@pytest.mark.parametrize(
    ("change", "step", "said"),
    [
        ("insert into shops values ('no', 1, 'Alta')", "shop", "shops gives 1 key more than once"),
        ("insert into shops values ('no', null, 'Alta')", "shop", 'key "nr" is NULL'),
        ("insert into sales (id) values (1)", "sale", "1 key more than once"),
        ("create schema star; create table star.sale as select 1 as id", "sale", "no mart made it"),
    ],
)
def test_bad_keys_and_tables_of_others_are_refused(embedded, change, step, said):
    embedded.sql(f"{TABLES}; {change}")
    define(embedded)
    assert said in embedded.run()[step].error


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"sale": {"dimensions": {"shpo": ["land", "shop"]}}}, 'no dimension "shpo". Did you mean "shop"?'),
        ({"sale": {"dimensions": {"shop": "shop"}}}, "one column for each"),
        ({"sale": {"as_of": "sodl"}}, 'no column "sodl". Did you mean "sold"?'),
        ({"sale": {"as_of": "land"}}, "needs a date or timestamp"),
        ({"shop": {"from": "shpos"}}, 'Did you mean "shops"?'),
        ({"shop": {"from": "star.sale"}}, "which this mart writes"),
        ({"shop": {"from": "shops@sqlite:///a.db"}}, "Replicate the table there"),
        ({"to": "*@sqlite:///a.db"}, "DuckDB or PostgreSQL"),
    ],
)
def test_check_names_what_is_wrong(embedded, keys, said):
    embedded.sql(TABLES)
    define(embedded, **keys)
    [problem] = Project(embedded.root).check().problems
    assert said in problem.message
