"""A load of `kind: storage`."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field, field_validator, model_validator

from loadbay.core.environment import REFERENCE
from loadbay.core.names import parse_table_name
from loadbay.core.uris import DataUri, is_url, parse_data_uri
from loadbay.definitions.assertions import Columns
from loadbay.definitions.files import Text
from loadbay.definitions.plans import no_such_load
from loadbay.definitions.problems import Keys, Mistake, as_value_error
from loadbay.definitions.records import Load, Record

LANDING_KINDS = ("replicate", "files", "transform")


class Landing(Record):
    load: Text

    @model_validator(mode="before")
    @classmethod
    def _is_mapping(cls, value: object) -> object:
        if isinstance(value, str):
            raise ValueError("Name the load that lands the tables, as in {load: erp_copy}.")
        return value


class StoredSettings(Record):
    """What is left out is as the load says, and the key as the landing load does."""

    key: Columns | None = None
    history: bool | None = None

    @field_validator("key")
    @classmethod
    def _is_distinct(cls, key: list[str] | None) -> list[str] | None:
        if key and len({name.lower() for name in key}) < len(key):
            raise ValueError("It names a column twice.")
        return key


class StorageLoad(Load):
    kind: Literal["storage"]
    source: Landing = Field(alias="from")
    # A "*" takes each landed table's name.
    to: Text
    history: bool = False
    # By the landed table's name, or a pattern.
    tables: dict[str, StoredSettings] = Field(default_factory=dict)

    @field_validator("to")
    @classmethod
    def _names_tables(cls, text: str) -> str:
        if is_url(text):
            raise ValueError("It needs tables before the connection, as in store.*@warehouse.")
        with as_value_error():
            parse_table_name(REFERENCE.sub("x", parse_data_uri(text).path))
        return text

    @field_validator("tables")
    @classmethod
    def _are_patterns(cls, tables: dict[str, StoredSettings]) -> dict[str, StoredSettings]:
        with as_value_error():
            for pattern in tables:
                parse_table_name(pattern)
        return tables

    def uris(self) -> dict[Keys, DataUri]:
        return {("to",): parse_data_uri(self.to)}

    def landing_mistakes(self, loads: Mapping[str, Load]) -> Iterator[Mistake]:
        if (landing := loads.get(self.source.load)) is None:
            yield Mistake(("from", "load"), no_such_load(self.source.load, loads))
        elif landing.kind not in LANDING_KINDS:
            kinds = " or ".join(LANDING_KINDS)
            yield Mistake(("from", "load"), f"That load is of kind {landing.kind}. Storage reads one of {kinds}.")
