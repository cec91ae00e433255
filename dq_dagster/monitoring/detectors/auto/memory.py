"""How far back each part of the detector looks, and which earlier windows share a window's phase."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dq_dagster.monitoring.detectors.rolling import Indices
from dq_dagster.monitoring.detectors.timeline import Rhythm

#: The recent level is the median of this many windows, so it follows a change that has lasted three.
RECENT = 5


@dataclass(frozen=True)
class Season:
    rhythm: Rhythm
    #: Windows in one cycle.
    period: int
    #: Earlier cycles that make a forecast.
    cycles: int


@dataclass(frozen=True)
class Memory:
    """How far back each part of the detector looks. All lengths are in windows."""

    #: Windows whose median is the established level.
    level: int
    #: Windows whose forecast errors set the width of a band.
    errors: int
    #: Of those errors, only the largest in a stretch this long counts as a record. It divides `errors`.
    stretch: int
    #: Measured windows needed before any is judged.
    ready: int
    seasons: tuple[Season, ...] = ()
    #: The length to which counts are scaled, where windows differ in length.
    seconds: float | None = None
    #: Windows by which daylight saving can lengthen a cycle.
    slack: int = 0

    @property
    def forecast_span(self) -> int:
        """How many windows back one forecast reads."""
        return max([self.level, *(s.period * s.cycles + RECENT + self.slack for s in self.seasons)])

    @property
    def span(self) -> int:
        """How many windows back one band reads. The extra one tells whether the oldest error was new."""
        return self.forecast_span + self.errors + 1


def _hourly(days: int, weeks: int, errors: int) -> Memory:
    seasons = (Season(Rhythm.HOUR, 24, days), Season(Rhythm.HOUR_OF_WEEK, 168, weeks))
    return Memory(level=24, errors=errors, stretch=12, ready=14, seasons=seasons[: 1 + bool(weeks)], slack=2)


_DAY = 86_400.0
#: Longest first. Hourly windows are many, so they have shorter memories that fit common look-backs.
_MEMORIES = {
    "hour": (_hourly(7, 3, 324), _hourly(7, 2, 324), _hourly(7, 1, 156), _hourly(3, 0, 84)),
    "day": (Memory(28, 126, 7, ready=14, seasons=(Season(Rhythm.WEEKDAY, 7, 6),), seconds=_DAY),),
    "week": (Memory(12, 40, 4, ready=10),),
    "month": (Memory(12, 20, 2, ready=8, seasons=(Season(Rhythm.NONE, 12, 1),), seconds=30.4375 * _DAY),),
    "quarter": (Memory(8, 12, 2, ready=7, seasons=(Season(Rhythm.NONE, 4, 1),), seconds=91.3125 * _DAY),),
    "year": (Memory(5, 8, 2, ready=7),),
}
_WITHOUT_RHYTHM = (Memory(16, 48, 4, ready=14),)


def memory_for(grain: str | None, look_back: int | None = None) -> Memory:
    """The longest memory that fits the look-back, or else the shortest."""
    memories = _MEMORIES.get(grain or "", _WITHOUT_RHYTHM)
    return next((m for m in memories if look_back is None or m.span <= look_back), memories[-1])


def same_phase(
    grain: str | None, starts: NDArray[np.datetime64], period: int, cycles: int, slack: int
) -> Indices:
    """[window, cycle] The windows one, two... cycles earlier; -1 where there is none."""
    position = np.arange(len(starts))[:, None]
    lags = period * np.arange(1, cycles + 1)
    if grain != "hour":
        counted: Indices = np.maximum(position - lags, -1)
        return counted
    # Daylight saving moves the wall clock against the count of windows.
    hours = starts.astype("datetime64[h]").astype(np.int64)
    wanted = hours[:, None] - lags
    found: Indices = np.searchsorted(hours, wanted, side="right") - 1
    found[(hours[found] != wanted) | (position - found > lags + slack)] = -1
    return found


def same_day_of_month(starts: NDArray[np.datetime64], months: int = 4) -> Indices:
    """[way, day, month] How many days earlier the matching day of each earlier month is.

    The first way matches by date, counting a month's last three days from its end. The second also
    matches first and last working days with each other.
    """
    days = starts.astype("datetime64[D]")[:, None]
    month = days.astype("datetime64[M]") - np.arange(months + 1).astype("timedelta64[M]")
    opens, closes = (
        month.astype("datetime64[D]"),
        (month + np.timedelta64(1, "M")).astype("datetime64[D]") - np.timedelta64(1, "D"),
    )
    elapsed, remaining = days - opens[:, :1], closes[:, :1] - days
    by_date = np.where(
        remaining.astype(np.int64) < 3, closes - remaining, np.minimum(opens + elapsed, closes)
    )
    by_work = by_date
    for edge in (np.busday_offset(opens, 0, roll="forward"), np.busday_offset(closes, 0, roll="backward")):
        by_work = np.where(days == edge[:, :1], edge, by_work)
    lags: Indices = (days - np.stack([by_date, by_work])[..., 1:]).astype(np.intp)
    return lags
