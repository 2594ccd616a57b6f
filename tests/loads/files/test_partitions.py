"""Captured names, partitions, lineage and markers."""

import io
import time
import zipfile

import pytest

DAILY = {"pattern": "s_${day:%Y%m%d}*.csv", "mode": "replace", "partition": ["day"]}


def days(bay):
    return [(str(day), id) for day, id in bay.query("select day, id from sales order by id")]


def zipped(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return data.getvalue()


def test_parts_of_the_name_and_lineage_become_columns(any_bay):
    any_bay.define(pattern="${shop}_${day:%Y%m%d}.csv", lineage=True)
    any_bay.deliver("12_20260401.csv", 1, 2)
    any_bay.run()
    any_bay.deliver("007_20260402.csv", 3)
    any_bay.deliver("north_20260402.csv", 4)
    any_bay.run()
    assert any_bay.query("select shop, _file, _line from sales order by id") == [
        ("12", "12_20260401.csv", 2),
        ("12", "12_20260401.csv", 3),
        ("007", "007_20260402.csv", 2),
        ("north", "north_20260402.csv", 2),
    ]
    assert days(any_bay)[1:3] == [("2026-04-01", 2), ("2026-04-02", 3)]
    assert any_bay.query("select count(distinct _loaded_at) from sales") == [(2,)]


@pytest.mark.parametrize(
    ("capture", "text", "stored"),
    [
        ("%Y-%m", "2026-04", "2026-04-01"),
        ("%d%m%y", "030426", "2026-04-03"),
        ("%Y%m%d%H", "2026040107", "2026-04-01 07:00:00"),
    ],
)
def test_a_captured_date_may_be_a_month_or_an_hour(bay, capture, text, stored):
    bay.define(**DAILY | {"pattern": f"s_${{day:{capture}}}.csv"})
    bay.deliver(f"s_{text}.csv", 1)
    bay.run()
    assert days(bay) == [(stored, 1)]


@pytest.mark.parametrize("checks", [1, 2])
def test_a_correction_replaces_the_earlier_file_of_its_day(any_bay, checks):
    any_bay.define(**DAILY)
    any_bay.deliver("s_20260401_z.csv", 1, 2)
    any_bay.deliver("s_20260402.csv", 3)
    if checks == 2:
        any_bay.run()
    any_bay.put("s_20260401_a.csv", "id,more\n4,x\n")
    any_bay.run()
    assert days(any_bay) == [("2026-04-02", 3), ("2026-04-01", 4)]


@pytest.mark.parametrize("checks", [1, 2])
def test_a_partition_may_be_a_column_of_the_file(any_bay, checks):
    any_bay.define(mode="replace", partition=["Day"])
    any_bay.put("b.csv", "id,day\n1,2026-04-01\n2,2026-04-02\n3,\n")
    if checks == 2:
        any_bay.run()
    any_bay.put("a.csv", "id,day\n4,2026-04-02\n5,2026-04-02\n6,\n")
    any_bay.run()
    assert any_bay.ids() == [1, 4, 5, 6]


def test_the_members_of_an_archive_fill_one_partition_together(any_bay):
    any_bay.define(**DAILY | {"pattern": "s_${day:%Y%m%d}.zip"})
    any_bay.put("s_20260401.zip", zipped(a="id,note\n1,x\n", b="id,more\n2,y\n"))
    any_bay.run()
    assert any_bay.ids() == [1, 2]


@pytest.mark.parametrize("checks", [1, 2])
@pytest.mark.parametrize("allowed", [False, True])
def test_an_empty_file_empties_its_day_only_if_allowed(any_bay, checks, allowed):
    any_bay.define(**DAILY, allow_empty=allowed)
    any_bay.deliver("s_20260401.csv", 1)
    any_bay.deliver("s_20260402.csv", 2)
    if checks == 2:
        any_bay.run()
    any_bay.deliver("s_20260401_b.csv")
    any_bay.put("s_20260403.csv", "")
    step = any_bay.run("OK" if allowed else "ERROR")
    assert any_bay.ids() == ([2] if allowed else [1, 2])
    assert allowed or "s_20260401_b.csv has no rows, and would empty day 2026-04-01" in step.error
    assert "s_20260403.csv.done" in any_bay.names()


def test_an_empty_file_is_overtaken_by_a_later_one_of_its_day(bay):
    bay.define(**DAILY)
    bay.deliver("s_20260401.csv")
    bay.deliver("s_20260401_b.csv", 1)
    bay.run()
    assert bay.ids() == [1]


@pytest.mark.parametrize("allowed", [False, True])
def test_an_empty_file_empties_the_table_only_if_allowed(any_bay, allowed):
    any_bay.define(mode="replace", allow_empty=allowed)
    any_bay.deliver("a.csv", 1)
    any_bay.run()
    any_bay.deliver("a.csv")
    any_bay.run("OK" if allowed else "ERROR")
    assert any_bay.ids() == ([] if allowed else [1])


def test_an_impossible_date_fails_its_file_whatever_the_reject_limit(any_bay):
    any_bay.define(**DAILY, reject_limit=10)
    any_bay.deliver("s_20260231.csv", 1)
    any_bay.deliver("s_20260401.csv", 2)
    assert '"20260231" in its name is no possible date' in any_bay.run("ERROR").error
    assert (any_bay.ids(), any_bay.names()) == ([2], ["s_20260231.csv.failed", "s_20260401.csv.done"])


def test_a_file_that_the_pattern_leaves_out_is_named(bay):
    bay.define(**DAILY)
    for name in ("s_2026-04-01.csv", "s_20260401.csv", "old.csv.done", "x.part"):
        bay.deliver(name, 1)
    [stray] = bay.project.dry_run()["steps"][0]["not matching"]
    assert stray.endswith("/s_2026-04-01.csv")
    bay.run()
    assert f"`from` does not match: {stray}." in bay.log()


@pytest.mark.parametrize(
    ("marker", "name"), [("${file}.ok", "a.csv.ok"), ("${stem}.done", "a.done"), ("READY", "READY")]
)
def test_a_marker_vouches_for_one_delivery(any_bay, marker, name):
    any_bay.define(marker=marker)
    any_bay.deliver("a.csv", 1)
    assert any_bay.run().rows_inserted == 0
    assert "has no marker yet" in any_bay.log()
    any_bay.put(name, "")
    assert any_bay.run().rows_inserted == 1
    any_bay.deliver("a.csv", 2)
    assert any_bay.run().rows_inserted == 0


def test_a_fresh_file_waits_to_settle(local_bay):
    local_bay.define(settle="1h")
    local_bay.put("a.csv", "id\n1\n", modified=time.time())
    assert local_bay.run().rows_inserted == 0
    local_bay.define(settle="0s")
    assert local_bay.run().rows_inserted == 1


def test_a_marker_that_a_loaded_file_would_pass_for_is_refused(bay):
    bay.define(marker="${file}.done")
    assert "would pass for the marker of the next" in bay.command("run").stderr
