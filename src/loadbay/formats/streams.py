"""A file's bytes in UTF-8."""

import codecs
from collections.abc import Iterator
from itertools import chain

import webencodings

from loadbay.core.errors import DataError


def in_utf8(blocks: Iterator[bytes], source: str, encoding: str | None) -> Iterator[bytes]:
    """Follow a byte-order mark, else `encoding`, else UTF-8, which passes through for the parser to check."""
    first = next(blocks, b"")
    _, found = webencodings.decode(first[:3], encoding or webencodings.UTF8)
    if found.name == "utf-8":
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from blocks
        return
    try:
        texts, _ = webencodings.iter_decode(chain([first], blocks), found, errors="strict")
        yield from (text.encode() for text in texts)
    except UnicodeError as error:
        raise DataError(f"{source} is not {found.name} text: {error}. Set `encoding` to the file's own.") from None


def not_utf8(source: str, line: int) -> DataError:
    return DataError(
        f"{source}, line {line}: the text is not UTF-8. "
        "Set `encoding` to the file's own: cp1252 is usual for files from Windows in western countries."
    )
