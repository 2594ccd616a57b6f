"""Finds the table that a statement changes, and the clauses that choose its rows."""

import re
from dataclasses import dataclass
from itertools import islice

_PART = r'"(?:[^"]|"")+"|\w+'
_GAP = r"(?:\s|--[^\n]*+|/\*.*?\*/)"
_VERBS = (
    "INSERT INTO|DELETE FROM|UPDATE|MERGE INTO|TRUNCATE TABLE|TRUNCATE|ALTER TABLE|DROP TABLE IF EXISTS|DROP TABLE|"
    "CREATE TABLE IF NOT EXISTS|CREATE OR REPLACE TABLE|CREATE TABLE"
)
_HEAD = re.compile(
    rf"{_GAP}*+({_VERBS.replace(' ', _GAP + '+')})\b{_GAP}*+((?:{_PART})(?:\.(?:{_PART})){{0,2}})", re.I | re.S
)
_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|\$([a-zA-Z_]*)\$.*?\$\1\$|\w+|[()]""", re.S
)


@dataclass(frozen=True)
class Change:
    # In capitals, such as "DELETE FROM".
    verb: str
    # The parts of the table's name.
    name: list[str]
    rest: str

    def clauses(self, *words: str) -> dict[str, str]:
        """Cut the rest at the first of each of these words outside brackets. What comes before them is under ""."""
        found, word, start, depth, last = {}, "", 0, 0, ""
        for token in _TOKEN.finditer(self.rest):
            text = token[0].upper()
            depth += (text == "(") - (text == ")")
            if not depth and text in words and text != word and text not in found and last != "DISTINCT":
                found[word], word, start = self.rest[start : token.start()], text, token.end()
            last = text
        return found | {word: self.rest[start:]}


def parse_change(sql: str) -> Change | None:
    if not (head := _HEAD.match(sql)):
        return None
    name = [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in re.findall(_PART, head[2])]
    return Change(" ".join(bare_words(head[1])), name, sql[head.end() :].rstrip().removesuffix(";") + "\n")


def bare_words(sql: str, most: int | None = None) -> list[str]:
    """Return, in capitals, the words outside quotes and comments."""
    return list(islice((token[0].upper() for token in _TOKEN.finditer(sql) if token[0].isidentifier()), most))
