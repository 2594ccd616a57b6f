"""One JSON reply of version 2, 4.0 or 4.01: its entities and tombstones as columns, and its links."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.odata.metadata import EntitySet
from loadbay.connectors.odata.values import key_in, plain
from loadbay.connectors.service import Rows, Texts, fields, fields_of_lines, text_or_null
from loadbay.core.buffers import Mask, to_mask
from loadbay.core.errors import DataError
from loadbay.core.types import TEXT
from loadbay.formats.json_tokens import COMMA, LINE_FEED, punctuation

# By the annotation with which a service says so.
_INEXACT = {"nextLink": "only a part of", "ValueException": "an inexact value of"}


@dataclass(frozen=True)
class Page:
    # Each a JSON object.
    entities: pa.Array
    # The same for the tombstones that SAP lists apart.
    deleted: pa.Array
    next: str | None
    delta: str | None
    # What relative links start from. It may be relative itself, to the request.
    base: str
    is_atom: bool = False


def page_of(body: bytes, origin: str) -> Page:
    def opened(text: bytes) -> dict[str, str | None]:
        return {name: values[0].as_py() for name, values in fields_of_lines(text + b"\n", origin).items()}

    def first(*names: str) -> str | None:
        return next(filter(None, map(given.get, names)), None)

    given = opened(body.removeprefix(b"\xef\xbb\xbf").replace(b"\n", b" "))
    if (wrapped := given.get("d") or "").startswith("{"):
        given = opened(wrapped.encode())
    if not (listed := first("value", "results", "d") or "").startswith("["):
        raise DataError(f"{origin} sent JSON that is no list of entities.")
    return Page(
        _items(listed),
        _items(first("__deleted") or "[]"),
        first("@odata.nextLink", "@nextLink", "__next", "odata.nextLink"),
        first("@odata.deltaLink", "@deltaLink", "__delta"),
        first("@odata.context", "@context") or "",
    )


def rows_of(page: Page, entity_set: EntitySet, origin: str, *, is_delta: bool) -> tuple[Rows, set[str]]:
    """Return the rows, and the properties that have no column."""
    entities = pa.concat_arrays([page.deleted, page.entities])
    part, count = _parts(entities, origin), len(entities)
    top = part(())
    for path in {each.path[:-1] for each in entity_set.properties}:
        _refuse_inexact(part(path), entity_set, origin)
    context = text_or_null(top, count, "@odata.context", "@context").fill_null("")
    is_old_style = to_mask(pc.ends_with(context, "$deletedEntity"))
    deleted = is_old_style | to_mask(text_or_null(top, count, "@removed", "@odata.removed").is_valid())
    # SAP's extractors send a deletion as an entity.
    deleted |= to_mask(pc.equal(text_or_null(top, count, "ODQ_CHANGEMODE").fill_null(""), "D"))
    deleted[: len(page.deleted)] = True
    is_row = ~to_mask(pc.match_substring_regex(context, r"\$(link|deletedLink)$"))

    values = {p.column.name: text_or_null(part(p.path[:-1]), count, p.path[-1]) for p in entity_set.properties}
    # The "id" of such a tombstone is its URL, even if the entity has a property of that name.
    has_url = is_old_style & ~to_mask(text_or_null(top, count, "@removed", "@odata.removed").is_valid())
    lacks_key = np.any([to_mask(values[name].is_null()) for name in entity_set.key.values()], axis=0)
    if is_delta and (by_id := is_row & (lacks_key | has_url)).any():
        url = pc.if_else(has_url, text_or_null(top, count, "id"), pa.scalar(None, TEXT))
        old_id = text_or_null(part(("__metadata",)), count, "uri", "id")
        ids = pc.coalesce(text_or_null(top, count, "@odata.id", "@id"), url, old_id)
        for name, given in _keys(ids.filter(by_id), entity_set, origin).items():
            values[name] = pc.replace_with_mask(values[name], by_id, given)
    unsent = _unsent(entities, entity_set, origin) if is_delta else {}
    rows = Rows(
        entity_set.name,
        {
            p.column.name: plain(values[p.column.name].filter(is_row), p.edm, p.column.name)
            for p in entity_set.properties
        },
        deleted[is_row],
        {name: own for name, flags in unsent.items() if (own := (flags & ~deleted)[is_row]).any()},
    )
    others = (name for name in top if name not in entity_set.declared and not {"@", "#", "."} & set(name))
    return rows, {name for name in others if name != "__metadata" and top[name].filter(is_row & ~deleted).drop_null()}


def _parts(entities: pa.Array, origin: str) -> Callable[[tuple[str, ...]], Texts]:
    """Give the fields of the entities, or of the complex values at a path in them."""

    @cache
    def part(path: tuple[str, ...]) -> Texts:
        return fields(text_or_null(part(path[:-1]), len(entities), path[-1]) if path else entities, origin)

    return part


def _refuse_inexact(given: Texts, entity_set: EntitySet, origin: str) -> None:
    for name, values in given.items():
        own, _, annotation = name.partition("@")
        fault = _INEXACT.get(annotation.rpartition(".")[2])
        if fault and values.drop_null() and any(each.path[-1] == own for each in entity_set.properties):
            raise DataError(f"{origin} sent {fault} {own} in {entity_set.name}. Leave such rows out with `where`.")


def _unsent(entities: pa.Array, entity_set: EntitySet, origin: str) -> dict[str, Mask]:
    """A changed entity need only have the properties that changed, so here a null must not look like nothing."""
    part = _parts(pc.replace_substring(entities, '":null', '":{}'), origin)
    unsent = {}
    for each in entity_set.properties:
        if each.column.name not in entity_set.key.values():
            steps = [text_or_null(part(each.path[:at]), len(entities), name) for at, name in enumerate(each.path)]
            is_emptied = [to_mask(pc.equal(step.fill_null(""), "{}")) for step in steps]
            unsent[each.column.name] = to_mask(steps[-1].is_null()) & ~np.any(is_emptied, axis=0)
    return unsent


def _keys(ids: pa.Array, entity_set: EntitySet, origin: str) -> Texts:
    keys = [key_in(id or "", entity_set.name, list(entity_set.key)) for id in ids.to_pylist()]
    if None in keys:
        raise DataError(
            f"{origin} sent a change to {entity_set.name} without a key that can be read. Give it `method: compare`."
        )
    return {column: pa.array([key and key[name] for key in keys], TEXT) for name, column in entity_set.key.items()}


def _items(array: str) -> pa.Array:
    """Cut a valid JSON array without spaces into its items."""
    data = np.frombuffer(array.encode(), np.uint8)[1:-1].copy()
    if not len(data):
        return pa.array([], TEXT)
    places, kinds, depths = punctuation(data, b",")
    data[places[(kinds == COMMA) & (depths == 0)]] = LINE_FEED
    return pc.split_pattern(pa.array([data.tobytes()], TEXT), "\n").flatten()
