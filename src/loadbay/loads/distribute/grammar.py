"""The SQL of `condition` and `customColumns` as a tree. It has one grammar, whatever the source."""

from collections.abc import Sequence
from typing import Any, ClassVar

from sqlglot import ParseError, Parser, TokenError, Tokenizer, TokenType, exp
from sqlglot.tokenizer_core import Token

from loadbay.core.errors import DefinitionError
from loadbay.loads.distribute.values import shown

MAX_PARENTHESES, MAX_DEPTH = 20, 60
TOO_DEEP = f"It is nested too deeply. The limits are {MAX_PARENTHESES} parentheses and {MAX_DEPTH} operations."
# The parser reads date(…) and its like twice, as a type and as a call, so each level doubles its time.
_MAX_TYPE_CALLS = 4
# Told by name, where the parser would see only a mistake of syntax or drop them.
_REFUSED = {
    TokenType.SEMICOLON: "A semicolon",
    TokenType.SELECT: "A subquery",
    TokenType.OVER: "A window function",
    TokenType.L_BRACKET: "An array",
    TokenType.L_BRACE: "A brace",
}


class _Parser(Parser):
    """Keeps each call as it was written, so that the list of functions goes by the names that users type."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CAST": Parser.FUNCTION_PARSERS["CAST"]}
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CASE": Parser.NO_PAREN_FUNCTION_PARSERS["CASE"]}

    def listed(self) -> list[exp.Expr]:
        return self._parse_csv(self._parse_expression)


def parse(text: str) -> list[exp.Expr]:
    """Return the expressions between its commas."""
    try:
        tokens = Tokenizer().tokenize(text)
    except TokenError:
        raise DefinitionError("A quote or a comment is never closed.") from None
    if not tokens or any(token.comments for token in tokens):
        raise DefinitionError("A comment is not allowed.")
    for token in tokens:
        if token.token_type in _REFUSED:
            raise DefinitionError(f"{_REFUSED[token.token_type]} is not allowed (character {token.start + 1}).")
    check_nesting(tokens)
    try:
        [whole] = _Parser()._parse(lambda parser: exp.Tuple(expressions=parser.listed()), tokens, text)  # type: ignore[attr-defined]
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise DefinitionError(TOO_DEEP) from None
        place = error.errors[0] if error.errors else {"line": 1, "highlight": text}
        raise DefinitionError(
            f"The SQL cannot be read at {shown(place['highlight'])}, on its line {place['line']}. "
            "Look for a mistake there or just before. Text goes in 'single quotes'."
        ) from None
    return list(whole.expressions) if whole else []


def check_nesting(tokens: Sequence[Token]) -> None:
    follows_type: list[bool] = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.token_type == TokenType.R_PAREN:
            del follows_type[-1:]
        elif token.token_type == TokenType.L_PAREN:
            follows_type.append(before is not None and before.token_type in Parser.TYPE_TOKENS)
            if len(follows_type) > MAX_PARENTHESES:
                raise DefinitionError(TOO_DEEP)
            if sum(follows_type) > _MAX_TYPE_CALLS:
                raise DefinitionError(f"It nests more than {_MAX_TYPE_CALLS} functions that are named like types.")
