"""What a measured window shows about a problem. A check that was not made shows nothing."""

import json
import math
from typing import Literal

from dq_dagster.model.finding import Finding, Unusual
from dq_dagster.model.incident import Problem
from dq_dagster.model.results import WindowResult
from dq_dagster.model.window import WindowRecord

#: `unproven`: the window has the problem, or was not judged. `lasting`: it passed only because the detector has
#: got used to the odd value. `reassessed`: the window that had the odd value still has it, and passes now.
#: `gone`: the series is no longer measured.
Showing = Literal["right", "unproven", "lasting", "reassessed", "gone"]


def key_of(finding: Finding) -> str:
    """What a finding is about. The same metric failing in one more segment is no new problem."""
    value, low = finding.value, finding.expected_low
    is_floor = finding.kind == "rule" and value is not None and low is not None and value < low
    # A further fault during a lasting change is a problem of its own.
    variant = [finding.variant] if finding.kind == "anomaly" and finding.variant else []
    return json.dumps(
        [finding.kind, finding.column, finding.metric, bool(finding.dimension), is_floor, *variant]
    )


def series_of(key: str) -> tuple[str | None, str | None]:
    """The column and the metric."""
    _, column, metric, *_ = json.loads(key)
    return column, metric


def without_variant(key: str) -> str:
    return json.dumps(json.loads(key)[:5])


def what_window_shows(window: WindowResult, problem: Problem, *, whole_table: bool) -> Showing:
    if window.record is None:
        return "unproven"
    match problem.finding.kind:
        case "anomaly" | "missing_window":
            return _what_detector_shows(window, window.record, problem, whole_table)
        case "rule":
            is_right = all(_rule_holds(window, window.record, key) for key in problem.keys)
            is_right &= not _has_retired_in_silence(window.record, problem.latest or problem.finding)
        case "restated":
            is_right = not window.record.restated_at and all(f.kind != "restated" for f in window.findings)
        case _:
            # A window that could not be measured only needs measuring.
            is_right = True
    return "right" if is_right else "unproven"


def _rule_holds(window: WindowResult, record: WindowRecord, key: str) -> bool:
    is_checked = series_of(key) not in window.skipped_rules and (
        window.rules.status != "skipped" or record.complete
    )
    # Losing all its rows puts no window right, though it leaves none that could break a rule.
    is_emptied = not record.rows and any(f.kind in ("restated", "missing_window") for f in window.findings)
    return is_checked and not is_emptied and key not in map(key_of, window.findings)


def _has_retired_in_silence(record: WindowRecord, broken: Finding) -> bool:
    """Whether a dimension value broke a rule by having no rows, and has had none for too long to be measured."""
    is_about_silence = broken.metric == "freshness" or (broken.metric == "row_count" and not broken.value)
    return bool(is_about_silence and broken.dimension) and math.isnan(_value_in(record, broken) or 0)


def _what_detector_shows(
    window: WindowResult, record: WindowRecord, problem: Problem, whole_table: bool
) -> Showing:
    odd = problem.finding
    was_judged = window.anomalies.status in ("pass", "warn", "fail")
    if not was_judged or any(_is_related(finding, problem) for finding in window.findings):
        return "unproven"
    value = _value_in(record, odd)
    if value is None:
        return "gone"
    # A window without rows, or without a value of the metric, passes and yet proves nothing.
    if math.isnan(value) or (odd.kind == "missing_window" and not value):
        return "unproven"
    if any(f.window_start == window.start and f.value == _value_in(record, f) for f in problem.findings):
        return "reassessed"
    if odd.share:
        # A segment that is still absent may pass for having had too few rows to miss.
        return "unproven" if has_odd_value(record, odd) else "right"
    # In a table that is measured whole, one odd day stays in every later measurement.
    may_be_learnt = whole_table or problem.windows > 1
    # A Monday's band says nothing of a Saturday.
    has_rhythm = isinstance(odd.detail, Unusual) and odd.detail.rhythm
    return "lasting" if may_be_learnt and not has_rhythm and has_odd_value(record, odd) else "right"


def _is_related(finding: Finding, problem: Problem) -> bool:
    """Anomalies come and go among the metrics of one column, and a window without rows has none of them."""
    return finding.kind == "missing_window" or (
        finding.kind == "anomaly"
        and finding.variant == problem.finding.variant
        and (finding.column == problem.finding.column or key_of(finding) in problem.keys)
    )


def _value_in(record: WindowRecord, finding: Finding) -> float | None:
    """The window's value of a finding's series and segment. NaN if it has none, and None if it is not measured."""
    if share := finding.share:
        return share.percent_in(record.profile) if not record.rows or share.is_in(record.profile) else None
    subjects: list[tuple[str | None, str | None]] = [
        (series.column, series.metric) for series in record.layout.series
    ]
    dimension = finding.dimension or {}
    if (finding.column, finding.metric) not in subjects or (
        dimension and set(dimension) != set(record.layout.dimensions)
    ):
        return None
    segment = tuple(dimension[name] for name in record.layout.dimensions) if dimension else None
    segments = (None, *record.segments)
    if segment not in segments:
        return math.nan
    return float(record.values[segments.index(segment), subjects.index((finding.column, finding.metric))])


def has_odd_value(record: WindowRecord, odd: Finding) -> bool:
    """Whether a window's value is nearer to a finding's than to the band which that one left."""
    value = _value_in(record, odd)
    if value is None or odd.value is None:
        return False
    bounds = [bound for bound in (odd.expected_low, odd.expected_high) if bound is not None]
    return bool(bounds) and all(abs(value - odd.value) < abs(value - bound) for bound in bounds)
