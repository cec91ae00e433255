"""Odd shares that are not worth a finding, because another finding has told of them."""

from dq_dagster.model.finding import Finding
from dq_dagster.model.share import COMMONEST, HOURS, OF_VALUES, RARE_VALUES, REPEATS, VALUE
from dq_dagster.monitoring.checks.share_changes import distorts_shares
from dq_dagster.monitoring.detectors.shares.look_back import OddShare


def is_told_by(other: Finding, odd: OddShare) -> bool:
    """Whether another detector's finding already says all that this share would."""
    metric = odd.share.metric
    # A change that has come to stay hides no further fault, unless the column's very values are wrong.
    if not distorts_shares(other) or (other.is_repeat and other.metric != "avg"):
        return False
    if other.column:
        # A category's name says more than its length does.
        return other.column == odd.share.column and not (other.metric == "avg_length" and metric in OF_VALUES)
    if other.metric == "repeated_rows_percent":
        return metric in (REPEATS, COMMONEST)
    if metric not in (VALUE, RARE_VALUES, HOURS) or odd.clock_shift:
        return False
    if odd.rows or other.dimension:
        return True
    if other.metric == "freshness":
        return metric == HOURS
    # An absence is the plainer finding if its rows are the ones that the table lacks.
    return odd.total < (other.expected_low or 0) * (1 - odd.expected)
