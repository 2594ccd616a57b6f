"""A load of `kind: distribute`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, field_validator, model_validator

from loadbay.core.environment import REFERENCE
from loadbay.core.names import parse_table_name
from loadbay.core.uris import DataUri, is_url, parse_data_uri
from loadbay.definitions.assertions import Columns, Word
from loadbay.definitions.files import Text
from loadbay.definitions.problems import Keys, Mistake, as_value_error, suggest
from loadbay.definitions.records import Load, Record
from loadbay.definitions.replicate import Lookback

VARIABLE = re.compile(r"\$\{(id|client_id)\}")
MAX_ID = 255


def checked_id(text: str) -> str:
    if not text.strip() or len(text) > MAX_ID or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"An id has 1 to {MAX_ID} characters, not all spaces, and no control character.")
    return text


def _names_datasets(text: str) -> str:
    if is_url(text):
        raise ValueError("It needs tables before the connection, as in stage.out_*@erp or *@duckdb:///${id}.duckdb.")
    with as_value_error():
        table = parse_table_name(REFERENCE.sub("x", parse_data_uri(text).path))
    if table.name.count("*") != 1 or "*" in (table.schema or ""):
        raise ValueError("The table's name needs one \"*\", which stands for the dataset's, and the schema's none.")
    return text


def _has_known_variables(text: str) -> str:
    if any("${" in match[0][2:] for match in REFERENCE.finditer(text)):
        raise ValueError("A workspace's id cannot be a part of ${env:…} or ${file:…}.")
    if unknown := re.search(r"\$\{(\w*)\}", VARIABLE.sub("", REFERENCE.sub("", text))):
        advice = suggest(unknown[1], ("id", "client_id"))
        raise ValueError(f"The variables here are ${{id}} and ${{client_id}}.{advice}")
    return text


Id = Annotated[str, AfterValidator(checked_id)]
Destination = Annotated[Text, AfterValidator(_has_known_variables), AfterValidator(_names_datasets)]


class WorkspaceEntry(Record):
    """Either id stands for the other if that is left out."""

    id: Id | None = None
    client_id: Id | None = None
    # None: as the load says.
    to: Destination | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: object) -> object:
        return {"id": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_named(self) -> Self:
        if self.id is None and self.client_id is None:
            raise ValueError('It needs an "id" or a "client_id".')
        return self


class Workspaces(Record):
    """A list as it is written, or a query on the source that gives `id`, `client_id` or both."""

    entries: list[WorkspaceEntry] = Field(default_factory=list)
    query: Text | None = None

    @model_validator(mode="after")
    def _is_one_sort(self) -> Self:
        if len(self.model_fields_set) != 1 or ("query" in self.model_fields_set and self.query is None):
            raise ValueError("Write a list, as in [acme, globex], or {query: SQL}.")
        return self


def _listed(value: object) -> object:
    value = [value] if isinstance(value, str) else value
    return {"entries": value} if isinstance(value, list) else value


def _as_written(workspaces: Workspaces) -> Any:
    return workspaces.plain() if workspaces.query else workspaces.plain()["entries"]


def _named_fields(value: object) -> object:
    return dict.fromkeys(value) if isinstance(value, list) and all(isinstance(each, str) for each in value) else value


class DatasetSettings(Record):
    """What is left out is as the naming convention says."""

    # Fields. The two are the same to a load: a grain is the key of a table of facts.
    key: Columns | None = None
    grain: Columns | None = None
    # Each field with its column in the stage. None is the column that the convention names so.
    fields: Annotated[dict[Word, Word | None], BeforeValidator(_named_fields), Field(min_length=1)] | None = None
    # Other names for the x__ columns.
    timestamp: Word | None = None
    client_id: Word | None = None
    deleted: Word | None = None
    lookback: Lookback | None = None

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if self.key is not None and self.grain is not None:
            raise Mistake(("grain",), "Give either a key or a grain.")
        return self


class DistributeLoad(Load):
    kind: Literal["distribute"]
    source: Annotated[Text, AfterValidator(_names_datasets)] = Field(alias="from")
    to: Destination | None = None
    workspaces: Annotated[
        Workspaces,
        BeforeValidator(_listed, json_schema_input_type=list[str | WorkspaceEntry] | dict[Literal["query"], str]),
        PlainSerializer(_as_written),
    ]
    # Datasets without a client's column that every workspace may have.
    shared: Columns = Field(default_factory=list)
    datasets: dict[Word, DatasetSettings] = Field(default_factory=dict)
    # How far behind the LSLTS a late row is still found. None: the cursor's default.
    lookback: Lookback | None = None

    @field_validator("source")
    @classmethod
    def _is_one_stage(cls, text: str) -> str:
        if parse_data_uri(text).connection is None:
            raise ValueError("It needs a connection after the tables, as in stage.out_*@erp.")
        if VARIABLE.search(text):
            raise ValueError("All workspaces have the one stage, so only `to` takes ${id} and ${client_id}.")
        return text

    @model_validator(mode="after")
    def _has_targets(self) -> Self:
        entries = self.workspaces.entries
        sharing = 2 if self.workspaces.query else sum(entry.to is None for entry in entries)
        if sharing and self.to is None:
            raise Mistake((), 'The key "to" is missing, as in to: ws_${client_id}.*@warehouse.')
        if sharing > 1 and not VARIABLE.search(self.to or ""):
            raise Mistake(("to",), "It needs ${client_id} or ${id}, or all workspaces would share the same tables.")
        seen: set[str | None] = set()
        for place, entry in enumerate(entries):
            if (id := entry.id or entry.client_id) in seen:
                raise Mistake(("workspaces", place), f'The workspace "{id}" is listed twice.')
            seen.add(id)
        return self

    def destinations(self) -> dict[Keys, str]:
        """Return every `to`, by its keys."""
        found: dict[Keys, str] = {("to",): self.to} if self.to else {}
        entries = enumerate(self.workspaces.entries)
        return found | {("workspaces", place, "to"): entry.to for place, entry in entries if entry.to}

    def uris(self) -> dict[Keys, DataUri]:
        uris = {keys: parse_data_uri(text) for keys, text in {("from",): self.source, **self.destinations()}.items()}
        # A connection whose name depends on the workspace is looked up by the run.
        return {keys: uri for keys, uri in uris.items() if not VARIABLE.search(uri.connection or "")}

    def misplaced_moves(self, urls: Mapping[str, str]) -> list[Mistake]:
        return [
            Mistake(keys, "A named connection is one database. Write a URL with ${id} or ${client_id} here instead.")
            for keys, uri in self.uris().items()
            if VARIABLE.search(urls.get(uri.connection or "", ""))
        ]
