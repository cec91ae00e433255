"""What a run found. Frozen values, with no presentation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from dq_dagster.errors import SettingsError, unknown
from dq_dagster.model.finding import DBT_KINDS, Failure, Finding
from dq_dagster.model.result_json import RunJson, TableJson
from dq_dagster.model.sample import Sample
from dq_dagster.model.state import Evidence, TableState, WindowVerdict, status_of, table_state
from dq_dagster.model.window import Baseline, RequiredHistory, WindowRecord

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["pass", "warn", "fail", "error", "learning", "skipped"]
FAIL_ON = ("warn", "error", "never")
_FINDING_COLUMNS = (
    *("id", "table", "table_id", "kind", "severity", "window_start", "window_end", "column", "metric"),
    *("dimension", "value", "expected_low", "expected_high", "message", "causes"),
)


@dataclass(frozen=True)
class Outcome:
    """The result of one kind of check on one window. `learning`, `skipped` and `error` have a reason."""

    status: Status
    reason: str | None = None


@dataclass(frozen=True)
class WindowResult:
    """What a run found in one window of one table.

    Attributes:
        start: In the table's time zone, like `end`. The end is not part of the window.
        status: `pass`, `warn`, `fail`, or else `learning`, `skipped` or `error`, which have a `reason`.
        rules: Whether the window could be measured, and kept to the table's rules.
        anomalies: What the detector made of the window.
        findings: What is wrong in the window.

    Example:
        >>> for window in dq_dagster.monitor().tables[0].windows:
        ...     print(window.start, window.status, window.reason)
    """

    start: datetime
    end: datetime
    rules: Outcome
    anomalies: Outcome
    findings: tuple[Finding, ...] = ()
    #: What was not checked: rules without a value, dimension values that are new or beyond the cap.
    notes: tuple[str, ...] = ()
    #: The (column, metric) of each rule that could not be checked.
    skipped_rules: frozenset[tuple[str | None, str]] = frozenset()
    #: Measured again because of what an earlier run found, not because it was asked for.
    rechecked: bool = False
    #: Its `restated` findings are of a change that no earlier run has seen.
    is_newly_restated: bool = False
    record: WindowRecord | None = field(default=None, repr=False, compare=False)

    @property
    def outcome(self) -> Outcome:
        """A window has passed only if both kinds of check have."""
        order = ("error", "fail", "warn", "skipped", "learning", "pass")
        return min(self.anomalies, self.rules, key=lambda outcome: order.index(outcome.status))

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def reason(self) -> str | None:
        return self.outcome.reason

    @property
    def verdict(self) -> WindowVerdict:
        return WindowVerdict(
            self.status,
            self.reason,
            self.findings,
            start=self.start,
            end=self.end,
            is_complete=bool(self.record and self.record.complete),
            is_news=not self.rechecked,
        )


class TimeRange(NamedTuple):
    """A half-open span of time, in the table's time zone."""

    start: datetime
    end: datetime


@dataclass(frozen=True)
class ScanExtent:
    """How much of a table a run reads."""

    #: There is none if the table is read whole.
    ranges: tuple[TimeRange, ...]
    windows: int
    #: Those of the windows that are measured only because the history lacks them.
    look_back_windows: int
    #: How many past windows are compared with what was stored.
    watched_windows: int = 0
    #: Where only the time column is read, to count their rows. There is none if they are measured in full.
    counted_ranges: tuple[TimeRange, ...] = ()
    #: The code of the table or of an ancestor has changed, so the watched windows are measured in full.
    has_new_code: bool = False

    @property
    def whole_table(self) -> bool:
        return not self.ranges


@dataclass(frozen=True)
class TableResult:
    """What a run found in one table.

    Attributes:
        id: The table's unique id in dbt. `name` is its name.
        status: The table's status as `dq run` shows it, with a `reason` where it needs one.
        windows: A `WindowResult` for each window that was judged.
        findings: Those of the windows, and those of the table itself.
        notes: Sentences about what was not checked, and about what else a reader should know.

    Example:
        >>> [table.name for table in dq_dagster.monitor().tables if table.status != "pass"]
        ['orders']
    """

    id: str
    name: str
    windows: tuple[WindowResult, ...] = ()
    #: Findings that belong to no one window: schema changes, and a failure to measure.
    table_findings: tuple[Finding, ...] = ()
    #: Set where the table was not measured at all.
    unmeasured: Outcome | None = None
    notes: tuple[str, ...] = ()
    #: In a dry run, what would have been sent, and what it would have read.
    sql: tuple[str, ...] = ()
    scan: ScanExtent | None = None
    #: The table is measured as it stands, so all its windows are about the same rows.
    whole_table: bool = False
    #: Set if the project keeps samples.
    sample: Sample | None = field(default=None, repr=False, compare=False)
    baseline: Baseline | None = field(default=None, repr=False)
    #: The end of the newest window that an earlier run judged under the same baseline.
    last_verdict_end: datetime | None = field(default=None, repr=False, compare=False)
    #: The state in the light of the table's incidents and dbt tests. A run that stores nothing has none.
    settled: TableState | None = field(default=None, repr=False, compare=False)
    #: The stored windows that later runs need, and that pruning must therefore keep.
    required_history: RequiredHistory | None = field(default=None, repr=False, compare=False)

    @classmethod
    def failed(cls, table_id: str, name: str, reason: str) -> "TableResult":
        """The result of a table that could not be measured."""
        detail = Failure(text=reason)
        finding = Finding(table=name, table_id=table_id, kind="error", severity="error", detail=detail)
        return cls(table_id, name, table_findings=(finding,), unmeasured=Outcome("error", reason))

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.table_findings, *(finding for window in self.windows for finding in window.findings))

    @property
    def verdicts(self) -> list[WindowVerdict]:
        return [window.verdict for window in self.windows]

    @property
    def evidence(self) -> list[Evidence]:
        """What the run found apart from the windows' verdicts."""
        found = [
            Evidence(status_of(f.severity), None, (f,), "dbt_tests" if f.kind in DBT_KINDS else "measurement")
            for f in self.table_findings
            if f.kind != "error"
        ]
        if not self.unmeasured:
            return found
        failures = tuple(finding for finding in self.table_findings if finding.kind == "error")
        return [Evidence(self.unmeasured.status, self.unmeasured.reason, failures), *found]

    @cached_property
    def state(self) -> TableState:
        return self.settled or table_state(self.verdicts, self.evidence)

    @property
    def status(self) -> str:
        return self.state.status

    @property
    def reason(self) -> str | None:
        return self.state.reason

    @property
    def still_wrong(self) -> tuple[str, ...]:
        return self.state.still_wrong

    def to_dict(self) -> dict[str, Any]:
        """The table's entry in what `dq run --json` prints."""
        return TableJson.model_validate(self).model_dump(mode="json")


@dataclass(frozen=True)
class MonitorResult:
    """All that `monitor()` found.

    Attributes:
        tables: A `TableResult` for each table.

    Example:
        >>> result = dq_dagster.monitor(project_dir="shop")
        >>> len(result.findings), result.exit_code("warn")
        (2, 1)
    """

    tables: tuple[TableResult, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What the run found, apart from `repeats`."""
        return tuple(found for table in self.tables for found in table.findings if not found.is_repeat)

    @property
    def repeats(self) -> tuple[Finding, ...]:
        """A lasting change in its fourth and later windows. It is no news, but still sets statuses and exit codes."""
        return tuple(found for table in self.tables for found in table.findings if found.is_repeat)

    def exit_code(self, fail_on: str = "error") -> int:
        """2 if a table could not be measured, 1 for trouble of severity `fail_on` or worse, and otherwise 0."""
        if fail_on not in FAIL_ON:
            raise SettingsError(f"fail_on: {unknown('severity', fail_on, FAIL_ON)}")
        return max((table.state.exit_code(fail_on) for table in self.tables), default=0)

    def to_dict(self) -> dict[str, Any]:
        """What `dq run --json` prints."""
        return RunJson.model_validate(self).model_dump(mode="json")

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each finding."""
        return as_frame(Finding, self.findings, _FINDING_COLUMNS)


def outcome_of(findings: Iterable[Finding]) -> Outcome:
    severities = {finding.severity for finding in findings}
    return Outcome("fail" if "error" in severities else "warn" if severities else "pass")


def as_frame(kind: type[Any], items: Sequence[Any], names: Sequence[str] = ()) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(
        {name: [getattr(item, name) for item in items] for name in names or [f.name for f in fields(kind)]}
    )
    # A column of times has one zone, and the tables may have several.
    times = {name: pd.to_datetime(frame[name], utc=True) for name in ("window_start", "window_end")}
    return frame.assign(**times, value=frame["value"].astype(float))
