"""All that a project file defines."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, ValidationError, model_validator

from loadbay.core.environment import BUILT_IN, REFERENCE, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.uris import is_url
from loadbay.definitions.alerts import Destination
from loadbay.definitions.distribute import DistributeLoad
from loadbay.definitions.execute import ExecuteLoad
from loadbay.definitions.files import FilesLoad, Text
from loadbay.definitions.mart import MartLoad
from loadbay.definitions.plans import PlanDefinition, no_such_load
from loadbay.definitions.problems import Mistake, Mistakes, mistakes_in, suggest
from loadbay.definitions.records import Duration, Load, Record
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.definitions.schedules import input_mistakes
from loadbay.definitions.storage import StorageLoad
from loadbay.definitions.transform import TransformLoad

# A record's validator is built when it is first used, so a kind costs only the projects that have it.
KINDS: dict[str, type[Load]] = {
    "files": FilesLoad,
    "replicate": ReplicateLoad,
    "distribute": DistributeLoad,
    "execute": ExecuteLoad,
    "transform": TransformLoad,
    "storage": StorageLoad,
    "mart": MartLoad,
}

MAX_EXECUTIONS = 1024

_SECTIONS = ("alerts", "connections", "loads", "plans")
_NAME = re.compile(r"\w[\w.-]{0,199}")
_SYSTEM_KEYS = {
    "sftp": ("timeout", "password", "private_key", "passphrase", "host_key", "known_hosts"),
    "s3": ("timeout", "endpoint", "region", "access_key_id", "secret_access_key", "session_token"),
    "hdfs": ("timeout", "config_dir"),
    "odata+https": ("timeout", "user", "password", "token"),
    "odata+http": ("timeout", "user", "password", "token", "allow_http"),
    "singer": ("timeout", "config", "metadata", "env"),
}
_NEEDS = {
    "passphrase": "private_key",
    "access_key_id": "secret_access_key",
    "secret_access_key": "access_key_id",
    "session_token": "access_key_id",
}


def checked_name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError('A name has up to 200 letters, digits and "_", with "-" and "." allowed after the first.')
    return text


Name = Annotated[str, AfterValidator(checked_name)]


def _of_its_kind(plain: object) -> Load:
    if isinstance(plain, Load):
        return plain
    if not isinstance(plain, dict):
        raise Mistake((), "It must be a mapping of keys to values.")
    choice = " or ".join(f'"{kind}"' for kind in KINDS)
    if "kind" not in plain:
        raise Mistake((), f'The key "kind" is missing. It can be {choice}.')
    if (model := KINDS.get(str(plain["kind"]))) is None:
        raise Mistake(("kind",), f"It must be {choice}.{suggest(str(plain['kind']), KINDS)}")
    try:
        return model.model_validate(plain)
    except ValidationError as error:
        raise Mistakes(mistakes_in(error, model)) from None


class ConnectionSettings(Record):
    """A connection as written: its references are not expanded."""

    url: Text = Field(repr=False)
    # How long a step waits for a lock that someone else holds.
    lock_wait: Duration | None = None
    # How many steps may use it at once, across all executions.
    max_connections: Annotated[int, Field(ge=1, le=10_000)] | None = None
    # How long a remote folder's server may stay silent.
    timeout: Duration | None = None
    password: Text | None = Field(default=None, repr=False)
    private_key: Text | None = Field(default=None, repr=False)
    passphrase: Text | None = Field(default=None, repr=False)
    host_key: Text | None = None
    known_hosts: Text | None = None
    endpoint: Text | None = None
    region: Text | None = None
    access_key_id: Text | None = Field(default=None, repr=False)
    secret_access_key: Text | None = Field(default=None, repr=False)
    session_token: Text | None = Field(default=None, repr=False)
    config_dir: Text | None = None
    user: Text | None = None
    token: Text | None = Field(default=None, repr=False)
    allow_http: bool | None = None
    # A tap's settings, its catalog's metadata by pattern of streams, and its variables.
    config: dict[str, Any] | None = Field(default=None, repr=False)
    metadata: dict[str, dict[str, Any]] | None = None
    env: dict[str, str] | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _fits_its_system(self) -> Self:
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        if is_url(self.url) or not REFERENCE.search(self.url):
            own = _SYSTEM_KEYS.get(re.sub(r"^\w+\+(?=s3$)", "", self.url.partition("://")[0].lower()), ())
            for key in sorted(given.difference(own)):
                if systems := [f"{scheme}://" for scheme, keys in _SYSTEM_KEYS.items() if key in keys]:
                    raise ValueError(f"{key} is only for a URL that starts with {' or '.join(systems)}.")
        for key, needed in _NEEDS.items():
            if key in given and needed not in given:
                raise ValueError(f"{key} needs {needed} as well.")
        if {"host_key", "known_hosts"} <= given:
            raise ValueError("Give either host_key or known_hosts.")
        if self.timeout is not None and not self.timeout:
            raise ValueError("timeout must be more than 0.")
        return self

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value


class ProjectDefinition(Record):
    name: Text = "default"
    # How many executions of the queue run at once.
    max_executions: Annotated[int, Field(ge=1, le=MAX_EXECUTIONS)] = 32
    # Of history, logs and rejects.
    retention: Duration = Field(default_factory=lambda: timedelta(days=90))
    alerts: list[Destination] = Field(default_factory=list, max_length=100)
    # By kind. The loads below already have them.
    defaults: dict[str, dict[str, Any] | None] | None = None
    connections: dict[Name, ConnectionSettings] = Field(default_factory=dict)
    loads: dict[Name, Annotated[Load, PlainValidator(_of_its_kind), PlainSerializer(lambda load: load.plain())]] = (
        Field(default_factory=dict)
    )
    plans: dict[Name, PlanDefinition] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_sections(cls, value: object) -> object:
        # A section whose entries are all commented out is null in YAML.
        if isinstance(value, dict):
            return {key: part for key, part in value.items() if part is not None or key not in _SECTIONS}
        return value

    def environment(self, root: Path) -> Environment:
        return Environment(root, {name: settings.plain() for name, settings in self.connections.items()}, self.loads)

    def name_mistakes(self, stated: Mapping[str, Load]) -> Iterator[Mistake]:
        """Find the names that lead nowhere. `stated` are the loads that statements have made."""
        loads = {**self.loads, **stated}
        for name, load in self.loads.items():
            for place, need in enumerate(load.needs):
                if need.load not in loads:
                    is_plan = need.load in self.plans
                    problem = "That is a plan. Name its loads." if is_plan else no_such_load(need.load, loads)
                    yield Mistake(("loads", name, "needs", place), problem)
            if isinstance(load, StorageLoad):
                yield from (Mistake(("loads", name, *each.keys), each.message) for each in load.landing_mistakes(loads))
        for name, plan in self.plans.items():
            if name in loads:
                yield Mistake(("plans", name), "A load has this name too. Rename one of them.")
            yield from (Mistake(("plans", name, *each.keys), each.message) for each in plan.mistakes(loads))
        schedules = {name: load.schedule for name, load in loads.items()}
        schedules |= {name: plan.schedule for name, plan in self.plans.items()}
        members = {name: plan.choose(loads) for name, plan in self.plans.items() if plan.schedule}
        for name, each in input_mistakes(schedules, members):
            yield Mistake(("plans" if name in self.plans else "loads", name, *each.keys), each.message)

    def connection_mistakes(self, load: Load) -> list[Mistake]:
        """Find what is wrong with a load's use of this project's connections."""
        mistakes, urls = [], {}
        for keys, uri in load.uris().items():
            name = uri.connection
            if name in self.connections:
                urls[name] = self.connections[name].url
            elif name not in (None, *BUILT_IN) and name and not is_url(name) and not REFERENCE.search(name):
                advice = suggest(name, [*BUILT_IN, *self.connections]) or " Add it under connections."
                # Anything else may be a mistyped URL with its password.
                shown = f'named "{name}"' if _NAME.fullmatch(name) else 'or URL after the "@"'
                mistakes.append(Mistake(keys, f"There is no connection {shown}.{advice}"))
        return mistakes + load.misplaced_moves(urls)


def parse_load(plain: dict[str, Any]) -> Load:
    try:
        return _of_its_kind(plain)
    except (Mistake, Mistakes) as error:
        raise DefinitionError(str(error)) from None
