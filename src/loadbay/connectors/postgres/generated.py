"""Generated columns, which the log leaves out. Their expressions are immutable, so the server can redo them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.postgres.pgoutput import Cells
from loadbay.connectors.postgres.session import Postgres
from loadbay.core.buffers import Mask
from loadbay.core.names import quote
from loadbay.core.types import TEXT


@dataclass(frozen=True)
class Definition:
    """A column as the catalogue has it."""

    name: str
    sql_type: str
    base_type: str
    # " COLLATE name", or nothing.
    collation: str
    # Only a generated column has these.
    expression: str | None
    inputs: Sequence[str]


class Generated:
    def __init__(self, columns: Sequence[Definition], session: Postgres) -> None:
        self._session = session
        self._outputs = [column for column in columns if column.expression]
        self._inputs = [column for column in columns if any(column.name in each.inputs for each in self._outputs)]
        self.base_types = {column.name: column.base_type for column in self._outputs}
        self.names = self.base_types.keys()

    def cells(self, image: Mapping[str, Cells], is_there: Mask) -> dict[str, Cells]:
        """A value that rests on one that was not sent counts as not sent."""
        found = {}
        for column in self._outputs:
            unsent = np.any([np.zeros_like(is_there), *(image[name].unsent for name in column.inputs)], axis=0)
            known = is_there & ~unsent
            texts = pa.nulls(len(known), TEXT)
            if known.any():
                texts = pc.replace_with_mask(texts, known, self._computed(column, image, known))
            found[column.name] = Cells(texts, unsent)
        return found

    def _computed(self, column: Definition, image: Mapping[str, Cells], known: Mask) -> pa.Array:
        inputs = [each for each in self._inputs if each.name in column.inputs]
        arrays = "".join(f", unnest(${place}::text[]) AS c{place}" for place in range(1, len(inputs) + 1))
        typed = "".join(
            f", CAST(c{place} AS {each.sql_type}){each.collation} AS {quote(each.name)}"
            for place, each in enumerate(inputs, 1)
        )
        given = f"SELECT generate_series(1, {known.sum()}) AS _loadbay_place{arrays}"
        value = f"CAST({column.expression} AS {column.sql_type})"
        sql = f"""SELECT CASE WHEN num_nulls({value}) = 0 THEN concat({value}) END
            FROM (SELECT _loadbay_place{typed} FROM ({given}) AS given) AS typed ORDER BY _loadbay_place"""
        batches = self._session.read(sql, *(_array(image[each.name].texts.filter(known)) for each in inputs))
        return pa.concat_arrays([batch.column(0) for batch in batches])


def _array(texts: pa.Array) -> str:
    escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
    elements = pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL")
    return f"{{{pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], elements), ',')[0].as_py()}}}"
