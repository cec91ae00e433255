"""Taking what is private now out of what was stored earlier."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from datetime import datetime
from types import NoneType
from typing import Any, TypeVar, cast

from dq_dagster.history.dbt_tests import DbtTestResult, DbtTestRun
from dq_dagster.history.outbox import MessageBody, Position, Waiting
from dq_dagster.history.ownership import HistoryIdentity
from dq_dagster.history.periods import DatedRecord, Extent, StoredDefinition, StoredVerdict
from dq_dagster.model.cause import Cause
from dq_dagster.model.column import SchemaChange, StoredColumn
from dq_dagster.model.dbt_outcome import DbtOutcome
from dq_dagster.model.finding import Dead, Finding, Mismatch, StoredSentence
from dq_dagster.model.incident import DagsterCheck, DbtTestNote, Incident, IncidentTable, Problem
from dq_dagster.model.notice import Notice
from dq_dagster.model.sample import JsonRows, Sample
from dq_dagster.model.series import Series, SeriesLayout
from dq_dagster.model.state import LastRun
from dq_dagster.model.story import AlsoMoved
from dq_dagster.model.window import Baseline, Window, WindowRecord
from dq_dagster.privacy.policy import TablePolicy

Value = TypeVar("Value")

#: These hold names, times and counts, and nothing from a table's rows.
WITHOUT_VALUES = frozenset(
    {
        *(NoneType, bool, int, str, datetime, Window, Baseline, Series, StoredColumn, SchemaChange),
        *(Extent, StoredDefinition, StoredVerdict, LastRun, DbtTestRun, HistoryIdentity),
        *(IncidentTable, DagsterCheck, DbtTestNote, Position),
    }
)
#: These hold values only through their parts.
CONTAINERS = frozenset({list, tuple, set, dict, DatedRecord, Incident, Problem, Notice, MessageBody, Waiting})
#: These hold values themselves, and `Screen` has a rule for each.
WITH_VALUES = frozenset({Finding, AlsoMoved, WindowRecord, Sample, DbtTestResult, DbtOutcome})


class Screen:
    """Finds the records that hold values at any depth. It refuses a type that is in none of the lists above."""

    def __init__(
        self,
        policy_of: Callable[[str], TablePolicy],
        policy_of_test: Callable[[str, str | None, Iterable[str]], TablePolicy],
    ) -> None:
        self._policy_of, self._policy_of_test = policy_of, policy_of_test
        self._layouts: dict[tuple[str | None, SeriesLayout], tuple[SeriesLayout, list[int]]] = {}

    def __call__(self, value: Value, table_id: str | None) -> Value:
        return cast(Value, self._screen(value, table_id))

    def _screen(self, value: Any, table_id: str | None) -> Any:
        if type(value) in WITHOUT_VALUES:
            return value
        if isinstance(value, Problem | Incident | Notice):
            table_id = value.finding.table_id if isinstance(value, Problem) else value.subject.id
            if self._policy_of(table_id).is_open and not self._holds_private_counterpart(value):
                return value
        if type(value) in CONTAINERS:
            return self._parts(value, table_id)
        if type(value) not in WITH_VALUES:
            raise TypeError(f"Privacy does not know {type(value).__name__}, which may hold a row's value.")
        if isinstance(value, DbtTestResult):
            return self._test_result(value)

        table_id = getattr(value, "table_id", table_id)
        policy = self._policy_of(table_id) if table_id else TablePolicy.closed()
        holds_private_counterpart = self._holds_private_counterpart(value)
        if policy.is_open and not holds_private_counterpart:
            return value
        match value:
            case Finding() if holds_private_counterpart:
                return value.without_values()
            case Finding():
                return screen_finding(policy, value)
            case Sample():
                return value._replace(rows=_public_cells(policy, value.rows))
            case AlsoMoved():
                is_private = any(policy.hides(name) for segment in value.segments for name in segment)
                return replace(value, segments=()) if is_private else value
            case DbtOutcome():
                return value if policy.shows_load_time else replace(value, age_seconds=None)
            case _:
                return self._window(value, table_id, policy)

    def _holds_private_counterpart(self, value: Any) -> bool:
        """Whether a finding in it holds a value of another table, which that table's policy hides."""
        match value:
            case Finding(detail=Mismatch() as other):
                return not self._policy_of(other.table_id).shows(other.series)
            case WindowRecord():
                parts: Iterable[Any] = value.findings
            case Problem():
                parts = (value.finding, value.latest)
            case Incident():
                parts = (*value.problems, *value.ended)
            case Notice():
                parts = value.problems
            case _:
                return False
        return any(map(self._holds_private_counterpart, parts))

    def _parts(self, value: Any, table_id: str | None) -> Any:
        if isinstance(value, list | tuple | set):
            items = [self._screen(item, table_id) for item in value]
            return value._make(items) if hasattr(value, "_make") else type(value)(items)
        if isinstance(value, dict):
            return {key: self._screen(item, table_id) for key, item in value.items()}
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return replace(value, **self._parts(parts, table_id))

    def _window(self, record: WindowRecord, table_id: str | None, policy: TablePolicy) -> WindowRecord:
        if (table_id, record.layout) not in self._layouts:
            series, dimensions = record.layout
            shown = [at for at, each in enumerate(series) if policy.shows(each)]
            public = () if any(map(policy.hides, dimensions)) else dimensions
            self._layouts[table_id, record.layout] = (
                SeriesLayout(tuple(series[at] for at in shown), public),
                shown,
            )
        layout, shown = self._layouts[table_id, record.layout]
        screened = replace(
            record,
            layout=layout,
            findings=self._parts(record.findings, table_id),
            departures=(),
            other_tables=(),
            profile_problem=None,
            profile=record.profile and record.profile.without_values_of(policy.hides),
            earlier_profile=record.earlier_profile and record.earlier_profile.without_values_of(policy.hides),
        )
        if layout.dimensions != record.layout.dimensions:
            # The window keeps its total alone. Its reason may name a segment for which a rule was skipped.
            screened = replace(screened, segments=(), left_out=0, reason=None)
        parts = slice(1 + len(screened.segments))
        numbers = {
            name: array[..., parts, :][..., shown]
            for name in ("values", "bands", "earlier_values")
            if (array := getattr(record, name)) is not None
        }
        return replace(screened, **numbers)

    def _test_result(self, result: DbtTestResult) -> DbtTestResult:
        if not result.failing_rows and (result.status != "error" or not result.message):
            return result
        columns = list(result.failing_rows[0]) if result.failing_rows else []
        policy = self._policy_of_test(result.test_id, result.compiled_sql, columns)
        if policy.is_open:
            return result
        if result.status == "error":
            # An engine need not quote the value that it choked on, so none of its text is safe.
            return replace(result, message=None)
        rows = _public_cells(policy, result.failing_rows or [])
        note = " ".join(dict.fromkeys(filter(None, (result.note, *policy.notes))))
        return replace(result, failing_rows=rows if any(rows) else None, note=note or None)


def screen_finding(policy: TablePolicy, finding: Finding) -> Finding:
    """The finding without the values and the causes that the policy hides."""
    if not _shows_finding(policy, finding):
        return finding.without_values()
    return replace(finding, causes=tuple(cause for cause in finding.causes if _shows_cause(policy, cause)))


def _shows_cause(policy: TablePolicy, cause: Cause) -> bool:
    """A segment is dropped whole, since its SQL and its numbers tell of its values too."""
    match cause.kind:
        case "segment":
            return not any(map(policy.hides, cause.where))
        case "hours":
            return policy.shows(Series(None, "freshness"))
        case "code" | "upstream":
            return True


def _shows_finding(policy: TablePolicy, finding: Finding) -> bool:
    if finding.kind == "error":
        # Format 0003 kept whatever part of a warehouse's error did not look quoted.
        return not isinstance(finding.detail, StoredSentence)
    if finding.kind == "stale_source":
        return finding.value is None or policy.shows_load_time
    if any(map(policy.hides, finding.dimension or ())):
        return False
    if isinstance(finding.detail, Dead) and finding.detail.age is not None:
        return policy.shows(Series(None, "freshness"))
    if finding.kind == "test" or finding.metric is None:
        return True
    return policy.shows(Series(finding.column, finding.metric, finding.series_definition or ""))


def _public_cells(policy: TablePolicy, rows: Iterable[Mapping[str, Any]]) -> JsonRows:
    return [{name: cell for name, cell in row.items() if not policy.hides(name)} for row in rows]
