"""CTC decoding."""

from ctypes import c_size_t

import numpy as np
from numpy.typing import ArrayLike

from . import _library as c
from ._model import BLANKS, Blank


def ctc_decode(scores: ArrayLike, blank: Blank = "first", *, beam_width: int = 1) -> list[int]:
    """The label numbers that one sequence of scores spells. The last axis is of classes."""
    rows = np.require(scores, np.float32, ("C", "A"))
    if rows.ndim < 2 or sum(size > 1 for size in rows.shape[:-1]) > 1:
        raise ValueError(f"scores of shape {rows.shape} are not one sequence")
    steps, classes = int(np.prod(rows.shape[:-1])), rows.shape[-1]
    labels, count = (c_size_t * steps)(), c_size_t()
    settings = 1 + c.code("blank", BLANKS, blank), c.size("beam_width", beam_width)
    c.call("ctc_decode", rows.ctypes.data, steps, classes, *settings, labels, steps, count)
    return list(labels[: count.value])
