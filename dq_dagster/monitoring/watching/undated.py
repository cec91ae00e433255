"""Rows whose time is NULL. They are in no window, so they are counted for the table and kept with its newest one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from dq_dagster.model.finding import Undated
from dq_dagster.model.window import Window, WindowRecord

#: Up to this share of the new rows may lack a time in any table.
_SLIGHT_SHARE = 0.01
#: While nothing is known of how their number varies, it may grow by this share.
_SLIGHT_GROWTH = 0.25


@dataclass(frozen=True)
class _Increase:
    """The change from one count of the rows without a time to the next."""

    window: Window
    before: int
    added: int
    #: The rows with a time in the windows between the two counts.
    dated: int

    @property
    def share(self) -> float:
        return abs(self.added) / (abs(self.added) + self.dated) if self.added else 0.0


def record_undated(
    records: Mapping[Window, WindowRecord], window: Window, count: int, column: str | None
) -> WindowRecord:
    """A window's record with the count, which is also the time column's `nulls_count`, so that rules see it.

    The column's `nulls_percent` is the share of the rows that are new since the count before.
    """
    record = replace(records[window], undated_rows=count)
    if not count:
        return record
    share = _increases({**records, window: record}, window)[-1].share
    given = {(column, "nulls_count"): count, (column, "nulls_percent"): 100 * share}
    values = record.values.copy()
    for at, series in enumerate(record.layout.series):
        values[0, at] = given.get(series[:2], values[0, at]) if column else values[0, at]
    return replace(record, values=values)


def check_undated(
    records: Mapping[Window, WindowRecord], window: Window, is_unusual: Callable[[Window], bool]
) -> tuple[int, Undated] | None:
    """How many new rows have no time, if that is more than usual. Unusual windows teach nothing."""
    if not records[window].undated_rows:
        return None
    first, *increases = _increases(records, window)
    if not increases or (increase := increases.pop()).added <= 0:
        return None
    shares = [earlier.share for earlier in increases if not is_unusual(earlier.window)]
    if not increases and increase.added <= _SLIGHT_GROWTH * increase.before:
        return None
    usual = max(shares) if shares else 0.0 if is_unusual(first.window) else first.share
    expected = usual * (increase.added + increase.dated)
    if increase.share <= _SLIGHT_SHARE or increase.added <= 2 * expected + 3 * math.sqrt(expected):
        return None
    return increase.added, Undated(share=increase.share, usual_share=usual)


def _increases(records: Mapping[Window, WindowRecord], last: Window) -> Sequence[_Increase]:
    """The first increase is from the start of the history, so it holds all the rows that had no time by then."""
    increases, before, dated = [], 0, 0
    for window in sorted(window for window in records if window <= last):
        record = records[window]
        dated += record.rows
        if record.undated_rows is not None:
            increases.append(_Increase(window, before, record.undated_rows - before, dated))
            before, dated = record.undated_rows, 0
    return increases
