"""The columns that a table needs for a set of files, and how each file spells them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyarrow import types

from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.types import BY_NAME, TEXT, TIMESTAMP, TIMESTAMPTZ, Column, common_type, type_name
from loadbay.definitions.column_types import parse_type
from loadbay.formats.profiles import Profile
from loadbay.formats.spellings import PLAIN, Numbers, Spelling, dates
from loadbay.loads.files import readings
from loadbay.loads.files.feed import Feed
from loadbay.loads.files.readings import Families, Family, Hints
from loadbay.writing.naming import fold

_UNDECIDED = type_name(pa.null())


@dataclass(frozen=True)
class Slot:
    """A column, and how far its type may still change."""

    # The null type until a value is seen.
    column: Column
    families: Families
    is_inferred: bool
    # As it is in the table, if it is.
    stored: Column | None = None
    # Whether it came typed, so that its size is no guess.
    is_exact: bool = False

    @property
    def is_open(self) -> bool:
        return bool(types.is_null(self.column.type))

    @property
    def family(self) -> Family:
        return self.families.numbers if self.column.is_any_number else self.families.for_type(self.column.type)

    @cached_property
    def checked(self) -> Column:
        """What values are cast to."""
        is_guess = self.is_inferred and not self.is_exact and self.column != self.stored
        return replace(self.column, type=readings.with_room(self.column.type)) if is_guess else self.column

    @property
    def wanted(self) -> Column:
        """What the table must have. A declared type that is narrower than the table's only restricts values."""
        if self.stored and not self.is_inferred and self.stored.type == common_type(self.stored.type, self.column.type):
            return self.stored
        return replace(self.checked, type=TEXT) if self.is_open else self.checked


@dataclass
class Survey:
    """What one file, or one member of an archive, holds."""

    source: str
    dialect: Mapping[str, Any]
    profiles: dict[str, Profile]


@dataclass
class Shape:
    feed: Feed
    holds_nested: bool
    slots: dict[str, Slot]
    # By delimiter and column: the name of the spelling that was last used.
    remembered: dict[str, dict[str, str]]
    # By source and column.
    spellings: dict[str, dict[str, Spelling]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # New columns that must be text, whatever their first values.
    texts: set[str] = field(default_factory=set)
    # Whether a column became text only because its spelling is unclear.
    has_doubts: bool = False
    # Columns whose numbers have shown both signs, so that +49 is no telephone prefix there.
    signed: set[str] = field(default_factory=set)

    @classmethod
    def of_table(cls, feed: Feed, columns: list[Column], position: Mapping[str, Any], *, holds_nested: bool) -> "Shape":
        remembered = {delimiter: dict(names) for delimiter, names in position.get("spellings", {}).items()}
        shape = cls(feed, holds_nested, {}, remembered, signed=set(position.get("signed", ())))
        for column in columns:
            # A column that someone has retyped since is theirs now.
            guess = position.get("inferred", {}).get(column.name)
            is_open = guess == _UNDECIDED and column.type == TEXT
            shape.slots[column.name] = shape.new_slot(
                replace(column, type=pa.null()) if is_open else column,
                column,
                is_open or guess == type_name(column.type),
            )
        return shape

    def position(self, stored: list[Column]) -> dict[str, Any]:
        """Return what the stream must remember, given the table's columns as they now are."""
        slots = [(column, self.slots[column.name]) for column in stored if column.name in self.slots]
        inferred = {c.name: _UNDECIDED if slot.is_open else type_name(c.type) for c, slot in slots if slot.is_inferred}
        origins = {column.name: self.feed.origins[column.name] for column in stored if column.name in self.feed.origins}
        kept = {"inferred": inferred, "spellings": self.remembered, "origins": origins, "signed": sorted(self.signed)}
        return {"is_filled": bool(stored), **kept}

    def slot(self, name: str) -> Slot:
        return self.slots.get(name) or self.new_slot(Column(name, pa.null()), None, True)

    def new_slot(self, column: Column, stored: Column | None, is_inferred: bool) -> Slot:
        own = self.feed.column_settings(column.name)
        slot = Slot(
            column, Families.of(self.feed.settings.format, own.date_format if own else None), is_inferred, stored
        )
        if own and own.type:
            return _declared(slot, own.type)
        if own and own.date_format and slot.is_open:
            regex = dates(own.date_format).regex
            type = TIMESTAMPTZ if "<z>" in regex else TIMESTAMP if "<H>" in regex else pa.date32()
            return replace(slot, column=replace(column, type=type), is_inferred=False)
        return slot

    def note_evidence(self, survey: Survey) -> None:
        """Let a file whose spelling is clear speak for the others of its delivery, earlier ones too."""
        remembered = self.remembered.setdefault(survey.dialect.get("delimiter", ""), {})
        for name, found in survey.profiles.items():
            slot = self.slot(name)
            family = readings.fitting_family(found, slot.families) if slot.is_open else slot.family
            if family and len(family) > 1 and len(best := readings.best(found, family)) == 1:
                remembered.setdefault(name, best[0].name)

    def keep_as_text(self, surveys: list[Survey]) -> None:
        """Files that load only together are like one file: a word in any of them makes a new column text."""
        sorts = defaultdict(set)
        for survey in surveys:
            for name, found in survey.profiles.items():
                if found.count and (slot := self.slot(name)).is_open:
                    sorts[name].add(readings.fitting_family(found, slot.families))
        self.texts = {name for name, families in sorts.items() if len(families) > 1}

    def add(self, survey: Survey) -> None:
        """Make room for a file. Raises `DataError`, and changes nothing, if it cannot be loaded."""
        self._check_names(survey)
        delimiter = survey.dialect.get("delimiter")
        remembered = self.remembered.setdefault(delimiter or "", {})
        decimal = survey.dialect.get("decimal") or readings.clear_decimal(list(survey.profiles.values()))
        slots, chosen = {}, {}
        for name, found in survey.profiles.items():
            if self.is_wanted(name):
                hints = Hints(delimiter, decimal, remembered.get(name))
                slots[name], chosen[name] = self._read(survey.source, self.slot(name), found, hints)
        self.slots |= slots
        self.signed |= {name for name in slots if readings.is_signed(survey.profiles[name])}
        self.spellings[survey.source] = chosen
        for name, spelling in chosen.items():
            if spelling != slots[name].family[0] and remembered.get(name) != spelling.name:
                remembered[name] = spelling.name

    def is_wanted(self, name: str) -> bool:
        is_first_file = not self.slots
        return (
            name in self.slots or is_first_file or self.feed.settings.new_columns == "add" or self.feed.is_added(name)
        )

    def _check_names(self, survey: Survey) -> None:
        settings, source = self.feed.settings, survey.source
        own = [name for name in survey.profiles if not self.feed.is_added(name)]
        if self.slots and not any(name in self.slots for name in own):
            raise DataError(
                f"{source} has no column in common with {settings.table}: it has {_listed(own)}, "
                f"and the table has {_listed(list(self.slots))}. Check that it is the right file and has a header."
            )
        if settings.new_columns == "fail" and (new := [name for name in own if not self.is_wanted(name)]):
            raise DataError(f"{source} has {_listed(new)}, which {settings.table} lacks. Add it, or set `new_columns`.")
        names = {fold(name) for name in survey.profiles}
        if missing := [name for name in settings.key if fold(name) not in names]:
            raise MissingKey(
                f"{source} lacks {_listed(missing)}, by which its rows are matched. It has {_listed(own)}."
            )

    def _read(self, source: str, slot: Slot, found: Profile, hints: Hints) -> tuple[Slot, Spelling]:
        if slot.is_open:
            return self._read_first(source, slot, found, hints)
        spelling = readings.choose(found, slot.family, hints)
        if spelling is None:
            raise DataError(_doubt(source, slot, found, slot.family))
        type = readings.widened(slot.column.type, found, spelling) if slot.is_inferred else slot.column.type
        if type == slot.column.type:
            return slot, spelling
        wider = replace(slot, column=replace(slot.column, type=type), is_exact=slot.is_exact and not found.count)
        return wider, PLAIN if type == TEXT else spelling

    def _read_first(self, source: str, slot: Slot, found: Profile, hints: Hints) -> tuple[Slot, Spelling]:
        type, spelling = found.typed, None
        if types.is_nested(type) and not self.holds_nested:
            type = TEXT
        if found.count or found.signs:
            family = None if slot.column.name in self.texts else readings.fitting_family(found, slot.families)
            spelling = readings.choose(found, family, hints) if family else None
            if family and not spelling:
                self.has_doubts = True
                self.notes.append(f"{_doubt(source, slot, found, family)} Until then the column is text.")
            type = common_type(type, readings.first_type(found, spelling) if spelling else TEXT)
        decided = replace(slot, column=replace(slot.column, type=type), is_exact=not found.count)
        return decided, spelling if spelling and type != TEXT else PLAIN


class MissingKey(DataError):
    """A file lacks a column of the key or partition."""


def _declared(slot: Slot, text: str) -> Slot:
    declared, column = parse_type(text), slot.column
    if declared.name == "decimal" and declared.precision is None:
        # Its digits are left to the data.
        return replace(slot, column=replace(column, type=pa.decimal128(3, 2))) if slot.is_open else slot
    type = BY_NAME.get(declared.name) or pa.decimal128(declared.precision, declared.scale)
    if column.native and type == TEXT:
        return slot
    common = common_type(column.type, type)
    is_narrower = common == column.type and (common != TEXT or type == TEXT)
    if not is_narrower and not (slot.is_inferred and common == type):
        raise DefinitionError(
            f'The column "{column.name}" is declared as {text}, but in the table it is {type_name(column.type)}. '
            "Change the table or the declaration."
        )
    lengths = [length for length in (declared.length, column.length) if length]
    checked = replace(column, type=type, length=min(lengths, default=None))
    return replace(slot, column=checked, is_inferred=False, stored=None if slot.is_open else slot.stored)


def _doubt(source: str, slot: Slot, found: Profile, family: Family) -> str:
    place = f'{source}, column "{slot.column.name}": "{found.example}"'
    if isinstance(family[0], Numbers):
        return f'{place} may have a decimal mark or a thousands separator. Set `decimal` to "." or ",".'
    return f"{place} may have the day or the month first. Set `date_format`, such as %d/%m/%Y or %m/%d/%Y."


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:8]) + (" and more" if len(names) > 8 else "")
