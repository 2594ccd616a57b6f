"""When a load runs: `continuous`, or `{every: 5m}`."""

from typing import Self

from pydantic import model_validator

from loadbay.definitions.base import Duration, Record
from loadbay.definitions.problems import suggest


class Schedule(Record):
    continuous: bool = False
    every: Duration | None = None
    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: object) -> object:
        if value == "continuous":
            return {"continuous": True}
        if isinstance(value, str):
            raise ValueError(f"Write continuous, or an interval as {{every: 5m}}.{suggest(value, ['continuous'])}")
        return value

    @model_validator(mode="after")
    def _has_one_rhythm(self) -> Self:
        if self.continuous == (self.every is not None):
            raise ValueError("A schedule is either continuous or has an interval, as in {every: 5m}.")
        if self.every is not None and not self.every:
            raise ValueError("The interval must be longer than zero. To load files as they come, write continuous.")
        return self
