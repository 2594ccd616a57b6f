"""Template data URIs: where results and error logs go."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from loadbay.connectors import DATABASES, LAKES, locate
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.steps import RunOptions
from loadbay.core.uris import DataUri, parse_data_uri
from loadbay.definitions.problems import suggest

_VARIABLE = re.compile(r"\$\{(?!env:|file:)([^}]*)\}")
_LONGEST_PART = 120


@dataclass(frozen=True)
class File:
    uri: str
    path: Path


@dataclass(frozen=True)
class Table:
    uri: str
    connection: Connection
    name: TableName


def pipeline_variables(name: str, options: RunOptions) -> dict[str, object]:
    start = (options.load_time or datetime.now(UTC)).astimezone(UTC)
    return {**options.params, "pipeline_start_time": f"{start:%Y%m%d-%H%M%S-%f}"[:-3], "pipeline_logical_name": name}


def place_of(template: str, values: Mapping[str, object], environment: Environment) -> File | Table:
    """This connects to nothing."""
    uri = parse_data_uri(template)
    connection = environment.connection(uri.connection) if uri.connection else None
    is_table = connection is not None and connection.scheme in DATABASES | LAKES

    def fill(match: re.Match[str]) -> str:
        if match[1] not in values:
            advice = suggest(match[1], values) or f" There are {', '.join(values)}."
            raise DefinitionError(f"{uri.path} has the unknown variable {match[0]}.{advice}")
        return _one_part(str(values[match[1]]), dots=not is_table)

    filled = DataUri(_VARIABLE.sub(fill, uri.path), uri.connection)
    if connection is not None and is_table:
        return Table(str(filled), connection, parse_table_name(environment.expand(filled.path)))
    store, path = locate(str(filled), environment)
    if store.is_remote:
        raise DefinitionError(f"{template} is a remote folder. Results go to a table or a file of this machine.")
    return File(str(filled), Path(path))


def _one_part(value: str, *, dots: bool) -> str:
    """Escape, as a URL does, all that could make a value more than one part of one name."""
    unsafe = r"[^\w.-]|^\." if dots else r"[^\w-]"
    part = re.sub(unsafe, lambda found: "%" + found[0].encode(errors="surrogatepass").hex("%").upper(), value) or "%"
    if len(encoded := part.encode()) <= _LONGEST_PART:
        return part
    return f"{encoded[: _LONGEST_PART - 9].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"
