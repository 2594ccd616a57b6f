"""What an execution is to run."""

from collections.abc import Mapping
from dataclasses import dataclass

from loadbay import loads
from loadbay.core.environment import Environment
from loadbay.core.steps import RunOptions, StepSpec
from loadbay.definitions.records import Load

# The plan of `run` without a name. No load can be called this.
EVERY_LOAD = "*"
DEFAULT_THREADS = 4


@dataclass(frozen=True)
class Plan:
    name: str
    loads: Mapping[str, Load]
    environment: Environment
    options: RunOptions = RunOptions()  # noqa: RUF009 (it is frozen)
    threads: int = DEFAULT_THREADS

    def steps_of(self, name: str) -> list[StepSpec]:
        load = self.loads[name]
        return loads.kind_of(load.kind).steps(name, load, self.options, self.environment)
