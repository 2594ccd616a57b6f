"""The rows that a load has turned away."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from loadbay.catalog.rejects import KeptReject
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.operations.project import ProjectHandle

if TYPE_CHECKING:
    from loadbay.loads.files.ledger import Line
    from loadbay.loads.files.mending import Exported

_RUNS = re.compile(r"'*(?:[=@\t\r]|[-+](?!\d+(?:[.,]\d+)?\Z))")


def rejects(
    project: ProjectHandle, load: str, limit: int | None = None, file: str | None = None
) -> Iterator[KeptReject]:
    with project.catalog() as catalog:
        if not catalog.executions.newest(load, 1):
            project.defined(catalog).load(load)
        yield from catalog.rejects.of(load, limit, file)


def defused(cell: str) -> str:
    """Return what a spreadsheet takes for text or a number. Without its first apostrophe it is the cell again."""
    return f"'{cell}" if _RUNS.match(cell) else cell


def export_rows(project: ProjectHandle, load: str, folder: Path | str, file: str | None = None) -> list["Exported"]:
    """Write the rejects of each name's latest delivery into the folder, to be fixed and delivered again."""
    from loadbay.loads.files.folder import DropFolder
    from loadbay.loads.files.mending import Exported, export
    from loadbay.loads.files.settings import settings_of

    environment, definition = project.files_load(load)
    settings, folder, done = settings_of(definition, environment), (project.root / folder).resolve(), []
    if settings.mode == "replace":
        raise DefinitionError(
            f"{load} replaces, so a file of only the fixed rows would replace the good ones. "
            "Fix the lines that --csv lists in the whole file, and deliver that again."
        )
    drop = DropFolder(definition, environment)
    if folder == (project.root / drop.address).resolve():
        raise DefinitionError("That is the drop folder, where the rows would load before they are fixed.")
    with project.catalog() as catalog:
        for name, line in _to_mend(project, load, file):
            if line.outcome == "failed":
                done.append(Exported(name, None, 0, "None of its rows loaded. Fix the whole file and deliver it."))
                continue
            members = groupby(catalog.rejects.of_delivery(load, line.delivery), lambda reject: reject.file)
            for number, (_, own) in enumerate(members, 1):
                path = folder / (name if number == 1 else f"{name}.{number}")
                try:
                    done.append(export(own, settings.format, name, path))
                except OSError as error:
                    raise UnavailableError(f"{path} cannot be written: {error}") from None
    return done


def _to_mend(project: ProjectHandle, load: str, file: str | None) -> Iterator[tuple[str, "Line"]]:
    """A later delivery under a name is taken for the fix of an earlier one, unless the name is asked for."""
    from loadbay.loads.files.decisions import standing
    from loadbay.operations.files import named_lines

    by_name: dict[str, list[Line]] = {}
    for name, line in named_lines(*project.files_load(load)):
        if file in (None, name, line.path):
            by_name.setdefault(name, []).append(line)
    for name, lines in by_name.items():
        loaded = [line for line in standing(lines) if line.rejected or not file]
        failed = [line for line in lines[-1:] if line.outcome == "failed"]
        yield from ((name, line) for line in (*loaded[-1:], *failed) if line.rejected)
