"""Which names in a folder a load takes, and what it captures from them."""

import re
from dataclasses import dataclass

from loadbay.core.date_patterns import date_regex
from loadbay.core.errors import DefinitionError
from loadbay.core.globs import has_wildcard, translate

_CAPTURE = re.compile(r"\$\{(\w+)(?::(.+))?\}")
# What upload tools call a file that they are still writing, and what is no data in the first place.
_UNFINISHED = re.compile(
    r"(^|/)(\.|~\$|_SUCCESS$|_temporary/|Thumbs\.db$|desktop\.ini$)"
    r"|(\.(tmp|temp|part|partial|filepart|crdownload|download|uploading|_COPYING_)|~)$"
    # A drop folder may be the project's own.
    r"|(^|/)loadbay\.ya?ml$|\.(duckdb|wal|sqlite3?|db)(-wal|-shm|-journal)?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Capture:
    name: str
    date_format: str | None


def is_finished(name: str) -> bool:
    return _UNFINISHED.search(name) is None


class Pattern:
    def __init__(self, text: str) -> None:
        self.captures: list[Capture] = []
        self.has_wildcard = has_wildcard(text)
        self.depth = None if "**" in text else text.count("/")
        # Windows programs write .CSV as readily as .csv.
        extension = re.search(r"(\.\w+)+$", text)
        cut = extension.start() if extension else len(text)
        try:
            self._regex = re.compile(f"{translate(text[:cut], self._capture)}(?i:{re.escape(text[cut:])})", re.DOTALL)
        except re.error as error:
            raise DefinitionError(f'"{text}" is not a pattern for the names of files: {error.msg}.') from None

    def fits(self, name: str) -> bool:
        return self._regex.fullmatch(name) is not None

    def matches(self, name: str) -> bool:
        """Whether it fits, and is the name of a finished file."""
        return self.fits(name) and is_finished(name)

    def captured(self, name: str) -> dict[str, str]:
        match = self._regex.fullmatch(name)
        return {capture.name: match[f"c{n}"] for n, capture in enumerate(self.captures)} if match else {}

    def _capture(self, token: str) -> str:
        match = _CAPTURE.fullmatch(token)
        if match is None or any(match[1] == capture.name for capture in self.captures):
            raise DefinitionError(f"{token} must name a column once, as in ${{shop}} or ${{day:%Y%m%d}}.")
        self.captures.append(Capture(match[1], match[2]))
        inner = re.sub(r"\(\?P<\w>", "(?:", date_regex(match[2])) if match[2] else "[^/]+?"
        return f"(?P<c{len(self.captures) - 1}>{inner})"
