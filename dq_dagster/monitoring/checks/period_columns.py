"""Columns that hold their window's own month, week or year. They are judged by the calendar, not by a band."""

import re
from calendar import MONDAY, SUNDAY
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dq_dagster.model.finding import Finding, Unusual
from dq_dagster.model.level import Expectation
from dq_dagster.model.series import Series
from dq_dagster.monitoring.checks.calendar_effects import NAME_OF_A_PERIOD
from dq_dagster.monitoring.checks.segment_series import SegmentSeries
from dq_dagster.monitoring.detectors.classic import MIN_HISTORY
from dq_dagster.monitoring.detectors.lasting.change import LASTING
from dq_dagster.monitoring.detectors.timeline import Flags, Floats
from dq_dagster.monitoring.detectors.tuning import Detector

#: The metrics that move when a period turns. The first two of each are the column's extremes.
_OF_NUMBERS = ("min", "max", "avg", "sum", "stddev", "variance")
_OF_NAMES = ("min_length", "max_length", "avg_length")
_NUMBER_FORMATS = ("%Y%m%d", "%d", "%j", "%u", "%w", "%V", "%U", "%W", "%G", "%G%V")
_NAME_FORMATS = ("%B", "%B %Y", "%A")
#: The calendars that soon start over, by their place among the formats, with the fewest days in one round.
_ROUNDS = {_NUMBER_FORMATS.index(form): days for form, days in (("%u", 7), ("%w", 7), ("%d", 28))}
#: A calendar that fits this share of the earlier windows excuses a value that fits it too.
_MOSTLY = 0.5
#: If it fits this share of them, a value that does not fit is a finding.
_NEARLY_ALWAYS = 0.95
#: How many seasons, months or weeks a year may have.
_PERIODS = (4, 12, 13, 52, 53)
#: The longest of a column's periods is at most this many times its shortest.
_MOST_UNEVEN = 1.5
_TURNS_ON_ANY_DAY = re.compile("season|period|fiscal", re.IGNORECASE)
_DAY = timedelta(days=1)


class PeriodColumns:
    """A column's name only makes it a candidate. Its earlier windows must show which calendar it follows."""

    def __init__(
        self,
        subject: SegmentSeries,
        values: Floats,
        detectors: Sequence[Detector],
        expectations: Sequence[Expectation],
    ) -> None:
        places = subject.grid.place_of
        self._columns = [
            _PeriodColumn(subject, values, (low, high), metrics, detectors[low], expectations)
            for (column, metric, _), low in places.items()
            for metrics in (_OF_NUMBERS, _OF_NAMES)
            if metric == metrics[0]
            and detectors[low].name == "auto"
            and NAME_OF_A_PERIOD.search(column or "")
            and (high := places.get(Series(column, metrics[1]))) is not None
        ]

    def judge(self, window: int, findings: list[Finding], bands: Floats) -> list[Finding]:
        """The detectors' findings as the calendar corrects them. A finding of its own also sets its band."""
        for column in self._columns:
            findings = column.judge(window, findings, bands)
        return findings


class _PeriodColumn:
    def __init__(
        self,
        subject: SegmentSeries,
        values: Floats,
        extremes: tuple[int, int],
        metrics: Sequence[str],
        detector: Detector,
        expectations: Sequence[Expectation],
    ) -> None:
        self._subject, self._extremes, self._metrics = subject, extremes, metrics
        self._detector, self._expectations = detector, expectations
        self._name = subject.grid.plan.layout.series[extremes[0]].column or ""
        #: [window, lowest or highest]
        self._values = values[:, extremes]
        self._filled = np.flatnonzero(~np.isnan(self._values).any(axis=1))
        #: [window, calendar]
        self._fits = np.zeros((len(values), len(self._numbers_in(0))), bool)
        for window in self._filled.tolist():
            self._fits[window] = self._fit(window)

    def judge(self, window: int, findings: list[Finding], bands: Floats) -> list[Finding]:
        earlier = self._filled[(self._filled < window) & (self._filled >= window - self._detector.look_back)]
        if len(earlier) < MIN_HISTORY or window not in self._filled:
            return findings
        others = [f for f in findings if f.column != self._name or f.metric not in self._metrics]
        fitted = self._fits[earlier].sum(axis=0)
        calendars = fitted == fitted.max()
        if fitted.max() >= _MOSTLY * len(earlier) and self._fits[window, calendars].any():
            return others
        calendar = int(fitted.argmax())
        followed = earlier[self._fits[earlier, calendar]]
        if not self._is_bound(followed, earlier):
            return others if self._keeps_its_own_calendar([*earlier.tolist(), window]) else findings
        astray = [*earlier[earlier > followed[-1]].tolist(), window]
        if self._is_called_new_level(astray):
            return findings
        # A wrong value in a segment is in the total too.
        is_told = self._detector.enabled and self._subject.segment is None
        return [*others, self._report(astray, calendar, bands)] if is_told else others

    def _is_bound(self, followed: NDArray[np.intp], earlier: NDArray[np.intp]) -> bool:
        """Whether the windows that followed a calendar prove that the column must go on following it."""
        # A constant fits some calendar for a while, so the column must have been seen to turn.
        has_turned = len(followed) >= MIN_HISTORY and np.ptp(self._values[followed, 1])
        return bool(has_turned and len(followed) >= _NEARLY_ALWAYS * (earlier <= followed[-1]).sum())

    def _fit(self, window: int) -> Flags:
        """[calendar] Whether the column's lowest and highest value are those of days in the window."""
        # The column's time zone may not be the table's, so the days next to the window count too.
        numbers, extremes = self._numbers_in(window, margin=_DAY), self._values[window]
        fit: Flags = (numbers[:, :, None] == extremes).any(axis=1).all(axis=1)
        for calendar, days in _ROUNDS.items() if self._metrics is _OF_NUMBERS else ():
            # In a week, any number up to 7 is some day's. The column must then span the whole round.
            if len(own := numbers[calendar, 1:-1]) >= days:
                fit[calendar] &= extremes[0] == own.min() and extremes[1] >= own.max()
        return fit

    def _numbers_in(self, window: int, margin: timedelta = timedelta()) -> Floats:
        start, end = self._subject.grid.windows[window]
        first, last = (self._subject.to_local(edge).date() for edge in (start, end - timedelta.resolution))
        return _numbers_of_days(first - margin, last + margin, of_names=self._metrics is _OF_NAMES)

    def _keeps_its_own_calendar(self, windows: Sequence[int]) -> bool:
        """Whether it counts periods of about one length, as seasons and 4-4-5 months are."""
        lows, highs = self._values[windows].T
        starts = [self._subject.to_local(self._subject.grid.starts[window]) for window in windows]
        turns = np.flatnonzero(np.diff(highs)) + 1
        if not len(turns) or lows[-1] not in (highs[-1], highs[turns[-1] - 1]):
            return False
        *periods, current = np.diff([starts[at].toordinal() for at in (*turns, -1)]).tolist()
        before, after = highs[turns - 1], highs[turns]
        if not ((after == before + 1) | np.isin(after, (0, 1)) & np.isin(before + 1 - after, _PERIODS)).all():
            return False
        if not periods:
            return starts[turns[0]].day == 1 or bool(_TURNS_ON_ANY_DAY.search(self._name))
        return bool(max(*periods, current) <= _MOST_UNEVEN * min(periods))

    def _is_called_new_level(self, astray: Sequence[int]) -> bool:
        first, last = (self._subject.grid.starts[window] for window in (astray[0], astray[-1]))
        return any(
            each.is_new_level and each.covers_series("anomaly", self._name, None, first, last)
            for each in self._expectations
        )

    def _report(self, astray: Sequence[int], calendar: int, bands: Floats) -> Finding:
        subject, window = self._subject, astray[-1]
        numbers = self._numbers_in(window)[calendar]
        series = self._extremes[int(self._values[window, 0] in numbers)]
        bands[:, series] = band = numbers.min(), numbers.max()
        detail = Unusual(unit=subject.unit_of(series))
        finding = subject.make_finding(window, series, "anomaly", self._detector.severity, detail, band)
        since = subject.to_local(subject.grid.starts[astray[0]]) if len(astray) >= LASTING else None
        return replace(finding, lasting_since=since, is_repeat=len(astray) > LASTING)


@lru_cache(maxsize=2048)
def _numbers_of_days(first: date, last: date, *, of_names: bool) -> Floats:
    """[calendar, day] Each day's number in each calendar, or else the length of its name."""
    days = [first + _DAY * later for later in range((last - first).days + 1)]
    if of_names:
        return np.array([[len(day.strftime(form)) for day in days] for form in _NAME_FORMATS], float)
    numbers: list[ArrayLike] = [[int(day.strftime(form)) for day in days] for form in _NUMBER_FORMATS]
    # Some count the week of 1 January as the first, however short it is. Others count whole weeks from that day.
    for form, first_weekday in (("%U", SUNDAY), ("%W", MONDAY)):
        numbers.append(
            [int(day.strftime(form)) + (date(day.year, 1, 1).weekday() != first_weekday) for day in days]
        )
    numbers.append([(int(day.strftime("%j")) + 6) // 7 for day in days])
    months = np.array([12 * day.year + day.month - 1 for day in days])
    # A company's year may begin in any month, and be named for the year in which it begins or ends.
    for shift in sorted(range(-11, 12), key=abs):
        year, month = divmod(months + shift, 12)
        quarter = month // 3 + 1
        numbers += [month + 1, quarter, year, year % 100, 100 * year + month + 1, 10 * year + quarter]
    return np.array(numbers, float)
