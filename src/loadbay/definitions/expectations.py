"""By when a load must have delivered: `{cron: …}` or `{within: 15m}`."""

from typing import Self

from pydantic import model_validator

from loadbay.definitions.base import Duration, Record
from loadbay.definitions.problems import Mistake
from loadbay.definitions.schedules import Cron, Zone


class Expectation(Record):
    cron: Cron | None = None
    timezone: Zone = "UTC"
    within: Duration | None = None

    @model_validator(mode="after")
    def _has_one_deadline(self) -> Self:
        if (self.cron is None) == (self.within is None):
            raise ValueError('Give either deadlines, as in {cron: "0 7 * * 1-5"}, or a longest gap: {within: 15m}.')
        if self.within is not None and not self.within:
            raise Mistake(("within",), "It must be more than 0.")
        if self.within and self.timezone != "UTC":
            raise Mistake(("timezone",), "It is only for cron.")
        return self
