"""What a load asks to run: its selectors and rows, turned into a list of runtimes."""

import hashlib
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from loadbay.connectors import DATABASES, LAKES, locate, open_database
from loadbay.connectors.store import Store
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, UnavailableError
from loadbay.core.globs import natural_order, split_root, translate
from loadbay.core.scripts import variables
from loadbay.core.steps import RunOptions, StepContext
from loadbay.core.uris import DataUri, parse_data_uri
from loadbay.definitions.execute import ExecuteLoad
from loadbay.loads.execute.scripts import is_query, prepare

MOST_ROWS = 10_000


@dataclass(frozen=True)
class Runtime:
    """Plain data, so that a step can carry it."""

    # Its logical name, which no other runtime of the load has.
    name: str
    # Where it runs, as written.
    connection: str
    # The data URI of its file. None for the load's own `sql` or `command`.
    file: str | None = None
    # The file's full path in its store.
    path: str | None = None
    row: dict[str, Any] = field(default_factory=dict)

    @property
    def executable(self) -> str:
        return self.file or self.name

    @property
    def uri(self) -> str:
        return f"({self.executable})@{self.connection}"


def select(name: str, load: ExecuteLoad, options: RunOptions, environment: Environment) -> list[Runtime]:
    found = written(name, load, environment)
    if load.for_each is not None:
        found = [
            replace(runtime, name=f"{runtime.name}_" * bool(load.run) + _label(row), row=row)
            for row in _rows(load.for_each, load.connection, options, environment)
            for runtime in found
        ]
    return list(_named_apart(found))


def written(name: str, load: ExecuteLoad, environment: Environment) -> list[Runtime]:
    """Return the runtimes as they are before `for_each`."""
    if not load.run:
        return [Runtime(name, load.connection if load.sql else "cd")]
    return [runtime for selector in load.run for runtime in _selected(selector, load.strict_input, environment)]


def has_remote_files(load: ExecuteLoad, environment: Environment) -> bool:
    uris = (_files_of(selector) or parse_data_uri(selector) for selector in load.run)
    return any(locate(str(uri), environment)[0].is_remote for uri in uris)


def dialect_of(runtime: Runtime, load: ExecuteLoad, environment: Environment) -> str | None:
    """Return None for a command."""
    if load.command:
        return None
    scheme = environment.connection(runtime.connection).scheme
    if scheme in LAKES:
        return "duckdb"
    if scheme not in DATABASES and (load.sql or scheme != "file"):
        wanted = "a database" if load.sql else "a database or a folder of this machine"
        raise DefinitionError(f'{runtime.executable} cannot run on "{runtime.connection}", which is not {wanted}.')
    return DATABASES.get(scheme)


def text_of(runtime: Runtime, load: ExecuteLoad, environment: Environment) -> str:
    if runtime.file is None or runtime.path is None:
        return load.sql or ""
    store, _ = locate(runtime.file, environment)
    try:
        if (entry := store.entry(runtime.path)) is None:
            raise DefinitionError("The file is gone.")
        with tempfile.TemporaryDirectory(prefix="loadbay-") as scratch:
            return store.fetch(entry, Path(scratch)).read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise DefinitionError(f"The file cannot be read as UTF-8 text: {error}.") from None


def _files_of(selector: str) -> DataUri | None:
    path = parse_data_uri(selector).path
    return parse_data_uri(path[1:-1]) if path.startswith("(") and path.endswith(")") else None


def _selected(selector: str, is_strict: bool, environment: Environment) -> list[Runtime]:
    uri, files = parse_data_uri(selector), _files_of(selector)
    if files is None and uri.connection and environment.connection(uri.connection).scheme in DATABASES | LAKES:
        raise DefinitionError(f"{selector} is a table, not a runtime. To run a file there, write ({uri.path})@….")
    if files is None and is_strict:
        raise DefinitionError(
            f"{selector} is not a runtime. Write ({selector})@warehouse for SQL, or ({selector})@cd for a command."
        )
    files = files or uri
    # The folder is found apart from the pattern, since its own name may hold what looks like a wildcard.
    folder, pattern = split_root(files.path)
    store, root = locate(str(DataUri(folder or ".", files.connection)), environment)
    root = root.rstrip("/")
    try:
        names = _matching(store, root, environment.expand(pattern))
    except OSError as error:
        raise UnavailableError(f"{files} cannot be listed: {error}") from error
    if not names:
        raise DefinitionError(f"No file matches {files}.")
    runs_on = uri.connection or "cd"
    if store.is_remote and environment.connection(runs_on).scheme not in DATABASES | LAKES:
        raise DefinitionError(f"{files} is not on this machine, so it cannot be run as a command.")
    return [
        Runtime(PurePosixPath(name).stem, runs_on, str(DataUri(folder + name, files.connection)), f"{root}/{name}")
        for name in names
    ]


def _matching(store: Store, root: str, pattern: str) -> list[str]:
    """A hidden file, such as an editor's copy, is taken only by a pattern that starts its name with a dot."""
    fits, hidden = re.compile(translate(pattern)).fullmatch, "/." in f"/{pattern}"
    if not store.is_folder(root or "/"):
        return []
    depth = None if "**" in pattern else pattern.count("/")
    entries = store.list(root, depth, lambda name: bool(fits(name)) and (hidden or "/." not in f"/{name}"))
    return sorted((entry.path[len(root) + 1 :] for entry in entries), key=natural_order)


def _rows(query: str, connection: str, options: RunOptions, environment: Environment) -> list[dict[str, Any]]:
    from pyarrow import types

    from loadbay.writing.casts import as_text

    def plain(values: Any) -> Any:
        is_plain = types.is_integer(values.type) or types.is_boolean(values.type) or types.is_float64(values.type)
        return (values if is_plain else as_text(values)).to_pylist()

    rows: list[dict[str, Any]] = []
    with open_database(environment.connection(connection), StepContext(environment), create=False) as database:
        script = prepare(query, variables(options), database.dialect)
        if not is_query(script):
            raise DefinitionError("for_each must be one SELECT.")
        with closing(database.read(script[0].sql, *script[0].parameters)) as batches:
            for batch in batches:
                if len(rows) + len(batch) > MOST_ROWS:
                    raise DefinitionError(f"for_each gives more than {MOST_ROWS:,} rows. Select fewer.")
                columns = map(plain, batch.columns)
                rows += [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]
    return rows


def _label(row: dict[str, Any]) -> str:
    """It depends on the whole row and not on its place, so that a resume knows the row again."""
    text = "_".join(map(str, row.values()))
    if re.fullmatch(r"\w[\w-]{0,59}", text) and (len(row) == 1 or text.count("_") < len(row)):
        return text
    digest = hashlib.sha256(repr(list(row.values())).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^0-9A-Za-z]+', '_', text[:40])}_{digest}"


def _named_apart(runtimes: list[Runtime]) -> Iterator[Runtime]:
    taken, last = {runtime.name.lower() for runtime in runtimes}, dict[str, int]()
    for runtime in runtimes:
        key = runtime.name.lower()
        last[key] = last.get(key, 0) + 1
        while last[key] > 1 and f"{key}_{last[key]}" in taken:
            last[key] += 1
        yield runtime if last[key] == 1 else replace(runtime, name=f"{runtime.name}_{last[key]}")
