"""Ordinary slips that must cost no file and give no wrong table."""

import pytest

import loadbay
from loadbay.core.errors import DefinitionError


def test_a_file_is_not_deleted_for_what_the_table_forbids(bay):
    bay.define(failed_action="delete")
    bay.query("create table sales (id bigint, note text, owner text not null)")
    bay.deliver("a.csv", 1)
    assert "mend the file or the table" in bay.run("ERROR").error
    assert list(bay.names()) == ["a.csv.failed"]


def test_the_next_delivery_is_not_mixed_with_files_that_wait(bay):
    bay.define(mode="replace")
    bay.deliver("tue_a.csv", 1)
    bay.put("tue_b.csv", "id,note\n2,x,y\n")
    bay.run("ERROR")
    bay.deliver("wed_a.csv", 3)
    bay.deliver("wed_b.csv", 4)
    assert "wait for tue_b.csv" in bay.run("ERROR").error
    (bay.root / "inbox/tue_a.csv").unlink()
    bay.run()
    assert bay.ids() == [3, 4]


def test_a_rewritten_file_replaces_together_with_those_left_beside_it(bay):
    bay.define(mode="replace", postload_action="none")
    bay.deliver("a.csv", 1)
    bay.deliver("b.csv", 2)
    bay.run()
    for id in (3, 4):
        bay.deliver("b.csv", id)
        bay.run()
        assert bay.ids() == [1, id]
    bay.deliver("next.csv", 5)
    bay.run()
    assert bay.ids() == [5]


def test_the_projects_own_files_are_never_taken(bay):
    bay.define_all({"sales": {"kind": "files", "from": "./", "to": "sales"}})
    (bay.root / "a.csv").write_text("id\n1\n")
    bay.run()
    assert bay.outcomes() == [("a.csv", "loaded")]


def test_a_misspelt_column_setting_is_named(bay):
    bay.define(columns={"ntoe": "text"})
    bay.deliver("a.csv", 1)
    bay.run()
    assert 'Did you mean "note"?' in bay.log()
    assert not bay.project.check().ok


def test_a_whole_file_sent_again_after_rejects_is_warned_of(bay):
    bay.define(columns={"id": "bigint"}, reject_limit=1)
    for second in ("x", 2):
        bay.deliver("a.csv", 1, second)
        bay.run()
    assert "added again" in bay.log()


def test_copy_does_not_take_a_files_name_for_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("id\n1\n")
    with pytest.raises(DefinitionError, match="is a file"):
        loadbay.copy("a.csv", "out.parquet")
