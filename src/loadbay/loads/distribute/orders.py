"""What one run does with one dataset, whatever the workspace."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from loadbay.connectors.source import Source
from loadbay.core.errors import DefinitionError
from loadbay.loads.cursors.scales import Value
from loadbay.loads.distribute import expressions
from loadbay.loads.distribute.entries import AUTO, DatasetRequest
from loadbay.loads.distribute.stage import Dataset, field_of
from loadbay.loads.distribute.tracks import Track


@dataclass(frozen=True)
class Order:
    """It can be pickled. The dataset's fields include the custom ones."""

    dataset: Dataset
    asked: DatasetRequest
    # Checked SQL in the source's dialect: the condition, and each custom field's value.
    condition: str | None = None
    computed: Mapping[str, str] = field(default_factory=dict)
    start: Value | None = None
    end: Value | None = None
    # What `updateLSLTS` gives, unless that is AUTO.
    lslts: Value | None = None
    # The stage's highest stamp at a moment when no transaction was open, if there was one before the first write.
    calm: Value | None = None

    @property
    def is_manual(self) -> bool:
        return self.asked.is_unrestricted

    @property
    def is_window(self) -> bool:
        return (self.start, self.end) != (None, None)

    @property
    def is_complete(self) -> bool:
        """Whether it brings a workspace wholly up to date."""
        return not (self.is_manual or self.is_window)

    @property
    def is_routine(self) -> bool:
        """Whether it leaves a workspace alone that is up to date."""
        return self.is_complete and self.asked.mode != "FULL"

    @property
    def is_full(self) -> bool:
        return self.asked.mode == "FULL" or self.dataset.timestamp is None

    @property
    def is_excluded(self) -> bool:
        return self.asked.mode == "INCREMENTAL" and self.dataset.timestamp is None

    @property
    def has_side(self) -> bool:
        return self.dataset.side is not None and (self.asked.loads_side_table or not self.is_manual)

    @cached_property
    def rules(self) -> int:
        own = self.dataset
        roles = [column and column.name.lower() for column in (own.timestamp, own.client_id)]
        return zlib.crc32(repr([sorted(own.key), roles, own.timestamp and str(own.timestamp.type)]).encode())

    @cached_property
    def types(self) -> dict[str, str]:
        """Return what tells when a field was added or retyped in the stage."""
        fields = self.dataset.fields.items()
        return {n: f"{c.native or c.type} {c.length} {c.second_digits}" for n, c in fields if n not in self.computed}

    def tracks(self, source: Source) -> tuple[Track, Track | None]:
        """Return the dataset's table, and its delete side table if that is read."""
        own, deleted = self.dataset, None if self.is_manual else self.dataset.deleted
        main = Track(source, own.table, own.fields, own.timestamp, own.client_id, own.lookback, deleted, self.computed)
        if not (own.side and self.has_side):
            return main, None
        return main, Track(
            source, own.side.table, own.side.fields, own.side.timestamp, own.side.client_id, own.lookback
        )


def order_of(dataset: Dataset, asked: DatasetRequest, source: Source) -> Order:
    """Raise with all that is wrong with what was asked."""
    order, problems = Order(dataset, asked), []
    for step in (_with_condition, _with_custom_fields, _with_stamps):
        try:
            order = step(order, source)
        except DefinitionError as error:
            problems.append(f"{dataset.name}: {error}")
    if problems:
        raise DefinitionError("\n".join(problems))
    return order


def _with_condition(order: Order, source: Source) -> Order:
    text = order.asked.condition
    return replace(order, condition=expressions.condition(text, order.dataset.table, source)) if text else order


def _with_custom_fields(order: Order, source: Source) -> Order:
    dataset, text = order.dataset, order.asked.custom_columns
    fields, computed = dict(dataset.fields), {}
    for custom in expressions.custom_columns(text, dataset.table, source) if text else ():
        name = field_of(custom.column.name) or custom.column.name
        if name.lower() in map(str.lower, fields):
            raise DefinitionError(f'customColumns gives the field "{name}", which the dataset has already.')
        fields[name], computed[name] = custom.column, custom.sql
    return replace(order, dataset=replace(dataset, fields=fields), computed=computed)


def _with_stamps(order: Order, source: Source) -> Order:
    asked, (main, side) = order.asked, order.tracks(source)
    if side and main.stamp and side.stamp_type != main.stamp_type:
        raise DefinitionError(f"The stamps of {side.table.name} must have the type of those of {main.table.name}.")
    if asked.loads_side_table and not side:
        raise DefinitionError(
            f"loadDeleteSideTable needs the table deleted_{asked.name} in the stage, with its prefix."
        )
    if order.dataset.timestamp is None:
        if (asked.update_lslts or asked.includes_lslts) and not order.is_excluded:
            key = "updateLSLTS" if asked.update_lslts else "includeLSLTSCondition"
            raise DefinitionError(f"It has no x__timestamp, and so no LSLTS for {key}.")
        return order
    given = {"from": asked.start, "to": asked.end, "updateLSLTS": asked.update_lslts}
    start, end, lslts = (None if text in (None, AUTO) else main.scale.bound(text or "", n) for n, text in given.items())
    return replace(order, start=start, end=end, lslts=lslts)
