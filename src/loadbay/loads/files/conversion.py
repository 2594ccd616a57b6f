"""Casts chunks to the table's types, and sets the rows that do not fit aside."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loadbay.core.buffers import Mask, text_buffers, to_mask
from loadbay.core.errors import DataError
from loadbay.core.steps import Reject
from loadbay.core.types import TEXT, Column, digits, is_exact_number, is_moment, is_number, portable_type
from loadbay.formats import plain
from loadbay.formats.chunks import MIXED, NUMBERS, STRINGS, UNTYPED, Chunk
from loadbay.formats.profiles import Profile
from loadbay.formats.spellings import PLAIN, WHOLE_NUMBERS, Numbers, Spelling
from loadbay.loads.files import readings
from loadbay.loads.files.feed import Input, Part
from loadbay.loads.files.shape import Shape, Slot
from loadbay.loads.files.surveys import profile_for
from loadbay.writing.casts import Misfits, as_text, cast
from loadbay.writing.merge import DELIVERY

# Of a file that is past its limit, enough to show what is wrong with it.
EXTRA_REJECTS = 1000


class Surprise(Exception):
    """The files hold something that their first rows did not show. They must be surveyed in full."""


@dataclass
class Tally:
    """What became of a file, or of a chunk of it."""

    rows: int = 0
    rejected: int = 0
    rejects: list[Reject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    size: int = 0


@dataclass(frozen=True)
class Guess:
    """The first rows, by which all the others are read until they surprise."""

    source: str
    names: frozenset[str]
    delimiter: str | None


@dataclass(frozen=True)
class Converter:
    shape: Shape
    # The table's columns, once it has its shape.
    stored: Mapping[str, Column]
    # None when every file was surveyed.
    guess: Guess | None
    # Each file's place in the delivery, where later ones replace the partitions of earlier ones.
    order: Mapping[Input, int] | None

    def convert(self, parts: list[Part]) -> tuple[list[pa.RecordBatch], list[tuple[Input, Tally]]]:
        batches, tallies, filled = [], [], []
        for file, chunk in parts:
            if isinstance(chunk, DataError):
                tallies.append((file, Tally(error=str(chunk))))
                continue
            tally = Tally(len(chunk.rows), len(chunk.rejects), list(chunk.rejects), list(chunk.notes), size=chunk.size)
            tallies.append((file, tally))
            if tally.rows:
                filled.append((file, chunk, tally))
        for (_, spellings), run in groupby(filled, lambda part: (_marked(part[1]), self._spellings(part[1]))):
            alike = list(run)
            try:
                batches.append(self._convert_alike(alike, spellings))
            except DataError as error:
                for _, chunk, tally in alike:
                    tally.error = f"{chunk.source}: {error}"
        return batches, tallies

    def _spellings(self, chunk: Chunk) -> Mapping[str, Spelling]:
        if self.guess is None:
            return self.shape.spellings[chunk.source]
        if chunk.dialect.get("delimiter") != self.guess.delimiter:
            raise Surprise
        return self.shape.spellings[self.guess.source]

    def _convert_alike(
        self, parts: list[tuple[Input, Chunk, Tally]], spellings: Mapping[str, Spelling]
    ) -> pa.RecordBatch:
        rows = pa.concat_batches([chunk.rows for _, chunk, _ in parts]) if len(parts) > 1 else parts[0][1].rows
        if self.guess and self.guess.names != set(rows.schema.names):
            raise Surprise
        columns, problems = {}, []
        for given, values in zip(rows.schema, rows.columns, strict=True):
            if given.name in spellings:
                columns[given.name], misfits = self._cast(given, values, spellings[given.name])
                problems += [(given.name, each) for each in misfits]
        # In the table's order, so that files whose columns are reordered share one write.
        # A file's chunks must share one too, though some may lack an unnamed last column.
        columns = {
            name: columns[name] if name in columns else pa.nulls(len(rows), stored.type)
            for name, stored in self.stored.items()
            # So must an archive's members, or one would replace the partitions of another.
            if name in spellings or (self.order is not None and not stored.has_default)
        }
        if self.order is not None:
            places = np.repeat([self.order[file] for file, _, _ in parts], [len(chunk.rows) for _, chunk, _ in parts])
            columns[DELIVERY.name] = pa.array(places, DELIVERY.type)
        batch = pa.record_batch(columns)
        if not problems:
            return batch
        bad, start = np.logical_or.reduce([misfits.rows for _, misfits in problems]), 0
        for _, chunk, tally in parts:
            part = slice(start, start := start + len(chunk.rows))
            self._reject(
                chunk, tally, bad[part], [(name, Misfits(each.rows[part], each.reason)) for name, each in problems]
            )
        return batch.filter(~bad)

    def _cast(self, given: pa.Field, values: pa.Array, spelling: Spelling) -> tuple[pa.Array, list[Misfits]]:
        slot, stored = self.shape.slots[given.name], self.stored[given.name]
        column = stored if slot.is_inferred or slot.checked.type == stored.type else slot.checked
        column = replace(column, length=slot.checked.length) if slot.checked.length else column
        if slot.is_inferred and types.is_timestamp(column.type):
            column = replace(column, assumes_utc=False)
        # Text that came typed was not searched for a decimal mark.
        is_plain = values.type != TEXT or (spelling == WHOLE_NUMBERS and given.metadata != UNTYPED)
        is_plain |= given.metadata in (NUMBERS, MIXED) and isinstance(spelling, Numbers)
        result, misfits = cast(values, column, PLAIN if is_plain else spelling)
        if slot.is_inferred and given.metadata == UNTYPED and values.type == TEXT and is_exact_number(column.type):
            misfits += _codes(values, is_signed=given.name in self.shape.signed or digits(column.type)[1] > 0)
        if self.guess and _surprises(slot, given, values, misfits, spelling):
            raise Surprise
        return result.cast(stored.type) if column.type != stored.type else result, misfits

    def _reject(self, chunk: Chunk, tally: Tally, bad: Mask, problems: list[tuple[str, Misfits]]) -> None:
        places = np.flatnonzero(bad)
        if not len(places):
            return
        tally.rows -= len(places)
        tally.rejected += len(places)
        places = places[: self.shape.feed.settings.reject_limit + EXTRA_REJECTS]
        reasons: dict[int, tuple[str, str]] = {}
        for name, misfits in reversed(problems):
            own = places[misfits.rows[places]]
            for place, value in zip(own.tolist(), as_text(chunk.rows[name].take(own)), strict=True):
                reasons[place] = name, f"{_shown(value.as_py())} {misfits.reason}"
        for place, line, text in zip(places.tolist(), chunk.lines()[places].tolist(), chunk.texts(places), strict=True):
            tally.rejects.append(Reject(chunk.source, line, reasons[place][0], text, reasons[place][1]))
        tally.rejects.sort(key=lambda reject: reject.line)


def _marked(chunk: Chunk) -> bytes:
    """Return its schema with the marks of its fields, which a comparison of schemas leaves out."""
    return bytes(chunk.rows.schema.serialize())


def _surprises(slot: Slot, given: pa.Field, values: pa.Array, misfits: list[Misfits], spelling: Spelling) -> bool:
    """Whether a survey could give these values another type or spelling. Mere bad rows change neither."""
    if slot.is_open:
        return bool(values.null_count < len(values))
    is_new = slot.is_inferred and (slot.stored is None or slot.stored.type != slot.column.type)
    if is_new and values.null_count < len(values) and _is_other_sort(given, slot.column.type):
        return True
    if given.type != TEXT:
        typed = Profile(typed=portable_type(given.type))
        if slot.is_inferred and readings.widened(slot.checked.type, typed, spelling) != slot.checked.type:
            return True
    elif slot.is_inferred and types.is_floating(slot.column.type):
        long = values.filter(pc.greater(pc.binary_length(values), 15))
        if "not a double" in profile_for(slot, given, long).signs:
            return True
    elif is_new and is_exact_number(slot.column.type) and _may_be_codes(values):
        found = profile_for(slot, given, values)
        if found.count and readings.fitting_family(found, slot.families) != slot.family:
            return True
    if not misfits or is_new:
        return bool(misfits)
    unfit = values.filter(np.logical_or.reduce([each.rows for each in misfits]))
    found = profile_for(slot, given, unfit)
    if slot.is_inferred:
        return bool(found.fits) or "leading zero" in found.signs
    return any(fit.count > found.fit(spelling).count for fit in found.fits.values())


def _codes(text: pa.Array, *, is_signed: bool) -> list[Misfits]:
    if not _may_be_codes(text):
        return []
    rows = to_mask(plain.matches(text, r"\s*(\d+[eE]\d+" + ("" if is_signed else r"|\+\d+") + r")\s*"))
    reason = "is not a number like the others, and may be a code (declare the type under `columns`)"
    return [Misfits(rows, reason)] if rows.any() else []


def _is_other_sort(given: pa.Field, type: pa.DataType) -> bool:
    """The string "12" can be cast to a number, though its format says that it is none."""
    if type == TEXT or given.metadata not in (STRINGS, NUMBERS, MIXED):
        return False
    return not ((given.metadata == STRINGS and is_moment(type)) or (given.metadata == NUMBERS and is_number(type)))


def _may_be_codes(text: pa.Array) -> bool:
    """+49 and 12E3 can be cast to numbers, though a survey would not take them for any."""
    data = text_buffers(text)[1]
    return bool(len(data) and (data.min() <= ord("+") or data.max() > ord("9")))


def _shown(value: str | None) -> str:
    if value is None:
        return "the value"
    return '"' + (value if len(value) <= 80 else value[:79] + "…").replace("\0", "\\0") + '"'
