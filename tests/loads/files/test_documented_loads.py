import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.fixture
def follow(local_bay):
    def run(page):
        (local_bay.root / "loadbay.yaml").write_text(example(page, "yaml"))
        local_bay.put("monday.csv", example("drop-folders.md", "csv"))
        return local_bay.run()

    return run


def test_the_drop_folder_example_and_its_commands_do_as_the_page_says(local_bay, follow):
    follow("drop-folders.md")
    assert (local_bay.ids(), local_bay.names()) == ([1, 3], ["monday.csv.done"])
    assert [reject.line for reject in local_bay.project.rejects("sales")] == [3]
    commands = re.findall(r"^\| `loadbay (.*?)`", (DOCS / "drop-folders.md").read_text(encoding="utf-8"), re.MULTILINE)
    # The last is --full, which is refused now that the file is put away.
    assert [local_bay.command(*command.split()).returncode for command in commands] == [0, 0, 0, 0, 2]


def test_the_example_of_a_longer_wait_loads(follow):
    assert follow("guarantees.md").rows_inserted == 3
