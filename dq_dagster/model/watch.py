"""What one run leaves for the next about a table, beside its windows."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from dq_dagster.model.level import Expectation


class Drift(NamedTuple):
    """The largest rise, or the largest fall, of one series that one run saw in windows measured before."""

    #: The end of the table's newest window at the time.
    seen_at: datetime
    #: The end of the window that had changed.
    window_end: datetime
    column: str | None
    metric: str
    #: A share, which is negative for a fall.
    size: float


@dataclass(frozen=True)
class Watch:
    #: Every window from the table's first verdict up to this time has had one.
    judged_until: datetime | None = None
    #: A digest of the code of the table and its ancestors, when its past was last watched.
    code: str | None = None
    #: Recent changes, from which follows how much the table's windows usually change.
    drifts: tuple[Drift, ...] = ()
    #: Those that the stored verdicts take into account.
    expectations: tuple[Expectation, ...] = ()
