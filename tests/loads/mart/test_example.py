import re
import shlex
from pathlib import Path

from loadbay import Project
from loadbay.operations.init import init
from tests.test_tutorial import blocks


def test_the_star_example_does_what_the_docs_say(tmp_path):
    """The commands go through the Python API, which spares starting a process for each."""
    script = shlex.split("".join(blocks("marts.md", "sh")).replace("\nloadbay", " ;"))
    first, *commands = [part.split("\0")[1:] for part in re.split("\0;", "\0".join(script))]
    assert first == ["init", "star", "--example", "star", "cd", "star"]
    init(tmp_path, "star")
    assert blocks("marts.md", "yaml")[0] in Path(tmp_path, "loadbay.yaml").read_text(encoding="utf-8")
    project, shown = Project(tmp_path), []
    for verb, *arguments in commands:
        if verb == "run":
            assert [step.error for step in project.run().steps if step.status != "OK"] == []
        elif verb == "execute":
            project.execute(*arguments)
        elif arguments[0] == "--on":
            project.sql(arguments[2], on=arguments[1])
        else:
            table = project.sql(*arguments)
            shown += [*table.columns, *(str(value) for row in table.rows for value in row)]
    assert shown == "".join(blocks("marts.md", "text")).split()
    assert project.check().ok
