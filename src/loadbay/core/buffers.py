"""The bytes of an Arrow text column, for checks that numpy makes faster than a pattern."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Bytes = npt.NDArray[np.uint8]
Positions = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]


def text_buffers(text: pa.Array) -> tuple[npt.NDArray[np.int32], Bytes]:
    """Return where each value starts, with one more place for the end, and all the values' bytes."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.zeros(len(text) + 1, np.int32), np.zeros(0, np.uint8)
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, text.offset * 4)
    return starts - starts[0], np.frombuffer(data, np.uint8)[starts[0] : starts[-1]]


def has_byte(text: pa.Array, byte: int) -> bool:
    return bool((text_buffers(text)[1] == byte).any())


def to_mask(flags: pa.Array) -> Mask:
    """NULL counts as false."""
    mask: Mask = flags.fill_null(False).to_numpy(zero_copy_only=False)
    return mask
