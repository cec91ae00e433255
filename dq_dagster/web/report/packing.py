"""Compressed blocks, which the page decodes only when their table is opened."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from dq_dagster.monitoring.detectors.timeline import Floats

#: Higher levels take several times as long, for a few percent.
_LEVEL = 4


def packed_json(document: Any) -> str:
    return _packed(json.dumps(document, separators=(",", ":"), allow_nan=False).encode())


def packed_numbers(numbers: Floats) -> str:
    """[value, low or high; series; window] as doubles, without the digits that the page never shows.

    All first bytes come first, then all second bytes, and so on, which puts the zeroed ones side by side.
    """
    values, low, high = numbers
    with np.errstate(all="ignore"):
        spread = np.fmax.reduce(values, axis=1, keepdims=True) - np.fmin.reduce(values, axis=1, keepdims=True)
        # Keep six digits, the whole part, and whatever it takes to tell a series' values apart.
        fine = np.minimum(np.minimum(np.abs(values) / 2**20, spread / 2**10), 1 / 16)
        # Bounds are rounded inwards, so that a band holds the same whole numbers as before.
        coarse = (high - low) / 2**11
        kept = [
            _rounded(np.rint, values, fine),
            _rounded(np.ceil, low, coarse),
            _rounded(np.floor, high, coarse),
        ]
    return _packed(np.array(kept, "<f8").view(np.uint8).reshape(-1, 8).T.tobytes())


def _rounded(rounding: np.ufunc, numbers: Floats, most: Floats) -> Floats:
    """Round to a multiple of the largest power of two up to `most`, unless that is zero or infinite."""
    step = np.exp2(np.floor(np.log2(most)))
    rounded = rounding(numbers / step) * step
    return np.where(np.isfinite(rounded), rounded, numbers)


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, _LEVEL)).decode()
