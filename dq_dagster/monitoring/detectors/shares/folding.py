"""One cause moves many shares. Here they are gathered, each group under the share that tells it most plainly."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dq_dagster.model.share import COMMONEST, HOURS, NEW_VALUES, OF_VALUES, RARE_VALUES, REPEATS, VALUE
from dq_dagster.monitoring.detectors.shares.look_back import OddShare

#: Two shares have moved by the same rows if their numbers are within this part of each other.
_TOLERANCE = 0.2
#: If more values than this have gone, it says more to name the one that has taken their rows.
_MOST_GONE = 3


@dataclass
class Disturbance:
    """The odd shares of one window that seem to have one cause."""

    lead: OddShare
    #: The value that the lead has replaced, or that has replaced the lead.
    counterpart: OddShare | None = None
    other_columns: list[str] = field(default_factory=list)

    def explains(self, other: OddShare) -> bool:
        """Whether a share of another column has moved with this one."""
        lead = self.lead
        if other.share.metric == lead.share.metric and (other.rows == 0) == (lead.rows == 0):
            is_exact = lead.share.metric == NEW_VALUES
            if math.isclose(
                other.rows_moved, lead.rows_moved, rel_tol=_TOLERANCE / 10 if is_exact else _TOLERANCE
            ):
                return True
        # Rows that come or go change the mix of every column, though by no more rows than they are.
        changes_the_mix = lead.share.metric in (*OF_VALUES, HOURS) and not (
            self.counterpart or lead.clock_shift
        )
        return (
            changes_the_mix
            and other.share.metric not in (NEW_VALUES, REPEATS)
            and other.rows_moved <= (1 + _TOLERANCE) * lead.rows_moved
            and (other.rows > 0 or lead.rows == 0)
        )


def fold(found: Sequence[OddShare], is_known: Callable[[OddShare], bool]) -> list[Disturbance]:
    """Gather a window's odd shares. One that `is_known` from the windows before stays the lead of its group."""
    columns = dict.fromkeys(odd.share.column for odd in found)
    each = [_fold_column([odd for odd in found if odd.share.column == name], is_known) for name in columns]
    each.sort(key=lambda one: (not is_known(one.lead), *_rank_as_cause(one.lead)))
    groups: list[Disturbance] = []
    for one in each:
        if group := next((group for group in groups if group.explains(one.lead)), None):
            group.other_columns.append(one.lead.share.column)
        else:
            groups.append(one)
    return groups


def _fold_column(found: Sequence[OddShare], is_known: Callable[[OddShare], bool]) -> Disturbance:
    largest = max(odd.rows_moved for odd in found)
    lead = min(found, key=lambda odd: (not is_known(odd), 2 * odd.rows_moved < largest, _rank_in_column(odd)))
    if lead.share.metric not in OF_VALUES:
        return Disturbance(lead)
    of_values = [odd for odd in found if odd.share.metric in OF_VALUES]
    if lead.rows == 0:
        return Disturbance(lead, next((odd for odd in of_values if odd.rows == odd.total), None))
    return Disturbance(lead, next((odd for odd in of_values if odd.rows == 0), None))


def _rank_as_cause(odd: OddShare) -> tuple[bool, float, float]:
    """An absence is the likeliest cause of the rest, and then the largest move. Of keys, the purest is first."""
    return odd.rows > 0, odd.expected if odd.share.metric == REPEATS else 0, -odd.rows_moved


def _rank_in_column(odd: OddShare) -> int:
    """The plainest evidence comes first."""
    metric = odd.share.metric
    kinds = (
        metric in (NEW_VALUES, RARE_VALUES),
        odd.rows == 0 and (metric == HOURS or (metric == VALUE and len(odd.share.codes) <= _MOST_GONE)),
        metric in (VALUE, HOURS) and odd.is_rise,
        metric == COMMONEST and odd.is_rise and 2 * odd.rows > odd.total,
        metric not in (REPEATS, COMMONEST),
        metric == REPEATS,
        True,
    )
    return kinds.index(True)
