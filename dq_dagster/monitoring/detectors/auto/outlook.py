"""What is known about each judged window before its band is drawn."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.cast import Cast
from dq_dagster.monitoring.detectors.auto.forecast import BELOW, Forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.roles import Family
from dq_dagster.monitoring.detectors.auto.scales import moved, unsteadied
from dq_dagster.monitoring.detectors.rolling import Array, filled

#: [side, 1, 1, 1] The direction of each side of a band.
SIGN = np.array([-1.0, 1.0])[:, None, None, None]
IS_BELOW, IS_ABOVE = SIGN < 0, SIGN > 0


class Outlook:
    """The forecast in each quantity's own units. Arrays are [segment, series, judged window], after the axes noted.

    `taught` has the quantities of all windows that were learnt from, and `now` those of the judged ones.
    `threshold` is the user's threshold divided by the default one.
    """

    def __init__(
        self, frame: Frame, cast: Cast, forecast: Forecast, taught: Array, now: Array, threshold: Array
    ) -> None:
        self.frame, self.cast, self.forecast, self.parameters = frame, cast, forecast, frame.parameters
        self.taught, self.now, self.threshold = taught, now, threshold
        self.expected, self.anchor = unsteadied(cast, forecast.expected), unsteadied(cast, forecast.anchor)
        #: [rank, side] The furthest values so far, and how far beyond the anchor they lie.
        self.extremes = unsteadied(cast, forecast.extremes)
        self.furthest = SIGN * (self.extremes - self.anchor)
        #: [side] One standard deviation of the series' own errors, and its record error.
        self.spread, self.record = self.find_distance(np.array([forecast.spread, forecast.record]))
        #: The usual standard deviation among a window's rows; NaN if it is not measured.
        self.deviation = np.maximum(cast.sibling(self.expected, "stddev"), 0)
        #: The factor by which a spread is widened for resting on few errors.
        self.doubt = 1 + self.parameters.youth / np.maximum(forecast.evidence, 1)

        nulls = filled(cast.sibling(np.array([now, self.expected]), "nulls_percent"), 0.0)
        present, usually_present = 1 - nulls * cast.family[Family.MEASURES]
        #: The rows that the judged value was taken from.
        self.sample = np.maximum(frame.judged_rows * present, 1)
        usual_sample = frame.usual_rows[..., frame.first :] * usually_present
        self.noise_factor = find_noise_factor(cast, self.sample, usual_sample)

        # Rows whose number varies far less than chance would have it are the same things each time, such as stores.
        has_same_rows = self.spread[BELOW, :, :1] < np.sqrt(self.anchor[BELOW, :, :1]) / 2
        is_amount = cast.having("avg") & (self.extremes[2, BELOW] > 0) & ~cast.is_label
        # Times of day, grades and codes are no amounts. They have a top, which is steadier than their mean.
        wobble = self.spread.sum(axis=0)
        is_amount &= ~(cast.sibling(wobble, "max") < wobble / 2)
        #: [side] Whether this is the fall of a mean over such rows, which is the fall of their total.
        self.is_total = IS_BELOW & has_same_rows & is_amount

    def find_distance(self, error: Array) -> Array:
        """[..., side] How far from the anchor an error of this size leads, in the quantity's own units."""
        reached = moved(self.forecast.anchor, SIGN * error, self.forecast.knee)
        return np.asarray(np.abs(unsteadied(self.cast, reached) - self.anchor))


def find_noise_factor(cast: Cast, sizes: Array, usual: Array) -> Array:
    """How many times noisier each series is in a window of fewer rows than usual; at least 1."""
    shortage = np.fmax(usual / np.maximum(sizes, 1), 1)
    # The gap after the last row grows in proportion as rows get fewer, and other noise with the square root.
    factor = np.where(cast.family[Family.FRESHNESS], shortage, np.sqrt(shortage))
    return np.where(cast.family[Family.ROWS], 1, factor)
