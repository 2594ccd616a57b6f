"""Reads files without writing, to learn what they hold."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from loadbay.core.errors import DataError
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, is_number, portable_type
from loadbay.formats.chunks import MIXED, NUMBERS, STRINGS, UNTYPED, Chunk
from loadbay.formats.profiles import Profile, profile
from loadbay.formats.spellings import DECIMAL_POINT
from loadbay.loads.files.feed import Input, Part
from loadbay.loads.files.shape import Shape, Slot, Survey
from loadbay.writing.casts import is_finer_than_microseconds

# Enough that later rows seldom hold a surprise, which costs reading the files again.
_SAMPLE_VALUES = 200_000
_SAMPLE_ROWS = 10_000


def sample(shape: Shape, chunk: Chunk) -> Survey:
    rows = min(_SAMPLE_VALUES // chunk.rows.num_columns, _SAMPLE_ROWS)
    return _survey(shape, replace(chunk, rows=chunk.rows[:rows]))


def survey_all(shape: Shape, files: Sequence[Input], context: StepContext) -> dict[Input, list[Survey] | DataError]:
    """Return a survey for each file, or for each member of an archive, that has rows."""

    def work(parts: list[Part]) -> list[tuple[Input, Survey | DataError]]:
        filled = [(file, chunk) for file, chunk in parts if not isinstance(chunk, Chunk) or len(chunk.rows)]
        return [(file, _survey(shape, chunk) if isinstance(chunk, Chunk) else chunk) for file, chunk in filled]

    found: dict[Input, list[Survey] | DataError] = {file: [] for file in files}
    with closing(shape.feed.scan(files, work, lambda file: isinstance(found[file], DataError))) as groups:
        for file, result in chain.from_iterable(groups):
            context.check_canceled()
            if isinstance(known := found[file], DataError):
                continue
            if isinstance(result, DataError):
                found[file] = result
            elif known and known[-1].source == result.source:
                _extend(known[-1], result)
            else:
                known.append(result)
    return found


def _extend(survey: Survey, more: Survey) -> None:
    for name, found in more.profiles.items():
        survey.profiles[name] = survey.profiles.get(name, Profile()) | found


def profile_for(slot: Slot, field: pa.Field, values: pa.Array) -> Profile:
    """Look only for what could change how the column is read."""
    if not slot.is_open and len(slot.family) == 1 and not slot.is_inferred:
        return Profile()
    if field.type != TEXT or field.metadata not in (UNTYPED, STRINGS, NUMBERS, MIXED):
        return Profile(typed=TEXT if is_finer_than_microseconds(values) else portable_type(field.type))
    if field.metadata in (NUMBERS, MIXED) and (
        is_number(slot.column.type) or (slot.is_open and field.metadata == NUMBERS)
    ):
        # They are read the same under every spelling, and are evidence for none.
        found = profile(values, [DECIMAL_POINT])
        fits = dict.fromkeys(slot.families.numbers if found.fits else (), found.fit(DECIMAL_POINT))
        return replace(found, fits=fits, signs=found.signs - {".", ",", "plus"})
    if not slot.is_open:
        return Profile() if slot.column.type == TEXT and not slot.column.native else profile(values, slot.family)
    return profile(values, slot.families.dates if field.metadata != UNTYPED else list(chain(*slot.families.in_order())))


def _survey(shape: Shape, chunk: Chunk) -> Survey:
    profiles = {}
    for field, values in zip(chunk.rows.schema, chunk.rows.columns, strict=True):
        found = profile_for(shape.slot(field.name), field, values)
        profiles[field.name] = replace(found, signs=found.signs - {""}) if chunk.dialect.get("quotes_all") else found
    return Survey(chunk.source, chunk.dialect, profiles)
