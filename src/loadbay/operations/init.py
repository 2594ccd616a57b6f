"""Start a project from one of the examples."""

from contextlib import suppress
from pathlib import Path

from loadbay.core.errors import DefinitionError
from loadbay.definitions.project_file import FILE_NAMES

EXAMPLES = Path(__file__).parent.parent / "examples"
# State, secrets and the default warehouse do not belong in version control.
_IGNORED = ".loadbay/\n.env\n*.duckdb\n*.duckdb.wal\n"


def init(folder: Path, example: str | None = None) -> list[str]:
    """Return the files written. One that exists is left as it is."""
    known = sorted(path.parent.name for path in EXAMPLES.glob("*/*.yaml"))
    if (name := example or "starter") not in known:
        raise DefinitionError(f'There is no example "{example}". Choose from: {", ".join(known)}.')
    if existing := [folder / file for file in FILE_NAMES if (folder / file).exists()]:
        raise DefinitionError(f"{existing[0]} exists already, so nothing was written. Name another folder.")
    source = EXAMPLES / name
    files = {path.relative_to(source): path.read_bytes() for path in sorted(source.rglob("*")) if path.is_file()}
    files[Path(".gitignore")] = _IGNORED.encode()
    written = []
    try:
        (folder / "inbox").mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), (folder / path).open("xb") as file:
                file.write(content)
                written.append(path.as_posix())
    except OSError as error:
        raise DefinitionError(f"{error.filename} cannot be written: {error.strerror}.") from None
    return written
