"""What one run leaves for the next about a table, beside its windows."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple


class Drift(NamedTuple):
    """The largest change of one series that one run saw in windows that had been measured before."""

    #: The end of the table's newest window at the time.
    seen_at: datetime
    column: str | None
    metric: str
    #: A share of the earlier value. It is negative for a fall.
    size: float


@dataclass(frozen=True)
class Watch:
    #: Every window from the table's first run up to this time has had a verdict.
    judged_until: datetime | None = None
    #: A digest of the code of the table and its ancestors, when its past was last watched.
    code: str | None = None
    #: Recent changes, from which follows how much the table's windows usually change.
    drifts: tuple[Drift, ...] = ()
