"""A dbt project with one monitored table, `events`, which is dated by `ts`."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd


@contextmanager
def holding(rows: pd.DataFrame | str, **settings: Any) -> Iterator[dict[str, Any]]:
    """The options that lead `dq` to a table of these rows, or of this query's."""
    with tempfile.TemporaryDirectory(prefix="dq-benchmark-") as name:
        folder = Path(name)
        with duckdb.connect(folder / "events.duckdb") as connection:
            if isinstance(rows, pd.DataFrame):
                connection.register("loaded", rows)
            connection.execute(f"create table events as {rows if isinstance(rows, str) else 'from loaded'}")
        model = {
            "unique_id": "model.benchmark.events",
            "resource_type": "model",
            "package_name": "benchmark",
            "name": "events",
            "fqn": ["benchmark", "events"],
            "relation_name": '"events"."main"."events"',
            "config": {"meta": {"dq_monitored": True, "dq_time_filter": "ts", **settings}},
        }
        metadata = {"project_name": "benchmark", "adapter_type": "duckdb"}
        manifest = {"metadata": metadata, "nodes": {model["unique_id"]: model}, "sources": {}, "macros": {}}
        (folder / "dbt_project.yml").write_text("name: benchmark\nprofile: benchmark\n")
        (folder / "manifest.json").write_text(json.dumps(manifest))
        yield {
            "project_dir": folder,
            "manifest": folder / "manifest.json",
            "warehouse": f"duckdb:///{folder / 'events.duckdb'}",
            "store": f"sqlite:///{folder / 'history.db'}",
        }
