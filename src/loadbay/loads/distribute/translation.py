"""Writes a user's expression anew in the source's dialect. What it does not know how to write is refused.

No character of the user's reaches the database, but for quoted texts and the digits of numbers. Each value is
made from one row of one table, so that it can tell nothing of another client's rows.
"""

import re

import pyarrow as pa
from sqlglot import exp

from loadbay.connectors.source import Source, SourceTable
from loadbay.core.errors import DefinitionError
from loadbay.core.types import TEXT
from loadbay.loads.distribute import dialects, terms
from loadbay.loads.distribute.grammar import MAX_DEPTH, TOO_DEEP
from loadbay.loads.distribute.terms import BOOLEAN, DOUBLE, WHOLE, Term
from loadbay.loads.distribute.values import nearest, shown

_PREFIX = re.compile(r"(cp|[alfdrx])__", re.IGNORECASE)
# The fewest and the most arguments, and the result's type. None is that of the arguments.
FUNCTIONS: dict[str, tuple[int, int, pa.DataType | None]] = {
    **dict.fromkeys(("LOWER", "UPPER", "TRIM", "LTRIM", "RTRIM"), (1, 1, TEXT)),
    **dict.fromkeys(("SUBSTR", "SUBSTRING"), (2, 3, TEXT)),
    "REPLACE": (3, 3, TEXT),
    "CONCAT": (2, 20, TEXT),
    "LENGTH": (1, 1, WHOLE),
    "MAPLOOKUP": (2, 2, TEXT),
    "COALESCE": (2, 100, None),
    "NULLIF": (2, 2, None),
    "ABS": (1, 1, None),
    "ROUND": (1, 2, None),
}
_COMPARISONS = {"eq": "=", "neq": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Mod: "%"}
# The parts of a node that are written. Any other, such as BETWEEN's SYMMETRIC, would be lost without a word.
_PARTS = {"this", "expression", "expressions", "low", "high", "to", "ifs", "default", "is_string", "negate", "safe"}


class Translator:
    def __init__(self, table: SourceTable, source: Source) -> None:
        self._columns = {column.name: column for column in table.columns}
        self._table, self._source, self._dialect = table.name, source, source.dialect
        # Unknown names. They are collected, so that all can be told at once.
        self.problems: list[str] = []

    def term(self, node: exp.Expr, depth: int = 0, *, may_be_word: bool = False) -> Term:
        if depth > MAX_DEPTH:
            raise DefinitionError(TOO_DEEP)
        if not _PARTS.issuperset(key for key, value in node.args.items() if value):
            raise _refusal(node)
        found = self._leaf(node, may_be_word) or self._test(node, depth + 1) or self._value(node, depth + 1)
        if found is None:
            raise _refusal(node)
        return found

    def _leaf(self, node: exp.Expr, may_be_word: bool) -> Term | None:
        match node:
            case exp.Column(this=exp.Identifier() as name):
                return self._named(name, may_be_word)
            case exp.Literal():
                return self._text(node.name) if node.is_string else terms.number(node.name)
            case exp.Boolean():
                return Term("TRUE" if node.this else "FALSE", BOOLEAN)
            case exp.Null():
                return Term("NULL", pa.null())
        return None

    def _test(self, node: exp.Expr, depth: int) -> Term | None:
        def left() -> str:
            return self.term(node.this, depth).sql

        def right(part: exp.Expr) -> str:
            return self.term(part, depth, may_be_word=True).sql

        match node:
            case exp.And() | exp.Or():
                parts = (self.term(part, depth).sql for part in node.flatten(unnest=False))
                sql = f"({f' {node.key.upper()} '.join(parts)})"
            case exp.Not():
                sql = f"(NOT {left()})"
            case _ if node.key in _COMPARISONS:
                sql = f"({left()} {_COMPARISONS[node.key]} {right(node.expression)})"
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                sql = dialects.spell(self._dialect, "IS NOT DISTINCT FROM", left(), right(node.expression))
            case exp.Is(expression=exp.Null() | exp.Boolean()):
                sql = f"({left()} IS {right(node.expression)})"
            case exp.In() if node.expressions:
                sql = f"({left()} IN ({', '.join(map(right, node.expressions))}))"
            case exp.Between():
                sql = f"({left()} BETWEEN {right(node.args['low'])} AND {right(node.args['high'])})"
            case exp.Like() | exp.ILike():
                sql = dialects.spell(self._dialect, node.key.upper(), left(), right(node.expression), "")
            case exp.Escape(this=exp.Like() | exp.ILike() as like, expression=exp.Literal() as mark):
                sides = (self.term(like.this, depth).sql, right(like.expression))
                sql, node = dialects.spell(self._dialect, like.key.upper(), *sides, f" ESCAPE {right(mark)}"), like
            case _:
                return None
        is_negated = node.args.get("negate") or isinstance(node, exp.NullSafeNEQ)
        return Term(f"(NOT {sql})" if is_negated else sql, BOOLEAN)

    def _value(self, node: exp.Expr, depth: int) -> Term | None:
        match node:
            case exp.Paren():
                return self.term(node.this, depth)
            case exp.Neg():
                inner = self.term(node.this, depth)
                return Term(f"(- {inner.sql})", terms.calculated("-", inner, inner))
            case exp.Cast() if type(node) is exp.Cast:
                return self._cast(self.term(node.this, depth), *terms.cast_type(node.args["to"]))
            case exp.Case():
                return self._case(node, depth)
            case exp.Anonymous():
                return self._call(node, depth)
            case exp.DPipe():
                return self._joined([self.term(part, depth) for part in (node.this, node.expression)])
            case exp.Div() | exp.Add() | exp.Sub() | exp.Mul() | exp.Mod():
                left, right = self.term(node.this, depth), self.term(node.expression, depth)
                if operator := _ARITHMETIC.get(type(node)):
                    return self._calculation(operator, left, right)
                return Term(dialects.spell(self._dialect, "/", left.sql, right.sql), DOUBLE)
        return None

    def _named(self, identifier: exp.Identifier, may_be_word: bool) -> Term:
        name = identifier.name
        alike = [each for each in self._columns if each.lower() == name.lower() and not identifier.quoted]
        if column := self._columns.get(name) or (len(alike) == 1 and self._columns[alike[0]]):
            is_any_number = (column.native or "").lower().startswith(("numeric", "decimal", "hugeint"))
            return Term(self._source.quote(column.name), None if is_any_number else column.type)
        if may_be_word and name.isidentifier() and not (identifier.quoted or alike or _PREFIX.match(name)):
            return self._text(name)
        advice = " Text goes in 'single quotes'." if may_be_word and identifier.quoted else ""
        advice = advice or nearest(name, list(self._columns))
        self.problems.append(f"{self._table} has no column {shown(name)}.{advice}")
        return Term("NULL", None)

    def _text(self, text: str) -> Term:
        return Term(dialects.text_literal(self._source, text), TEXT)

    def _cast(self, term: Term, type: pa.DataType, length: int | None = None) -> Term:
        sql = dialects.cast(self._dialect, term.sql, type)
        return Term(f"SUBSTR({sql}, 1, {length})" if length else sql, type)

    def _calculation(self, operator: str, left: Term, right: Term) -> Term:
        type = terms.calculated(operator, left, right)
        if type == WHOLE and self._dialect != "mysql":  # Narrower ones would overflow. MySQL has only bigints.
            left = self._cast(left, WHOLE)
        result = Term(f"({left.sql} {operator} {right.sql})", type)
        # SQLite reckons in doubles, which would leave digits beyond the scale.
        return self._cast(result, type) if self._dialect == "sqlite" and type and pa.types.is_decimal(type) else result

    def _joined(self, parts: list[Term]) -> Term:
        sql = parts[0].sql
        for part in parts[1:]:
            sql = dialects.spell(self._dialect, "||", sql, self._cast(part, TEXT).sql)
        return Term(sql, TEXT)

    def _case(self, node: exp.Case, depth: int) -> Term:
        words, results = ["CASE", *([self.term(node.this, depth).sql] if node.this else [])], []
        for branch in node.args["ifs"]:
            results.append(self.term(branch.args["true"], depth))
            words += ["WHEN", self.term(branch.this, depth).sql, "THEN", results[-1].sql]
        if otherwise := node.args.get("default"):
            results.append(self.term(otherwise, depth))
            words += ["ELSE", results[-1].sql]
        return Term(f"({' '.join(words)} END)", terms.either(results))

    def _call(self, node: exp.Anonymous, depth: int) -> Term:
        name, given = node.name.upper(), node.expressions
        if name not in FUNCTIONS:
            allowed = ", ".join(sorted(FUNCTIONS))
            raise DefinitionError(f"The function {shown(node.name)} is not allowed here. These are: {allowed}.")
        fewest, most, type = FUNCTIONS[name]
        if not fewest <= len(given) <= most:
            raise DefinitionError(f"{name} cannot take {len(given)} argument{'s' * (len(given) != 1)}.")
        if name == "MAPLOOKUP":
            return self._lookup(*given)
        arguments = [self.term(argument, depth) for argument in given]
        if name == "CONCAT":
            return self._joined(arguments)
        type = type or terms.either(arguments if name == "COALESCE" else arguments[:1])
        if name == "ROUND":  # It may add a digit.
            type, arguments = terms.calculated("+", arguments[0], arguments[0]), [*arguments, Term("0", WHOLE)][:2]
        return Term(dialects.spell(self._dialect, name, *(argument.sql for argument in arguments)), type)

    def _lookup(self, document: exp.Expr, key: exp.Expr) -> Term:
        is_extractor = isinstance(document, exp.Anonymous) and document.name.upper() == "MAPJSONEXTRACTOR"
        is_key = key.is_string and re.fullmatch(r'[^"\\\x00-\x1f]{1,200}', key.name)
        if not (is_extractor and is_key and list(map(type, document.expressions)) == [exp.Column]):
            raise DefinitionError("""Write MAPLOOKUP(MAPJSONEXTRACTOR(column), 'key'), with no " or \\ in the key.""")
        column = self.term(document.expressions[0]).sql
        # Vertica flattens nested objects, and joins their keys with dots.
        paths = dict.fromkeys([(key.name,), tuple(filter(None, key.name.split("."))) or (key.name,)])
        found = [dialects.json_text(self._source, column, path) for path in paths]
        return Term(f"COALESCE({', '.join(found)})" if found[1:] else found[0], TEXT)


def _refusal(node: exp.Expr) -> DefinitionError:
    return DefinitionError(
        f"{shown(node.sql())} is not allowed. Use only this table's columns by their bare names, literals, "
        "operators, casts and the listed functions. Text goes in 'single quotes'."
    )
