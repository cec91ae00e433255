"""Runs the product itself on a table: DuckDB, a dbt manifest, default settings and a fresh history."""

import json
import tempfile
from pathlib import Path

import duckdb
import pandas as pd

import dq_dagster


def findings(rows: pd.DataFrame, starts: pd.DatetimeIndex) -> pd.DataFrame:
    """What a backfill of these hourly or daily windows reports."""
    step = starts[1] - starts[0]
    with tempfile.TemporaryDirectory(prefix="dq-benchmark-") as name:
        folder = Path(name)
        with duckdb.connect(folder / "events.duckdb") as connection:
            connection.register("loaded", rows)
            connection.execute("create table events as select * from loaded")
        # Looking for causes changes no verdict, and would only slow the benchmark.
        (folder / "dbt_project.yml").write_text(
            '{name: benchmark, profile: benchmark, vars: {"dq:explain": false}}'
        )
        (folder / "manifest.json").write_text(_manifest("hour" if step < pd.Timedelta(days=1) else "day"))
        result = dq_dagster.monitor(
            project_dir=folder,
            manifest=folder / "manifest.json",
            warehouse=f"duckdb:///{folder / 'events.duckdb'}",
            store=f"sqlite:///{folder / 'history.db'}",
            start=starts[0].isoformat(),
            end=(starts[-1] + step).isoformat(),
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


def _manifest(grain: str) -> str:
    """The entry that dbt would write; dbt itself takes seconds to start."""
    model = {
        "unique_id": "model.benchmark.events",
        "resource_type": "model",
        "package_name": "benchmark",
        "name": "events",
        "fqn": ["benchmark", "events"],
        "relation_name": '"events"."main"."events"',
        "config": {"meta": {"dq_monitored": True, "dq_time_filter": "ts", "dq_time_gradient": grain}},
    }
    metadata = {"project_name": "benchmark", "adapter_type": "duckdb"}
    return json.dumps(
        {"metadata": metadata, "nodes": {"model.benchmark.events": model}, "sources": {}, "macros": {}}
    )
