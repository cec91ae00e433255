"""What every detector takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from dq_dagster.model.finding import RhythmName

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

#: By grain, how many windows lie between two that are alike, such as two Mondays.
CYCLE_LENGTHS = {"hour": 24, "day": 7}


@dataclass(frozen=True)
class Timeline:
    """The series of a table's total, or of one segment, over consecutive windows, oldest first.

    A window that is not history (never measured, still open, or before the table's first row) is all NaN.
    Here and in the detectors, brackets in a comment name an array's axes: [window, series].
    """

    #: hour, day, week, month, quarter or year; None for windows of another span, which have no rhythm.
    grain: str | None
    #: [window] Each window's start on the wall clock of the table's time zone.
    starts: NDArray[np.datetime64]
    #: [window] Each window's length, which varies with months and daylight saving.
    seconds: Floats
    #: [window] Whether the window holds a holiday.
    holidays: Flags
    #: [window] How many segments are judged side by side; 1 for a table's total.
    segment_counts: NDArray[np.int64]
    #: (column, metric) of each series. The first is always (None, "row_count"); a custom metric is "custom".
    series: tuple[tuple[str | None, str], ...]
    #: [window, series] NaN where there is no value.
    values: Floats
    #: Each value describes the whole table as it stood, not the rows of the window.
    whole_table: bool = False
    #: [window, series] What later windows learn from, where that is not what was measured.
    taught: Floats | None = None
    #: How many of the table's series have been left out of this timeline.
    left_out: int = 0

    @property
    def width(self) -> int:
        """How many series the table has."""
        return len(self.series) + self.left_out

    @property
    def history(self) -> Floats:
        """[window, series] The values from which bands are learnt."""
        return self.values if self.taught is None else self.taught

    def between(self, start: int, stop: int) -> "Timeline":
        """The windows from `start` up to `stop`, which is left out."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        cut: dict[str, Any] = {name: array[start:stop] for name, array in arrays.items()}
        return replace(self, **cut)

    def only(self, places: Sequence[int]) -> "Timeline":
        """Some of the series, starting with the row count. If they are whole columns, their bands stay the same."""
        return replace(
            self,
            series=tuple(self.series[at] for at in places),
            values=self.values[:, places],
            taught=self.history[:, places],
            left_out=self.width - len(places),
        )


class Rhythm(IntEnum):
    """The cycle from which a band was learnt, so that a finding can say "usual for a Monday"."""

    NONE = 0
    WEEKDAY = 1
    HOUR = 2
    HOUR_OF_WEEK = 3
    DAY_OF_MONTH = 4
    HOLIDAY = 5

    @property
    def label(self) -> RhythmName | None:
        return cast(RhythmName, self.name.lower()) if self else None


class Bands(NamedTuple):
    """[judged window, series] in each metric's own units. A band never depends on the value that it judges.

    A bound is infinite where that side is not watched. All three are NaN where a series is not judged.
    """

    expected: Floats
    low: Floats
    high: Floats
    rhythm: NDArray[np.int8]
    #: A value strictly outside its band is an anomaly, unless this says that another series is the one to report.
    excused: Flags
    #: [judged window] Whether there was enough history to judge the window at all.
    ready: Flags
