"""One window among the earlier ones that it is judged by."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from dq_dagster.model.share import HOURS, OF_VALUES, REPEATS, VALUE, Share
from dq_dagster.monitoring.detectors.shares.band import Demands, learn_band
from dq_dagster.monitoring.detectors.shares.forecast import Past
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS, Memory
from dq_dagster.monitoring.detectors.shares.tallies import Tallies
from dq_dagster.monitoring.detectors.timeline import Floats

_SECONDS_IN_100_DAYS = 100 * 86_400


class Teaching(IntEnum):
    """What one column of an earlier window teaches."""

    ORDINARY = 0
    NOTHING = 1
    #: It is at another level than the windows before it, and later ones may be at that level too.
    NEW_LEVEL = 2


@dataclass(frozen=True)
class ShareTuning:
    """What the settings say about one metric of one column."""

    strictness: float = 1.0
    #: A share of 1.
    least_change: float | None = None
    watches_falls: bool = True
    watches_rises: bool = True
    #: The column is declared a key, so its first repeat is a fault.
    is_key: bool = False


@dataclass(frozen=True)
class OddShare:
    """A share that lies outside its band."""

    share: Share
    rows: float
    total: float
    #: Shares of 1: the forecast, and the edges of the band.
    expected: float
    low: float
    high: float
    #: For a share of hours: by how many hours the whole day has moved, if it has.
    clock_shift: int = 0

    @property
    def rows_moved(self) -> float:
        return abs(self.rows - self.expected * self.total)

    @property
    def is_rise(self) -> bool:
        return self.rows > self.expected * self.total


class LookBack:
    """The windows in `span`. The last of them is the one to judge, and teaches nothing.

    Args:
        tallies: The table's shares.
        window: The place of the window to judge.
        seconds: Its length, which sets its part of the budget.
        teachings: [window, column] A `Teaching` for each earlier window.
        memory: How far back to look.
        tuning_of: The settings for a column and a metric.
    """

    def __init__(
        self,
        tallies: Tallies,
        window: int,
        seconds: float,
        teachings: NDArray[np.int8],
        memory: Memory,
        tuning_of: Callable[[str, str], ShareTuning],
    ) -> None:
        self.tallies, self.window, self.memory, self._tuning_of = tallies, window, memory, tuning_of
        self.span = slice(max(window - memory.look_back, 0), window + 1)
        #: [window of the span, column]
        self.teachings = teachings[self.span].copy()
        self.teachings[-1] = Teaching.NOTHING
        self.teaches = self.teachings != Teaching.NOTHING
        budget = PARAMETERS.false_alerts * min(seconds / _SECONDS_IN_100_DAYS, PARAMETERS.longest_part)
        # Half of the budget is for new values and half for all else, in equal parts for the columns concerned.
        columns = len(np.unique(tallies.column_of[tallies.totals[window] > 0]))
        vocabularies = sum(seen.totals[window] > 0 for seen in tallies.sightings.values())
        self._chance, self._chance_of_new = (_limit_of_chance(budget / 2, n) for n in (columns, vocabularies))

    def past(self, column: int, rows: Floats, totals: Floats) -> Past:
        """What the column teaches of these [window of the span, share] rows and [window of the span] totals."""
        taught = np.append((totals * self.teaches[:, column])[:-1], totals[-1])
        is_new_level = self.teachings[:, column] == Teaching.NEW_LEVEL
        return Past(rows * self.teaches[:, [column]], taught[:, None], is_new_level)

    def demands(self, column: int, metric: str) -> Demands:
        tuning = self.tuning(column, metric)
        demands = Demands(self._chance, tuning.strictness, least_change=tuning.least_change)
        if metric == REPEATS and tuning.is_key:
            return demands._replace(chance=PARAMETERS.least_error, least_change=tuning.least_change or 0)
        if metric == REPEATS:
            return demands._replace(least_rows=PARAMETERS.least_repeats)
        if metric in (VALUE, HOURS):
            effect = PARAMETERS.least_effect_of_a_value if metric == VALUE else demands.least_effect
            return demands._replace(least_effect=effect, least_share=PARAMETERS.least_share)
        if metric not in OF_VALUES:
            return demands
        demands = demands._replace(chance=self._chance_of_new)
        # Integers and large vocabularies have a tail of rare values, which text in a small one has not.
        before = self.tallies.sightings[column].between(self.window - 1, self.window)
        if self.tallies.is_text[column] and before.stop - before.start <= PARAMETERS.small_vocabulary:
            return demands._replace(
                least_rows=PARAMETERS.least_strays, least_share=PARAMETERS.least_share / 2
            )
        return demands

    def tuning(self, column: int, metric: str) -> ShareTuning:
        return self._tuning_of(self.tallies.columns[column], metric)

    def judge(
        self, column: int, metric: str, past: Past, rows: Floats, codes: Sequence[tuple[int, ...]]
    ) -> Iterator[OddShare]:
        """Hold a question's [share] rows to their band. Gives its oddest absence, rise and fall."""
        if not codes or np.count_nonzero(past.totals[:-1]) < PARAMETERS.least_windows:
            return
        name, tuning = self.tallies.columns[column], self.tuning(column, metric)
        band = learn_band(past, self.memory, self.demands(column, metric))
        excess = band.excess(rows)
        falls, rises = (excess < 0) & tuning.watches_falls, (excess > 0) & tuning.watches_rises
        if not (falls | rises).any():
            return
        absences, shares = falls & (rows == 0), np.vstack([band.expected(rows), band.edges()])
        for is_of_kind in filter(np.any, (absences, rises, falls & ~absences)):
            oddest_first = np.argsort(-abs(excess) * is_of_kind, kind="stable")
            # The values that have gone are told together.
            found = oddest_first[: absences.sum() if is_of_kind is absences and metric == VALUE else 1]
            share = Share(name, metric, tuple(code for at in found.tolist() for code in codes[at]))
            expected, low, high = np.minimum(shares[:, found].sum(axis=1), 1).tolist()
            yield OddShare(share, float(rows[found].sum()), float(band.total), expected, low, high)


def _limit_of_chance(budget: float, parts: int) -> float:
    """The error that chance exceeds no more often than one part allows. That of z is less likely than exp(-z²/2)."""
    return math.sqrt(2 * math.log(max(parts, 1) / budget))
