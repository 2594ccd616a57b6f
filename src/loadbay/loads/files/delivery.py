"""Writes a set of files to their table in one transaction, leaving out those that fail.

The files are first read as their first rows suggest. Only if that proves wrong are they surveyed and read again.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.steps import Reject, StepResult
from loadbay.definitions.problems import suggest
from loadbay.formats.spellings import PLAIN
from loadbay.loads.files import surveys
from loadbay.loads.files.captures import named_partition
from loadbay.loads.files.conversion import EXTRA_REJECTS, Converter, Guess, Surprise, Tally
from loadbay.loads.files.feed import Feed, Input
from loadbay.loads.files.ledger import delivery_id
from loadbay.loads.files.pattern import Capture
from loadbay.loads.files.settings import Settings
from loadbay.loads.files.shape import MissingKey, Shape, Survey
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.naming import fold
from loadbay.writing.target import Target, Transaction

_REFUSES = " refuses it, so mend the file or the table: "


class _Rollback(Exception):
    """Ends a transaction that must not commit."""


@dataclass
class Delivery:
    target: Target
    stream: Stream
    settings: Settings
    captures: Sequence[Capture]
    files: Sequence[Input]
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    # The files that were read: those with an error failed. In a whole delivery that fails, the others have none.
    tallies: dict[Input, Tally] = field(default_factory=dict)
    _surveys: dict[Input, list[Survey] | DataError] | None = None
    _notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        database = self.target.database
        self._context, self._columns = database.context, database.columns(self.target.table)
        names = [column.name for column in self._columns]
        self._feed = Feed(self.settings, self.captures, names, database.longest_name, self.time)
        self._feed.origins = {
            name: own for name, own in self.stream.position.get("origins", {}).items() if name in names
        }

    @property
    def failed(self) -> list[Input]:
        return [file for file, tally in self.tallies.items() if tally.error]

    def commit(self, record: Callable[[Transaction], None]) -> StepResult:
        """`record` runs last in the transaction, when `tallies` is final, and may raise to prevent the commit."""
        while True:
            failed = set(self.failed)
            files = [] if failed and self.settings.is_whole else [file for file in self.files if file not in failed]
            try:
                with self.target.transaction(self.stream) as transaction:
                    tallies = self._write(transaction, files)
                    self.tallies = {file: self.tallies[file] for file in self.failed} | tallies
                    record(transaction)
                    self._context.keep_rejects(self._rejects())
                break
            except _Rollback:
                continue
            except DataError as error:
                self._blame(files, error)
        for note in (*(note for tally in self.tallies.values() for note in tally.notes), *self._notes):
            self._context.log("info", note)
        transaction.result.rows_rejected = sum(tally.rejected for tally in self.tallies.values())
        return transaction.result

    def plan(self, files: Sequence[Input]) -> tuple[Shape, Guess | None]:
        """Decide the table's shape from the first rows if they are clear, and otherwise from all."""
        if self._surveys is None:
            shape, first = self._table_shape(), self._feed.first_part(files)
            if first is None:
                return shape, Guess("", frozenset(), None)
            survey = surveys.sample(shape, first[1])
            try:
                shape.add(survey)
                if not shape.has_doubts:
                    self._notes = _decisions(shape, survey)
                    return shape, Guess(survey.source, frozenset(survey.profiles), survey.dialect.get("delimiter"))
            except DataError:
                pass  # The full survey finds it again, unless later rows resolve it.
        return self._surveyed_shape(files), None

    def preview(self, count: int) -> tuple[Shape, tuple[Mapping[str, Any], pa.RecordBatch] | None]:
        """Survey all the files, and return the dialect and first rows of the first. This writes nothing."""
        try:
            shape = self._surveyed_shape(self.files)
        except _Rollback:
            raise DataError("\n".join(tally.error or "" for tally in self.tallies.values())) from None
        if (first := self._feed.first_part(self.files)) is None:
            return shape, None
        chunk = first[1]
        converter = Converter(shape, {name: slot.wanted for name, slot in shape.slots.items()}, None, None)
        batches, [(_, tally)] = converter.convert([first])
        if _add(Tally(), tally, self.settings.reject_limit).error:
            raise DataError(tally.error or _too_many(tally, self.settings.reject_limit))
        for note in (*chunk.notes, *shape.notes):
            self._context.log("info", note)
        return shape, (chunk.dialect, batches[0][:count])

    def _write(self, transaction: Transaction, files: Sequence[Input]) -> dict[Input, Tally]:
        self._notes = []
        if not files:
            return {}
        shape, guess = self.plan(files)
        if shape.spellings:
            self._notes += _unused_settings(self.settings.columns, shape)
            transaction.evolve([slot.wanted for slot in shape.slots.values()])
        stored = {column.name: column for column in transaction.columns}
        by_fold = {fold(name): name for name in stored}
        key = [by_fold.get(fold(name), name) for name in self.settings.key]
        order = {file: place for place, file in enumerate(files)} if key and self.settings.mode == "replace" else None
        tallies = {file: Tally() for file in files}
        try:
            with closing(self._batches(Converter(shape, stored, guess, order), tallies)) as batches:
                transaction.write(batches, self.settings.mode, key)
        except Surprise:
            self._survey()
            raise _Rollback from None
        if order is not None:
            self._empty_partitions(transaction, key, tallies)
        elif transaction.result.rows_deleted and not any(tally.rows for tally in tallies.values()):
            self._refuse_empty(tallies, str(self.settings.table))
        transaction.advance(transaction.position | shape.position(transaction.columns))
        self._notes += transaction.changes
        return tallies

    def _batches(self, converter: Converter, tallies: dict[Input, Tally]) -> Generator[pa.RecordBatch, None, None]:
        """Yield rows until a file fails. The others are then only read, so that one pass finds all that fail."""
        files, limit, rows, size = list(tallies), self.settings.reject_limit, 0, 0
        total = sum(file.size for file in files)
        failed: dict[Input, Tally] = {}
        with closing(self._feed.scan(files, converter.convert, failed.__contains__)) as groups:
            for batches, parts in groups:
                self._context.check_canceled()
                for file, part in parts:
                    if file not in failed and _add(tallies[file], part, limit).error:
                        failed[file] = tallies[file]
                    rows, size = rows + part.rows, size + part.size
                # Packed files hold more than their size says.
                self._context.progress(rows, size / total if 0 < size <= total else None)
                yield from () if failed else batches
        if failed:
            self.tallies |= failed
            # A file that failed may have been the one that the table's shape was taken from.
            raise _Rollback

    def _rejects(self) -> list[Reject]:
        found, headers = [], dict(self._feed.headers)
        for file, tally in self.tallies.items():
            id = delivery_id(self.time.isoformat(), file.source)
            found += [
                Reject(r.file, r.line, r.column, r.text, r.reason, headers.pop(r.file, None), id) for r in tally.rejects
            ]
        return found

    def _empty_partitions(self, transaction: Transaction, key: Sequence[str], tallies: dict[Input, Tally]) -> None:
        """A file without rows stands for the partition in its name, unless a later file fills that."""
        columns = [column for column in transaction.columns if column.name in key]
        if len(columns) < len(key) or all(tally.rows for tally in tallies.values()):
            return
        filled = set()
        for file, tally in reversed(tallies.items()):
            if (partition := named_partition(columns, self.captures, file.captured)) is None:
                continue
            shown = ", ".join(f"{name} {partition[name][0]}" for name in key)
            if tally.rows:
                filled.add(shown)
            elif shown not in filled:
                before = transaction.result.rows_deleted
                transaction.delete_matching(partition)
                if transaction.result.rows_deleted > before:
                    self._refuse_empty({file: tally}, f"{shown} of {self.settings.table}")

    def _refuse_empty(self, tallies: dict[Input, Tally], what: str) -> None:
        if not self.settings.allow_empty:
            for file, tally in tallies.items():
                tally.error = f"{file.source} has no rows, and would empty {what}. Set `allow_empty` if it may."
                if tally.rejects:
                    tally.error = f"{describe(tally.rejects[0])}. All its rows are bad, so it would empty {what}."
            self.tallies |= tallies
            raise _Rollback

    def _table_shape(self) -> Shape:
        position = self.stream.position if self._columns else {}
        return Shape.of_table(self._feed, self._columns, position, holds_nested=self.target.database.holds_nested)

    def _survey(self) -> dict[Input, list[Survey] | DataError]:
        if self._surveys is None:
            self._surveys = surveys.survey_all(self._table_shape(), self.files, self._context)
        return self._surveys

    def _surveyed_shape(self, files: Sequence[Input]) -> Shape:
        found = self._survey()
        errors = {file: error for file in files if isinstance(error := found[file], DataError)}
        readable = [(file, survey) for file in files if isinstance(own := found[file], list) for survey in own]
        shape = self._table_shape()
        for _, survey in reversed(readable):
            shape.note_evidence(survey)
        if self.settings.is_whole:
            shape.keep_as_text([survey for _, survey in readable])
        for file, survey in readable:
            try:
                shape.add(survey)
            except DataError as error:
                errors[file] = error
        if not shape.slots and (typo := next((e for e in errors.values() if isinstance(e, MissingKey)), None)):
            raise DefinitionError(f"{typo} Mend the load, or take the file away.")
        if errors:
            self.tallies |= {file: Tally(error=str(error)) for file, error in errors.items()}
            raise _Rollback
        self._notes = _decisions(shape, readable[0][1]) if readable else []
        return shape

    def _blame(self, files: Sequence[Input], error: DataError) -> None:
        """The database refused some row, and does not say whose. Find the first file with which it does."""
        errors = {len(files): error}

        def is_refused(count: int) -> bool:
            try:
                with self.target.transaction(self.stream) as transaction:
                    self._write(transaction, files[:count])
                    raise _Rollback
            except _Rollback:
                return False
            except DataError as refusal:
                errors[count] = refusal
                return True

        # With a foreign key pointing at the table, a part of the files fails for the rows that it lacks.
        if not files or (
            len(files) > 1 and self.settings.is_whole and self.target.database.referenced_key(self.target.table)
        ):
            raise error
        count = bisect_left(range(1, len(files)), True, key=is_refused) + 1
        culprit = files[count - 1]
        self.tallies = {file: self.tallies[file] for file in self.failed}
        self.tallies[culprit] = Tally(error=f"{culprit.source}: {self.settings.table}{_REFUSES}{errors[count]}")


def is_refusal(error: str | None) -> bool:
    """Whether the database failed the file, so that the fault may be the table's."""
    return _REFUSES in (error or "")


def _add(tally: Tally, part: Tally, limit: int) -> Tally:
    tally.rows += part.rows
    tally.rejected += part.rejected
    tally.rejects += part.rejects[: limit + EXTRA_REJECTS - len(tally.rejects)]
    tally.notes += part.notes
    tally.error = part.error or (_too_many(tally, limit) if tally.rejected > limit else None)
    return tally


def _too_many(tally: Tally, limit: int) -> str:
    first = f"{describe(tally.rejects[0])}."
    if limit:
        return f"{first} At least {tally.rejected} rows are bad, and `reject_limit` is {limit}."
    return f"{first} Fix it, or set `reject_limit` to load the other rows."


def describe(reject: Reject) -> str:
    column = f', column "{reject.column}"' if reject.column else ""
    return f"{reject.file}, line {reject.line}{column}: {reject.reason}"


def _unused_settings(columns: Collection[str], shape: Shape) -> list[str]:
    names = {fold(name): name for name in shape.slots}
    unused = [name for name in columns if fold(name) not in names]
    return [f'`columns` names "{name}", which no file has.{suggest(name, names.values())}' for name in unused]


def _decisions(shape: Shape, first: Survey) -> list[str]:
    """Say how the files are read, where that is not the plainest way."""
    dialect = {name: value for name, value in first.dialect.items() if name != "quotes_all"}
    plainest = dialect in ({"format": "csv", "delimiter": ",", "header": True, "skip": 0}, {"format": "parquet"})
    told = [] if plainest else [f"{name} {value!r}" for name, value in dialect.items()]
    columns = defaultdict(list)
    for name, spelling in shape.spellings[first.source].items():
        if spelling not in (PLAIN, shape.slots[name].family[0]) and spelling.name != 'decimal "."':
            columns[spelling.name].append(name)
    told += [f"{spelling} in {', '.join(names[:8])}" for spelling, names in columns.items()]
    return ([f"{first.source} is read with {'; '.join(told)}."] if told else []) + shape.notes
