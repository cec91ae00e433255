"""Following odd shares from window to window, by the findings that they gave."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from dq_dagster.model.finding import Finding, UnusualShare
from dq_dagster.model.level import Expectation
from dq_dagster.model.profile import Profile
from dq_dagster.model.share import HOURS, VALUE, Share
from dq_dagster.monitoring.detectors.lasting.change import LASTING
from dq_dagster.monitoring.detectors.shares.band import deviance
from dq_dagster.monitoring.detectors.shares.look_back import OddShare, Teaching
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS, Memory


@dataclass(eq=False)
class ShareChange:
    """The windows in which one share has been odd, with no long break between them."""

    #: The newest of its findings, and that finding's detail.
    finding: Finding
    detail: UnusualShare
    #: By place, each of its windows and the detail that it had.
    windows: dict[int, UnusualShare] = field(default_factory=dict)
    #: Windows in a row in which the share has been back.
    windows_back: int = 0

    @property
    def share(self) -> Share:
        return Share(str(self.finding.column), str(self.finding.metric), self.detail.codes)

    def is_about(self, odd: OddShare) -> bool:
        return self.share.overlaps(odd.share) and self.detail.is_rise == odd.is_rise

    def goes_on_in(self, profile: Profile) -> bool:
        """Whether it is lasting, and the window is outside the band that held before it began."""
        rows, total = self.share.count_in(profile)
        bound = self.finding.expected_high if self.detail.is_rise else self.finding.expected_low
        if self.detail.number < LASTING or not total > 0 or bound is None:
            return False
        is_outside = 100 * rows / total > bound if self.detail.is_rise else 100 * rows / total < bound
        # Once it has been back, chance in a small window must not start it again.
        error = abs(deviance(rows, total, self.detail.usual / 100))
        return is_outside and bool(not self.windows_back or error > 2 * PARAMETERS.least_error)


class ShareChanges:
    """Keeps a table's open changes, and what each of its windows teaches. Give it every window, in order."""

    def __init__(self, columns: Sequence[str], teachings: NDArray[np.int8], memory: Memory) -> None:
        self._columns, self._teachings, self._memory = columns, teachings, memory
        self.open: list[ShareChange] = []
        #: By column, the first window of each small change in its mix, and the places of the columns that it moved.
        self._small_changes: dict[str | None, dict[int, list[int]]] = defaultdict(dict)

    def teachings(self, judged: int, going_on: Iterable[ShareChange]) -> NDArray[np.int8]:
        """[window, column] What to judge a window by, given the lasting changes that go on in it.

        Their windows teach the new level, so that only a further fault is odd. Other odd windows teach nothing,
        unless they are a habit of their column.
        """
        teachings = self._teachings.copy()
        for changes in self._small_changes.values():
            recent = [window for window in changes if window >= judged - self._memory.look_back]
            for window in recent if len(recent) >= PARAMETERS.habit_changes else ():
                teachings[window, changes[window]] = Teaching.ORDINARY
        for change in going_on:
            for window, detail in change.windows.items():
                teaching = Teaching.NEW_LEVEL if detail.number <= LASTING else Teaching.ORDINARY
                teachings[window, self._places(change.finding, detail)] = teaching
        return teachings

    def take_in(self, window: int, profile: Profile, findings: Iterable[Finding]) -> None:
        for change in self.open:
            change.windows_back += change.share.count_in(profile)[1] > 0
        for finding in findings:
            if isinstance(detail := finding.detail, UnusualShare):
                change = self._find_change(finding, detail)
                change.finding, change.detail, change.windows_back = finding, detail, 0
                change.windows[window] = detail
                self._teachings[window, self._places(finding, detail)] = Teaching.NOTHING
                is_small = abs(detail.rows / detail.total - detail.usual / 100) < PARAMETERS.habit_share
                if (
                    finding.metric in (VALUE, HOURS)
                    and detail.number == 1
                    and is_small
                    and not detail.clock_shift
                ):
                    self._small_changes[finding.column][window] = self._places(finding, detail)
        # Quiet hours may hide a change for a night.
        patience = max(LASTING, self._memory.windows_a_day)
        self.open = [change for change in self.open if change.windows_back < patience]

    def _find_change(self, finding: Finding, detail: UnusualShare) -> ShareChange:
        identity = (finding.column, finding.metric, detail.since)
        for change in self.open:
            if (change.finding.column, change.finding.metric, change.detail.since) == identity:
                return change
        self.open.append(ShareChange(finding, detail))
        return self.open[-1]

    def _places(self, finding: Finding, detail: UnusualShare) -> list[int]:
        return [
            at for at, name in enumerate(self._columns) if name in (finding.column, *detail.other_columns)
        ]


def teach_expectations(starts: Sequence[datetime], expectations: Iterable[Expectation]) -> NDArray[np.int8]:
    """[window] What people's word makes each window teach. A change may have moved any column, so it holds for all."""
    teachings = np.zeros(len(starts), np.int8)
    for expectation in (each for each in expectations if each.kind == "anomaly"):
        for first, end in expectation.stretches:
            windows = [at for at, start in enumerate(starts) if first <= start < end]
            if not expectation.is_new_level:
                teachings[windows] = Teaching.NOTHING
            elif first >= starts[0]:
                teachings[windows[:LASTING]] = Teaching.NEW_LEVEL
    return teachings
