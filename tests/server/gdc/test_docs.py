import re
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs/gooddata-api.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_script_runs_a_load(serve, monkeypatch, capsys):
    monkeypatch.setenv("LOADBAY_URL", serve(block("yaml")).url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    exec(block("python"), script := {})
    script["session"].close()
    assert capsys.readouterr().out == "OK\n"
