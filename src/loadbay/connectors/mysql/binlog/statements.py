"""What a statement that is logged as text does to tables."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

# What stands in /*!80000 … */ is run, so only its brackets are passed over.
_TOKEN = r"""(?xs) /\*M?!\d* | /\*.*?\*/ | \*/ | (?:--\s|\#)[^\n]*
    | ( `(?:[^`]|``)*+` | "(?:[^"{0}]|""{1})*+" | '(?:[^'{0}]|''{1})*+' | [\w$\x80-\U0010ffff]+ | [.,()] )"""
_TOKENS = {True: re.compile(_TOKEN.format(r"\\", r"|\\.")), False: re.compile(_TOKEN.format("", ""))}
_WRITES = {"INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "SELECT", "WITH", "DO", "CALL"}
_MODIFIERS = {"OR", "REPLACE", "ONLINE", "OFFLINE", "IGNORE", "IF", "NOT", "EXISTS", "INTO", "FROM", "LOW_PRIORITY"}
_KEEPS_ROWS = re.compile(
    r"(ADD|DROP|RENAME|ALTER) (UNIQUE|FULLTEXT|SPATIAL|INDEX|KEY) |(ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT) \S+ $"
    r"|(ENABLE|DISABLE) KEYS $"
)


@dataclass(frozen=True)
class Effect:
    # "write" changes rows that the log does not show, in any table.
    kind: Literal["truncate", "reshape", "write"]
    # Schemas and names. A name of None stands for all in the schema.
    tables: tuple[tuple[str, str | None], ...] = ()


def effect_of(sql: str, schema: str, has_escapes: bool = True) -> Effect | None:
    """`schema` is the session's default. `has_escapes` is whether a backslash in a text escapes."""
    tokens = [token for token in _TOKENS[has_escapes].findall(sql) if token]
    words = [token.upper() for token in tokens]
    if words[:2] == ["SET", "STATEMENT"] and "FOR" in words:
        tokens, words = tokens[words.index("FOR") + 1 :], words[words.index("FOR") + 1 :]
    words += ["", ""]
    verb, at = words[0], _past_modifiers(words, 1)
    if verb in _WRITES:
        # Hosted servers keep a heartbeat of their own there.
        return None if at < len(tokens) and _name(tokens, at, schema)[0][0] == "mysql" else Effect("write")
    if verb == "TRUNCATE":
        return Effect("truncate", (_name(tokens, at + (words[at] == "TABLE"), schema)[0],))
    noun, start = words[at], _past_modifiers(words, at + 1)
    if noun in ("DATABASE", "SCHEMA") and (verb == "DROP" or words[:2] == ["CREATE", "OR"]):
        return Effect("reshape", ((_unquoted(tokens[start]), None),))
    if noun not in ("TABLE", "TABLES") or verb not in ("CREATE", "ALTER", "DROP", "RENAME", "REPAIR"):
        return None
    table, end = _name(tokens, start, schema)
    if verb == "CREATE":
        return None if "EXISTS" in words[:start] else Effect("reshape", (table,))
    if verb == "ALTER" and "IGNORE" not in words[:start] and all(map(_KEEPS_ROWS.match, _clauses(words[end:-2]))):
        return None
    leads = {"TABLE", "RENAME", "TO", "AS"} if verb == "ALTER" else {",", "TO", "EXISTS"}
    others = [_name(tokens, place + 1, schema)[0] for place in range(end, len(tokens) - 1) if words[place] in leads]
    return Effect("reshape", (table, *others))


def _past_modifiers(words: list[str], at: int) -> int:
    while at < len(words) and words[at] in _MODIFIERS:
        at += 1
    return at


def _name(tokens: list[str], at: int, schema: str) -> tuple[tuple[str, str], int]:
    """Return a table's schema and name, and the place after them."""
    if tokens[at + 1 : at + 2] == ["."] and at + 2 < len(tokens):
        return (_unquoted(tokens[at]), _unquoted(tokens[at + 2])), at + 3
    return (schema, _unquoted(tokens[at])), at + 1


def _unquoted(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0]) if token[0] in '`"' else token


def _clauses(words: list[str]) -> list[str]:
    depth, cuts = 0, [-1]
    for place, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if word == "," and not depth:
            cuts.append(place)
    plain = ["''" if word[0] in "'\"`" else word for word in words]
    return [" ".join(plain[start + 1 : end]) + " " for start, end in pairwise([*cuts, len(words)])]
