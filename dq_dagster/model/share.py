"""A share: the part of a window's rows that has some value, format or hour. It is read from the window's profile."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from dq_dagster.model.profile import HOURS_IN_A_DAY, TRAITS, Profile

#: The rows whose value no earlier window had, those whose value few had, and those with one regular value.
NEW_VALUES, RARE_VALUES, VALUE = OF_VALUES = "new_values_percent", "rare_values_percent", "value_percent"
#: The rows in some hours of the day.
HOURS = "hours_percent"
#: The rows that repeat another row's value, and those with the commonest value.
REPEATS, COMMONEST = "repeated_values_percent", "commonest_value_percent"
#: The other traits of a profile, such as "whole", by the metric of their share.
FORMATS = {f"{trait}_percent": trait for trait in TRAITS if trait not in ("filled", "distinct", "commonest")}
WHOLE = "whole_percent"
SHARE_METRICS = (*OF_VALUES, REPEATS, COMMONEST, *FORMATS, HOURS)


def count_trait(metric: str, counts: Mapping[str, Any]) -> Any:
    """The rows that count towards the share of a trait, from a profile's counts or from arrays of them."""
    if metric == REPEATS:
        return counts["filled"] - counts["distinct"]
    if metric == COMMONEST:
        # Some value is the commonest even where all differ, and one row would be a large share of a small window.
        return counts["commonest"] * (counts["commonest"] > 1)
    return counts[FORMATS[metric]]


class Share(NamedTuple):
    """Names one share of a table, such as that of the rows with status = 'void'."""

    column: str
    metric: str
    #: The codes of the values that are counted, or the hours. Empty for a trait.
    codes: tuple[int, ...] = ()

    def overlaps(self, other: "Share") -> bool:
        """Whether the two are the same trait, or have a value or an hour in common."""
        return self[:2] == other[:2] and (not self.codes or not set(self.codes).isdisjoint(other.codes))

    def is_in(self, profile: Profile | None) -> TypeGuard[Profile]:
        """Whether its column was profiled."""
        return profile is not None and (self.metric == HOURS or self.column in profile.columns)

    def count_in(self, profile: Profile | None) -> tuple[float, float]:
        """The rows that have it, and those that could have it. Both are NaN if the profile does not say."""
        if not self.is_in(profile):
            return math.nan, math.nan
        if self.metric == HOURS:
            hours = np.full(HOURS_IN_A_DAY, np.nan) if profile.hours is None else profile.hours
            return float(hours[list(self.codes)].sum()), float(hours.sum())
        place = profile.columns.index(self.column)
        counts = dict(zip(TRAITS, profile.counts[place].tolist(), strict=True))
        if self.metric not in OF_VALUES:
            return count_trait(self.metric, counts), counts["filled"]
        _, codes, rows = profile.values[:, profile.values[0] == place]
        if not len(codes):
            return math.nan, math.nan
        return float(rows[np.isin(codes, self.codes)].sum()), float(rows.sum())

    def percent_in(self, profile: Profile | None) -> float:
        rows, total = self.count_in(profile)
        return 100 * rows / total if total else math.nan
