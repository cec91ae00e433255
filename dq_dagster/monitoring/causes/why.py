"""Explaining one window of one table on demand. Nothing is stored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.explaining.answers import MOST_ASKED_VALUES, MOST_COLUMNS, Answer
from dq_dagster.explaining.columns import find_leaders
from dq_dagster.history import History
from dq_dagster.model.finding import Compared, Finding
from dq_dagster.model.moments import Moment, parse_moment
from dq_dagster.model.story import group_into_stories
from dq_dagster.model.why import Explanation, WhyResult
from dq_dagster.model.window import Baseline, Window, WindowRecord
from dq_dagster.monitoring.causes.comparing import compare_with_earlier, find_measure, measure_with_earlier
from dq_dagster.monitoring.causes.quantities import columns_of
from dq_dagster.monitoring.causes.questions import Asker, describe_rows
from dq_dagster.monitoring.causes.row_causes import ROW_CAUSES, answer_findings, with_answer
from dq_dagster.monitoring.lineage_causes import LineageCauses
from dq_dagster.monitoring.metrics.plan import Measure, definition_of
from dq_dagster.monitoring.metrics.planner import plan_metrics
from dq_dagster.monitoring.windows.schedule import calendar_of, periods_windows
from dq_dagster.privacy.policies import Privacy
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.artifacts.code_parts import CodeParts
from dq_dagster.project.config.tables import Table
from dq_dagster.project.context import RunContext
from dq_dagster.project.fields import Fields
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import on_behalf_of
from dq_dagster.warehouse.types import Column
from dq_dagster.wording import listed
from dq_dagster.wording.series import series_label
from dq_dagster.wording.windows import window_label

#: How many windows of the history are read, to know which earlier ones had findings of their own.
_STORED_WINDOWS = {"hour": 24 * 7 * 13, "day": 7 * 13}
_DEFAULT_STORED_WINDOWS = 14


@dataclass(frozen=True, kw_only=True)
class WhyRequest:
    window: Moment | None
    metric: str | None
    column: str | None
    by: Sequence[str]
    #: Whether `column` and `by` may be SQL.
    expressions: bool


def explain_window(context: RunContext, table: Table, request: WhyRequest) -> WhyResult:
    """Explain the findings that are stored for a window, or the move of the metric that is asked for."""
    window = _read_window(table, request.window, context.clock) if request.window else None
    with (
        ScreenedHistory.open(context, create=False) as history,
        closing(connect(context.credentials.used_by("why"))) as warehouse,
        on_behalf_of(table.id),
    ):
        history.require_warehouse(warehouse.location, remember=False)
        privacy = Privacy.in_warehouse(context.project, warehouse, history)
        macros = Macros(context.project, warehouse, partial(privacy.query_public, warehouse))
        inquiry = _Inquiry(context, macros, table, privacy.of(table.id), request)
        result = inquiry.explain(*_read_stored(history, table, window, request, context.clock))
        return _add_lineage_causes(context, warehouse, table, result)


def _add_lineage_causes(
    context: RunContext, warehouse: Warehouse, table: Table, result: WhyResult
) -> WhyResult:
    """A table upstream may have been measured after this one was. A usual value needs no such cause."""
    moved = [f for f in result.findings if not isinstance(f.detail, Compared) or f.detail.is_unusual]
    baseline = Baseline(table.id, table.settings.time_gradient, definition_of(table))
    try:
        # These causes hold names and no values, so they need no screened history.
        with History.open(context, create=False) as history:
            explained = LineageCauses(CodeParts(context.project), history, warehouse).add_to(
                table, baseline, moved
            )
    except DqError as error:
        return replace(result, notes=(*result.notes, f"Causes may be missing: {error}"))
    renewed = dict(zip(moved, explained, strict=True))
    explanations = (
        replace(each, finding=renewed.get(each.finding, each.finding)) for each in result.explanations
    )
    return replace(result, explanations=tuple(explanations))


def _read_window(table: Table, start: Moment, clock: datetime) -> Window:
    calendar = calendar_of(table.settings)
    moment = parse_moment(start, calendar.zone, "--window")
    window = calendar.window_at(moment)
    if window.start != moment:
        nearest = window.start.astimezone(calendar.zone).isoformat(timespec="minutes")
        raise SettingsError(
            f"--window: no {calendar.grain} of {table.name} starts at {start}. "
            f"The one that holds it starts at {nearest}."
        )
    if window.start > clock:
        raise SettingsError(f"--window {start} has not begun.")
    return window


def _read_stored(
    history: ScreenedHistory, table: Table, window: Window | None, request: WhyRequest, clock: datetime
) -> tuple[Window | None, dict[Window, WindowRecord]]:
    """The window to explain, if there is one, and the stored windows up to it."""
    calendar = calendar_of(table.settings)
    baseline = Baseline(table.id, calendar.grain, definition_of(table))
    with history.reading() as tx:
        window = window or tx.windows.newest_with_findings(baseline)
        if request.metric and not request.window and (window is None or table.settings.whole_table):
            window = periods_windows(table.settings, clock)[-1]
        if window is None:
            return None, {}
        first = calendar.shift(window.start, -_STORED_WINDOWS.get(calendar.grain, _DEFAULT_STORED_WINDOWS))
        return window, {record.window: record for record in tx.windows.read(baseline, first, window.end)}


class _Inquiry:
    def __init__(
        self, context: RunContext, macros: Macros, table: Table, policy: TablePolicy, request: WhyRequest
    ) -> None:
        self._clock, self._table, self._policy, self._request = context.clock, table, policy, request
        self._project, self._warehouse = context.project, macros.warehouse
        columns = self._warehouse.columns(str(table.relation))
        self._fields = Fields(self._warehouse, str(table.relation), columns)
        plan_for = partial(plan_metrics, macros, columns=columns, policy=policy)
        self._plan = plan_for(table)
        self._column = self._find(request.column, "--column").name if request.column else None
        self._by = list(dict.fromkeys(map(self._find_public, request.by)))
        if len(self._by) > MOST_COLUMNS:
            raise SettingsError(f"--by takes at most {MOST_COLUMNS} columns.")
        self._measure: Measure | None = None
        if request.metric:
            self._plan, self._measure = find_measure(self._plan, plan_for, request.metric, self._column)

    def explain(self, window: Window | None, stored: Mapping[Window, WindowRecord]) -> WhyResult:
        name, advice = self._table.name, "To explain a metric without a finding, give --metric."
        if window is None:
            return WhyResult(name, notes=(f"No finding is stored for {name}. {advice}",))
        wanted = filter(self._is_wanted, stored[window].findings if window in stored else ())
        findings = [finding for story in group_into_stories(wanted) for finding in story.findings]
        # The rows of a table that is measured whole are those of today, so they say nothing of an earlier period.
        is_gone = self._plan.axis.is_whole and window.end <= self._clock
        if self._measure:
            if is_gone:
                raise SettingsError(
                    f"{name} is measured whole, so only its present can be explained. Leave out --window."
                )
            measured = measure_with_earlier(self._plan, self._measure, window, self._warehouse, self._clock)
            stored = {w: replace(r, findings=stored.get(w, r).findings) for w, r in measured.items()}
            findings = findings[:1] or [compare_with_earlier(self._plan, self._measure, window, stored)]
        if not findings:
            label = window_label(
                *(edge.astimezone(calendar_of(self._table.settings).zone) for edge in window)
            )
            about = f"{name}.{self._column}" if self._column else name
            return WhyResult(name, notes=(f"No finding is stored for {about} on {label}. {advice}",))
        rows = describe_rows(self._project, self._plan, self._policy, self._by)
        asker = Asker(self._plan, stored)
        answers = (
            {}
            if is_gone
            else dict(answer_findings(rows, asker, findings, lambda sql: self._warehouse.query(sql).rows))
        )
        explanations = tuple(self._conclude(finding, answers.get(at)) for at, finding in enumerate(findings))
        notes = dict.fromkeys(self._write_notes(window, explanations, answers))
        return WhyResult(name, explanations, tuple(notes))

    def _is_wanted(self, finding: Finding) -> bool:
        if self._measure:
            return (finding.column, finding.metric) == self._measure.series[:2] and not finding.dimension
        return self._column in (None, finding.column)

    def _conclude(self, finding: Finding, found: Answer | None) -> Explanation:
        if found is None:
            return Explanation(finding)
        # The rows may have been mended since. What the run found in them is then all that is known.
        has_only_stored = not (found.causes or self._by) and any(c.kind in ROW_CAUSES for c in finding.causes)
        return Explanation(
            finding if has_only_stored else with_answer(finding, found),
            tuple(find_leaders(found.question, found.splits)),
            tuple(split.column.name for split in found.splits),
        )

    def _write_notes(
        self, window: Window, explanations: Sequence[Explanation], answers: Mapping[int, Answer]
    ) -> Iterator[str]:
        if window.end > self._clock and not self._plan.axis.is_whole:
            yield "The window has not ended, so it has fewer rows than it will have."
        for at, each in enumerate(explanations):
            if at not in answers and self._measure:
                label = series_label(*self._measure.series[:2])
                yield f"No segment was looked for: the window has no rows, or {label} cannot be split among them."
            elif at in answers and (left_out := [c.name for c in self._by if c.name not in each.searched]):
                yield f"Left out, for having only one value or more than {MOST_ASKED_VALUES:,}: {listed(left_out)}."

    def _find(self, name: str, option: str) -> Column:
        if known := columns_of(self._plan).get(name):
            return known
        try:
            return self._fields.find(name, expressions=self._request.expressions)
        except SettingsError as error:
            raise SettingsError(f"{option}: {error}") from None

    def _find_public(self, name: str) -> Column:
        column = self._find(name, "--by")
        if self._policy.hides(column.name) or (column.sql and self._policy.exposed_by(column.sql)):
            raise SettingsError(
                f"--by: {column.name} is private, so its values cannot be named. Leave it out."
            )
        return column
