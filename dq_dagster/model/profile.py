"""A window's profile: the counts that show what totals and averages hide.

A profile depends on its own window's rows and on nothing else, so a backfill stores what daily runs would.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

#: What may be counted of a column. Stored profiles know a trait by its place, so add new ones at the end.
TRAITS = (
    # Rows with a value, different values, and the rows of the commonest value.
    *("filled", "distinct", "commonest"),
    # Numbers without a fraction.
    "whole",
    # Text, by its first character and by its letters.
    *("starts_upper", "starts_lower", "starts_digit", "has_upper", "has_lower"),
    # Dates that stand for "unknown", such as 1970-01-01, and those over a day before or after the row's time.
    *("placeholder", "before", "after"),
)
HOURS_IN_A_DAY = 24
#: The one code of all the stray values that look personal, such as an email address in a column of statuses.
POOLED = 0


@lru_cache(maxsize=65536)
def code_of(value: str) -> int:
    """The number under which a value is counted. It has 16 bits: too few to recover the value from."""
    return zlib.crc32(value.encode(errors="replace")) % 0xFFFF + 1


@dataclass(frozen=True, eq=False)
class Profile:
    """What was counted in one window, over all its segments."""

    rows: int
    #: A field of a struct is named by its path, as in address.city.
    columns: tuple[str, ...]
    #: [column, trait] NaN where the trait does not apply.
    counts: NDArray[np.float64]
    #: [column's place, code or rows; value] Every value of each column that held a vocabulary.
    values: NDArray[np.int64]
    #: By column and code, the values that are true categories. No other value is kept.
    names: Mapping[str, Mapping[int, str]]
    #: The rows in each hour of the day, in the table's time zone. None if the window has no such hours.
    hours: NDArray[np.float64] | None = None

    def counts_the_same_as(self, other: "Profile") -> bool:
        def numbers(profile: Profile) -> NDArray[np.float64]:
            hours = [] if profile.hours is None else profile.hours
            return np.concatenate([[profile.rows], hours, profile.counts, profile.values], axis=None)

        return self.columns == other.columns and np.array_equal(numbers(self), numbers(other), equal_nan=True)

    def without_values_of(self, hides: Callable[[str], bool]) -> "Profile":
        """The profile with nothing but the traits of the columns that `hides` accepts."""
        is_shown = np.array([not hides(column) for column in self.columns], dtype=bool)
        names = {column: named for column, named in self.names.items() if not hides(column)}
        values = self.values[:, is_shown[self.values[0]]]
        return Profile(self.rows, self.columns, self.counts, values, names, self.hours)


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """The rows of each value of one column, from window to window."""

    column: str
    codes: NDArray[np.int64]
    #: [window, value] A window's whole row is NaN if the column held no vocabulary there.
    rows: NDArray[np.float64]
    profiles: Sequence[Profile | None]

    def name(self, value: int, up_to: int) -> str | None:
        """The text of the value at that place in `codes`, if a window up to and with `up_to` named it."""
        code = int(self.codes[value])
        names = (p.names.get(self.column, {}).get(code) for p in self.profiles[up_to::-1] if p)
        return next((name for name in names if name is not None), None)


#: Of a window before the table's first row, or one whose rows were gone before it could be profiled.
NO_PROFILE = Profile(0, (), np.empty((0, len(TRAITS))), np.empty((3, 0), np.int64), {})


class ProfileStack:
    """The profiles of a run of windows, as arrays. NaN is "not measured", and so is all of a missing profile."""

    def __init__(self, profiles: Sequence[Profile | None]) -> None:
        self._profiles = profiles
        #: [window]
        self.rows = np.array([profile.rows if profile else np.nan for profile in profiles], dtype=float)
        #: [window, hour]
        self.hours = np.full((len(profiles), HOURS_IN_A_DAY), np.nan)
        for at, profile in enumerate(profiles):
            if profile and profile.hours is not None:
                self.hours[at] = profile.hours
        present = [(at, profile) for at, profile in enumerate(profiles) if profile]
        runs = [(names, list(run)) for names, run in groupby(present, lambda item: item[1].columns)]
        self.columns = tuple(dict.fromkeys(name for names, _ in runs for name in names))
        place = {name: at for at, name in enumerate(self.columns)}
        #: Each run of windows with the same columns: the windows' places, their profiles, the columns' places.
        self._runs = [
            (np.array([at for at, _ in run]), [p for _, p in run], np.array([place[n] for n in names], int))
            for names, run in runs
        ]

    @cached_property
    def counts(self) -> dict[str, NDArray[np.float64]]:
        """For each trait, [window, column]."""
        counts = np.full((len(self.rows), len(self.columns), len(TRAITS)), np.nan)
        for windows, profiles, columns in self._runs:
            counts[np.ix_(windows, columns)] = [profile.counts for profile in profiles]
        return {trait: counts[:, :, at] for at, trait in enumerate(TRAITS)}

    @cached_property
    def values(self) -> dict[str, ValueCounts]:
        """For each column that held a vocabulary in any of the windows."""
        parts = [np.empty((4, 0), np.int64)]
        for windows, profiles, columns in self._runs:
            places, codes, rows = np.concatenate([profile.values for profile in profiles], axis=1)
            sizes = [profile.values.shape[1] for profile in profiles]
            parts.append(np.stack([columns[places], np.repeat(windows, sizes), codes, rows]))
        entries = np.concatenate(parts, axis=1)
        entries = entries[:, np.argsort(entries[0], kind="stable")]
        found, starts = np.unique(entries[0], return_index=True)
        return {
            self.columns[column]: self._count_values(column, *part[1:])
            for column, part in zip(found.tolist(), np.split(entries, starts[1:], axis=1), strict=False)
        }

    def _count_values(
        self, column: int, windows: NDArray[np.int64], codes: NDArray[np.int64], rows: NDArray[np.int64]
    ) -> ValueCounts:
        known, places = np.unique(codes, return_inverse=True)
        counts = np.full((len(self.rows), len(known)), np.nan)
        counts[self.counts["filled"][:, column] == 0] = 0
        counts[windows] = 0
        np.add.at(counts, (windows, places), rows)
        return ValueCounts(self.columns[column], known, counts, self._profiles)
