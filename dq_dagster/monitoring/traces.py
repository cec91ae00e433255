"""The recent history of a finding's metric, for charts."""

import math
from collections.abc import Iterable
from datetime import datetime

from dq_dagster.history import Transaction
from dq_dagster.model.finding import Finding
from dq_dagster.model.series import Series
from dq_dagster.model.share import Share
from dq_dagster.model.trace import Point, Trace
from dq_dagster.model.window import Baseline, WindowRecord

WINDOWS_SHOWN = 42


def read_traces(tx: Transaction, baseline: Baseline, findings: Iterable[Finding]) -> list[Trace]:
    """One trace for each of a table's findings that is about a metric."""
    dated = [
        (f, f.window_start, f.window_end) for f in findings if f.metric and f.window_start and f.window_end
    ]
    if not dated:
        return []
    earliest = min(start - (end - start) * (WINDOWS_SHOWN + 4) for _, start, end in dated)
    records = tx.windows.read(baseline, earliest, max(end for *_, end in dated), with_bands=True)
    places = {record.window.start.timestamp(): at for at, record in enumerate(records)}
    return [
        _trace(finding, start, records[max(at + 1 - WINDOWS_SHOWN, 0) : at + 1])
        for finding, start, _ in dated
        if (at := places.get(start.timestamp())) is not None
    ]


def _trace(finding: Finding, start: datetime, records: list[WindowRecord]) -> Trace:
    subject = (finding.column, finding.metric)
    series = next((series for series in reversed(records[-1].layout.series) if series[:2] == subject), None)
    points = []
    for record in records:
        if record.begun or record is records[-1]:
            value, low, high = _numbers(record, series, finding)
            if record is records[-1]:
                low = -math.inf if finding.expected_low is None else finding.expected_low
                high = math.inf if finding.expected_high is None else finding.expected_high
            flagged = any(_is_about_the_same(stored, finding) for stored in record.findings)
            points.append(Point(record.window.start.astimezone(start.tzinfo), value, low, high, flagged))
    return Trace(finding, tuple(points))


def read_share(share: Share, record: WindowRecord) -> tuple[float, float, float]:
    """A share's value in a window, and its band. Only a window in which it was odd has kept one."""
    odd = next((each for each in record.findings if each.share and each.share.overlaps(share)), None)
    low, high = (odd.expected_low, odd.expected_high) if odd else (None, None)
    return (
        share.percent_in(record.profile),
        math.nan if low is None else low,
        math.nan if high is None else high,
    )


def _is_about_the_same(one: Finding, other: Finding) -> bool:
    if one.share and other.share:
        return one.share.overlaps(other.share)
    return (one.column, one.metric, one.dimension) == (other.column, other.metric, other.dimension)


def _numbers(record: WindowRecord, series: Series | None, finding: Finding) -> tuple[float, float, float]:
    if share := finding.share:
        return read_share(share, record)
    parts = (None, *record.segments)
    segment = tuple(finding.dimension.values()) if finding.dimension else None
    if series is None or series not in record.layout.series or segment not in parts:
        return math.nan, math.nan, math.nan
    row, column = parts.index(segment), record.layout.series.index(series)
    low, high = (math.nan, math.nan) if record.bands is None else record.bands[:, row, column].tolist()
    return float(record.values[row, column]), low, high
