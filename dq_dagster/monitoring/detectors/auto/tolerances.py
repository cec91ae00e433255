"""How far each kind of series may stray."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dq_dagster.monitoring.detectors.auto.forecast import Forecast
from dq_dagster.monitoring.detectors.rolling import Array, Indices

DEFAULT_THRESHOLD = 3.0
#: A spread that rests on few errors is uncertain, and is widened as in Student's t. With this many, it is doubled.
_YOUTH = 10.0


@dataclass(frozen=True)
class Tolerance:
    """How far one side of a band reaches. A value is odd only if it is beyond all four."""

    #: Standard deviations of the series' own forecast errors.
    deviations: Array | float
    #: Times the series' record error.
    record: Array | float
    #: Standard errors of sampling, where a formula gives them.
    sampling: Array | float
    #: The smallest change worth reporting, in a unit that suits the kind of series.
    effect: Array | float


#: The tolerances at the default threshold, by the kind of series or of change.
TOLERANCES = {
    # These effects are shares of the usual row count.
    "fewer rows": Tolerance(deviations=3.3, record=0.8, sampling=4.3, effect=0.25),
    "more rows": Tolerance(deviations=6.5, record=1.5, sampling=4.4, effect=0.5),
    # This one is a share of the window's length.
    "freshness": Tolerance(deviations=6.0, record=1.5, sampling=12.0, effect=0.05),
    # These are shares of the window's rows.
    "repeats": Tolerance(deviations=3.0, record=0.8, sampling=3.0, effect=0.125),
    "rate": Tolerance(deviations=4.0, record=2.5, sampling=4.1, effect=0.075),
    "fewer gaps": Tolerance(deviations=7.0, record=3.0, sampling=5.0, effect=0.3),
    # These are multiples of the standard deviation among a window's rows.
    "mean": Tolerance(deviations=5.5, record=2.5, sampling=6.0, effect=0.5),
    "min": Tolerance(deviations=7.0, record=3.0, sampling=0.0, effect=1.8),
    "max": Tolerance(deviations=8.0, record=4.0, sampling=0.0, effect=1.5),
    # These are shares of the usual value.
    "stddev": Tolerance(deviations=10.0, record=5.0, sampling=0.0, effect=2.0),
    "shorter": Tolerance(deviations=4.0, record=1.5, sampling=4.5, effect=0.35),
    "longer": Tolerance(deviations=7.0, record=3.0, sampling=6.0, effect=0.5),
    "shortest": Tolerance(deviations=8.0, record=3.75, sampling=0.0, effect=0.75),
    "length": Tolerance(deviations=8.0, record=3.75, sampling=0.0, effect=0.45),
    "other": Tolerance(deviations=5.5, record=2.0, sampling=0.0, effect=0.25),
}


@dataclass(frozen=True)
class Widening:
    """[series, judged window] The factors by which the tolerances are multiplied."""

    #: The user's threshold divided by the default one.
    threshold: Array
    #: The same, grown with the number of series judged together: each is a chance of a false alert.
    for_chance: Array

    def of(self, series: Indices) -> "Widening":
        return Widening(self.threshold[series], self.for_chance[series])

    def widen(self, tolerance: Tolerance, forecast: Forecast) -> Tolerance:
        return Tolerance(
            deviations=tolerance.deviations * self.for_chance * uncertainty(forecast),
            record=tolerance.record * self.threshold,
            sampling=tolerance.sampling * self.for_chance,
            effect=tolerance.effect * self.threshold,
        )


def uncertainty(forecast: Forecast) -> Array:
    """The factor by which a spread is widened for resting on few errors."""
    return 1 + _YOUTH / np.maximum(forecast.evidence, 1)


@dataclass(frozen=True)
class LearntBands:
    """[series, judged window] Bands. A bound that could not be learnt is NaN."""

    expected: Array
    low: Array
    high: Array
    rhythm: NDArray[np.int8]
    #: See `Bands.excused`.
    excused: NDArray[np.bool_] | bool = False
