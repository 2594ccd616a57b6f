"""YAML to dicts, lists and text, within limits.

Scalars stay text: the records know which are numbers, so `no`, `007` and `1.10` are never guessed at. The tree
is built from libyaml's events because its own composer overflows the stack on deep nesting, and is slower.
"""

import json
import re
from typing import Any

import yaml

from loadbay.core.secrets import is_secret_name
from loadbay.definitions.problems import Keys

MAX_DEPTH = 50
MAX_VALUES = 2_000_000

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class YamlProblem(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class YamlTree:
    """`value` is the document. `lines` has the line of every key and item, if asked for."""

    def __init__(self, text: str, *, with_lines: bool = False) -> None:
        self.lines: dict[Keys, int] = {}
        self.duplicates: list[tuple[int, Keys]] = []
        self._with_lines = with_lines
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        try:
            self._next = _Parser(text).get_event
            self.value = self._document()
        except yaml.MarkedYAMLError as error:
            raise _syntax_problem(error, text) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
            raise YamlProblem(
                line, "There is a control character here. Write it as an escape in double quotes."
            ) from None

    def line_of(self, keys: Keys) -> int:
        """Return the line of the deepest of these keys that is written out."""
        return next((self.lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self.lines), 1)

    def _document(self) -> Any:
        self._next()
        if type(self._next()) is yaml.StreamEndEvent:
            return None
        value = self._value(self._next(), ())
        self._next()
        if type(event := self._next()) is not yaml.StreamEndEvent:
            raise _problem(event, "A second document starts here. Keep everything in one.")
        return value

    def _value(self, event: Any, keys: Keys) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag is not None and not (kind is yaml.ScalarEvent and event.tag == "tag:yaml.org,2002:str"):
            raise _problem(event, 'Tags are not supported. Put a value that starts with "!" in quotes.')
        if len(keys) > MAX_DEPTH:
            raise _problem(event, f"This is nested more than {MAX_DEPTH} deep.")
        before = self._values
        self._values += 1
        if kind is yaml.ScalarEvent:
            # In a list `null` is a word, as in `null_values: [null]`.
            is_null = event.value in ("", "null") and event.implicit[0] and not (keys and type(keys[-1]) is int)
            value = None if is_null else event.value
            if value and event.implicit[0] and keys[:1] == ("connections",) and keys[2:3] == ("config",):
                value = value if is_secret_name(str(keys[-1])) else _as_in_json(value)
        else:
            value = self._mapping(keys) if kind is yaml.MappingStartEvent else self._sequence(keys)
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _problem(event, 'No anchor has this name. Put a value that starts with "*" in quotes.')
        value, size = self._anchors[event.anchor]
        self._values += size
        if self._values > MAX_VALUES:
            raise _problem(event, f"The aliases expand to more than {MAX_VALUES:,} values.")
        return value

    def _sequence(self, keys: Keys) -> list[Any]:
        items: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if self._with_lines:
                self.lines[*keys, len(items)] = _line(event)
            items.append(self._value(event, (*keys, len(items))))
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _problem(event, "A key must be plain text.")
            place = (*keys, event.value)
            if event.value in entries:
                self.duplicates.append((_line(event), place))
            if self._with_lines:
                self.lines[place] = _line(event)
            entries[event.value] = self._value(self._next(), place)
        return _merged(entries) if "<<" in entries else entries


def _as_in_json(text: str) -> Any:
    """No record knows the types of a tap's settings. What is unquoted has its type if JSON spells it just so."""
    is_typed = re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?", text)
    return value if is_typed and json.dumps(value := json.loads(text)) == text else text


def _merged(entries: dict[str, Any]) -> dict[str, Any]:
    """Apply YAML's merge key. One that names no mappings is left to be reported as an unknown key."""
    bases = entries["<<"] if isinstance(entries["<<"], list) else [entries["<<"]]
    if not all(isinstance(base, dict) for base in bases):
        return entries
    del entries["<<"]
    return {key: value for part in (*reversed(bases), entries) for key, value in part.items()}


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _problem(event: Any, message: str) -> YamlProblem:
    return YamlProblem(_line(event), message)


def _syntax_problem(error: yaml.MarkedYAMLError, text: str) -> YamlProblem:
    """The line itself is not quoted, since it may hold a password."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    message = f"This is not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 != line:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    written = "".join(text.split("\n")[line - 1 : line])
    if "${" in written:
        advice = ' Inside {…} or […], put a value that has ${…} in quotes: "${env:NAME}".'
    elif "alias" in (error.context or ""):
        advice = ' Put a value that starts with "*" in quotes.'
    else:
        advice = " Indent with spaces, not tabs." if written.lstrip(" ").startswith("\t") else ""
    return YamlProblem(line, f"{message}.{advice}")
