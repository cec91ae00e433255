"""Finding the stretch of a window in which a deviation lies."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from dq_dagster.explaining.attribution import find_culprits
from dq_dagster.explaining.cells import Mask, OneSet, Stretches, Tally
from dq_dagster.explaining.contrast import Contrast
from dq_dagster.explaining.question import Question
from dq_dagster.explaining.tallies import Sums
from dq_dagster.model.cause import HoursCause
from dq_dagster.model.window import Window

_HOUR = timedelta(hours=1)
#: A longer window is cut into days.
_LONGEST_IN_HOURS = timedelta(days=2)
#: A stretch is narrowed to its longest gap, if the gap holds this much of its missing rows.
_LEAST_IN_A_GAP = 0.3
_MOST_IN_A_STRETCH = 0.75


class Slots:
    """A window cut into hours or days. They are numbered by the clock, so that 09:00 matches 09:00 on any day."""

    def __init__(self, window: Window, zone: ZoneInfo) -> None:
        self._window, self._zone = window, zone
        self._length = _HOUR if window.end - window.start <= _LONGEST_IN_HOURS else 24 * _HOUR
        hours = (window.start + at * _HOUR for at in range((window.end - window.start) // _HOUR))
        #: When each slot starts, by its number. The hour that the clocks skip has none.
        self.starts: dict[int, datetime] = {}
        for hour in hours:
            self.starts.setdefault(self.number(hour, window), hour)

    def number(self, moment: datetime, window: Window) -> int:
        """The slot that a moment has in its own window, which may be an earlier one."""
        return (moment.astimezone(self._zone) - window.start.astimezone(self._zone)) // self._length

    def span(self, first: int, end: int) -> tuple[datetime, datetime]:
        """The edges of a run of slots, which are given by their places."""
        edges = [*self.starts.values(), self._window.end]
        return edges[first].astimezone(self._zone), edges[end].astimezone(self._zone)


def find_hours(question: Question, sums: Sums[int], slots: Slots) -> list[tuple[HoursCause, float]]:
    """The stretches in which the deviation lies, each with its gain. `sums` has a cell for each slot."""
    if len(sums.cells) < 2:
        return []
    stretches, found = Stretches(len(sums.cells)), []
    for culprit in find_culprits(question, sums, stretches):
        cells, share = stretches.cells_of(culprit.candidate), culprit.share
        gap, part = _find_gap(sums, cells) if culprit.deviation == "missing_rows" else (cells, 0.0)
        if is_empty := part >= _LEAST_IN_A_GAP:
            cells, share = gap, round(share * min(part, 1.0), 4)
        elif _holds_most_rows(sums, cells):
            continue
        first, last = np.flatnonzero(cells)[[0, -1]].tolist()
        start, end = slots.span(first, last + 1)
        cause = HoursCause(start=start, end=end, share=share, deviation=culprit.deviation, is_empty=is_empty)
        found.append((cause, culprit.gain))
    return found


def _holds_most_rows(sums: Sums[int], stretch: Mask) -> bool:
    """To say that a deviation lies where nearly all the rows are would tell a reader nothing."""
    return bool(sums.rows[:, stretch].sum() > _MOST_IN_A_STRETCH * sums.rows.sum())


def _find_gap(sums: Sums[int], stretch: Mask) -> tuple[Mask, float]:
    """The run of empty slots in a stretch that lacks the most rows, and its part of what the stretch lacks."""
    tally, is_empty = Tally.of_rows(sums.rows), stretch & (sums.rows[-1] == 0)
    runs = np.cumsum(~is_empty)
    gaps = [is_empty & (runs == run) for run in np.unique(runs[is_empty])]

    def lacks(cells: Mask) -> float:
        return -float(Contrast(tally, OneSet(cells)).excess[0])

    gap = max(gaps, key=lacks, default=is_empty)
    return gap, lacks(gap) / lacks(stretch)
