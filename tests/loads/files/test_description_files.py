import gzip
from datetime import date, datetime
from decimal import Decimal

from tests.support import wait_until

DESCRIPTION = r"""TABLE sales {mode}
ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' NULL DEFINED AS '\N'
OPTIONS SKIP 1 ROW REJECT LIMIT 1
(id, day FORMAT = 'M-d-yyyy', checksum SKIP, seen FORMAT = 'dd.MM.yyyy HH:mm:ss',
 amount NULL DEFINED AS 'n/a', region CONSTANT 'north', note)
"""


def row(id):
    return f"title\n{id}|3-4-2026|ff|05.06.2026 07:08:09|1.50|x\n"


def describe(bay, mode=""):
    (bay.root / "sales.desc").write_text(DESCRIPTION.format(mode=mode))


def create(bay, clauses=""):
    bay.project.sql(
        f"CREATE SCHEDULED LOAD sales FROM {bay.inbox.uri} SCHEDULE CONTINUOUS DESCFILE sales.desc {clauses}"
    )


def test_every_clause_takes_effect_on_plain_and_packed_files(bay):
    describe(bay)
    bay.define(pattern="*", format={"descfile": "sales.desc"})
    bay.put("a", row(1) + "too|few\n")
    bay.put("b.gz", gzip.compress(b"title\n2|12-31-2026|ff|\\N|n/a|\\N\n"))
    assert bay.run().rows_rejected == 1
    assert bay.query("select * from sales order by id") == [
        (1, date(2026, 3, 4), datetime(2026, 6, 5, 7, 8, 9), Decimal("1.50"), "north", "x"),
        (2, date(2026, 12, 31), None, None, "north", None),
    ]
    assert [(reject.line, reject.text) for reject in bay.project.rejects("sales")] == [(3, "too|few")]


def test_overwrite_replaces_the_table_with_the_files_of_one_check(bay):
    describe(bay, "OVERWRITE")
    bay.define_all({})
    create(bay, "POSTLOAD_FILE_ACTION DELETE")
    for ids in ([1], [2, 3]):
        for id in ids:
            bay.put(f"{id}.txt", row(id))
        bay.run()
        assert (bay.ids(), bay.names()) == (ids, [])


def test_a_load_that_is_dropped_and_created_again_repeats_nothing(bay):
    describe(bay)
    bay.define_all({})
    bay.put("a.txt", row(1))
    for _ in range(2):
        create(bay, "POSTLOAD_FILE_ACTION NONE")
        bay.run()
        bay.project.sql("DROP SCHEDULED LOAD sales")
    assert bay.ids() == [1]


def test_a_running_scheduler_takes_up_a_load_made_by_a_statement(bay):
    describe(bay)
    bay.define_all({})
    with bay.served():
        create(bay)
        bay.put("a.txt", row(1))
        wait_until(lambda: bay.names() == ["a.txt.done"])
    assert bay.ids() == [1]


def test_a_description_in_the_drop_folder_is_no_data_and_hides_none(bay):
    bay.put("sales", DESCRIPTION.format(mode=""))
    bay.put("sales1", row(1))
    bay.define(pattern="*", format={"descfile": f"{bay.inbox.uri}/sales"})
    bay.run()
    assert (bay.ids(), bay.names()) == ([1], ["sales", "sales1.done"])
