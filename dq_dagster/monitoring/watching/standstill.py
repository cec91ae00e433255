"""A table that is measured whole has no empty window to show that its loads have stopped. It only stops changing."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import pairwise

from dq_dagster.model.finding import Unchanged
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.watching.changes import has_changed

#: A table must have been seen changing over this many periods, so that a weekend is among them.
_FEWEST_PERIODS = 6
#: A table that changes less often than this is a lookup table, for which standing still is ordinary.
_LEAST_SHARE_OF_CHANGES = 0.5


def check_standstill(
    records: Sequence[WindowRecord], grain: str, length: timedelta, is_unusual: Callable[[Window], bool]
) -> Unchanged | None:
    """Whether the table has stood still for longer than it ever did, by the last of the records.

    A growing table stands still when it stops growing, even if its rows are still updated.
    Unusual windows teach nothing.
    """
    checks = (_check(records, grain, length, is_unusual, differ) for differ in (_has_other_rows, has_changed))
    return next(filter(None, checks), None)


def _has_other_rows(earlier: WindowRecord, later: WindowRecord) -> bool:
    return earlier.rows != later.rows


def _check(
    records: Sequence[WindowRecord],
    grain: str,
    length: timedelta,
    is_unusual: Callable[[Window], bool],
    differ: Callable[[WindowRecord, WindowRecord], bool],
) -> Unchanged | None:
    if len(records) <= _FEWEST_PERIODS or differ(records[-2], records[-1]):
        return None
    #: For each record, how many periods the table had been as it is.
    pauses, since = [0], records[0].window.start
    for earlier, later in pairwise(records):
        since = later.window.start if differ(earlier, later) else since
        pauses.append(round((later.window.start - since) / length))
    past = [
        pause
        for record, pause in zip(records[1:], pauses[1:], strict=True)
        if record.window.start <= since and not is_unusual(record.window)
    ]
    if len(past) < _FEWEST_PERIODS or past.count(0) < _LEAST_SHARE_OF_CHANGES * len(past):
        return None
    # Where runs come both before and after a period's load, this period's may be yet to come.
    grace = any(record.changed_in_period for record in records[-_FEWEST_PERIODS:])
    if pauses[-1] <= max(past) + grace:
        return None
    return Unchanged(periods=pauses[-1], period=grain, usual_periods=max(past) + 1)
