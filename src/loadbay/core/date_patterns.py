"""Date patterns, strptime's (%d.%m.%Y) or Java's (dd.MM.yyyy), as regular expressions with named groups."""

import re

from loadbay.core.errors import DefinitionError

_NAMES = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
MONTHS = {spelled: str(number) for number, name in enumerate(_NAMES, 1) for spelled in (name, name[:3])} | {"sept": "9"}

_GROUPS = {"Y": r"\d{4}", "y": r"\d\d", "b": "[a-zA-Z]{3,9}", "f": r"\d{1,9}", "p": "[AaPp][Mm]"}
_GROUPS["z"] = r"Z|UTC|GMT|[-+]\d\d(?::?\d\d)?"
_STRPTIME = {letter: letter for letter in "YymdHMSfpzb"} | {"B": "b", "I": "H", "e": "d", "Z": "z"}
_JAVA = {"d": "d", "H": "H", "h": "H", "m": "M", "s": "S", "S": "f", "a": "p", "X": "z", "Z": "z", "z": "z"}
_WEEKDAY = "[a-zA-Z]{3,9}"


def date_regex(pattern: str) -> str:
    """The groups are strptime's letters: Y or y, m or b, d, H, M, S, f, p and z."""
    tokens = _strptime_tokens(pattern) if "%" in pattern else _java_tokens(pattern)
    groups = [group for group, _ in tokens if group]
    if len(set(groups)) < len(groups) or not {"Y", "y"} & set(groups):
        raise DefinitionError(f'The date pattern "{pattern}" must have a year, and each part once: try %d.%m.%Y.')
    parts = []
    for place, (group, literal) in enumerate(tokens):
        # Numbers that touch can only be told apart by their width.
        touches = any(other for other, _ in tokens[max(place - 1, 0) : place] + tokens[place + 1 : place + 2])
        number = r"\d\d" if touches else r"\d\d?"
        parts.append(f"(?P<{group}>{_GROUPS.get(group, number)})" if group else literal)
    return "".join(parts)


def _strptime_tokens(pattern: str) -> list[tuple[str, str]]:
    """Return a group's name, or a regular expression to match as it is."""
    tokens = []
    for token in re.findall(r"%-?.|.", pattern.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S"), re.DOTALL):
        if len(token) == 1 or token == "%%":
            tokens.append(("", _literal(token[0])))
        elif token[-1] in "aA":
            tokens.append(("", _WEEKDAY))
        else:
            tokens.append((_STRPTIME.get(token[-1]) or _unknown(token, pattern), ""))
    return tokens


def _java_tokens(pattern: str) -> list[tuple[str, str]]:
    tokens = []
    for match in re.finditer(r"'([^']*)'|([a-zA-Z])\2*|.", pattern, re.DOTALL):
        token, letter = match[0], match[2]
        if letter is None or token == "T":
            tokens.append(("", _literal(token if match[1] is None else match[1] or "'")))
        elif letter == "E":
            tokens.append(("", _WEEKDAY))
        elif letter in "yu":
            tokens.append(("y" if len(token) == 2 else "Y", ""))
        elif letter == "M":
            tokens.append(("b" if len(token) > 2 else "m", ""))
        else:
            tokens.append((_JAVA.get(letter) or _unknown(token, pattern), ""))
    return tokens


def _literal(text: str) -> str:
    return re.sub(r"([^\w\s])", lambda mark: "\\" + mark[0] if mark[0].isascii() else mark[0], text)


def _unknown(token: str, pattern: str) -> str:
    raise DefinitionError(f'The date pattern "{pattern}" has the unknown part {token}. Try %d.%m.%Y or dd.MM.yyyy.')
