import re
import shlex

import pytest

from loadbay.core.errors import DefinitionError
from tests.loads.files.test_documented_loads import DOCS, example
from tests.loads.files.test_partitions import DAILY, zipped


def test_undo_takes_the_latest_delivery_of_a_name_and_then_the_one_before(any_bay):
    any_bay.define(lineage=True)
    any_bay.deliver("a.csv", 1)
    any_bay.deliver("a.csv2.csv", 2)
    any_bay.run()
    for _ in range(2):
        any_bay.deliver("a.csv", 3, 4)
        any_bay.run()
    assert (any_bay.project.undo("sales", "a.csv").rows_deleted, any_bay.ids()) == (2, [1, 2])
    assert (any_bay.project.undo("sales", "a.csv").rows_deleted, any_bay.ids()) == (1, [2])
    assert any_bay.outcomes()[-3:] == [("a.csv", "duplicate"), ("a.csv", "undone"), ("a.csv", "undone")]
    with pytest.raises(DefinitionError, match="no delivery to undo"):
        any_bay.project.undo("sales", "a.csv")
    for _ in range(2):
        any_bay.deliver("a.csv", 3, 4)
        any_bay.run()
    assert any_bay.ids() == [2, 3, 4]


def test_undo_takes_all_the_members_of_an_archive(any_bay):
    any_bay.define(pattern="*.zip", lineage=True)
    any_bay.put("a.zip", zipped(x="id,n\n1,a\n", y="id,n\n2,b\n"))
    any_bay.put("a.zip.zip", zipped(x="id,n\n3,c\n"))
    any_bay.run()
    any_bay.project.undo("sales", "a.zip")
    assert any_bay.ids() == [3]


def test_what_an_undone_file_replaced_may_be_delivered_again(any_bay):
    any_bay.define(**DAILY, lineage=True)
    for name, id in (("s_20260401.csv", 1), ("s_20260401_b.csv", 2)):
        any_bay.deliver(name, id)
        any_bay.run()
    assert "not restored" in any_bay.project.undo("sales", "s_20260401_b.csv").message
    assert any_bay.ids() == []
    any_bay.deliver("s_20260401.csv", 1)
    any_bay.run()
    assert any_bay.ids() == [1]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_file_left_in_place_stays_undone_until_it_is_delivered_again(bay, mode):
    bay.define(lineage=True, postload_action="none", mode=mode)
    bay.deliver("a.csv", 1)
    bay.run()
    bay.project.undo("sales", "a.csv")
    bay.run()
    assert bay.ids() == []
    bay.deliver("a.csv", 1)
    bay.run()
    assert bay.ids() == [1]


@pytest.mark.parametrize("preload", ["rename", "none"])
def test_an_undone_file_loads_when_it_is_renamed_back(local_bay, preload):
    local_bay.define(lineage=True, preload_action=preload)
    local_bay.deliver("a.csv", 1)
    local_bay.run()
    local_bay.project.undo("sales", "a.csv")
    (local_bay.inbox.folder / "a.csv.done").rename(local_bay.inbox.folder / "a.csv")
    local_bay.run()
    assert local_bay.ids() == [1]


@pytest.mark.parametrize(
    ("settings", "name", "said"),
    [
        ({}, "a.csv", "has no lineage"),
        ({"lineage": True, "mode": "merge", "key": ["id"]}, "a.csv", "A merge cannot be undone"),
        ({"lineage": True}, "a.cvs", 'Did you mean "a.csv"'),
    ],
)
def test_a_refused_undo_changes_nothing(bay, settings, name, said):
    bay.define(**settings)
    bay.deliver("a.csv", 1)
    bay.run()
    done = bay.command("undo", "sales", "--file", name)
    assert (done.returncode, bay.ids(), bay.outcomes()) == (2, [1], [("a.csv", "loaded")])
    assert said in done.stderr


def test_a_file_loaded_before_lineage_is_not_called_undone(bay):
    for name, lineage in (("a.csv", False), ("b.csv", True)):
        bay.define(lineage=lineage)
        bay.deliver(name, 1)
        bay.run()
    with pytest.raises(DefinitionError, match="nothing is undone"):
        bay.project.undo("sales", "a.csv")


def test_an_undo_that_is_killed_keeps_rows_and_ledger(any_bay):
    any_bay.define(lineage=True)
    any_bay.deliver("a.csv", 1)
    any_bay.run()
    assert any_bay.command("undo", "sales", "--file", "a.csv", env={"LOADBAY_CRASH_AT": "before_commit"}).returncode < 0
    assert (any_bay.ids(), any_bay.outcomes()) == ([1], [("a.csv", "loaded")])


def test_the_suppliers_of_the_docs_deliver_correct_and_are_backed_out(local_bay):
    bay = local_bay
    (bay.root / "loadbay.yaml").write_text(example("deliveries.md", "yaml"))
    bay.deliver("north/stock_20260401.csv", 1, 2)
    bay.deliver("north/stock_20260402.csv", 3)
    bay.put("south/stock_20260401.csv", "id;note\n10;x\n")
    bay.run()
    bay.deliver("north/stock_20260401_v2.csv", 4)
    bay.put("south/stock_20260401.csv.ok", "")
    bay.run()
    assert bay.query("select id from north union all select id from south order by 1") == [(3,), (4,), (10,)]
    page = (DOCS / "deliveries.md").read_text(encoding="utf-8")
    done = bay.command(*shlex.split(re.search(r"^loadbay (undo .*)", page, re.MULTILINE)[1]))
    assert done.stdout.strip() in page.replace("\n", " "), done.stderr
    bay.deliver("north/stock_20260401.csv", 1, 2)
    bay.run()
    assert bay.query("select id from north order by 1") == [(1,), (2,), (3,)]
