"""What the grammars of statements and description files share: keywords, names, and errors with their place."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.secrets import redact
from loadbay.definitions.problems import suggest

MAX_CHARACTERS = 1_000_000
EXCERPT_REACH = 60

Node = Tree[Token]

_SHARED = r"""
table: NAME ("." NAME)?
NAME: /[^\W\d][\w$]*|"(?:[^"\x00\n]|"")+"/
NUMBER: /[0-9]{1,9}(?![0-9])/
COMMENT.2: /--[^\n]*/ | /\/\*\s[\s\S]*?\*\//
%ignore COMMENT
%ignore /\s+/
"""
_WORDS = {
    "NAME": "a name",
    "NUMBER": "a number of up to 9 digits",
    "TEXT": "a text in single quotes",
    "PATH": "a path",
    "$END": "the end",
    "DOT": '"."',
    "COMMA": '","',
    "SEMICOLON": '";"',
    "LPAR": '"("',
    "RPAR": '")"',
    "EQUAL": '"="',
}


@dataclass(frozen=True)
class Source:
    """A text and what to call it in an error."""

    text: str
    origin: str

    def parse(self, grammar: str) -> Node:
        """In `grammar`, `<word>` is a keyword of any case. No word is reserved."""
        if len(self.text) > MAX_CHARACTERS:
            raise DefinitionError(f"{self.origin} is longer than the limit of {MAX_CHARACTERS:,} characters.")
        parser: Any = _parser(grammar).parse_interactive(self.text)
        try:
            tree: Node = parser.resume_parse()
        except (UnexpectedCharacters, UnexpectedToken) as error:
            at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
            place = len(self.text.rstrip()) if at_end else error.pos_in_stream or 0
            raise self._error_at(place, self._expectation(parser.accepts(), place)) from None
        return tree

    def error(self, where: Node | Token, message: str) -> DefinitionError:
        return self._error_at((where.start_pos if isinstance(where, Token) else where.meta.start_pos) or 0, message)

    def clauses(self, node: Node) -> dict[str, Node]:
        """Return a node's clauses by name. They may stand in any order, but each only once."""
        found: dict[str, Node] = {}
        for clause in subtrees(node):
            if found.setdefault(str(clause.data), clause) is not clause:
                raise self.error(clause, "This is given twice. Keep one.")
        return found

    def _expectation(self, terminals: set[str], place: int) -> str:
        *others, last = sorted(_WORDS.get(name, name.removeprefix("_")) for name in terminals)
        keywords = [name.removeprefix("_").lower() for name in terminals if name not in _WORDS]
        word = re.split(r"\W", self.text[place : place + 100])[0] if others else ""
        advice = re.sub(r'".*"', lambda match: match[0].upper(), suggest(word, keywords))
        return f"Expected {', '.join(others)}{' or ' if others else ''}{last}.{advice}"

    def _error_at(self, place: int, message: str) -> DefinitionError:
        start = self.text.rfind("\n", 0, place) + 1
        number, column = self.text.count("\n", 0, place) + 1, place - start
        written = self.text[start:].partition("\n")[0]
        line = redact(written)
        # A mask before the place moves it.
        caret = column if line[:column] == written[:column] else max(column + len(line) - len(written), 0)
        left = max(caret - EXCERPT_REACH, 0)
        excerpt = "".join(c if c.isprintable() else " " for c in line[left : caret + EXCERPT_REACH]).rstrip()
        heading = f"{self.origin}, line {number}, column {column + 1}: {redact(message)}"
        return DefinitionError(f"{heading}\n    {excerpt}\n    {' ' * (caret - left)}^")


def subtrees(node: Node) -> list[Node]:
    return [child for child in node.children if isinstance(child, Tree)]


def tokens(node: Node) -> list[Token]:
    return [child for child in node.children if isinstance(child, Token)]


def name_of(token: Token) -> str:
    return token[1:-1].replace('""', '"') if token.startswith('"') else str(token)


def table_of(node: Node) -> TableName:
    *schema, name = map(name_of, tokens(node))
    return TableName(schema[0] if schema else None, name)


@cache
def _parser(grammar: str) -> Lark:
    keywords = sorted(set(re.findall(r"<(\w+)>", grammar)))
    terminals = "".join(f"_{word.upper()}: /{word}(?!\\w)/i\n" for word in keywords)
    rules = re.sub(r"<(\w+)>", lambda match: f"_{match[1].upper()}", grammar)
    return Lark(rules + _SHARED + terminals, parser="lalr", propagate_positions=True, maybe_placeholders=False)
