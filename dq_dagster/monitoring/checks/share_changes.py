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
from dq_dagster.model.series import ABSENCE_METRICS, VOLUME_METRICS
from dq_dagster.model.share import HOURS, VALUE, Share
from dq_dagster.monitoring.detectors.lasting.change import LASTING
from dq_dagster.monitoring.detectors.shares.band import deviance
from dq_dagster.monitoring.detectors.shares.forecast import keep_possible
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
        error = abs(deviance(rows, total, keep_possible(self.detail.usual / 100, total)))
        return is_outside and bool(not self.windows_back or error > 2 * PARAMETERS.least_error)


class ShareChanges:
    """Keeps a table's open changes, and what each of its windows teaches. Give it every window, in order.

    Args:
        columns: The names of the table's columns.
        teachings: [window] What each window teaches unless it has a finding.
        memory: How far back the detector looks.
    """

    def __init__(self, columns: Sequence[str], teachings: NDArray[np.int8], memory: Memory) -> None:
        self._columns, self._memory = columns, memory
        self._teachings = np.repeat(teachings[:, None], len(columns), axis=1)
        self.open: list[ShareChange] = []
        #: By column, the first window of each small change in its mix, and the places of the columns that it moved.
        self._small_changes: dict[str | None, dict[int, list[int]]] = defaultdict(dict)
        #: By column and start, the windows of each lasting change that another detector has found in a column.
        self._changes_of_others: dict[tuple[str, datetime], list[int]] = defaultdict(list)

    def teachings(
        self, judged: int, going_on: Iterable[ShareChange], others: Iterable[Finding]
    ) -> NDArray[np.int8]:
        """[window, column] What to judge a window by.

        An odd window teaches nothing, unless it is a habit of its column. But while a lasting change goes on, its
        windows teach the new level, so that only a further fault is odd.

        Args:
            judged: The window's place.
            going_on: The lasting changes of shares that go on in it.
            others: The findings that the other detectors have given it.
        """
        teachings = self._teachings.copy()
        for changes in self._small_changes.values():
            recent = [window for window in changes if window >= judged - self._memory.look_back]
            for window in recent if len(recent) >= PARAMETERS.habit_changes else ():
                teachings[window, changes[window]] = Teaching.ORDINARY
        of_others = {(finding.column, finding.lasting_since) for finding in others}
        for (column, since), windows in self._changes_of_others.items():
            if (column, since) not in of_others:
                teachings[np.ix_(windows, self._places(column))] = Teaching.NOTHING
        for change in going_on:
            for window, detail in change.windows.items():
                teaching = Teaching.NEW_LEVEL if detail.number <= LASTING else Teaching.ORDINARY
                teachings[window, self._places(change.share.column, *detail.other_columns)] = teaching
        return teachings

    def take_in(self, window: int, profile: Profile, findings: Sequence[Finding]) -> None:
        for change in self.open:
            change.windows_back += change.share.count_in(profile)[1] > 0
        for finding in filter(distorts_shares, findings):
            self._take_in_other(window, finding)
        for finding in findings:
            if isinstance(finding.detail, UnusualShare):
                self._take_in_share(window, finding, finding.detail)
        # Quiet hours may hide a change for a night.
        patience = max(LASTING, self._memory.windows_a_day)
        self.open = [change for change in self.open if change.windows_back < patience]

    def _take_in_other(self, window: int, finding: Finding) -> None:
        if finding.column and finding.lasting_since:
            self._changes_of_others[finding.column, finding.lasting_since].append(window)
        if not finding.is_repeat:
            places = self._places(finding.column) if finding.column else slice(None)
            self._teachings[window, places] = (
                Teaching.NEW_LEVEL if finding.lasting_since else Teaching.NOTHING
            )

    def _take_in_share(self, window: int, finding: Finding, detail: UnusualShare) -> None:
        identity = (finding.column, finding.metric, detail.since)
        change = next((each for each in self.open if (*each.share[:2], each.detail.since) == identity), None)
        if change is None:
            self.open.append(change := ShareChange(finding, detail))
        change.finding, change.detail, change.windows_back = finding, detail, 0
        change.windows[window] = detail
        places = self._places(change.share.column, *detail.other_columns)
        self._teachings[window, places] = Teaching.NOTHING
        is_of_the_mix = finding.metric in (VALUE, HOURS) and not detail.clock_shift
        is_small = abs(detail.rows / detail.total - detail.usual / 100) < PARAMETERS.habit_share
        if is_of_the_mix and is_small and detail.number == 1:
            self._small_changes[finding.column][window] = places

    def _places(self, *columns: str) -> list[int]:
        return [at for at, name in enumerate(self._columns) if name in columns]


def distorts_shares(finding: Finding) -> bool:
    """Whether it says that rows are missing or doubled, or that a column's values are plainly wrong."""
    return finding.kind == "anomaly" and finding.metric in (
        *VOLUME_METRICS,
        *ABSENCE_METRICS,
        "non_finite_count",
        "avg",
        "avg_length",
    )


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
