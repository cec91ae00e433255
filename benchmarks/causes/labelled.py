"""Incidents of a video service, as published with RobustSpot. A cause counts only if it is named exactly.

rows.parquet has `case`, `ts`, `stalled`, `viewers` and the attributes. labels.json lists each `case` with the
attributes to search (`by`) and its `causes`. Each incident is in its case's last window.
"""

import json
from pathlib import Path

import duckdb

import dq_dagster
from benchmarks.one_table import holding

_METRICS = {"table": [{"stall_rate": {"sql": "sum(stalled) * 1.0 / sum(viewers)"}}]}


def report(folder: Path) -> None:
    rows, right, named, labelled = duckdb.read_parquet(str(folder / "rows.parquet")).df(), 0, 0, 0
    for case in json.loads((folder / "labels.json").read_text()):
        own = rows[rows.case == case["case"]]
        with holding(own, dq_metrics=_METRICS) as options:
            result = dq_dagster.why(
                "events", window=own.ts.max(), metric="stall_rate", by=case["by"], **options
            )
        segments = [cause.where for cause in result.findings[0].causes if cause.kind == "segment"]
        right += sum(segment in case["causes"] for segment in segments)
        named, labelled = named + len(segments), labelled + len(case["causes"])
    print(f"{right} right of {named} named and {labelled} labelled: F1 {2 * right / (named + labelled):.3f}")
