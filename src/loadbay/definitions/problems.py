"""Says what is wrong with a definition in the words of the person who wrote it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from loadbay.core.errors import DefinitionError
from loadbay.core.secrets import redact

Keys = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

_WORDING = {
    "string_type": "It must be text. Put it in quotes.",
    "int_type": "It must be a whole number.",
    "int_parsing": "It must be a whole number.",
    "bool_type": "It must be true or false.",
    "bool_parsing": "It must be true or false.",
    "list_type": "It must be a list, as in [a, b].",
    "dict_type": "It must be a mapping of keys to values.",
    "model_type": "It must be a mapping of keys to values.",
}


class Mistake(ValueError):
    """One thing that is wrong, with the keys that lead to it. A validator's keys start at its record."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys
        self.message = message

    def __str__(self) -> str:
        return redact(f"{'.'.join(map(str, self.keys))}: {self.message}" if self.keys else self.message)


class Mistakes(ValueError):
    """Several at once, from a validator that has checked a whole record."""

    def __init__(self, found: list[Mistake]) -> None:
        super().__init__("\n".join(map(str, found)))
        self.found = found


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return a sentence, after a space, that names the nearest valid word, or nothing if none is near."""
    nearest = get_close_matches(word[:100].lower(), list(valid), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""


@contextmanager
def as_value_error() -> Iterator[None]:
    """Let a validator call a parser: pydantic collects only ValueErrors."""
    try:
        yield
    except DefinitionError as error:
        raise ValueError(str(error)) from None


def validate(model: type[Model], plain: object) -> Model:
    """Make a record, or raise a DefinitionError that lists what is wrong."""
    try:
        return model.model_validate(plain)
    except ValidationError as error:
        raise DefinitionError("\n".join(map(str, mistakes_in(error, model)))) from None


def mistakes_in(error: ValidationError, model: type[BaseModel]) -> list[Mistake]:
    found = []
    for details in error.errors(include_url=False):
        if isinstance(cause := details.get("ctx", {}).get("error"), Mistakes):
            found += [Mistake(details["loc"] + each.keys, each.message) for each in cause.found]
        else:
            found.append(_mistake(details, model))
    return found


def _mistake(details: Mapping[str, Any], model: type[BaseModel]) -> Mistake:
    """Never repeats a value of its own accord, since any value may be a password in the wrong place."""
    keys: Keys = tuple(key for key in details["loc"] if key != "[key]")
    match details["type"]:
        case "value_error":
            cause = details["ctx"]["error"]
            return (
                Mistake(keys + cause.keys, cause.message) if isinstance(cause, Mistake) else Mistake(keys, str(cause))
            )
        case "missing":
            return Mistake(keys[:-1], f'The key "{keys[-1]}" is missing.')
        case "extra_forbidden" if details["input"] is None and keys[0] == "connections":
            # The key may be the rest of a password.
            return Mistake(keys[:-1], "A key has no value. Inside {…}, put a value that has a comma in quotes.")
        case "extra_forbidden":
            valid = list(_fields(_type_at(model, keys[:-1])))
            advice = suggest(str(keys[-1]), valid) or f" The keys here are {', '.join(valid)}."
            return Mistake(keys, f"There is no such key.{advice}")
        case "literal_error":
            expected = details["ctx"]["expected"]
            advice = suggest(str(details["input"]), expected.split("'")[1::2])
            return Mistake(keys, f"It must be {expected}.{advice}".replace("'", '"'))
        case "string_type" if details["input"] is None:
            return Mistake(keys, "It has no value. If you mean the word null or an empty text, put it in quotes.")
    return Mistake(keys, _WORDING.get(details["type"]) or details["msg"].replace("Input should", "It must") + ".")


def _type_at(annotation: Any, keys: Keys) -> Any:
    for key in keys:
        if isinstance(key, int):  # A list's records are found through the list.
            continue
        is_mapping = get_origin(annotation) is dict
        annotation = get_args(annotation)[1] if is_mapping else _fields(annotation).get(str(key))
    return annotation


def _fields(annotation: Any) -> dict[str, Any]:
    """Return the types, by key, of the records that an annotation allows."""
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
    return {key: value for member in get_args(annotation) for key, value in _fields(member).items()}
