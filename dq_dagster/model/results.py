"""What a run found. Frozen values, with no presentation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from dq_dagster.model.finding import Finding as Finding
from dq_dagster.model.finding import FindingKind as FindingKind
from dq_dagster.model.window import Baseline, RequiredHistory, WindowRecord

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["pass", "warn", "fail", "error", "learning", "skipped"]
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
    #: In the table's time zone.
    start: datetime
    end: datetime
    #: Whether the window could be measured, and kept to the table's rules.
    rules: Outcome
    #: What the detector made of it.
    anomalies: Outcome
    findings: tuple[Finding, ...] = ()
    #: What was not checked: rules without a value, dimension values that are new or beyond the cap.
    notes: tuple[str, ...] = ()
    #: The (column, metric) of each rule that could not be checked.
    skipped_rules: frozenset[tuple[str | None, str]] = frozenset()
    #: Measured again because of what an earlier run found, not because it was asked for.
    rechecked: bool = False
    record: WindowRecord | None = field(default=None, repr=False, compare=False)

    @property
    def outcome(self) -> Outcome:
        """A window has passed only if both kinds of check have."""
        order = ("error", "fail", "warn", "learning", "skipped", "pass")
        return min(self.anomalies, self.rules, key=lambda outcome: order.index(outcome.status))

    @property
    def status(self) -> Status:
        return self.outcome.status

    def to_dict(self) -> dict[str, Any]:
        times = {"start": self.start.isoformat(), "end": self.end.isoformat()}
        return {**times, "status": self.status, "reason": self.outcome.reason, "notes": list(self.notes)}


@dataclass(frozen=True)
class ScanExtent:
    """How much of a table a run reads."""

    #: Each is (start, end) in the table's time zone. There is none if the table is read whole.
    ranges: tuple[tuple[datetime, datetime], ...]
    windows: int
    #: Those of the windows that are measured only because the history lacks them.
    look_back_windows: int

    def to_dict(self) -> dict[str, Any]:
        ranges = [{"start": start.isoformat(), "end": end.isoformat()} for start, end in self.ranges]
        return {"whole_table": not ranges, **as_json(self), "ranges": ranges}


@dataclass(frozen=True)
class TableResult:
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
    baseline: Baseline | None = field(default=None, repr=False)
    need: RequiredHistory | None = field(default=None, repr=False, compare=False)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.table_findings, *(finding for window in self.windows for finding in window.findings))

    @property
    def outcome(self) -> Outcome:
        """The worst of the windows, except that those which were not judged do not undo a pass."""
        if self.unmeasured:
            return self.unmeasured
        order = ("error", "fail", "warn", "pass", "learning", "skipped")
        outcomes = [window.outcome for window in reversed(self.windows)]
        outcomes += [outcome_of(self.table_findings)] if self.table_findings else []
        return min(outcomes, key=lambda outcome: order.index(outcome.status))

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def reason(self) -> str | None:
        return self.outcome.reason

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "status": self.status,
            "reason": self.reason,
            "notes": list(self.notes),
            "windows": [window.to_dict() for window in self.windows],
            **({"sql": list(self.sql)} if self.sql else {}),
            **({"scan": self.scan.to_dict()} if self.scan else {}),
        }


@dataclass(frozen=True)
class MonitorResult:
    tables: tuple[TableResult, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for table in self.tables for finding in table.findings)

    def exit_code(self, fail_on: str = "error") -> int:
        """2 if a table could not be measured, 1 for a finding of severity `fail_on` or worse, and otherwise 0."""
        if any(table.status == "error" for table in self.tables):
            return 2
        return int(any(finding.reaches(fail_on) for finding in self.findings))

    def to_dict(self) -> dict[str, Any]:
        return {
            "tables": [table.to_dict() for table in self.tables],
            "findings": [finding.to_dict() for finding in self.findings],
        }

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each finding."""
        return as_frame(Finding, self.findings, _FINDING_COLUMNS)


def outcome_of(findings: Iterable[Finding]) -> Outcome:
    severities = {finding.severity for finding in findings}
    return Outcome("fail" if "error" in severities else "warn" if severities else "pass")


def as_json(item: Any) -> dict[str, Any]:
    values = ((entry.name, getattr(item, entry.name)) for entry in fields(item))
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in values}


def as_frame(kind: type[Any], items: Sequence[Any], names: Sequence[str] = ()) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(
        {name: [getattr(item, name) for item in items] for name in names or [f.name for f in fields(kind)]}
    )
    # A column of times has one zone, and the tables may have several.
    times = {name: pd.to_datetime(frame[name], utc=True) for name in ("window_start", "window_end")}
    return frame.assign(**times, value=frame["value"].astype(float))
