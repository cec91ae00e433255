"""Stored metrics as JSON, CSV or aligned text, written as they are read."""

import csv
import json
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import TextIO

from dq_dagster.monitoring.metrics.builtin import unit_of
from dq_dagster.monitoring.readings import MetricValue, TimeValue
from dq_dagster.rendering.text import printable
from dq_dagster.wording.numbers import Unit, number
from dq_dagster.wording.series import segment_label
from dq_dagster.wording.windows import window_label

_FIELDS = ("table", "column", "metric", "dimension", "window_start", "window_end", "value", "table_id")


def write_json(values: Iterable[MetricValue], out: TextIO) -> None:
    opening = "["
    for _, window in groupby(values, _window_of):
        items = list(window)
        shared = items[0].to_dict()
        rows = [
            {**shared, "column": v.column, "metric": v.metric, "dimension": v.dimension, "value": v.value}
            for v in items
        ]
        out.write(opening + json.dumps(rows, allow_nan=False)[1:-1])
        opening = ",\n"
    out.write("[]\n" if opening == "[" else "]\n")


def write_csv(values: Iterable[MetricValue], out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    rows: list[Iterable[object]] = [_FIELDS]
    for (table_id, table, start, end, _), window in groupby(values, _window_of):
        times = (start.isoformat(), end.isoformat())
        for dimension, part in groupby(window, lambda value: value.dimension):
            shared = (dimension and json.dumps(dimension, ensure_ascii=False), *times)
            rows += [
                (_cell(table), _cell(v.column), _cell(v.metric), *shared, v.value, table_id) for v in part
            ]
        writer.writerows(rows)
        rows = []
    writer.writerows(rows)


def write_text(values: Iterable[MetricValue], out: TextIO) -> bool:
    """One block for each window, and in it one line for each column. Returns whether there was anything."""
    gap = ""
    for (_, table, start, end, _), window in groupby(values, _window_of):
        for dimension, part in groupby(window, lambda value: value.dimension):
            lines: dict[str, list[str]] = {}
            for v in part:
                unit = Unit.TIME if isinstance(v, TimeValue) else unit_of(v.metric)
                shown = "-" if v.value is None else number(v.value, unit, 4)
                lines.setdefault(v.column or "(table)", []).append(f"{v.metric} {shown}")
            heading = f"{table}  {window_label(start, end)}" + (
                f"  {segment_label(dimension)}" if dimension else ""
            )
            width = min(max(map(len, lines)), 40)
            block = [
                heading,
                *(f"  {column:<{width}}  {' · '.join(items)}" for column, items in lines.items()),
            ]
            out.write(gap + "\n".join(map(printable, block)) + "\n")
            gap = "\n"
    return bool(gap)


def _window_of(value: MetricValue) -> tuple[str, str, datetime, datetime, int]:
    # The two hours that share a wall-clock time compare as equal but for their fold.
    return value.table_id, value.table, value.window_start, value.window_end, value.window_start.fold


@lru_cache(maxsize=4096)
def _cell(text: str | None) -> str | None:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text and text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
