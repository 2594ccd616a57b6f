"""What an execution is to run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase

from loadbay import loads
from loadbay.control.graph import Edges, narrowed
from loadbay.control.lineage import Lineage
from loadbay.control.reloads import Reloading
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import RunOptions, StepSpec
from loadbay.core.touches import patterns_meet
from loadbay.definitions.records import Load
from loadbay.definitions.schedules import Schedule

# The plan of `run` without a name. No load can be called this.
EVERY_LOAD = "*"
DEFAULT_THREADS = 4


@dataclass(frozen=True)
class Expansion:
    """The steps of one load that are to run, in dependency order."""

    steps: Mapping[str, StepSpec]
    edges: Edges
    next_reload: datetime | None = None


@dataclass(frozen=True)
class Plan:
    name: str
    loads: Mapping[str, Load]
    environment: Environment
    options: RunOptions = RunOptions()  # noqa: RUF009 (it is frozen)
    threads: int = DEFAULT_THREADS
    schedule: Schedule | None = None
    # The project's loads, through which those of the plan may wait for each other.
    project: Mapping[str, Load] = field(default_factory=dict)
    # Globs. With any, only the steps run whose own name or whose load's name matches.
    select: tuple[str, ...] = ()
    # The steps that succeeded in the executions that this one resumes.
    done: frozenset[str] = frozenset()
    # The steps that were cut off in those, and that only a person may start again.
    withheld: frozenset[str] = frozenset()
    # None if every step that reloads is to run.
    reloading: Reloading | None = None
    # Parameters whose values are encrypted until the run begins.
    hidden: Mapping[str, str] = field(default_factory=dict)

    def edges(self) -> Edges:
        """Read anew for each execution, since a model's file can change while the project file does not."""
        lineage = Lineage({**self.project, **self.loads}, self.environment)
        chosen = {name: None for name in self.loads if self._may_select(name)}
        if not chosen:
            raise DefinitionError(self.nothing_selected)
        if conflict := next(filter(None, map(lineage.conflicts().get, chosen)), None):
            raise DefinitionError(conflict)
        return narrowed(lineage.edges(), chosen)

    def expand(self, name: str, reloaded: Mapping[str, datetime] | None = None) -> Expansion:
        """`reloaded` says when the load's steps last reloaded."""
        load = self.loads[name]
        steps: dict[str, StepSpec] = {}
        for spec in loads.kind_of(load.kind).steps(name, load, self.options, self.environment):
            if spec.name in steps or (spec.name != name and spec.name in self.loads):
                raise DefinitionError(f'Two steps would be named "{spec.name}". Rename one of them.')
            steps[spec.name] = spec
        next_reload = None
        if self.reloading and reloaded is not None:
            next_reload = self.reloading.upcoming([step for step in steps if steps[step].is_reload], reloaded)
            steps = self.reloading.thinned(steps, reloaded)
        edges = {step: dict.fromkeys(filter(steps.__contains__, spec.after), False) for step, spec in steps.items()}
        chosen = {step: None for step in steps if step not in self.done and self.selects(name, step)}
        if len(steps) > 1:
            edges = narrowed(edges, chosen)
        return Expansion({step: steps[step] for step in edges if step in chosen}, edges if chosen else {}, next_reload)

    def selects(self, *names: str) -> bool:
        return not self.select or any(fnmatchcase(name, glob) for glob in self.select for name in names)

    @property
    def nothing_selected(self) -> str:
        return f"No step matches {' or '.join(self.select)}. `loadbay run --dry-run` lists the steps."

    def _may_select(self, load: str) -> bool:
        """Steps are named LOAD or LOAD.PART, so most loads can be left out without expanding them."""
        widened = (re.sub(r"\?|\[.*\]", "*", glob) for glob in self.select)
        return self.selects(load) or any(patterns_meet(glob, f"{load}.*") for glob in widened)
