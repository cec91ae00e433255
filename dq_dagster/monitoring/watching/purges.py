"""Telling a purge of a table's oldest rows from a loss of rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from dq_dagster.model.window import Window, WindowRecord

#: A table that still holds this much of its past is taken to have been purged on purpose.
_AMPLE_PAST = timedelta(days=14)
_FEW_WINDOWS = 5


@dataclass(frozen=True)
class Purge:
    """Windows that have lost rows because the table no longer reaches back so far. Their stored values are kept."""

    #: How many rows each of them has left.
    rows_left: Mapping[Window, int] = field(default_factory=dict)
    #: Those among them that are reported as restated, because too little of the table is left for a purge.
    suspect: frozenset[Window] = frozenset()


def find_purge(
    stored: Mapping[Window, WindowRecord],
    counts: Mapping[Window, int],
    has_rows_before: Callable[[Window], bool],
    *,
    present: datetime,
    new_windows: int,
) -> Purge:
    """Find the windows that have lost rows with no older row left in the table.

    Args:
        stored: The history before this run.
        counts: How many rows this run has found in each window that it looked at.
        has_rows_before: Asks the warehouse. It is called once at most.
        present: The end of the table's newest window.
        new_windows: How many windows have ended since the last run. A rolling purge takes as many.
    """
    shrunk = [w for w in sorted(counts) if w in stored and stored[w].complete and counts[w] < stored[w].rows]
    known = [w for w in shrunk if (left := stored[w].rows_after_purge) is not None and counts[w] <= left]
    oldest_filled = min((window for window, rows in counts.items() if rows), default=None)
    lost = [w for w in shrunk if w not in known and (oldest_filled is None or w <= oldest_filled)]
    suspect = {window for window in known if stored[window].restated_at}
    if lost and has_rows_before(lost[0]):
        lost = []
    if lost:
        length, kept = lost[0].end - lost[0].start, present - lost[-1].end
        emptied = [window for window in lost if not counts[window]]
        is_rolling = kept > timedelta(0) and len(lost) <= new_windows + 1
        is_purge = is_rolling or kept >= min(_AMPLE_PAST, len(lost) * length)
        # In a table of a few windows, any window that loses some rows is likely to be the oldest.
        if not is_purge or not (emptied or known or kept >= _FEW_WINDOWS * length):
            lost = emptied
            suspect.update(emptied)
    return Purge({window: counts[window] for window in (*known, *lost)}, frozenset(suspect))
