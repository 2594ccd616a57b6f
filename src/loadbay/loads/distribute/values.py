"""Reads the values of run parameters, in which booleans and numbers may be text. Problems are collected."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches

from loadbay.core.errors import DefinitionError

MAX_CHARACTERS = 1_000_000
_MAX_PROBLEMS, _MAX_CHOICES = 100, 20
_WHOLE = re.compile(r"-?[0-9]{1,38}")
_COLON_BEFORE_FRACTION = re.compile(r"(?<=[ T]\d\d:\d\d:\d\d):(?=\d)")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def shown(value: object) -> str:
    text = _NOT_TEXT.sub("?", str(value))
    return f'"{text[:80]}{"…" * (len(text) > 80)}"'


def nearest(word: str, valid: Sequence[str]) -> str:
    """Return a sentence, after a space, with the nearest valid word in any letter case, or else with them all."""
    by_folded = {each.lower(): each for each in valid}
    if found := get_close_matches(word[:100].lower(), by_folded, n=1):
        return f' Did you mean "{by_folded[found[0]]}"?'
    return f" There are: {', '.join(valid)}." if 0 < len(valid) <= _MAX_CHOICES else ""


def refuse(problems: Sequence[str]) -> None:
    if problems:
        rest = [f"And {len(problems) - _MAX_PROBLEMS:,} more."] * (len(problems) > _MAX_PROBLEMS)
        raise DefinitionError("\n".join([*problems[:_MAX_PROBLEMS], *rest]))


@dataclass(frozen=True)
class Values:
    """Each reader gives an empty value for a key that is missing or wrong."""

    given: Mapping[str, object]
    # Stands before the key in a problem.
    place: str
    problems: list[str]

    def has(self, key: str) -> bool:
        return self.given.get(key) is not None

    def complain(self, key: str, message: str) -> None:
        self.problems.append(f"{self.place}{key}: {message}")

    def text(self, key: str, most: int = MAX_CHARACTERS) -> str | None:
        value = self.given.get(key)
        if value is None:
            return None
        if not isinstance(value, str):
            self.complain(key, "It must be text. Put it in quotes.")
        elif len(value) > most:
            self.complain(key, f"It has {len(value):,} characters, and the limit is {most:,}.")
        elif _NOT_TEXT.search(value):
            self.complain(key, "It has a NUL character, or bytes that are not UTF-8.")
        elif not value.strip():
            self.complain(key, "It is empty. Give it a value or leave it out.")
        else:
            return value
        return None

    def word(self, key: str, valid: Sequence[str]) -> str:
        word = (self.text(key) or "").strip()
        if word and word.upper() not in valid:
            self.complain(key, f"There is no mode {shown(word)}.{nearest(word, valid)}")
            return ""
        return word.upper()

    def boolean(self, key: str) -> bool:
        word = str(self.given.get(key)).strip().lower()
        if self.has(key) and word not in ("true", "false"):
            self.complain(key, f"It must be true or false, not {shown(self.given[key])}.")
        return word == "true"

    def number(self, key: str, most: int) -> int | None:
        digits = str(self.given.get(key)).strip()
        if _WHOLE.fullmatch(digits) and 1 <= int(digits) <= most:
            return int(digits)
        if self.has(key):
            self.complain(key, f"It must be a whole number from 1 to {most:,}, not {shown(digits)}.")
        return None

    def names(self, key: str) -> tuple[str, ...]:
        """Only commas part them, since a name may have spaces."""
        text = self.text(key)
        names = tuple(dict.fromkeys(name for part in (text or "").split(",") if (name := part.strip())))
        if text and not names:
            self.complain(key, "It names nothing. Write names with commas between them.")
        return names

    def moment(self, key: str) -> str | None:
        """Return a value of x__timestamp, which may also be a whole number, as text that its scale can read."""
        if (text := self.text(key, 100)) is None:
            return None
        text = _COLON_BEFORE_FRACTION.sub(".", text.strip())
        if _ordered(text) is None:
            self.complain(key, f"{shown(text)} is not a time. Write it as 2018-12-31 or 2018-12-31 14:55:59.000000.")
            return None
        return text

    def check_order(self, start: str | None, end: str | None) -> None:
        with suppress(TypeError):  # An open range, or one that the cursor's scale will refuse.
            if _ordered(start or "") > _ordered(end or ""):  # type: ignore[operator]
                self.problems.append(f"{self.place}The range from {start} to {end} ends before it starts.")


def _ordered(text: str) -> datetime | int | None:
    if _WHOLE.fullmatch(text):
        return int(text)
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
