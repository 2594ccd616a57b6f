"""The kinds of load. Each is a package with a `KIND`, imported when first needed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Protocol, runtime_checkable

from loadbay.core.environment import Environment
from loadbay.core.steps import RunOptions, StepContext, StepResult, StepSpec
from loadbay.core.touches import Tables, Touches
from loadbay.loads.verification.verdicts import Verdict

# What each of the project's other loads writes.
Others = Mapping[str, frozenset[Tables]]


class Kind(Protocol):
    """`load` is the kind's own record from `definitions`."""

    def touches(self, load: Any, environment: Environment) -> Touches:
        """Say what the load reads and writes, connecting to nothing."""

    def steps(self, name: str, load: Any, options: RunOptions, environment: Environment) -> list[StepSpec]:
        """Expand a load into its steps."""

    def run(self, spec: StepSpec, context: StepContext) -> StepResult:
        """Do one step. It fails by raising a `LoadbayError`, or with `error` in its result if part of it was done."""

    def explain(self, spec: StepSpec, environment: Environment) -> dict[str, Any]:
        """Say, in values that JSON can hold, what `run` would do now. Changes nothing."""

    def check(self, load: Any, environment: Environment, *, offline: bool) -> list[str]:
        """Return what would make the load fail. Moves nothing, and when `offline` connects to nothing."""


@dataclass(frozen=True)
class Waiting:
    """What a look at a load's source found."""

    # None when there is nothing to do. Otherwise it changes whenever the work does, so a scheduler that
    # has run the load for one fingerprint need not run it for that one again, unless the run failed to finish.
    fingerprint: Hashable | None
    # Seconds after which something that is still settling will be ready.
    look_again: float | None = None


@runtime_checkable
class Watchable(Protocol):
    """A kind that can tell cheaply, without opening its target, whether there is work."""

    def waiting(self, load: Any, environment: Environment) -> Waiting: ...

    def watch(self, load: Any, environment: Environment, wake: Callable[[], None]) -> AbstractContextManager[None]:
        """Call `wake`, from any thread, when work may have come. Events can be missed, so poll as well."""


@runtime_checkable
class RefusesFull(Protocol):
    """A kind that cannot always load everything again."""

    def check_full(self, load: Any, environment: Environment) -> None:
        """Raise a `DefinitionError` if doing so would lose rows. Changes nothing."""


@runtime_checkable
class Verifiable(Protocol):
    """A kind whose targets are copies of tables that it can read again."""

    def verify(
        self, name: str, load: Any, context: StepContext, *, select: Sequence[str], repair: bool
    ) -> list[Verdict]:
        """Give a verdict on each table that matches a pattern in `select`, or on all. One that fails stops no other."""


class Holding(Protocol):
    """What a load keeps on one connection."""

    @property
    def connection(self) -> str: ...

    @property
    def tables(self) -> Sequence[str]:
        """Name the tables whose positions it forgets, and that go with `data`."""

    @property
    def extras(self) -> Sequence[str]:
        """Say in words what goes in any case."""

    def retire(self, context: StepContext, *, data: bool) -> None: ...


@runtime_checkable
class Retirable(Protocol):
    """A kind that keeps something which `drop` may retire."""

    def holdings(self, load: Any, environment: Environment, others: Others) -> Sequence[Holding]:
        """Find it all, and refuse what one of the other loads writes too. Changes nothing."""


@dataclass(frozen=True)
class DatasetState:
    workspace: str
    client_id: str
    dataset: str
    table: str
    is_loaded: bool = False
    # The largest x__timestamp loaded.
    lslts: str | None = None
    custom_upload_state: str | None = None
    # Why the workspace's database could not be asked.
    error: str | None = None


@runtime_checkable
class HasWorkspaces(Protocol):
    """A kind that fills many workspaces. No ids means all of them."""

    def dataset_names(self, load: Any, environment: Environment) -> list[str]: ...

    def workspaces_in(self, spec: StepSpec) -> Sequence[Any]:
        """Return those of a step. Each has an `id`, a `connection` and a `table(dataset)`."""

    def dataset_states(
        self, load: Any, context: StepContext, ids: Sequence[str], page: slice
    ) -> tuple[int, list[DatasetState]]:
        """Return the number of workspaces, and the datasets of those on the page."""

    def holdings_of(self, load: Any, environment: Environment, others: Others, ids: Sequence[str]) -> Sequence[Holding]:
        """Find what these workspaces hold, whether or not they are still listed."""

    def verify_workspaces(
        self, name: str, load: Any, context: StepContext, ids: Sequence[str], *, select: Sequence[str], repair: bool
    ) -> list[Verdict]: ...


@cache
def kind_of(name: str) -> Kind:
    """Return the kind, with the running of its loads' tests added."""
    kind: Kind = import_module("loadbay.loads.assertions").Tested(import_module(f"loadbay.loads.{name}").KIND)
    return kind
