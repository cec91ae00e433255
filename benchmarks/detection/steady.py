"""Tables of steady random data, in which every alert is false."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from dq_dagster.monitoring.detectors.timeline import Floats, Timeline

_NUMBER_COLUMNS, _TEXT_COLUMNS = 12, 6
_DAY = 86_400.0

#: Each draws [day, row] values, with parameters of its own for every column.
DISTRIBUTIONS: dict[str, Callable[[Generator, tuple[int, int]], Floats]] = {
    "normal": lambda rng, shape: rng.normal(rng.choice([0, 30, 100, 1000]), rng.uniform(1, 30), shape),
    "uniform": lambda rng, shape: rng.uniform(0, 10 ** rng.uniform(0, 4), shape).round(rng.choice([0, 2, 9])),
    "lognormal": lambda rng, shape: rng.lognormal(rng.uniform(0, 5), rng.uniform(0.2, 1.2), shape).round(2),
    "poisson": lambda rng, shape: rng.poisson(10 ** rng.uniform(-1, 1.7), shape).astype(float),
}


def steady_table(rng: Generator, distribution: str, rows_a_day: int, days: int) -> Timeline:
    """The default metrics of a table of 18 columns, 129 series, with a Poisson number of rows a day."""
    rows = np.maximum(rng.poisson(rows_a_day, days), 3)
    shape = (days, int(rows.max()))
    present = np.arange(shape[1]) < rows[:, None]
    found: dict[tuple[str | None, str], Floats] = {
        (None, "row_count"): rows.astype(float),
        (None, "freshness"): _DAY * rng.beta(1, rows),
        (None, "repeated_rows_percent"): np.zeros(days),
    }
    for index in range(_NUMBER_COLUMNS + _TEXT_COLUMNS):
        column = f"c{index}"
        null = present & (rng.random(shape) < rng.choice([0, 0, 0.001, 0.02, 0.1]))
        null[:, :2] = False
        counts = {"nulls": null.sum(axis=1)}
        if index < _NUMBER_COLUMNS:
            values = np.where(present & ~null, DISTRIBUTIONS[distribution](rng, shape), np.nan)
            found[column, "stddev"] = np.nanstd(values, axis=1, ddof=1)
            found[column, "variance"] = found[column, "stddev"] ** 2
            suffix = ""
        else:
            lengths = rng.integers(0, 4) + rng.poisson(rng.uniform(1, 30), shape)
            values = np.where(present & ~null, lengths, np.nan)
            counts["missing"] = counts["nulls"] + (values == 0).sum(axis=1)
            suffix = "_length"
        found[column, f"min{suffix}"] = np.nanmin(values, axis=1)
        found[column, f"max{suffix}"] = np.nanmax(values, axis=1)
        found[column, f"avg{suffix}"] = np.nanmean(values, axis=1)
        for name, count in counts.items():
            found[column, f"{name}_count"] = count.astype(float)
            found[column, f"{name}_percent"] = 100 * count / rows
    return Timeline(
        grain="day",
        starts=np.datetime64("2025-01-01T00:00:00") + np.arange(days) * np.timedelta64(1, "D"),
        seconds=np.full(days, _DAY),
        holidays=np.zeros(days, dtype=bool),
        segment_counts=np.ones(days, dtype=np.int64),
        series=tuple(found),
        values=np.column_stack(list(found.values())),
    )
