"""How one table's results open, worsen and end its incidents. Nothing here reads or writes.

A problem is mended only when each of its windows has been measured again and is right. If a newer window is
sound and the bad ones are not, it has moved on. A check that is learning, skipped or failed ends nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from dq_dagster.alerting.changes import IncidentChange
from dq_dagster.alerting.evidence import Showing, has_odd_value, key_of, what_window_shows
from dq_dagster.model.ending import Ending
from dq_dagster.model.finding import ColumnChanged, Finding
from dq_dagster.model.incident import DagsterCheck, DbtTestNote, Incident, IncidentTable, Problem, now
from dq_dagster.model.results import TableResult, WindowResult
from dq_dagster.model.story import Story, group_into_stories
from dq_dagster.model.window import Baseline, Window

#: Where Dagster shows a finding.
Locate = Callable[[Finding], DagsterCheck | None]

#: A change counts as lasting after this many windows. It takes as many sound ones to move on from it, since
#: one window at the old level may be a fault at the new one.
_WINDOWS_TO_LAST = 3
#: After this long, readers have adapted to a table's new columns, and going back is a change of its own.
_TIME_TO_RESTORE_COLUMNS = timedelta(days=30)
_ENDINGS_BY_DBT: dict[str, Ending] = {"build": "built", "stale_source": "fresh"}


class Tracker:
    """Works out what a run's results do to one table's incidents.

    `known` are the table's open incident, and the ended ones that are muted or bear on the run's results.
    """

    def __init__(
        self, subject: IncidentTable, known: Sequence[Incident], locate: Locate = lambda finding: None
    ) -> None:
        self._subject, self._locate = subject, locate
        self.changes = [IncidentChange(incident) for incident in known]
        self._open = next((change for change in self.changes if not change.incident.resolved_at), None)
        self._baseline: Baseline | None = None
        self._last_verdict_end: datetime | None = None
        self._whole_table = False
        if self._open:
            self._open.incident.subject = subject

    def follow_measurement(self, result: TableResult, clock: datetime) -> None:
        self._baseline, self._whole_table = result.baseline, result.whole_table
        self._last_verdict_end = result.last_verdict_end
        measured = [window for window in result.windows if window.record]
        noticed_at = min(clock, _span(measured[-1]).end) if measured else clock
        earlier, later = self._split_at_open_incident(measured)
        current, self._open = self._open, None
        self._follow_windows(earlier, noticed_at)
        # Only today's incident stays open, and it is not this one.
        self._end(self._problems, "moved_on")
        self._open = current
        self._follow_windows(later, noticed_at)

        due = measured or [window for window in result.windows if window.end <= clock]
        restoring = self._follow_restored_columns(result.table_findings)
        if measured:
            self._follow_reach(_span(measured[-1]))
        for finding in result.table_findings:
            if finding not in restoring:
                problem = self._add(Story(finding), {key_of(finding)}, _span(due[-1]) if due else None)
                for window in due if finding.kind == "error" else ():
                    problem.mark_wrong(_span(window))
        if self._open:
            self._open.remind()

    def follow_dbt(
        self,
        outcomes: Mapping[str, Finding | None],
        note_on: Callable[[str], DbtTestNote | None] = lambda test_id: None,
    ) -> None:
        """Open and end the problems that dbt finds.

        `outcomes` has what dbt checked, by a test's id or else by the kind of finding, with None for a pass.
        """
        for key, finding in outcomes.items():
            if finding:
                self._add(Story(finding), {key}, None).test = note_on(key)
        for key in (key for key, finding in outcomes.items() if finding is None):
            passed = [problem for problem in self._problems if problem.keys == {key}]
            self._end(passed, _ENDINGS_BY_DBT.get(key, "tests_pass"))

    def close(self, why_unwatched: Callable[[Problem], Ending | None]) -> None:
        """End the problems that no check will ever look at again."""
        for problem in self._problems:
            if ending := why_unwatched(problem):
                self._end([problem], ending)

    @property
    def _problems(self) -> list[Problem]:
        return self._open.incident.problems if self._open else []

    def _split_at_open_incident(
        self, windows: Sequence[WindowResult]
    ) -> tuple[list[WindowResult], list[WindowResult]]:
        """A backfill's windows are a story of their own if a pass or a gap lies between them and today's trouble."""
        span = self._open.incident.span if self._open else None
        before = [window for window in windows if span and window.end <= span.start]
        if span and before and before[-1].end == span.start:
            while before and before[-1].status != "pass":
                before.pop()
        earlier = {_span(w) for w in before if not any(_arose_later(w, finding) for finding in w.findings)}
        return [w for w in windows if _span(w) in earlier], [w for w in windows if _span(w) not in earlier]

    def _follow_windows(self, windows: Sequence[WindowResult], noticed_at: datetime) -> None:
        last_troubled = max((at for at, window in enumerate(windows) if window.findings), default=-1)
        for at, window in enumerate(windows):
            self._follow_findings(window, noticed_at)
            self._mark_right(window)
            # Late rows mend yesterday while today is short of its own: that is one incident, and no recovery.
            if at >= last_troubled:
                for problem in [p for p in self._problems if p.is_about_rows and not p.wrong]:
                    self._end([problem], _ending_once_right(problem))
            self._follow_newer_window(window)

    def _follow_findings(self, window: WindowResult, noticed_at: datetime) -> None:
        span = _span(window)
        for story in group_into_stories(window.findings):
            keys = {key_of(f) for f in story.findings if bool(f.dimension) == bool(story.lead.dimension)}
            is_news = window.is_newly_restated and story.lead.kind == "restated"
            if is_news or not self._is_known(story, keys, span):
                problem = self._add(story, keys, span)
                problem.mark_wrong(span)
                problem.is_lasting |= any(finding.lasting_since for finding in story.findings)
                if _arose_later(window, story.lead):
                    problem.noticed_at = noticed_at
            elif story.lead.causes:
                self._renew_causes(story.lead)

    def _renew_causes(self, finding: Finding) -> None:
        """More may be known by now, as when a table upstream was measured after this one."""
        for problem in self._problems:
            if (problem.finding.id, problem.finding.value) == (finding.id, finding.value):
                problem.finding = replace(problem.finding, causes=finding.causes)

    def _is_known(self, story: Story, keys: set[str], span: Window) -> bool:
        """A window that is measured again and is as wrong as before is no news."""
        return any(
            problem.keys & keys
            and problem.is_wrong_in(span)
            and problem.severity in ("error", story.severity)
            for _, problem in self._comparable_problems()
            # What was called expected gives no finding, and a definition that is back was never mended.
            if problem.ending not in ("expected", "redefined")
        )

    def _comparable_problems(self) -> Iterator[tuple[IncidentChange, Problem]]:
        for change in self.changes:
            problems = (*change.incident.problems, *change.incident.ended)
            yield from ((change, problem) for problem in problems if self._is_comparable(problem))

    def _is_comparable(self, problem: Problem) -> bool:
        """A window with another filter or grain holds other rows, and says nothing of those that were wrong."""
        old, new = problem.baseline, self._baseline
        if not (problem.is_about_rows and old and new):
            return True
        return (old.grain, old.definition) == (new.grain, new.definition)

    def _mark_right(self, window: WindowResult) -> None:
        span = _span(window)
        for change, problem in self._comparable_problems():
            # Judging excuses what is expected, which is no proof that it is right.
            if not problem.wrong or problem.ending == "expected":
                continue
            # A table that is measured whole has the same rows in every window.
            stretch = Window(problem.wrong[0].start, span.end) if self._whole_table else span
            is_concerned = any(s.start < stretch.end and stretch.start < s.end for s in problem.wrong)
            if is_concerned and (showing := self._showing(window, problem)) in ("right", "reassessed"):
                problem.mark_right(stretch)
                problem.is_reassessed |= showing == "reassessed"
                # A window that was never checked has not recovered if it turns out to be wrong.
                is_sound = problem.is_about_rows or not window.findings or not change.incident.resolved_at
                if is_sound and not problem.wrong and problem.ending == "moved_on":
                    problem.ending = _ending_once_right(problem)
                    self._settle(change)
            elif is_concerned and window.record:
                counts = (
                    f.value
                    for f in problem.findings
                    if f.metric == "row_count" and f.window_start == span.start
                )
                problem.is_recounted |= any(count != window.record.rows for count in counts)

    def _follow_newer_window(self, window: WindowResult) -> None:
        if not (window.record and window.record.complete):
            return
        span = _span(window)
        for problem in self._problems:
            if problem.ending or not (problem.is_about_rows and problem.wrong and problem.newest):
                continue
            is_newer = span.start >= problem.newest.end and span.end > (problem.noticed_at or span.start)
            showing = self._showing(window, problem)
            if not self._is_comparable(problem):
                # The new definition's look-back takes a lasting change for normal, so its pass is no evidence.
                grains = {baseline.grain for baseline in (problem.baseline, self._baseline) if baseline}
                if problem.is_lasting and len(grains) == 1 and has_odd_value(window.record, problem.finding):
                    continue
                # One run with another filter is a trial. A definition that has come to stay is used again.
                has_stayed = problem.newest.end <= (self._last_verdict_end or span.end) <= span.start
                self._end([problem] if has_stayed and window.status == "pass" else [], "redefined")
            elif showing == "gone" and span.end >= problem.newest.end:
                self._end([problem], "series_removed")
            elif showing == "lasting" and is_newer:
                problem.mark_wrong(span)
                problem.windows += 1
                problem.is_lasting |= problem.windows >= _WINDOWS_TO_LAST
            elif showing == "right" and is_newer and (window.record.rows or window.status == "pass"):
                problem.sound_since = sorted({*problem.sound_since, span})
                if not problem.is_lasting or len(problem.sound_since) >= _WINDOWS_TO_LAST:
                    self._end([problem], "moved_on")

    def _showing(self, window: WindowResult, problem: Problem) -> Showing:
        return what_window_shows(window, problem, whole_table=self._whole_table)

    def _follow_reach(self, reached: Window) -> None:
        """End what only waited for the table to be measured: failures to do so, and schema changes."""
        for problem in self._problems:
            newest = problem.newest
            if problem.finding.kind == "error" and not problem.wrong:
                self._end([problem], "measurable")
            elif problem.finding.kind == "error":
                self._end([problem] if newest and reached.end >= newest.end else [], "moved_on")
            elif problem.is_schema_change and (newest is None or reached.start >= newest.end):
                self._end([problem], "moved_on")

    def _follow_restored_columns(self, findings: Sequence[Finding]) -> list[Finding]:
        """Returns the schema changes that only undo recent ones, as when a column is renamed back."""
        restoring = []
        for change in self.changes:
            incident = change.incident
            pairs = [
                (problem, finding)
                for problem in (*incident.problems, *incident.ended)
                for finding in findings
                if problem.ended_as in (None, "moved_on", "closed") and _undoes(finding, problem.finding)
            ]
            # Dropping a column that was only added repairs nothing, and may break its new readers.
            is_repair = any(getattr(finding.detail, "change", None) != "removed" for _, finding in pairs)
            if is_repair and (incident.resolved_at or now()) > now() - _TIME_TO_RESTORE_COLUMNS:
                for problem, finding in pairs:
                    problem.ending = "columns_restored"
                    restoring.append(finding)
                self._settle(change)
        return restoring

    def _add(self, story: Story, keys: set[str], window: Window | None) -> Problem:
        change = self._open = self._open or self._new_incident()
        incident, lead = change.incident, story.lead
        going_on = (p for p in incident.problems if not p.ending and self._is_comparable(p))
        known = next((problem for problem in going_on if problem.keys & keys), None)
        if known and not known.is_schema_change and (known.severity, story.severity) != ("warn", "error"):
            known.keys = known.keys | keys
            if lead.window_start is None:
                known.finding = replace(lead, severity=known.severity)
            else:
                known.windows += not known.is_wrong_in(window) and known.newest != window
                known.latest = known.latest if lead.window_start == known.finding.window_start else lead
            return known
        problem = Problem(keys, lead, story.also, story.severity, window, baseline=self._baseline)
        problem.check = self._locate(lead)
        if known:
            problem.keys, problem.wrong, problem.noticed_at = keys | known.keys, known.wrong, known.noticed_at
            problem.newest = max(filter(None, (known.newest, window)), default=None)
        incident.problems = [*(other for other in incident.problems if other is not known), problem]
        incident.acknowledged_by = None
        change.news = [*(other for other in change.news if other is not known), problem]
        return problem

    def _new_incident(self) -> IncidentChange:
        # A mute outlasts the incident, or a table that comes and goes could not be silenced.
        mutes = [change.incident.muted_until for change in self.changes if change.incident.muted_until]
        incident = Incident(
            self._subject, now(), muted_until=max((m for m in mutes if m > now()), default=None)
        )
        self.changes.append(IncidentChange(incident, is_new=True))
        return self.changes[-1]

    def _end(self, problems: Sequence[Problem], ending: Ending) -> None:
        if problems and self._open:
            for problem in problems:
                problem.ending = ending
            self._settle(self._open)

    def _settle(self, change: IncidentChange) -> None:
        change.settle()
        if change is self._open and change.incident.resolved_at:
            self._open = None


def _ending_once_right(problem: Problem) -> Ending:
    if problem.finding.kind == "error":
        return "measurable"
    return "reassessed" if problem.is_reassessed else "measured_right"


def _arose_later(window: WindowResult, finding: Finding) -> bool:
    """Whether the finding is about something that happened to the window after it was judged."""
    return finding.kind == "restated" or window.rechecked


def _undoes(later: Finding, earlier: Finding) -> bool:
    new, old = later.detail, earlier.detail
    return (
        isinstance(new, ColumnChanged)
        and isinstance(old, ColumnChanged)
        and (later.column, new.before, new.after) == (earlier.column, old.after, old.before)
    )


def _span(window: WindowResult) -> Window:
    return Window(window.start.astimezone(timezone.utc), window.end.astimezone(timezone.utc))
