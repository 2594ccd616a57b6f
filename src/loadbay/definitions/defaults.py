"""`defaults`: the keys that every load of a kind has unless it gives its own. All of it works on plain YAML values."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from loadbay.definitions.problems import Keys, Mistake, mistakes_in, suggest
from loadbay.definitions.records import Load

# These merge key by key. Any other key of a load replaces its default whole.
_MERGED = ("format", "columns")


def with_defaults(document: Any) -> Any:
    """Return the document with each load's defaults written into it. What is malformed is left to validation."""
    if not _at(document, ("defaults",)) or not isinstance(document.get("loads"), dict):
        return document
    return document | {"loads": {name: _filled(load, document) for name, load in document["loads"].items()}}


def own_mistakes(document: Any, kinds: Mapping[str, type[Load]]) -> Iterator[Mistake]:
    """Find what is wrong with the defaults, whichever loads use them."""
    sections = _at(document, ("defaults",))
    for kind, given in sections.items() if isinstance(sections, dict) else ():
        if kind not in kinds:
            advice = suggest(kind, kinds) or f" Put the keys under one of: {', '.join(kinds)}."
            yield Mistake(("defaults", kind), f"There is no such kind of load.{advice}")
        elif isinstance(given, dict):
            if "kind" in given:
                yield Mistake(("defaults", kind, "kind"), "Each load names its own kind. Remove it here.")
            # Without its kind the record is incomplete, so the rules between keys wait for a real load.
            try:
                kinds[kind].model_validate({key: value for key, value in given.items() if key != "kind"})
            except ValidationError as error:
                found = mistakes_in(error, kinds[kind])
                yield from (Mistake(("defaults", kind, *each.keys), each.message) for each in found if each.keys)


def traced(mistakes: list[Mistake], document: Any) -> list[Mistake]:
    """Point each mistake in an inherited value at the defaults, once for all the loads that have it."""
    found: dict[tuple[Keys, str], Mistake] = {}
    for mistake in mistakes:
        keys = _origin(mistake.keys, document)
        shown = mistake.message if keys == mistake.keys else f'{mistake.message} The load "{mistake.keys[1]}" uses it.'
        found.setdefault((keys, mistake.message), Mistake(keys, shown))
    return list(found.values())


def _filled(load: Any, document: Any) -> Any:
    defaults = _at(document, ("defaults", str(_at(load, ("kind",)))))
    if not isinstance(load, dict) or not isinstance(defaults, dict):
        return load
    both = [key for key in _MERGED if isinstance(defaults.get(key), dict) and isinstance(load.get(key), dict)]
    return defaults | load | {key: defaults[key] | load[key] for key in both}


def _origin(keys: Keys, document: Any) -> Keys:
    if len(keys) < 3 or keys[0] != "loads":
        return keys
    load, inner = _at(document, keys[:2]), keys[2:4] if keys[2] in _MERGED else keys[2:3]
    start = ("defaults", str(_at(load, ("kind",))))
    is_inherited = _has(_at(document, start), inner) and not _has(load, inner)
    return (*start, *keys[2:]) if is_inherited else keys


def _has(value: Any, keys: Keys) -> bool:
    parent = _at(value, keys[:-1])
    return isinstance(parent, dict) and keys[-1] in parent


def _at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
