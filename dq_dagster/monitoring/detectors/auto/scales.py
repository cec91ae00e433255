"""The scales on which series are learnt, chosen so that small and large values err alike."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.cast import Cast
from dq_dagster.monitoring.detectors.auto.roles import Family, Scale
from dq_dagster.monitoring.detectors.rolling import Array

#: Below this many rows a count varies mostly by chance, and above it mostly in proportion.
_KNEE = 100.0


def as_quantities(cast: Cast, measured: Array, lengths: Array) -> Array:
    """[..., series, window] Percents and counts as shares of the rows, sums per row, variances as deviations."""
    rows = measured[..., :1, :]
    values = np.where(cast.scale[Scale.SQUARED], np.sqrt(measured), measured / _units(cast, rows, lengths))
    return np.where((rows > 0) | cast.having("row_count", "freshness"), values, np.nan)


def as_measured(cast: Cast, quantities: Array, rows: Array, lengths: Array) -> Array:
    """The inverse of `as_quantities`, for windows with these rows."""
    values = quantities * _units(cast, rows, lengths)
    return np.where(cast.scale[Scale.SQUARED], np.copysign(quantities**2, quantities), values)


def steadied(cast: Cast, quantities: Array) -> Array:
    """A row count's square root, or its logarithm if it is large, and a share's angle. The rest stay as they are."""
    values, shares = quantities.copy(), cast.family[Family.SHARES][:, 0]
    values[..., 0, :] = np.arcsinh(np.sqrt(quantities[..., 0, :] / _KNEE))
    values[..., shares, :] = np.arcsin(np.sqrt(np.clip(quantities[..., shares, :], 0, 1)))
    return values


def unsteadied(cast: Cast, values: Array) -> Array:
    """The inverse of `steadied`."""
    quantities, shares = values.astype(np.float64), cast.family[Family.SHARES][:, 0]
    quantities[..., 0, :] = _KNEE * np.sinh(np.maximum(quantities[..., 0, :], 0)) ** 2
    quantities[..., shares, :] = np.sin(np.clip(quantities[..., shares, :], 0, np.pi / 2)) ** 2
    return quantities


def compressed(values: Array, knee: Array) -> Array:
    """Linear within the knee of zero and logarithmic beyond it, since the errors of amounts multiply."""
    logarithm: Array = np.copysign(np.log(1 + np.abs(values) / knee), values)
    return logarithm


def moved(values: Array, distance: Array, knee: Array) -> Array:
    """The values, moved by a distance on the compressed scale. Where the knee is NaN, the scale is linear."""
    target = compressed(values, knee) + distance
    change = np.copysign(np.expm1(np.abs(target)), target) * knee - values
    return values + np.where(np.isnan(knee), distance, np.where((knee > 0) & (distance != 0), change, 0))


def _units(cast: Cast, rows: Array, lengths: Array) -> Array:
    per_window = np.where(cast.family[Family.ROWS], lengths, np.where(cast.scale[Scale.PERCENT], 100, 1))
    return np.where(cast.scale[Scale.PER_ROW], rows, per_window)
