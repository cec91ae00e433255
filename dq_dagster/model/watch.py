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


class CodeInUse(NamedTuple):
    """A state of the code of a table and its ancestors, under which some of its windows were first judged."""

    #: The start of the first such window. None for the first state that a run saw.
    since: datetime | None
    digest: str
    #: The revision under which the history keeps the project's code.
    revision: int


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
    #: Oldest first. It is empty while explaining is turned off.
    code_in_use: tuple[CodeInUse, ...] = ()
