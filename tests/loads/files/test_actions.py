import pytest

from loadbay.connectors.local.store import LocalStore

BAD = 'id,note\n2,"open\n'


@pytest.mark.parametrize("preload", ["rename", "none"])
@pytest.mark.parametrize(
    ("action", "left"),
    [
        ("rename", ["bad.csv.failed", "good.csv.done"]),
        ("delete", []),
        ("move", ["away/bad.csv", "away/good.csv"]),
        ("none", ["bad.csv", "good.csv"]),
    ],
)
@pytest.mark.every_store
def test_each_action_leaves_the_folder_as_it_says(bay, preload, action, left):
    chosen = {"move": bay.inbox.at("away")} if action == "move" else action
    bay.define(pattern="**/*.csv", preload_action=preload, postload_action=chosen, failed_action=chosen)
    bay.deliver("good.csv", 1)
    bay.put("bad.csv", BAD)
    bay.run("ERROR")
    bay.run("ERROR" if action == "none" else "OK")
    assert (bay.ids(), bay.names()) == ([1], left)


@pytest.mark.every_store
def test_a_move_overwrites_nothing(bay):
    bay.define(postload_action={"move": bay.inbox.at("away")})
    bay.put("away/a.csv", "older")
    bay.deliver("a.csv", 1)
    bay.run()
    assert (bay.names(), bay.inbox.read("away/a.csv")) == (["away/a.2.csv", "away/a.csv"], "older")


def test_a_move_reaches_another_device_and_overwrites_nothing_there(local_bay, small_disk):
    local_bay.define(postload_action={"move": str(small_disk)})
    (small_disk / "a.csv").write_text("older")
    local_bay.deliver("a.csv", 1)
    local_bay.run()
    assert {path.name: path.read_text() for path in small_disk.iterdir()} == {
        "a.csv": "older",
        "a.2.csv": "id,note\n1,n1\n",
    }
    assert (local_bay.ids(), local_bay.names()) == ([1], [])


def test_a_move_that_fails_is_repeated_without_loading_again(local_bay):
    bay, archive = local_bay, local_bay.root / "archive"
    bay.define(postload_action={"move": "archive"})
    archive.write_text("in the way")
    bay.deliver("a.csv", 1)
    assert "cannot be put away" in bay.run("ERROR").error
    archive.unlink()
    bay.run()
    assert (bay.ids(), bay.names(), bay.outcomes()) == ([1], [], [("a.csv", "loaded")])
    assert (archive / "a.csv").exists()


@pytest.mark.parametrize("action", ["delete", "rename", {"move": "archive"}], ids=str)
def test_a_file_that_takes_the_name_in_the_instant_of_the_action_is_loaded(local_bay, monkeypatch, action):
    bay, rename = local_bay, LocalStore.rename
    bay.define(preload_action="none", postload_action=action)
    bay.deliver("a.csv", 1)

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        bay.deliver("a.csv", 2)
        return rename(*arguments, **options)

    monkeypatch.setattr(LocalStore, "rename", overtaken)
    bay.run()
    bay.run()
    assert bay.ids() == [1, 2]
