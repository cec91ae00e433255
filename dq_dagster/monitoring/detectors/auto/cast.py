"""The series that are judged together, with the role of each as arrays."""

from functools import lru_cache

import numpy as np

from dq_dagster.monitoring.detectors.auto.parameters import Parameters, Tolerance
from dq_dagster.monitoring.detectors.auto.roles import Family, Scale, role_of
from dq_dagster.monitoring.detectors.rolling import Array, Indices, with_blank
from dq_dagster.monitoring.detectors.timeline import Flags

Keys = tuple[tuple[str | None, str], ...]

_FREE = Tolerance(0.0, 0.0)


class Cast:
    """Masks are [series, 1], so that they apply to arrays of [..., series, window]."""

    def __init__(self, keys: Keys, parameters: Parameters) -> None:
        roles = [role_of(metric) for _, metric in keys]
        self._keys = keys
        self._masks: dict[tuple[str, ...], Flags] = {}
        self._siblings: dict[tuple[str, ...], Indices] = {}
        self.family = {kind: np.array([[role.family is kind] for role in roles]) for kind in Family}
        self.scale = {kind: np.array([[role.scale is kind] for role in roles]) for kind in Scale}
        self.is_signed = np.array([[role.signed] for role in roles])
        self.is_gap = np.array([[role.tolerances[0] == "fewer_gaps"] for role in roles])
        self.is_table_wide = self.having("row_count", "freshness", "repeated_rows_percent")
        #: Whether the column's name says that its numbers are labels.
        self.is_label = self.having("min", "avg", "max", "stddev", "variance", "sum") & np.array(
            [[(column or "").lower().endswith("_id")] for column, _ in keys]
        )
        sides = [[role.tolerances[side] for role in roles] for side in (0, 1)]
        tolerances = np.array([[getattr(parameters, name or "", _FREE) for name in side] for side in sides])
        #: [side, 1, series, 1] The parts of each series' tolerances.
        self.tail, self.floor, self.floor_in_deviations = np.moveaxis(tolerances, -1, 0)[:, :, None, :, None]

    def having(self, *metrics: str) -> Flags:
        """Whether each series is one of these metrics."""
        if metrics not in self._masks:
            self._masks[metrics] = np.array([[metric in metrics] for _, metric in self._keys])
        return self._masks[metrics]

    def sibling(self, values: Array, *metrics: str) -> Array:
        """[..., series, window] For each series, the values of its column's metric of one of these names, or NaN."""
        if metrics not in self._siblings:
            places = {column: at for at, (column, metric) in enumerate(self._keys) if metric in metrics}
            self._siblings[metrics] = np.array([places.get(column, -1) for column, _ in self._keys])
        return with_blank(values, axis=-2).take(self._siblings[metrics], axis=-2)


cast_of = lru_cache(maxsize=64)(Cast)


def without_repeats(keys: Keys, has_min_change: Flags) -> Indices:
    """The places of the series to judge. One that repeats another is left out, unless it alone was tuned."""
    places, tuned = {key: at for at, key in enumerate(keys)}, has_min_change.tolist()
    originals = (places.get((column, role_of(metric).repeats or "")) for column, metric in keys)
    return np.array([at for at, other in enumerate(originals) if other is None or tuned[at] > tuned[other]])
