"""`kind: execute`, whose keys are also the arguments of `loadbay execute`."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from loadbay.core.environment import DEFAULT_CONNECTION
from loadbay.core.uris import DataUri, parse_data_uri
from loadbay.definitions.column_types import parse_type
from loadbay.definitions.files import Text, Uri
from loadbay.definitions.problems import Keys, Mistake, as_value_error
from loadbay.definitions.records import Load, Record, as_list

_FOLDER = "execute/${pipeline_start_time}-pipe-${pipeline_logical_name}"
_OLD_MODES = {"count": "load", "loop": "transfer"}
_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"}
MEDIA_TYPES = {
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/jsonl": "jsonl",
    "application/x-ndjson": "jsonl",
    "application/json": "json",
    "application/vnd.apache.parquet": "parquet",
    "text/plain": "text",
}


def _media_type(text: str) -> str:
    if (name := MEDIA_TYPES.get(text, text)) not in MEDIA_TYPES.values():
        raise ValueError(f"It must be one of {', '.join(MEDIA_TYPES)}.")
    return name


def _column_type(text: str) -> str:
    with as_value_error():
        declared = parse_type(text)
    if declared.name == "decimal" and declared.precision is None:
        raise ValueError("Give its digits, as in decimal(12,2).")
    return text


def _argument(value: object) -> object:
    if isinstance(value, str) and "\0" in value:
        raise ValueError("It cannot hold a NUL character.")
    return str(value) if type(value) is int else value


def _variable_name(text: str) -> str:
    if not text or "=" in text or "\0" in text:
        raise ValueError('The name of a variable cannot be empty or hold "=".')
    return text


def _names(value: object) -> object:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


Mode = Literal["load", "transfer"]
Argument = Annotated[str, BeforeValidator(_argument)]
ResultColumn = Literal[
    "runtime_data_uri",
    "exit_code",
    "count",
    "latency",
    "data_uri",
    "error_message",
    "latency_millis",
    "result_data_uri",
    "runtime_executable_path",
    "runtime_connection",
    "start_time",
    "end_time",
    "error_data_uri",
]


class ResultColumnSettings(Record):
    type: Annotated[str, AfterValidator(_column_type)]


class DataDefinition(Record):
    """How a result is stored."""

    columns: dict[str, ResultColumnSettings] = Field(default_factory=dict)
    # Of a table. A file is always replaced.
    mode: Literal["append", "replace"] = "append"
    header: bool = True
    delimiter: Annotated[str, StringConstraints(pattern=r"^[\t -!#-~]$")] | None = None


class ExecuteLoad(Load):
    kind: Literal["execute"]
    run: Annotated[list[Uri], BeforeValidator(as_list)] = Field(default_factory=list)
    sql: Text | None = None
    # Where `sql` and `for_each` run.
    connection: Text = DEFAULT_CONNECTION
    shell: bool = False
    # A list of words, or with `shell` one line for the shell.
    command: list[Argument] = Field(default_factory=list)
    cwd: Text | None = None
    env: dict[Annotated[str, AfterValidator(_variable_name)], Argument] = Field(default_factory=dict)
    # A query. Each runtime is run once for each of its rows.
    for_each: Text | None = None

    execution_mode: Annotated[Mode | None, BeforeValidator(lambda mode: _OLD_MODES.get(str(mode), mode))] = None
    error_data_uri: Uri = _FOLDER + "/${input_logical_name}-err.log@tmp"
    fail_on_error: bool = True
    output_type: Literal["inputs", "results", "targets"] = "results"
    output_result_columns: Annotated[list[ResultColumn], BeforeValidator(_names)] = Field(default_factory=list)
    processing_type: Literal["batch", "stream"] = "batch"
    runtime_result_persistence: bool | None = None
    stop_early: bool = True
    strict_input: bool = True
    strict_execution: bool = False
    target_data_uri: Uri = _FOLDER + "/${input_logical_name}.log@tmp"
    target_data_def: DataDefinition = Field(default_factory=DataDefinition)
    target_media_type: Annotated[str, AfterValidator(_media_type)] | None = None

    @field_validator("command", mode="before")
    @classmethod
    def _as_words(cls, line: object, info: ValidationInfo) -> object:
        if not isinstance(line, str) or info.data.get("shell"):
            return as_list(line)
        try:
            words = shlex.split(line)
        except ValueError:
            raise ValueError("A quote in it is never closed.") from None
        if found := sorted(_OPERATORS.intersection(words)):
            raise ValueError(f'"{found[0]}" needs a shell. Add shell: true, or write a list of words.')
        return words

    @model_validator(mode="after")
    def _runs_one_thing(self) -> Self:
        if sum(map(bool, (self.run, self.sql, self.command))) != 1:
            raise ValueError("Give exactly one of run, sql and command.")
        if self.shell and len(self.command) != 1:
            raise Mistake(("shell",), "It needs a command that is one text.")
        if self.sql and (self.cwd or self.env):
            raise Mistake(("cwd" if self.cwd else "env",), "It is only for commands.")
        if "connection" in self.model_fields_set and not (self.sql or self.for_each):
            raise Mistake(("connection",), "It is only for sql and for_each. A runtime names its own: (file)@name.")
        return self

    def uris(self) -> dict[Keys, DataUri]:
        found: dict[Keys, DataUri] = {("run", place): parse_data_uri(uri) for place, uri in enumerate(self.run)}
        for key in self.model_fields_set & {"target_data_uri", "error_data_uri"}:
            found[key,] = parse_data_uri(getattr(self, key))
        return found | {("connection",): DataUri("", self.connection)}

    @property
    def stores_results(self) -> bool:
        """`sql` and `command` have the step's log, so they leave files only when asked."""
        if self.runtime_result_persistence is not None:
            return self.runtime_result_persistence
        return bool(self.run) or "target_data_uri" in self.model_fields_set

    @property
    def stores_errors(self) -> bool:
        return bool(self.run) or "error_data_uri" in self.model_fields_set
