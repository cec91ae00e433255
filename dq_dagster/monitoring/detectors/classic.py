"""The z-score, modified z-score and boxplot detectors, each series judged by itself."""

import numpy as np

from dq_dagster.monitoring.detectors.rolling import Array, Ranked, earlier
from dq_dagster.monitoring.detectors.timeline import Bands, Floats, Timeline

MIN_HISTORY = 7
DEFAULT_THRESHOLDS = {"z_score": 3.0, "modified_z_score": 3.0, "boxplot": 1.5}

#: A flat history has no spread. It is given one that comes to 3% of its level at the default thresholds.
_FLAT_MARGIN = 0.03
#: Differences below this share of a value are floating-point noise.
_NOISE = 1e-9
_VALUES_PER_CHUNK = 2_000_000


def bands(name: str, timeline: Timeline, first: int, look_back: int, thresholds: Floats) -> Bands:
    """Judge each window from `first` on against the `look_back` windows before it."""
    history = timeline.history
    pasts = earlier(history.T, max(min(look_back, len(history) - 1), 1), first).swapaxes(0, 1)
    step = max(_VALUES_PER_CHUNK // pasts[0].size, 1)
    with np.errstate(all="ignore"):
        chunks = [_bands(name, pasts[at : at + step], thresholds) for at in range(0, len(pasts), step)]
    expected, low, high = np.concatenate(chunks, axis=1)
    return Bands(
        expected,
        low,
        high,
        np.zeros(low.shape, np.int8),
        np.zeros(low.shape, bool),
        ready=~np.isnan(expected[:, 0]),
    )


def _bands(name: str, past: Array, thresholds: Floats) -> Array:
    """Takes [window, series, earlier window], and gives [expected or low or high, window, series]."""
    count = (~np.isnan(past)).sum(axis=-1)
    ranked = Ranked(past, count)
    median = ranked.median()
    mean = median + np.nansum(past - median[..., None], axis=-1) / count
    from_mean = np.abs(past - mean[..., None])
    if name == "z_score":
        centre = bottom = top = mean
        spread = np.sqrt(np.nansum(from_mean**2, axis=-1) / (count - 1))
    elif name == "modified_z_score":
        centre = bottom = top = median
        mad = Ranked(np.abs(past - median[..., None]), count).median()
        spread = np.where(
            mad > _NOISE * np.abs(median), mad / 0.6745, 1.253314 * np.nansum(from_mean, axis=-1) / count
        )
    else:
        centre, bottom, top = median, ranked.quantile(0.25), ranked.quantile(0.75)
        spread = top - bottom
    smallest, largest = ranked.ends()
    is_flat = largest - smallest <= _NOISE * np.abs(centre)
    spread = np.where(is_flat, _FLAT_MARGIN / DEFAULT_THRESHOLDS[name] * np.abs(centre), spread)
    margin = np.maximum(thresholds * spread, _NOISE * np.abs(centre))
    return np.where(count >= MIN_HISTORY, [centre, bottom - margin, top + margin], np.nan)
