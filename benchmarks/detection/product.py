"""Runs the product itself on a table: DuckDB, a dbt manifest, default settings and a fresh history."""

import pandas as pd

import dq_dagster
from benchmarks.one_table import holding


def findings(rows: pd.DataFrame, starts: pd.DatetimeIndex) -> pd.DataFrame:
    """What a backfill of these hourly or daily windows reports."""
    step = starts[1] - starts[0]
    grain = "hour" if step < pd.Timedelta(days=1) else "day"
    with holding(rows, dq_time_gradient=grain) as options:
        result = dq_dagster.monitor(
            start=starts[0].isoformat(),
            end=(starts[-1] + step).isoformat(),
            # Looking for causes changes no verdict, and would only slow the benchmark.
            vars={"dq:explain": False},
            **options,
        )
    if failures := [finding.message for finding in result.findings if finding.kind == "error"]:
        raise RuntimeError(f"The table could not be monitored: {failures}")
    return pd.DataFrame(
        [
            (pd.Timestamp(found.window_start).tz_localize(None), found.column, found.metric, found.message)
            for found in result.findings
        ],
        columns=["window", "column", "metric", "message"],
    )
