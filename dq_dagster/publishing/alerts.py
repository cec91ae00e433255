"""Findings of every kind as the rows of re_data_alerts."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from dq_dagster.model.finding import Finding
from dq_dagster.publishing.subjects import PublishedTable
from dq_dagster.warehouse.connection import Row


class PublishedAlert(NamedTuple):
    subject: PublishedTable
    finding: Finding
    value: str | None
    #: The end of its window, or when it was seen. It is in UTC, without a zone.
    at: datetime


def alert_rows(alerts: Iterable[PublishedAlert]) -> Iterator[Row]:
    for subject, finding, value, at in alerts:
        if not subject.is_muted:
            kind = "anomaly" if finding.kind == "missing_window" else finding.kind
            # A singular test that reads no table stands for itself.
            model = None if subject.id.startswith("test.") else subject.plain
            yield kind, model, finding.message, value, at, finding.id, None, None
