"""What all definitions share: the frozen record, durations, and the base of every kind of load."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from loadbay.core.uris import DataUri
from loadbay.definitions.assertions import Assertion
from loadbay.definitions.base import Duration, Record
from loadbay.definitions.expectations import Expectation
from loadbay.definitions.problems import Keys, Mistake
from loadbay.definitions.schedules import Schedule

__all__ = ["Duration", "Load", "Record"]

OnError = Literal["continue", "abort"]
Priority = Annotated[int, Field(gt=-(2**31), lt=2**31)]


def as_list(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


class Need(Record):
    load: str
    # Run after it even if it failed.
    always: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"load": value} if isinstance(value, str) else value


class Load(Record):
    kind: str
    schedule: Schedule | None = None
    expect: Expectation | None = None
    needs: Annotated[list[Need], BeforeValidator(as_list)] = Field(default_factory=list)
    labels: dict[str, str] = Field(default_factory=dict)
    # Among the loads that are ready, the highest goes first.
    priority: Priority = 0
    on_error: OnError = "continue"
    # Of each of its steps.
    timeout: Duration | None = None
    tests: Annotated[list[Assertion], BeforeValidator(as_list)] = Field(default_factory=list)

    @field_validator("timeout")
    @classmethod
    def _leaves_time(cls, timeout: timedelta | None) -> timedelta | None:
        if timeout is not None and not timeout:
            raise ValueError("It must be more than 0. For no limit, leave it out.")
        return timeout

    @model_validator(mode="after")
    def _has_the_log_it_speaks_of(self) -> Self:
        if self.expect and self.expect.is_of_log and not self.follows_log:
            raise Mistake(("expect",), "lag and retained are for method: cdc. For this load, write {within: 15m}.")
        if self.schedule and self.schedule.reload_every and not self.follows_log:
            raise Mistake(("schedule", "reload_every"), "It is for the tables of a load with method: cdc.")
        return self

    @property
    def shares_tables(self) -> bool:
        """Whether other loads that say the same may write its tables too."""
        return False

    @property
    def follows_log(self) -> bool:
        """Whether it takes changes from its source's log, so that it has a lag and can be continuous."""
        return False

    def uris(self) -> dict[Keys, DataUri]:
        """Return the data URIs that it names, by their keys, so that their connections can be checked."""
        return {}

    def misplaced_moves(self, urls: Mapping[str, str]) -> list[Mistake]:
        """Find what is wrong with it once the URLs of its named connections are known."""
        return []
