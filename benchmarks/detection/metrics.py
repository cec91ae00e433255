"""Window metrics computed in pandas, for the peers' formulas and for trying the detector's constants."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from dq_dagster.monitoring.detectors.timeline import Timeline

#: Measured by default by Elementary or DQOps only.
PEER_EXTRAS = ("zero_count", "zero_percent", "sum", "distinct_count")
REPEATED_ROWS = "repeated_rows_percent"


def measure(rows: pd.DataFrame, starts: pd.DatetimeIndex) -> pd.DataFrame:
    """One row a window, with columns (column, metric); the column "" is the table."""
    step = starts[1] - starts[0]
    window = rows.ts.dt.floor(step)

    def count(flags: pd.Series) -> pd.Series:
        return flags.groupby(window).sum().reindex(starts, fill_value=0).astype(float)

    size = count(rows.ts.notna())
    newest = rows.ts.groupby(window).max().reindex(starts)
    found = {
        ("", "row_count"): size,
        ("", "freshness"): (starts.to_series() + step - newest).dt.total_seconds(),
        ("", REPEATED_ROWS): 100 * count(rows.duplicated()) / size.where(size > 0),
    }
    for column in rows.columns.drop("ts"):
        values, flags = rows[column], {"nulls": rows[column].isna()}
        if is_numeric_dtype(values):
            numbers = values.groupby(window)
            metrics = {"min": numbers.min(), "max": numbers.max(), "avg": numbers.mean()}
            metrics |= {"stddev": numbers.std(), "variance": numbers.var(), "sum": numbers.sum(min_count=1)}
            flags["zero"] = values.fillna(0) == 0
        else:
            lengths = values.astype("string").str.len().astype(float).groupby(window)
            metrics = {"min_length": lengths.min(), "max_length": lengths.max(), "avg_length": lengths.mean()}
            flags["missing"] = values.fillna("") == ""
        metrics["distinct_count"] = values.groupby(window).nunique()
        for name, flagged in flags.items():
            metrics[f"{name}_count"] = count(flagged)
            metrics[f"{name}_percent"] = 100 * metrics[f"{name}_count"] / size.where(size > 0)
        found |= {(column, name): series.reindex(starts) for name, series in metrics.items()}
    # Float noise is nobody's anomaly.
    return pd.DataFrame(found).astype(float).round(9)


def only(metrics: pd.DataFrame, *names: str) -> pd.DataFrame:
    return metrics.loc[:, metrics.columns.get_level_values(1).isin(names)]


def without(metrics: pd.DataFrame, *names: str) -> pd.DataFrame:
    return metrics.loc[:, ~metrics.columns.get_level_values(1).isin(names)]


def as_timeline(metrics: pd.DataFrame) -> Timeline:
    """The product's default metrics, as its detectors take them."""
    metrics = without(metrics, *PEER_EXTRAS)
    seconds = (metrics.index[1] - metrics.index[0]).total_seconds()
    return Timeline(
        grain="hour" if seconds == 3600 else "day",
        starts=metrics.index.to_numpy(),
        seconds=np.full(len(metrics), seconds),
        holidays=np.zeros(len(metrics), dtype=bool),
        segment_counts=np.ones(len(metrics), dtype=np.int64),
        series=tuple((column or None, metric) for column, metric in metrics.columns),
        values=metrics.to_numpy(),
    )
