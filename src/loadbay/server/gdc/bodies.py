"""Reads what GoodData's scripts send, in which booleans and numbers may be text and text may have raw line breaks."""

import json
from typing import Annotated, Any

from fastapi import Depends, Request

from loadbay.core.errors import DefinitionError
from loadbay.definitions.problems import suggest

MAX_PARAMS, MAX_NAME = 1000, 255


async def _received(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_received)]


def unwrapped(body: bytes, name: str) -> dict[str, Any]:
    """Every body is an object under one name, as in {"execution": {}}."""
    try:
        whole = json.loads(body, strict=False, object_pairs_hook=_object)
        # An escape may spell half a character, which nothing could store.
        json.dumps(whole, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise DefinitionError(f"The body is not valid JSON at {place}: {error.msg}.") from None
    except UnicodeError:
        raise DefinitionError("The body is not text in UTF-8.") from None
    except (RecursionError, ValueError):
        raise DefinitionError("The body is nested too deeply, or has a number that is too long.") from None
    if not isinstance(whole, dict) or whole.keys() != {name} or not isinstance(whole[name], dict):
        raise DefinitionError(f'The body must be an object of the form {{"{name}": {{…}}}}.')
    inner: dict[str, Any] = whole[name]
    return inner


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise DefinitionError(f'The body has the key "{key[:80]}" twice in one object.')
        found[key] = value
    return found


def refuse_others(given: dict[str, Any], known: tuple[str, ...], place: str) -> None:
    for key in given:
        if key not in known:
            advice = suggest(key[:80], known) or f" There are: {', '.join(known)}."
            raise DefinitionError(f'{place}: There is no key "{key[:80]}".{advice}')


def text(given: dict[str, Any], key: str) -> str | None:
    """None if it is missing, null or empty."""
    value = given.get(key)
    if value is not None and not isinstance(value, str):
        raise DefinitionError(f"{key}: It must be text. Put it in quotes.")
    return value or None


def parameters(given: dict[str, Any], key: str) -> dict[str, str | None]:
    """Each value becomes the text that JSON writes for it, except null."""
    found = {} if given.get(key) is None else given[key]
    if not isinstance(found, dict) or len(found) > MAX_PARAMS:
        raise DefinitionError(f"{key}: It must be an object of up to {MAX_PARAMS:,} names with their values.")
    if not all(0 < len(name) <= MAX_NAME for name in found):
        raise DefinitionError(f"{key}: A name has 1 to {MAX_NAME} characters.")
    return {
        name: value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in found.items()
    }


def present(given: dict[str, Any], key: str) -> dict[str, str]:
    return {name: value for name, value in parameters(given, key).items() if value is not None}
