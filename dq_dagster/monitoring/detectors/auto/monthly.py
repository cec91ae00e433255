"""The rhythm of the month: a day that stood out in earlier months is expected to stand out again."""

import numpy as np

from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.rolling import Array, Indices, Ranked, filled, with_blank
from dq_dagster.monitoring.detectors.timeline import Flags


def monthly_shift(
    frame: Frame, lags: Indices, values: Array, level: Array, noise: Array
) -> tuple[Array, Array]:
    """What to add to a forecast, and [side] to its anchors, for the day of the month; 0 on ordinary days.

    `level` is the [series, window] forecast from which a day stands out.
    """
    first = frame.first
    lags = lags[:, first:]
    days = np.where(lags <= frame.memory.errors, np.arange(first, values.shape[-1])[:, None] - lags, -1)
    days = np.maximum(days, -1)
    # A table's first day had no forecast, so today's stands in.
    then = filled(with_blank(level).take(days, axis=1), level[:, None, first:, None])
    departures = with_blank(values).take(days, axis=1) - then
    count = (~np.isnan(departures)).sum(axis=-1)
    ranked = Ranked(departures, count)
    lowest, highest = ranked.ends()
    # Among four months, one may have been an exception.
    lower, upper = ranked.ends(count > 3)
    dates = frame.timeline.starts[first:].astype("datetime64[D]")
    one_day = np.timedelta64(1, "D")
    turn_of_month = (dates - one_day).astype("datetime64[M]") != (dates + one_day).astype("datetime64[M]")
    limit = frame.parameters.monthly * noise[:, None]
    agreed = (count >= np.where(turn_of_month, 1, 2)) & ((lower > limit) | (upper < -limit))

    def either_way(shift: Array) -> Array:
        return np.where(agreed[:, 0], shift[:, 0], np.where(agreed[:, 1], shift[:, 1], 0))

    # The ordinary level stops being normal only when every month agrees, and no weekend can move the day.
    required = (agreed & (count >= 3) & (np.sign(lowest) == np.sign(highest)))[:, 0] & np.is_busday(dates)
    lower, upper = either_way(lower), either_way(upper)
    below = np.where(required & (lower > 0), lower / 2, np.minimum(lower, 0))
    above = np.where(required & (upper < 0), upper / 2, np.maximum(upper, 0))
    return either_way(ranked.median()), np.stack([below, above])


def echoes(lags: Indices, values: Array, level: Array, scatter: Array) -> Flags:
    """[series, window] Whether a value stands out from its level as the same day of the month before did."""
    days = np.maximum(np.arange(values.shape[-1]) - lags[..., 0], -1)
    likeness = (with_blank(values).take(days, axis=1) - level[:, None]) / (values - level)[:, None]
    alike = (likeness > 0.5) & (likeness < 2)
    echo: Flags = (alike[:, 0] | alike[:, 1]) & (np.abs(values - level) > 2 * scatter)
    return echo
