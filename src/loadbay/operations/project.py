"""The handle on a project's folder that every operation takes."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from loadbay.catalog import Catalog, Clock, utc_now
from loadbay.catalog.definitions import Origin
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, NotFoundError
from loadbay.core.secrets import note_written

if TYPE_CHECKING:
    from loadbay.definitions.alerts import Destination
    from loadbay.definitions.amendments import Amendment
    from loadbay.definitions.files import FilesLoad
    from loadbay.definitions.plans import PlanDefinition
    from loadbay.definitions.project import ProjectDefinition
    from loadbay.definitions.records import Load


@dataclass(frozen=True)
class Defined:
    """What the file, statements and the API define, at one moment."""

    environment: Environment
    loads: dict[str, "Load"]
    from_file: frozenset[str]
    plans: dict[str, "PlanDefinition"]
    name: str
    alerts: list["Destination"]
    retention: timedelta
    max_executions: int
    amendments: Mapping[str, "Amendment"] = field(default_factory=dict)
    # Why each of the amendments that are not in use does not fit the rest.
    misfits: Mapping[str, str] = field(default_factory=dict)
    # The same without amendments, if there are any.
    written: "Defined | None" = None
    # What is wrong with the project file now, if this is its last good version.
    mistake: str | None = None

    def amended(self, amendments: Mapping[str, "Amendment"]) -> "Defined":
        from loadbay.definitions.amendments import amend

        written = self.written or self
        loads, plans = dict(written.loads), dict(written.plans)
        misfits = amend(loads, plans, amendments)
        return replace(written, loads=loads, plans=plans, amendments=amendments, misfits=misfits, written=written)

    def origin(self, name: str) -> Origin | None:
        if name in self.loads:
            return "file" if name in self.from_file else "statement"
        if name in (self.written or self).plans:
            return "file"
        return "api" if name in self.amendments and self.amendments[name].plan else None

    def schedule_origin(self, name: str) -> Origin | None:
        if self.written and (own := self.written.schedule_origin(name)):
            return own
        known = self.loads.get(name) or self.plans.get(name)
        return ("api" if self.written else self.origin(name)) if known and known.schedule else None

    def load(self, name: str) -> "Load":
        if name in self.plans:
            raise DefinitionError(f'"{name}" is a plan. Name one of its loads.')
        if name not in self.loads:
            if self.origin(name) == "api":
                raise DefinitionError(f'The plan "{name}" no longer fits the project. {self.misfits[name]}')
            raise unknown_load(name, [*self.loads, *self.plans])
        return self.loads[name]

    def store(self, catalog: Catalog) -> None:
        catalog.definitions.mirror_file({name: self.loads[name].plain() for name in self.from_file})
        catalog.load_states.expect({n: load.expect.model_dump_json() for n, load in self.loads.items() if load.expect})
        catalog.load_states.forget_failed_files({name for name, load in self.loads.items() if load.kind == "files"})


def unknown_load(name: str, known: Collection[str]) -> NotFoundError:
    nearest = get_close_matches(name, known, n=1)
    advice = f'Did you mean "{nearest[0]}"?' if nearest else "`loadbay status` lists the loads."
    return NotFoundError(f'There is no load named "{name}". {advice}')


class ProjectHandle:
    """Holds nothing open and remembers nothing, so each operation sees the project as it is now."""

    def __init__(self, root: Path | str = ".", now: Clock = utc_now) -> None:
        self.root = Path(root).resolve()
        self.now = now
        if not self.root.is_dir():
            raise DefinitionError(f"{root} is not a folder. `loadbay init {root}` starts a project there.")

    @contextmanager
    def catalog(self, *, create: bool = False) -> Iterator[Catalog]:
        """Operations that only look leave `create` off."""
        with closing(Catalog(Environment(self.root).state_dir, create=create, now=self.now)) as catalog:
            catalog.executions.close_orphans()
            yield catalog

    def file(self, stated: Mapping[str, "Load"] | None = None) -> "ProjectDefinition":
        from loadbay.definitions.project_file import read_project

        definition = read_project(self.root, stated)
        note_written(definition.environment(self.root).connections)
        note_written([load.plain() for load in definition.loads.values()])
        return definition

    def environment(self) -> Environment:
        return self.file().environment(self.root)

    def defined(self, catalog: Catalog) -> Defined:
        from loadbay.definitions.project import parse_load

        stated = {name: parse_load(plain) for name, plain in catalog.definitions.of("statement").items()}
        file = self.file(stated)
        if twice := sorted(stated.keys() & file.loads.keys()):
            raise DefinitionError(
                f'The load "{twice[0]}" is defined both in loadbay.yaml and by CREATE SCHEDULED LOAD. '
                "Rename it in the file, or drop the other with DROP SCHEDULED LOAD."
            )
        environment, loads = file.environment(self.root), {**file.loads, **stated}
        written = Defined(
            replace(environment, loads=loads),
            loads,
            frozenset(file.loads),
            file.plans,
            file.name,
            file.alerts,
            file.retention,
            file.max_executions,
        )
        if not (stored := catalog.definitions.of("api")):
            return written
        from loadbay.definitions.amendments import Amendment

        return written.amended({name: Amendment(**plain) for name, plain in stored.items()})

    def files_load(self, name: str) -> tuple[Environment, "FilesLoad"]:
        from loadbay.definitions.files import FilesLoad

        with self.catalog() as catalog:
            defined = self.defined(catalog)
        if not isinstance(load := defined.load(name), FilesLoad):
            raise DefinitionError(f'"{name}" is of kind {load.kind}. Only a load of kind files has deliveries.')
        return defined.environment, load
