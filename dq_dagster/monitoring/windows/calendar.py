"""Cutting time into windows at a grain's calendar edges, in a time zone."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from dq_dagster.errors import SettingsError
from dq_dagster.model.moments import UTC
from dq_dagster.model.window import Window

MAX_WINDOWS = 50_000

_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_TYPICAL_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30.44, "quarter": 91.31, "year": 365.25}
_HOUR, _QUARTER_HOUR = timedelta(hours=1), timedelta(minutes=15)


@dataclass(frozen=True)
class Calendar:
    grain: str
    zone: ZoneInfo

    @property
    def typical_length(self) -> timedelta:
        return timedelta(days=_TYPICAL_DAYS[self.grain])

    def floor(self, moment: datetime) -> datetime:
        """The start of the window that holds the moment."""
        return self.shift(moment, 0)

    def shift(self, moment: datetime, periods: int) -> datetime:
        """The start of the window that is `periods` after the one that holds the moment."""
        try:
            return self._shift(moment, periods)
        except (OverflowError, ValueError):
            raise SettingsError(
                f"{abs(periods):,} {self.grain}s from {moment:%Y-%m-%d} is off the calendar. Use fewer periods."
            ) from None

    def window_at(self, moment: datetime) -> Window:
        return Window(self.floor(moment), self.shift(moment, 1))

    def starting_in(self, start: datetime, end: datetime) -> list[Window]:
        """Every window that starts in [start, end)."""
        if (end - start) / self.typical_length > MAX_WINDOWS:
            raise SettingsError(
                f"{start:%Y-%m-%d} to {end:%Y-%m-%d} is more than {MAX_WINDOWS:,} {self.grain}s, "
                "the most that one run covers. Use a shorter range."
            )
        edges = [self.shift(start, int(self.floor(start) < start))]
        while edges[-1] < end:
            edges.append(self._shift(edges[-1], 1))
        return list(map(Window._make, pairwise(edges)))

    def _shift(self, moment: datetime, periods: int) -> datetime:
        if self.grain == "hour":
            return self._shift_hours(moment.astimezone(UTC), periods)
        day = moment.astimezone(self.zone).date()
        if self.grain in _DAYS:
            into_window = day.weekday() if self.grain == "week" else 0
            day += timedelta(days=periods * _DAYS[self.grain] - into_window)
        else:
            months = _MONTHS[self.grain]
            year, month = divmod(((day.year * 12 + day.month - 1) // months + periods) * months, 12)
            day = date(year, month + 1, 1)
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def _shift_hours(self, moment: datetime, periods: int) -> datetime:
        # Zones are whole quarter hours from UTC, and one of them moves its clocks by half an hour.
        def on_the_hour(edge: datetime, step: timedelta) -> datetime:
            for _ in range(6):
                if not (edge.astimezone(self.zone).minute):
                    break
                edge += step
            return edge

        quarter = moment.replace(minute=moment.minute // 15 * 15, second=0, microsecond=0)
        shifted = on_the_hour(quarter, -_QUARTER_HOUR) + periods * _HOUR
        return on_the_hour(shifted, _QUARTER_HOUR if periods > 0 else -_QUARTER_HOUR)
