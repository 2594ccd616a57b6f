"""Patterns for the names of files: `*`, `**`, `?`, `[0-9]`, `{a,b}` and captured parts."""

import re
from collections.abc import Callable

_TOKEN = re.compile(r"\$\{[^}]*\}|\*\*/|\*\*|\*|\?|\[[^\]/]+\]|\{[^{}]*,[^{}]*\}")


def split_root(pattern: str) -> tuple[str, str]:
    """Split a path into the folder before its first wildcard, and the rest."""
    wildcard = _TOKEN.search(pattern)
    cut = pattern.rfind("/", 0, wildcard.start() if wildcard else len(pattern)) + 1
    return pattern[:cut], pattern[cut:]


def has_wildcard(pattern: str) -> bool:
    return _TOKEN.search(pattern) is not None


def translate(pattern: str, capture: Callable[[str], str] = re.escape) -> str:
    """Return the regular expression. `capture` gives the one for each `${…}`."""
    parts, done = [], 0
    for token in _TOKEN.finditer(pattern):
        parts += [re.escape(pattern[done : token.start()]), _translate_token(token[0], capture)]
        done = token.end()
    return "".join(parts) + re.escape(pattern[done:])


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts `2.sql` before `10.sql`."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def _translate_token(token: str, capture: Callable[[str], str]) -> str:
    if token.startswith("$"):
        return capture(token)
    if token.startswith("{"):
        return "(?:" + "|".join(translate(choice, capture) for choice in token[1:-1].split(",")) + ")"
    if token.startswith("["):
        negated, members = token[1] in "!^" and len(token) > 3, token[1:-1]
        return ("[^/" if negated else "[") + re.escape(members[negated:]).replace(r"\-", "-") + "]"
    return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}[token]
