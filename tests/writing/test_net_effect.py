import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core.changes import DELETE, INSERT, UPDATE, Changes
from loadbay.core.names import TableName
from loadbay.writing.net_effect import trail

KEYS = st.tuples(st.sampled_from([1, 2, None]), st.sampled_from(["a", "b"]))
SCHEMA = pa.schema({"a": pa.int32(), "b": pa.string()})


@given(st.sets(KEYS), st.lists(st.tuples(KEYS, KEYS, st.booleans()), max_size=40))
def test_the_net_effect_is_that_of_each_change_in_turn(keys, wishes):
    before = {key: str(key) for key in keys}
    model, log = dict(before), []
    for value, (old, new, is_sent) in enumerate(wishes):
        if old not in model:
            model[old] = value
            log.append((INSERT, old, old, value))
        elif new == old or new not in model:
            kept = model.pop(old)
            model[new] = value if is_sent else kept
            log.append((UPDATE, old, new, value if is_sent else None))
        else:
            del model[old]
            log.append((DELETE, old, old, -1))
    operations, olds, news, values = ([change[n] for change in log] for n in range(4))
    old, new = (pa.record_batch([[key[n] for key in side] for n in (0, 1)], schema=SCHEMA) for side in (olds, news))
    order, unsent = np.arange(len(log)), np.array([value is None for value in values], bool)
    changes = Changes(TableName(None, "t"), np.array(operations, np.uint8), *[order] * 4, new, old, order >= 0)

    effect = trail(changes, ["a", "b"])

    origins, removed = effect.origins(unsent), {olds[at] for at in effect.removed}
    after = {key: value for key, value in before.items() if key not in removed}
    for at in effect.kept:
        after[news[at]] = before[olds[origins[at]]] if unsent[origins[at]] else values[origins[at]]
    assert after == model
    assert len({news[at] for at in effect.kept} | removed) == len(effect.kept) + len(effect.removed)
