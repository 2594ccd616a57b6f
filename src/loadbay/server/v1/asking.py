"""What a request may say, and its limits."""

import json
from typing import Annotated, Any

from fastapi import Header, Path, Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SkipValidation, StringConstraints, WithJsonSchema

from loadbay.definitions.plans import Filter, Override
from loadbay.definitions.schedules import Schedule
from loadbay.operations.pages import MAX_LIMIT

MAX_PARAMS, MAX_VALUE, MAX_TEXT, MAX_NAMES = 200, 500_000, 1000, 10_000
_LARGEST = 2**63 - 1
_AFTER = "The `next` of the page before."

Name = Annotated[str, Path(max_length=200)]
Id = Annotated[int, Path(ge=1, le=_LARGEST)]
Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]
AfterName = Annotated[str | None, Query(max_length=MAX_TEXT, description=_AFTER)]
AfterNumber = Annotated[int | None, Query(ge=0, le=_LARGEST, description=_AFTER)]
Choice = Annotated[str | None, Query(max_length=MAX_TEXT)]
Key = Annotated[
    str | None,
    Header(min_length=1, max_length=200, description="A request that is sent again with it queues nothing new."),
]

Text = Annotated[str, StringConstraints(max_length=MAX_TEXT)]
Value = Annotated[str, StringConstraints(max_length=MAX_VALUE)]
ParamName = Annotated[str, StringConstraints(min_length=1, max_length=200)]


def _as_text(params: dict[str, Any]) -> dict[str, str]:
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in params.items()}


Params = Annotated[
    dict[ParamName, Value | bool | int | float | list[Any]], Field(max_length=MAX_PARAMS), AfterValidator(_as_text)
]
# The operations check definitions, and say what is wrong as they do for the project file.
WrittenSchedule = Annotated[Any, WithJsonSchema(Schedule.model_json_schema())]


class Asking(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RunRequest(Asking):
    params: Params = Field(default_factory=dict)
    hidden_params: dict[ParamName, Value] = Field(default_factory=dict, max_length=MAX_PARAMS)
    full: bool = False
    start: Text | None = Field(None, alias="from")
    end: Text | None = Field(None, alias="to")
    select: list[Text] = Field(default_factory=list, max_length=MAX_NAMES, description="Globs of steps.")
    workspaces: list[Text] = Field(default_factory=list, max_length=MAX_NAMES)
    effective_time: Text | None = None
    description: Text | None = None
    reference: Text | None = None
    retry: bool = Field(False, description="Whether the `retry` of the plan's schedule applies to this run.")


class PlanRequest(Asking):
    loads: SkipValidation[list[str | Filter]]
    exclude: SkipValidation[list[str | Filter]] = Field(default_factory=list)
    overrides: SkipValidation[dict[str, Override]] = Field(default_factory=dict)
    threads: int | None = None
    params: Params = Field(default_factory=dict)
    hidden_params: dict[ParamName, Value | None] = Field(
        default_factory=dict, max_length=MAX_PARAMS, description="A null keeps the stored value."
    )
    schedule: WrittenSchedule | None = None

    def written(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set - {"hidden_params"}}


class PreviewRequest(Asking):
    schedule: WrittenSchedule
    after: Text | None = None
    count: int = Field(5, ge=1, le=MAX_LIMIT)
