"""Where a project's relative paths, connection names and `${env:…}` references lead."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from loadbay.core import secrets
from loadbay.core.errors import DefinitionError
from loadbay.core.uris import is_url

DEFAULT_CONNECTION = "warehouse"
BUILT_IN = {DEFAULT_CONNECTION: {"url": "duckdb:///warehouse.duckdb"}, "cd": {"url": "."}, "tmp": {}}
REFERENCE = re.compile(r"\$\{(env|file):([^}]*?)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class Connection:
    """A connection with its references resolved. It holds secrets, so it is never stored or printed."""

    name: str
    url: str = field(repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower() if is_url(self.url) else "file"


@dataclass(frozen=True)
class Environment:
    root: Path
    # By name, as written: each has a `url` and that system's options.
    connections: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # The project's loads by name, for a kind whose definition names another.
    loads: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def state_dir(self) -> Path:
        return self.root / (os.environ.get("LOADBAY_STATE_DIR") or ".loadbay")

    def expand(self, text: str) -> str:
        """Replace `${env:NAME}`, `${env:NAME:-default}` and `${file:PATH}` by their values of this moment."""

        def replace(match: re.Match[str]) -> str:
            value = self._file(match[2]) if match[1] == "file" else self._variable(match[2], match[3])
            secrets.note_reference(match[2], value, from_file=match[1] == "file")
            return value

        expanded = REFERENCE.sub(replace, text)
        secrets.note_url(expanded)
        return expanded

    def connection(self, name_or_url: str) -> Connection:
        if name_or_url == "tmp" and "tmp" not in self.connections:
            return Connection("tmp", _private_folder())
        known = {**BUILT_IN, **self.connections}
        if name_or_url in known:
            settings = {k: self.expand(v) if isinstance(v, str) else v for k, v in known[name_or_url].items()}
            for key, value in settings.items():
                secrets.note_reference(key, str(value))
            return Connection(name_or_url, settings.pop("url"), settings)
        if is_url(url := self.expand(name_or_url)):
            return Connection(secrets.redact(url), url)
        if re.search("[:=]", name_or_url):
            # It is not repeated, because a password cannot be found in a URL that is mistyped.
            raise DefinitionError("The connection is neither a name nor a URL such as postgresql://user@host/database.")
        nearest = get_close_matches(name_or_url, known, n=1)
        advice = f'Did you mean "{nearest[0]}"?' if nearest else "Add it under `connections`, or give a URL."
        raise DefinitionError(f'There is no connection named "{name_or_url}". {advice}')

    def _variable(self, name: str, default: str | None) -> str:
        value = os.environ.get(name)
        if value is None and (self.root / ".env").is_file():
            from dotenv import dotenv_values

            try:
                value = dotenv_values(self.root / ".env", encoding="utf-8-sig", interpolate=False).get(name)
            except (OSError, UnicodeError) as error:
                raise DefinitionError(f"{self.root / '.env'} cannot be read as UTF-8 text: {error}.") from None
        if default is not None:
            return value or default
        if value is None:
            raise DefinitionError(f"The variable {name} is not set. Export it, or add it to {self.root / '.env'}.")
        return value

    def _file(self, path: str) -> str:
        try:
            return (self.root / path).read_text(encoding="utf-8").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            raise DefinitionError(f"${{file:{path}}} cannot be read: {error}.") from None


def _private_folder() -> str:
    """Return this user's folder among the temporary files. Its name is known to all, so another may have made it."""
    import tempfile

    folder = Path(tempfile.gettempdir(), f"loadbay-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        found = folder.lstat()
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise DefinitionError(f"{folder} is not private to you. Remove it, or set TMPDIR.") from None
    return str(folder)
