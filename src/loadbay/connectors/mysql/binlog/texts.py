"""Stored bytes as UTF-8. The server is asked how, since its character sets are not quite Python's."""

import codecs
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.types import TEXT

_COLLATIONS = """SELECT id, character_set_name, maxlen
    FROM information_schema.collations JOIN information_schema.character_sets USING (character_set_name)"""
# MariaDB lists no numbers for the collations that several character sets share. Each set has a block of 256.
_BLOCKS = {8: "utf8mb3", 9: "utf8mb4", 10: "ucs2", 11: "utf16", 12: "utf32"}
_VALUES_ASKED, _BYTES_ASKED = 1000, 1 << 20


class Texts:
    def __init__(self, rows: Callable[[str], list[tuple[Any, ...]]]) -> None:
        self._rows = rows
        self._sets = {number: (name, width) for number, name, width in rows(_COLLATIONS)}
        self._alphabets: dict[str, str] = {}

    def decoded(self, values: pa.Array, collation: int) -> pa.Array:
        name, width = self._sets.get(collation) or (_BLOCKS[collation >> 8], 4)
        if name.startswith("utf8") or name == "binary":
            return values.cast(TEXT)
        spelling = f"CONVERT(CONVERT({{}} USING {name}) USING utf8mb4)"
        if width > 1:
            return self.spelled(values, spelling)
        if name not in self._alphabets:
            letters = self.spelled(pa.array([bytes([code]) for code in range(256)]), spelling).to_pylist()
            self._alphabets[name] = "".join(letter or "?" for letter in letters)
        return _translated(values, self._alphabets[name])

    def spelled(self, values: pa.Array, spelling: str) -> pa.Array:
        """Have the server put each distinct value in the place of {} in an expression."""
        distinct = pc.unique(values.drop_null())
        texts: list[str] = []
        asked, size = [], 0
        for place, value in enumerate(distinct.to_pylist(), start=1):
            asked.append(spelling.format(f"X'{value.hex()}'") + " AS v")
            size += len(value)
            if place == len(distinct) or len(asked) == _VALUES_ASKED or size > _BYTES_ASKED:
                texts += self._rows(f"SELECT {', '.join(asked)}")[0]
                asked, size = [], 0
        return pa.array(texts, TEXT).take(pc.index_in(values, distinct))


def _translated(values: pa.Array, alphabet: str) -> pa.Array:
    """For a character set with one byte for each letter. All values are translated as one."""
    validity, bounds, data = values.buffers()
    offsets = np.frombuffer(bounds, np.int32, len(values) + 1)
    octets = np.frombuffer(data, np.uint8, offsets[-1])
    text = codecs.charmap_decode(octets.data, "strict", alphabet)[0].encode()
    if len(text) > len(octets):
        widths = np.array([len(letter.encode()) for letter in alphabet], np.uint8)
        offsets = np.insert(widths[octets], 0, 0).cumsum(dtype=np.int32)[offsets]
    return pa.Array.from_buffers(TEXT, len(values), [validity, pa.py_buffer(offsets), pa.py_buffer(text)])
