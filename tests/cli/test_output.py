import json
import unicodedata
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from loadbay.cli.output import printable, say_json, say_table


@given(st.text(st.characters()))
def test_no_control_code_reaches_the_terminal(text):
    assert not {unicodedata.category(letter) for letter in printable(text).replace("\n", "")} & {"Cc", "Cs"}


def test_json_keeps_values_exact(capsys):
    say_json([Decimal("1234567890123456.780"), Decimal("1E-10"), 2**70, float("inf"), b"\x00\xff"])
    assert json.loads(capsys.readouterr().out) == ["1234567890123456.780", "0.0000000001", 2**70, "inf", "\\x00ff"]


def test_a_value_cannot_forge_a_row_or_a_colour(capsys):
    say_table(["note"], [["[red]a\nb\x1b[2J"]])
    assert capsys.readouterr().out.splitlines()[2:] == ["[red]a\\nb\\x1b[2J"]
