"""Where alerts go, and which."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from loadbay.core.environment import REFERENCE
from loadbay.definitions.base import Record
from loadbay.definitions.records import as_list

When = Literal["error", "late", "rejects", "schema_change", "recovered"]


class Destination(Record):
    # An Apprise URL. All of it is a secret.
    to: str = Field(repr=False)
    when: Annotated[list[When], BeforeValidator(as_list)] = Field(default=list(get_args(When)), min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, value: object) -> object:
        return {"to": value} if isinstance(value, str) else value

    @field_validator("to")
    @classmethod
    def _is_url(cls, to: str) -> str:
        if "://" not in to and not REFERENCE.search(to):
            raise ValueError("Write an Apprise URL, such as mailtos://… or slack://…, or ${env:NAME}.")
        return to
