"""The one model behind every band: how far a series may go from its forecast, on each side.

A value is odd only if it is beyond all of these: the series' own errors, what chance does with so many rows, and
the smallest change worth reporting. Arrays are [side, segment, series, judged window].
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dq_dagster.monitoring.detectors.auto.cast import Cast
from dq_dagster.monitoring.detectors.auto.forecast import BELOW, Forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.roles import Family
from dq_dagster.monitoring.detectors.auto.scales import moved, unsteadied
from dq_dagster.monitoring.detectors.rolling import Array, filled, total
from dq_dagster.monitoring.detectors.timeline import Flags

#: The direction of each side.
SIGN = np.array([-1.0, 1.0])[:, None, None, None]
_IS_BELOW = SIGN < 0
#: A series that has only ever been 0 is taken to be of this size, or of the second if single rows decide it.
_UNKNOWN_SIZE, _UNKNOWN_EXTREME = 0.3, 100.0


def find_noise_factor(cast: Cast, sizes: Array, usual: Array) -> Array:
    """How many times noisier each series is in a window of fewer rows than usual; at least 1."""
    shortage = np.fmax(usual / np.maximum(sizes, 1), 1)
    # The gap after the last row grows in proportion as rows get fewer, and other noise with the square root.
    factor = np.where(cast.family[Family.FRESHNESS], shortage, np.sqrt(shortage))
    return np.where(cast.family[Family.ROWS], 1, factor)


def _bound_count(variance: Array, surprise: Array) -> Array:
    """How far chance may raise a count, close to Bennett's bound. It holds even for events that are very rare."""
    bound: Array = np.sqrt(2 * surprise * variance) + surprise / np.log(np.e**3 + surprise / variance)
    return bound


@dataclass
class Reach:
    frame: Frame
    cast: Cast
    forecast: Forecast
    #: [segment, series, window] The quantities that were learnt from, and those of the judged windows.
    taught: Array
    now: Array
    #: [series, judged window] The user's threshold divided by the default one.
    threshold: Array
    #: [series, 1] Whether the user has said which changes are worth reporting.
    has_min_change: Flags

    def __post_init__(self) -> None:
        frame, cast, forecast = self.frame, self.cast, self.forecast
        self.expected, self.anchor = unsteadied(cast, forecast.expected), unsteadied(cast, forecast.anchor)
        #: [rank, side] How far beyond the anchor the series has been.
        self.extremes = unsteadied(cast, forecast.extremes)
        self.furthest = SIGN * (self.extremes - self.anchor)
        #: One standard deviation of the series' own errors.
        self.spread = self._distance(forecast.spread)
        #: The usual standard deviation among a window's rows; NaN if it is not measured.
        self.deviation = np.maximum(cast.sibling(self.expected, "stddev"), 0)
        #: The factor by which a spread is widened for resting on few errors.
        self.doubt = 1 + frame.parameters.youth / np.maximum(forecast.evidence, 1)
        #: Minus the logarithm of each series' share of the budget. Half is for the series about the whole table.
        rivals = np.where(cast.is_table_wide, 3, max(frame.timeline.width, 10))
        self.surprise = np.log(2 * rivals * frame.chances / frame.parameters.budget)
        nulls = filled(cast.sibling(np.stack([self.now, self.expected]), "nulls_percent"), 0.0)
        present, usually_present = 1 - nulls * cast.family[Family.MEASURES]
        #: The rows that the judged value was taken from.
        self.sample = np.maximum(frame.judged_rows * present, 1)
        usual = frame.usual_rows[..., frame.first :] * usually_present
        self.noise_factor = find_noise_factor(cast, self.sample, usual)

    def find_bounds(self) -> Array:
        """The lowest and highest usual quantity, which is infinite on a side that is not watched."""
        floor = np.where(self.has_min_change, 0, self._least_change())
        reach = np.fmax(np.fmax(self._by_own_errors(), self._by_chance()), floor)
        return np.asarray(self.anchor + SIGN * np.where(self.cast.tail > 0, reach, np.inf))

    def find_moved_by_few_rows(self) -> Flags:
        """Whether a mean is no further out than a few wild rows explain, which the minimum or maximum reports.

        One such row adds as much to the mean's standard error as it does to the mean.
        """
        added = self.cast.sibling(self.now, "stddev") ** 2 - self.deviation**2
        shift = (SIGN * (self.now - self.anchor)).max(axis=0)
        is_explained = shift**2 < self.frame.parameters.wild_rows * added / self.sample
        return np.asarray(
            is_explained & self.cast.having("avg") & ~(self._is_total[BELOW] & (self.now < self.expected))
        )

    @cached_property
    def _is_total(self) -> Flags:
        """Whether this is the fall of a mean over the same rows every time, which is the fall of their total."""
        rows = self.anchor[BELOW, :, :1]
        has_same_rows = self.spread[BELOW, :, :1] < np.sqrt(rows) / 2
        is_amount = self.cast.having("avg") & (self.extremes[2, BELOW] > 0) & ~self.cast.is_label
        return np.asarray(_IS_BELOW & has_same_rows & is_amount & (not self.frame.timeline.whole_table))

    def _distance(self, error: Array) -> Array:
        """How far from the anchor an error of this size leads, in the quantity's own units."""
        reached = moved(self.forecast.anchor, SIGN * error, self.forecast.knee)
        return np.asarray(np.abs(unsteadied(self.cast, reached) - self.anchor))

    def _by_own_errors(self) -> Array:
        forecast, parameters = self.forecast, self.frame.parameters
        tail = np.where(self._is_total, parameters.total.tail, self.cast.tail)
        # As far as chance explains the spread of a row count, its tail is that of a normal distribution.
        explained = np.where(self.cast.family[Family.ROWS], np.fmin(self.anchor / self.spread**2, 1), 0)
        deviations = np.sqrt(explained * 2 * self.surprise + (1 - explained) * (tail * self.surprise) ** 2)
        deviations *= self.threshold * self.noise_factor
        reach = self._distance(deviations * forecast.spread * self.doubt)
        reach = np.maximum(reach, deviations * parameters.record * self._distance(forecast.record))
        # Where single rows have often stood far out, the next may stand much further. The mean is still watched.
        is_spiky = self.cast.having("max", "stddev") & ~_IS_BELOW
        spike = parameters.order_of_size * self.threshold * self.furthest[2]
        # However wild any other series is, it is odd at another order of size than it has repeatedly reached.
        reached = np.maximum(np.abs(self.extremes[2]).max(axis=0), np.abs(self.anchor))
        ceiling = np.where(reached > 0, parameters.order_of_size * self.threshold * reached, np.inf)
        # A few bad windows make the spread of a rare event explode, far beyond anything that has happened.
        by_range = parameters.beyond_range * self.threshold * self.noise_factor * self.furthest[0]
        ceiling = np.where(self.cast.family[Family.SHARES], by_range, ceiling)
        return np.where(is_spiky, np.fmax(reach, spike), np.minimum(reach, ceiling))

    def _by_chance(self) -> Array:
        frame, family = self.frame, self.cast.family
        surprise, rows = self.surprise * self.threshold**2, np.maximum(frame.judged_rows, 1)
        # A series that has shown itself steadier than chance is no sample: its rows come on a schedule.
        steadiest = frame.parameters.steadiness * self.doubt * self.spread.max(axis=0) * self.noise_factor
        of_mean = np.where(self.cast.having("avg"), self.deviation / np.sqrt(self.sample), 0)
        deviation = np.where(
            family[Family.ROWS], np.sqrt(self.anchor / frame.lengths[frame.first :]), of_mean
        )
        variance = np.minimum(deviation, steadiest) ** 2
        is_skewed = family[Family.ROWS] & ~_IS_BELOW
        of_sums = np.where(is_skewed, _bound_count(variance, surprise), np.sqrt(2 * surprise * variance))
        # The time after the last row is one gap between rows, and has an exponential tail.
        of_gaps = 1.5 * surprise * np.minimum(frame.timeline.seconds[frame.first :] / rows, steadiest)
        return np.where(
            family[Family.SHARES],
            self._by_chance_in_shares(surprise),
            np.where(family[Family.FRESHNESS], of_gaps, of_sums),
        )

    def _by_chance_in_shares(self, surprise: Array) -> Array:
        frame, cast = self.frame, self.cast
        # A copy of a row adds nothing to a sample.
        copies = np.where(cast.having("repeated_rows_percent"), self.now, 0).sum(axis=-2, keepdims=True)
        rows = np.maximum(frame.judged_rows * (1 - np.where(cast.is_table_wide, 0, filled(copies, 0.0))), 1)
        # A median cannot see a rare event, so those are counted. More than two in a window are an incident.
        seen = np.where(np.isnan(self.taught), 0, frame.rows)
        events = np.fmin(np.rint(np.minimum(self.taught, 1 - self.taught) * seen), 2 * (seen > 0))
        events, seen = total(np.stack([events, seen]), frame.memory.span, frame.first)
        variance = (
            rows * np.maximum(self.anchor * (1 - self.anchor), (events + 0.5) / (seen + 1)) * self.doubt
        )
        return np.asarray(_bound_count(variance, surprise) / rows)

    def _least_change(self) -> Array:
        frame, cast, forecast, parameters = self.frame, self.cast, self.forecast, self.frame.parameters
        floor, family = np.where(self._is_total, parameters.total.floor, cast.floor), cast.family
        rows = np.maximum(frame.judged_rows, 1)
        burst = np.minimum(parameters.burst / rows, parameters.burst_share)
        of_shares = np.maximum(self._distance(floor * family[Family.SHARES]), burst)
        of_shares = np.where(_IS_BELOW & cast.is_gap, np.maximum(of_shares, 0.3), of_shares)
        # A whole table is no sample, so a short history leaves no doubt about its size.
        doubt = 1 if frame.timeline.whole_table else self.doubt
        of_rows = np.maximum(floor * self.anchor * doubt, np.where(_IS_BELOW, 0.5, 1) * parameters.steps)
        of_freshness = floor * frame.timeline.seconds[frame.first :]

        level = np.maximum(np.abs(self.anchor), forecast.size / 4)
        of_measures = np.fmax(floor * level, cast.floor_in_deviations * ~self._is_total * self.deviation)
        # If the maximum of small whole numbers has always been 5, a 7 is rare but not odd.
        reached = self.extremes[0]
        is_whole = cast.having("min", "max", "min_length", "max_length") & (reached == np.rint(reached))
        of_measures = np.maximum(of_measures, is_whole * parameters.steps)
        # Only another order of size says something about ids, or about a series that is nearly always 0.
        is_leaping = ~_IS_BELOW & (cast.sibling(forecast.is_climbing * 1.0, "avg") > 0) & cast.is_signed
        is_scattered = cast.having("stddev", "variance") & (
            cast.sibling(forecast.is_climbing * 1.0, "avg") > 0
        )
        is_dormant = (
            (forecast.established == 0) & ~forecast.is_rhythmic & ~(cast.having("min") & (self.deviation > 0))
        )
        is_sizeless = is_dormant | (cast.is_label & ~forecast.is_climbing) | is_leaping
        largest = np.abs(np.where(is_dormant, self.extremes[1], reached)).max(axis=0)
        unknown = np.where(cast.having("min", "max", "stddev", "variance"), _UNKNOWN_EXTREME, _UNKNOWN_SIZE)
        size = parameters.order_of_size * np.where(largest > 0, largest, unknown)
        of_measures = np.where(is_scattered, np.inf, np.where(is_sizeless, size, of_measures))
        kinds = [family[Family.ROWS], family[Family.FRESHNESS], family[Family.SHARES]]
        least = np.select(kinds, [of_rows, of_freshness, of_shares], of_measures)
        # The volume of any day may be a little like that of the quietest of the week, as a holiday's is.
        swing = np.minimum(self.furthest[-1] + least / 2, parameters.swing * self.anchor)
        is_volume = family[Family.ROWS] & (not frame.timeline.whole_table)
        return np.asarray(np.where(is_volume, np.fmax(least, swing), least) * self.threshold)
