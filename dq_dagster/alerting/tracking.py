"""How one table's results open, worsen and resolve its incidents. Nothing here reads or writes.

A problem ends only when the check that found it passes, so `learning`, `skipped` and `error` end nothing.
"""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

from dq_dagster.model.incident import DagsterCheck, Event, Incident, IncidentTable, Problem, now
from dq_dagster.model.results import Finding, TableResult, WindowResult
from dq_dagster.model.window import Baseline, Window
from dq_dagster.rendering.stories import Story, stories

_ENDED_KEPT = 10


@dataclass
class IncidentChange:
    """What this run did to one incident."""

    incident: Incident
    is_new: bool = False
    #: Problems that are new, or worse than they were.
    news: list[Problem] = field(default_factory=list)
    recovered: bool = False
    #: It ended because the detector accepted a new level, not because the old one came back.
    settled: bool = False

    def events(self) -> Iterator[tuple[Event, list[Problem]]]:
        if self.news:
            yield "past" if self.incident.resolved_at else "opened" if self.is_new else "worsened", self.news
        if self.recovered and not self.is_new:
            yield "resolved", [problem for problem in self.incident.ended if not problem.is_one_off]


class Tracker:
    """`known` are the table's open incident, and the resolved ones that cover the run's windows or are muted."""

    def __init__(
        self,
        subject: IncidentTable,
        known: Sequence[Incident],
        locate: Callable[[Finding], DagsterCheck | None],
    ) -> None:
        self._subject, self._locate = subject, locate
        self.changes = [IncidentChange(incident) for incident in known]
        self._open = next((change for change in self.changes if not change.incident.resolved_at), None)
        self._baseline: Baseline | None = None
        if self._open:
            self._open.incident.subject = subject

    def follow_measurement(self, result: TableResult, clock: datetime) -> None:
        self._baseline = result.baseline
        measured = [window for window in result.windows if window.record]
        earlier = self._over_before_the_open_incident(measured)
        current, self._open = self._open, None
        self._follow_windows(measured[:earlier])
        if self._open:
            # Only today's incident stays open, and it is not this one.
            close(self._open.incident, "it lay before the open incident")
        self._open = current
        self._follow_windows(measured[earlier:])

        due = measured or [window for window in result.windows if window.end <= clock]
        reached = _span(due[-1]) if due else None
        if measured and reached:
            self._end(lambda problem: _is_measurable_again(problem, reached), "it could be measured again")
        for finding in result.table_findings:
            incident = self._add(Story(finding), {_key(finding)}, reached)
            if finding.kind == "error":
                problem = next(known for known in incident.problems if _key(finding) in known.keys)
                problem.unmeasured = _joined([*problem.unmeasured, *map(_span, due)])

    def follow_tests(self, outcomes: Mapping[str, Finding | None], existing: Collection[str]) -> None:
        """`outcomes` has the tests that ran, by id, with None for a pass. `existing` are all that are left."""
        for test_id, finding in outcomes.items():
            if finding:
                self._add(Story(finding), {test_id}, None)

        def has_passed(problem: Problem) -> bool:
            [test_id, *_] = problem.keys
            is_clear = outcomes[test_id] is None if test_id in outcomes else test_id not in existing
            return problem.finding.kind == "test" and is_clear

        self._end(has_passed, "no dbt test fails any more")

    def _over_before_the_open_incident(self, windows: Sequence[WindowResult]) -> int:
        """How many of a backfill's windows are a story of their own, with a pass or a gap before today's trouble."""
        seen = self._open.incident.seen if self._open else {}
        began = min((window_bounds(name)[0] for name in seen), default=0)
        passes = (at + 1 for at, w in enumerate(windows) if w.status == "pass" and w.end.timestamp() <= began)
        before = [window for window in windows if window.end.timestamp() <= began]
        leads_up_to_it = bool(before) and before[-1].end.timestamp() == began
        return max(passes, default=0) if leads_up_to_it else len(before)

    def _follow_windows(self, windows: Sequence[WindowResult]) -> None:
        for window, following in zip(windows, [*windows[1:], None], strict=False):
            self._follow_window(window, trouble_goes_on=bool(following and following.findings))

    def _follow_window(self, window: WindowResult, *, trouble_goes_on: bool) -> None:
        span = _span(window)
        name = f"{span.start.timestamp():.0f}/{span.end.timestamp():.0f}"
        seen = [change.incident.seen[name] for change in self.changes if name in change.incident.seen]
        for story in stories(window.findings):
            lead = story.lead
            keys = {_key(f) for f in (lead, *story.others) if bool(f.dimension) == bool(lead.dimension)}
            if not any(earlier.get(key) in ("error", story.severity) for earlier in seen for key in keys):
                self._add(story, keys, span).seen.setdefault(name, {})[_key(lead)] = story.severity
        for earlier in seen:
            for key in [key for key in earlier if _passes(window, key)]:
                # If this window breaks again, that is news.
                del earlier[key]

        def is_over(problem: Problem) -> bool:
            if problem.newest is None or problem.finding.kind not in ("anomaly", "missing_window", "rule"):
                return False
            if problem.newest == span:
                # Late rows mend yesterday while today is short of its own: that is one incident.
                is_later = not trouble_goes_on
            else:
                is_later = span.start >= problem.newest.end and bool(window.record and window.record.complete)
            return (
                is_later and _can_tell(window, problem) and all(_passes(window, key) for key in problem.keys)
            )

        problems = self._open.incident.problems if self._open else []
        is_repair = any(problem.newest == span for problem in problems)
        if any(_has_settled(window, problem) for problem in problems):
            self._end(is_over, "it has lasted, and is taken as the usual level from now on", settled=True)
        else:
            self._end(is_over, "it passed when measured again" if is_repair else "a newer window passed")

    def _add(self, story: Story, keys: set[str], window: Window | None) -> Incident:
        change = self._open = self._open or self._new_incident()
        incident, lead = change.incident, story.lead
        fresh = Problem(
            keys, lead, story.also, story.severity, window, check=self._locate(lead), baseline=self._baseline
        )
        problem = next((known for known in incident.problems if known.keys & keys), None)
        if problem is None or fresh.is_one_off or (problem.severity, fresh.severity) == ("warn", "error"):
            incident.problems = [*(known for known in incident.problems if known is not problem), fresh]
            change.news.append(fresh)
            incident.acknowledged_by = None
        elif lead.window_start is None:
            problem.finding = replace(lead, severity=problem.severity)
        else:
            problem.windows += problem.newest != window
            if lead.window_start != problem.finding.window_start:
                problem.latest = lead
        if problem:
            fresh.keys = problem.keys = problem.keys | keys
            fresh.newest = problem.newest = max(filter(None, (problem.newest, window)), default=None)
        return incident

    def _new_incident(self) -> IncidentChange:
        # A mute outlasts the incident, or a table that comes and goes could not be silenced.
        mutes = [c.incident.muted_until for c in self.changes if c.incident.muted_until]
        muted_until = max((until for until in mutes if until > now()), default=None)
        self.changes.append(
            IncidentChange(Incident(self._subject, now(), muted_until=muted_until), is_new=True)
        )
        return self.changes[-1]

    def _end(self, is_over: Callable[[Problem], bool], resolution: str, *, settled: bool = False) -> None:
        if self._open is None:
            return
        incident = self._open.incident
        over = [problem for problem in incident.problems if is_over(problem)]
        incident.problems = [problem for problem in incident.problems if problem not in over]
        incident.ended = sorted([*incident.ended, *over], key=lambda p: not p.is_one_off)[-_ENDED_KEPT:]
        if over and all(problem.is_one_off for problem in incident.problems):
            self._open.recovered, self._open.settled = close(incident, resolution), settled
            self._open = None


def close(incident: Incident, resolution: str) -> bool:
    """Resolve an incident. Returns whether that is worth a notice: a schema change does not recover."""
    incident.ended, incident.problems = [*incident.ended, *incident.problems], []
    has_recovered = not all(problem.is_one_off for problem in incident.ended)
    incident.resolved_at, incident.resolution = now(), resolution if has_recovered else None
    return has_recovered


def window_bounds(name: str) -> tuple[int, int]:
    """The start and end of a window in `Incident.seen`."""
    start, end = name.split("/")
    return int(start), int(end)


def _span(window: WindowResult) -> Window:
    return Window(window.start.astimezone(timezone.utc), window.end.astimezone(timezone.utc))


def _joined(windows: Sequence[Window]) -> list[Window]:
    """Those that touch become one, so that a long outage takes little room."""
    stretches: list[Window] = []
    for window in sorted(windows):
        if stretches and window.start <= stretches[-1].end:
            stretches[-1] = Window(stretches[-1].start, max(stretches[-1].end, window.end))
        else:
            stretches.append(window)
    return stretches


def _key(finding: Finding) -> str:
    """The same metric failing for one more dimension value is no new kind of problem."""
    value, low = finding.value, finding.expected_low
    is_floor = finding.kind == "rule" and value is not None and low is not None and value < low
    return json.dumps([finding.kind, finding.column, finding.metric, bool(finding.dimension), is_floor])


def _passes(window: WindowResult, key: str) -> bool:
    kind, column, metric, *_ = json.loads(key)
    if kind != "rule":
        # Anomalies come and go among related metrics, so they end together.
        return window.anomalies.status == "pass"
    return key not in map(_key, window.findings) and (column, metric) not in window.skipped_rules


def _value_in(window: WindowResult, finding: Finding) -> float | None:
    """The window's total of a finding's metric: NaN if it has no value, and None if it is no longer measured."""
    if window.record is None:
        return None
    pairs = zip(window.record.layout.series, window.record.values[0].tolist(), strict=True)
    return next((value for series, value in pairs if series[:2] == (finding.column, finding.metric)), None)


def _can_tell(window: WindowResult, problem: Problem) -> bool:
    """A window that passes without rows, or without a value of the metric, shows no recovery."""
    value = _value_in(window, problem.finding)
    if problem.finding.kind == "missing_window":
        return bool(value)
    return value is None or not math.isnan(value)


def _has_settled(window: WindowResult, problem: Problem) -> bool:
    """Whether a lasting anomaly's metric is still nearer to its odd value than to the range it left."""
    odd, value = problem.finding, _value_in(window, problem.finding)
    if odd.kind != "anomaly" or odd.dimension or odd.value is None or value is None or problem.windows < 2:
        return False
    bounds = [bound for bound in (odd.expected_low, odd.expected_high) if bound is not None]
    return all(abs(value - odd.value) < abs(value - bound) for bound in bounds)


def _is_measurable_again(problem: Problem, reached: Window) -> bool:
    """For a failure to measure. A schema change ends in the same way, but only with the next window."""
    if problem.finding.kind == "error":
        return problem.newest is None or reached.end >= problem.newest.end
    return problem.is_one_off and (problem.newest is None or reached.start >= problem.newest.end)
