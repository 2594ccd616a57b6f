"""Reads `loadbay.yaml`."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from loadbay.core.errors import DefinitionError
from loadbay.definitions.defaults import own_mistakes, traced, with_defaults
from loadbay.definitions.problems import Mistake, mistakes_in
from loadbay.definitions.project import KINDS, ConnectionSettings, ProjectDefinition, parse_load
from loadbay.definitions.records import Load

FILE_NAMES = ("loadbay.yaml", "loadbay.yml")
MAX_BYTES = 16 * 2**20
MAX_LISTED = 100
_last: tuple[object, ProjectDefinition] | None = None


def find_project_file(root: Path) -> Path | None:
    # A broken link counts: taking it for an empty project would retire every load.
    found = [path for name in FILE_NAMES if (path := root / name).exists() or path.is_symlink()]
    if len(found) > 1:
        raise DefinitionError(f"{root} has both loadbay.yaml and loadbay.yml. Keep one.")
    return found[0] if found else None


def read_project(root: Path, stated: Mapping[str, Load] | None = None) -> ProjectDefinition:
    """The scheduler and the server read the same text, and share one result. Nobody may change it."""
    global _last
    if (path := find_project_file(root)) is None:
        return ProjectDefinition()
    given, last = (_read_text(path), path.name, stated), _last
    if last is None or last[0] != given:
        _last = last = given, parse_project(*given)
    return last[1]


def parse_project(text: str, origin: str, stated: Mapping[str, Load] | None = None) -> ProjectDefinition:
    """With `stated`, the loads that statements have made, the names in `needs` and `plans` are checked too."""
    from loadbay.definitions.yaml_tree import YamlProblem, YamlTree

    try:
        tree = YamlTree(text)
    except YamlProblem as problem:
        raise DefinitionError(f"{origin}, line {problem.line}: {problem}") from None
    document, mistakes = with_defaults(tree.value), list(own_mistakes(tree.value, KINDS))
    try:
        project = ProjectDefinition.model_validate({} if document is None else document)
    except ValidationError as error:
        project = _valid_part(document)
        mistakes += mistakes_in(error, ProjectDefinition)
    else:
        mistakes += islice(project.name_mistakes(stated), MAX_LISTED) if stated is not None else ()
    mistakes += [
        Mistake(("loads", name, *mistake.keys), mistake.message)
        for name, load in project.loads.items()
        for mistake in project.connection_mistakes(load)
    ]
    if not mistakes and not tree.duplicates:
        return project

    tree = YamlTree(text, with_lines=True)
    found = [(line, Mistake(keys, "This key is given twice. Keep one.")) for line, keys in tree.duplicates]
    found += [(tree.line_of(mistake.keys), mistake) for mistake in traced(mistakes, tree.value)]
    found.sort(key=lambda pair: pair[0])
    listed = [f"{origin}, line {line}: {mistake}" for line, mistake in found[:MAX_LISTED]]
    if len(found) > MAX_LISTED:
        listed.append(f"And {len(found) - MAX_LISTED:,} more.")
    raise DefinitionError("\n".join(listed))


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise DefinitionError(f"{path.name} is larger than {MAX_BYTES // 2**20} MB, the limit for a project file.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DefinitionError(f"{path.name}, line {line}: This is not UTF-8. Save the file as UTF-8.") from None


def _valid_part(document: Any) -> ProjectDefinition:
    """Keep the sound loads and the connections' names, so that one report also has the unknown connections."""
    loads = {}
    for name, plain in _section(document, "loads").items():
        with suppress(DefinitionError):
            loads[name] = parse_load(plain)
    unread = ConnectionSettings(url="${env:UNREAD}")
    connections = dict.fromkeys(_section(document, "connections"), unread)
    return ProjectDefinition.model_construct(connections=connections, loads=loads)


def _section(document: Any, key: str) -> dict[str, Any]:
    section = document.get(key) if isinstance(document, dict) else None
    return section if isinstance(section, dict) else {}
