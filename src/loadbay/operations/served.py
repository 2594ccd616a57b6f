"""The handle on a project that answers many requests."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from loadbay.catalog import Catalog
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.definitions.project_file import FILE_NAMES
from loadbay.operations.project import Defined, ProjectHandle

MAX_IDLE_CATALOGS = 4


class ServedProject(ProjectHandle):
    """Lends open catalogs, none of them the scheduler's, and parses the definitions only when they have changed."""

    def __init__(self, project: ProjectHandle) -> None:
        super().__init__(project.root, project.now)
        self._idle: deque[Catalog] = deque()
        self._parsed: tuple[object, Defined] | None = None
        # So that there is a last good version, however soon the file is broken.
        with self.catalog() as catalog, suppress(DefinitionError):
            self.defined(catalog)

    @contextmanager
    def catalog(self, *, create: bool = False) -> Iterator[Catalog]:
        catalog = self._borrow(create)
        try:
            catalog.executions.close_orphans()
            yield catalog
        finally:
            if catalog.is_stored and len(self._idle) < MAX_IDLE_CATALOGS:
                self._idle.append(catalog)
            else:
                catalog.close()

    def defined(self, catalog: Catalog) -> Defined:
        files = [path.read_bytes() for name in FILE_NAMES if (path := self.root / name).is_file()]
        state, parsed = (files, catalog.definitions.revision()), self._parsed
        if parsed is None or parsed[0] != state:
            try:
                defined = super().defined(catalog)
            except DefinitionError as error:
                if parsed is None:
                    raise
                # The scheduler keeps the last good version running too.
                defined = replace(parsed[1], mistake=str(error))
            self._parsed = parsed = (state, defined)
        return parsed[1]

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _borrow(self, create: bool) -> Catalog:
        while True:
            try:
                catalog = self._idle.pop()
            except IndexError:
                return Catalog(Environment(self.root).state_dir, create=create, now=self.now)
            if not catalog.was_deleted:
                return catalog
            self._parsed = None
            catalog.close()
