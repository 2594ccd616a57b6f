"""A plan: which loads run together, and how."""

import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from loadbay.definitions.base import Record
from loadbay.definitions.problems import Keys, Mistake, suggest
from loadbay.definitions.records import Load, OnError, Priority, as_list
from loadbay.definitions.schedules import Schedule

MAX_THREADS = 256


class Filter(Record):
    """The loads that meet all of its keys."""

    name: str = "*"
    kind: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value

    @property
    def is_glob(self) -> bool:
        return any(mark in self.name for mark in "*?[")

    def among(self, loads: Mapping[str, Load]) -> list[str]:
        names = [name for name in loads if fnmatchcase(name, self.name)] if self.is_glob else [self.name]
        return [
            name
            for name in names
            if (load := loads.get(name))
            and self.kind in (None, load.kind)
            and self.labels.items() <= load.labels.items()
        ]


class Override(Record):
    priority: Priority | None = None
    on_error: OnError | None = None


def _datasets_as_text(params: object) -> object:
    """YAML can write as a list what a request has to pack into a string."""
    if isinstance(params, dict) and isinstance(listed := params.get("GDC_DATALOAD_DATASETS"), list):
        return params | {"GDC_DATALOAD_DATASETS": json.dumps(listed, ensure_ascii=False)}
    return params


Filters = Annotated[list[Filter], BeforeValidator(as_list)]
Params = Annotated[dict[str, str], BeforeValidator(_datasets_as_text, dict[str, str | list[Any]])]


class PlanDefinition(Record):
    loads: Filters
    exclude: Filters = Field(default_factory=list)
    # By a load's name or a glob. A later one wins.
    overrides: dict[str, Override] = Field(default_factory=dict)
    threads: Annotated[int, Field(ge=1, le=MAX_THREADS)] | None = None
    params: Params = Field(default_factory=dict)
    schedule: Schedule | None = None

    @model_validator(mode="after")
    def _runs_by_the_clock(self) -> Self:
        if self.schedule and self.schedule.continuous:
            raise Mistake(("schedule",), "Only a load can be continuous. Give the plan an interval: {every: 5m}.")
        return self

    def choose(self, loads: Mapping[str, Load]) -> dict[str, Load]:
        """Return its loads, with its overrides written into them."""
        chosen = {name: loads[name] for added in self.loads for name in added.among(loads)}
        for name in {name for removed in self.exclude for name in removed.among(chosen)}:
            del chosen[name]
        for pattern, override in self.overrides.items():
            for name in Filter(name=pattern).among(chosen):
                chosen[name] = chosen[name].model_copy(update=override.model_dump(exclude_none=True))
        return chosen

    def mistakes(self, loads: Mapping[str, Load]) -> Iterator[Mistake]:
        """A filter that matches nothing is most likely misspelt, and would leave out or let in a load unnoticed."""
        filters: dict[Keys, Filter] = {("loads", place): each for place, each in enumerate(self.loads)}
        filters |= {("exclude", place): each for place, each in enumerate(self.exclude)}
        filters |= {("overrides", name): Filter(name=name) for name in self.overrides}
        unmatched = {keys: each for keys, each in filters.items() if not each.among(loads)}
        for keys, each in unmatched.items():
            is_unknown = not each.is_glob and each.name not in loads
            yield Mistake(keys, no_such_load(each.name, loads) if is_unknown else "It matches no load.")
        if not unmatched and not self.choose(loads):
            yield Mistake(("loads",), "The plan is left with no load.")


def no_such_load(name: str, loads: Mapping[str, Load]) -> str:
    return f'There is no load named "{name}".{suggest(name, loads)}'
