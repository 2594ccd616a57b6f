import re
import shlex
import subprocess
import sys
from pathlib import Path

import typer.main

from loadbay import Project
from loadbay.cli import app
from loadbay.definitions.files import FileFormat
from tests.support import loadbay

PAGE = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
COMMANDS = typer.main.get_command(app).commands


def test_every_command_and_option_is_documented_and_has_an_example():
    for name, command in COMMANDS.items():
        section = re.search(rf"^### `{name}\b.*?(?=^#)", PAGE, re.MULTILINE | re.DOTALL)
        assert section, name
        flags = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
        assert {flag for flag in flags if f"`{flag}" not in section[0]} <= {"--json", "--verbose"}
        assert "Example" in command.help


def test_every_method_of_a_project_is_documented():
    assert [name for name in vars(Project) if not name.startswith("_") and f"`{name}(" not in PAGE] == []


def test_copy_has_a_flag_for_every_format_key():
    assert {parameter.name for parameter in COMMANDS["copy"].params} >= set(FileFormat.model_fields)


def test_the_examples_run(tmp_path):
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        done = loadbay(*shlex.split(line)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    subprocess.run(
        [sys.executable, "-c", re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]], cwd=tmp_path, check=True
    )
