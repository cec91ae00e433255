"""A window's profile: the counts that show what totals and averages hide.

A profile depends on its own window's rows and on nothing else, so a backfill stores what daily runs would.
"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

#: The marks that part the pieces of a code or of a date in text, by the trait of having one.
SEPARATORS = {"has_space": " ", "has_hyphen": "-", "has_dot": ".", "has_slash": "/"}
#: Text is counted by its first character, its letters and its separators.
TEXT_TRAITS = ("starts_upper", "starts_lower", "starts_digit", "has_upper", "has_lower", *SEPARATORS)
#: What may be counted of a column. Stored profiles know a trait by its place, so a change needs a migration.
TRAITS = (
    # Rows with a value, different values, and the rows of the commonest value.
    *("filled", "distinct", "commonest"),
    # Numbers without a fraction.
    "whole",
    *TEXT_TRAITS,
    # Dates that stand for "unknown", such as 1970-01-01, and those over a day before or after the row's time.
    *("placeholder", "before", "after"),
    # Those of the last that are over half a year after it.
    "long_after",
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
            hours = np.empty(0) if profile.hours is None else profile.hours
            return np.concatenate([[profile.rows], hours, profile.counts, profile.values], axis=None)

        return self.columns == other.columns and np.array_equal(numbers(self), numbers(other), equal_nan=True)

    def without_values_of(self, hides: Callable[[str], bool]) -> "Profile":
        """The profile with nothing but the traits of the columns that `hides` accepts."""
        is_shown = np.array([not hides(column) for column in self.columns], dtype=bool)
        names = {column: named for column, named in self.names.items() if not hides(column)}
        values = self.values[:, is_shown[self.values[0]]]
        return Profile(self.rows, self.columns, self.counts, values, names, self.hours)


#: Of a window before the table's first row, or one whose rows were gone before it could be profiled.
NO_PROFILE = Profile(0, (), np.empty((0, len(TRAITS))), np.empty((3, 0), np.int64), {})
