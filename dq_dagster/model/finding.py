"""A finding: one thing that is wrong with a table, as fields. Its sentence is made from them when it is read."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Discriminator, computed_field

from dq_dagster.model.cause import Cause
from dq_dagster.model.digests import digest_text
from dq_dagster.model.sentences.causes import word_causes
from dq_dagster.model.sentences.findings import word_finding
from dq_dagster.model.sentences.shares import share_label
from dq_dagster.model.serializing import IsoDatetime, adapter_for, to_json_fields
from dq_dagster.model.series import Series
from dq_dagster.model.share import Share
from dq_dagster.wording.numbers import Unit
from dq_dagster.wording.series import segment_label, series_label

FindingKind = Literal[
    "anomaly",
    "rule",
    "missing_window",
    "restated",
    "schema_change",
    "test",
    "build",
    "stale_source",
    "error",
    "comparison",
]
#: The kinds that dbt finds. Only dbt's next result can end them.
DBT_KINDS = ("test", "build", "stale_source")
#: The variant of a finding that is a further fault during a lasting change.
AT_A_NEW_LEVEL = "at a new level"
#: What a band was matched on, so that a finding can say "usual for a Monday".
RhythmName = Literal["weekday", "hour", "hour_of_week", "day_of_month", "holiday"]


@dataclass(frozen=True, kw_only=True)
class SeriesDetail:
    """The base of the details that are about a measured value."""

    #: None for a custom metric.
    unit: Unit | None


@dataclass(frozen=True, kw_only=True)
class Unusual(SeriesDetail):
    """The value lies outside its band, or a series that always had a value has none."""

    type: Literal["unusual"] = "unusual"
    rhythm: RhythmName | None = None
    #: Set for a further fault during a lasting change. The band is then that of the level which began at this time.
    level_since: IsoDatetime | None = None


@dataclass(frozen=True, kw_only=True)
class UnusualShare(SeriesDetail):
    """A share of the rows lies outside its band. The finding's value and its band are percentages."""

    type: Literal["unusual_share"] = "unusual_share"
    unit: Unit | None = Unit.PERCENT
    #: The codes of the values that are counted, or the hours. `names` has the first few that may be named.
    codes: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    #: The rows that have the share, and those that could have it.
    rows: int
    total: int
    #: The percentage that was expected.
    usual: float
    is_rise: bool
    #: Values of the column that have lost all their rows to these, or have taken them all.
    counterparts: tuple[str, ...] = ()
    #: By how many hours the whole day has moved, if it has.
    clock_shift: int = 0
    #: The columns whose shares have moved with this one.
    other_columns: tuple[str, ...] = ()
    #: The start of the first window in which the share was odd, and how many there have been with this one.
    since: IsoDatetime
    number: int = 1


@dataclass(frozen=True, kw_only=True)
class Dead:
    """The table once had rows, and has had none for as far as its history is read."""

    type: Literal["dead"] = "dead"
    #: Seconds from the newest row to the window's end. None if freshness is not measured.
    age: float | None
    #: How many windows in a row are known to be empty.
    empty_windows: int


@dataclass(frozen=True, kw_only=True)
class Undated:
    """New rows have no time, so they are in no window. The finding's `value` counts them."""

    type: Literal["undated"] = "undated"
    #: Both are shares of the new rows, from 0 to 1.
    share: float
    usual_share: float


@dataclass(frozen=True, kw_only=True)
class Unchanged:
    """A table that is measured whole has stopped changing."""

    type: Literal["unchanged"] = "unchanged"
    periods: int
    #: A grain, such as "day".
    period: str
    usual_periods: int


@dataclass(frozen=True, kw_only=True)
class BeyondBound(SeriesDetail):
    """The value breaks a rule's `min` or `max`. JSON has no infinity, so an infinite value is None."""

    type: Literal["beyond_bound"] = "beyond_bound"
    side: Literal["min", "max"]


@dataclass(frozen=True, kw_only=True)
class NotFinite(SeriesDetail):
    """A rule bounds a column that holds NaN or infinities, which its metric leaves out."""

    type: Literal["not_finite"] = "not_finite"
    rows: int


@dataclass(frozen=True, kw_only=True)
class ChangedTooMuch(SeriesDetail):
    """The value breaks a rule's `max_change_percent`."""

    type: Literal["changed_too_much"] = "changed_too_much"
    earlier: float
    max_change_percent: float
    periods_ago: int
    #: A grain, or "window" for explicit windows.
    period: str


@dataclass(frozen=True, kw_only=True)
class Mismatch(SeriesDetail):
    """The value breaks a rule's `matches`. The other fields are about the other table."""

    type: Literal["mismatch"] = "mismatch"
    table: str
    table_id: str
    series: Series
    value: float | None
    has_rows: bool
    within_percent: float


@dataclass(frozen=True, kw_only=True)
class Restated(SeriesDetail):
    """The window was measured before, and had another value then."""

    type: Literal["restated"] = "restated"
    before: float | None


@dataclass(frozen=True, kw_only=True)
class Compared(SeriesDetail):
    """Nothing was found wrong. A person has asked `dq why` how the value compares with the earlier windows."""

    type: Literal["compared"] = "compared"
    #: The median of those windows, and their number.
    usual: float | None = None
    windows: int = 0
    is_unusual: bool = False


@dataclass(frozen=True, kw_only=True)
class ColumnChanged:
    type: Literal["column_changed"] = "column_changed"
    #: added, removed, retyped or nullability.
    change: str
    before: str | None
    after: str | None


@dataclass(frozen=True, kw_only=True)
class DbtTestFailed:
    """The finding's `metric` is the test's name, and its `value` counts the failing rows."""

    type: Literal["dbt_test_failed"] = "dbt_test_failed"
    status: Literal["fail", "warn", "error"]


@dataclass(frozen=True, kw_only=True)
class DbtStepFailed:
    """A build or a source's freshness check. The finding's `value` is the source's age in seconds."""

    type: Literal["dbt_step_failed"] = "dbt_step_failed"
    status: Literal["warn", "fail", "partial", "error"]


@dataclass(frozen=True, kw_only=True)
class Failure:
    """The table could not be measured."""

    type: Literal["failure"] = "failure"
    text: str


@dataclass(frozen=True, kw_only=True)
class StoredSentence:
    """All that a history of format 0003 kept. The text may hold the finding's values and its segment."""

    type: Literal["sentence"] = "sentence"
    text: str


@dataclass(frozen=True, kw_only=True)
class Withheld:
    """The values were taken out, as they may be private."""

    type: Literal["withheld"] = "withheld"


Detail = Annotated[
    Unusual
    | UnusualShare
    | Dead
    | Undated
    | Unchanged
    | BeyondBound
    | NotFinite
    | ChangedTooMuch
    | Mismatch
    | Restated
    | Compared
    | ColumnChanged
    | DbtTestFailed
    | DbtStepFailed
    | Failure
    | StoredSentence
    | Withheld,
    Discriminator("type"),
]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that is wrong with a table, usually in one series of one window.

    Attributes:
        id: The same text whenever the same table, window, kind, series and segment are found again.
        table: The table's name. `table_id` is its unique id in dbt.
        kind: `anomaly`, `rule`, `missing_window`, `restated`, `schema_change`, `test`, `build`,
            `stale_source` or `error`. Only `why` gives a `comparison`, whose severity is `info`.
        severity: `warn` or `error`.
        window_start: In the table's time zone. None, like `window_end`, if the finding has no window.
        column: With `metric`, the series. None for a metric of the whole table, such as `row_count`.
        dimension: The segment, as a value for each dimension column. None for the table's total.
        value: What was measured. It should have been between `expected_low` and `expected_high`.
        lasting_since: Set if the finding belongs to a lasting change: the start of that change's first window.
        is_repeat: It only carries on a lasting change that earlier windows have reported.
        message: The finding in one sentence.
        detail: The further facts from which that sentence is made.
        causes: What may explain the finding, best first. Empty where nothing stands out.
        spread_evenly_over: The columns that were searched, if the deviation is alike in all their segments.
        unrelated_upstream: The ids of the tables upstream whose findings at that time cannot have led to this one.

    Example:
        >>> for finding in dq_dagster.monitor().findings:
        ...     print(finding.table, finding.message)
    """

    table: str
    table_id: str
    kind: FindingKind
    severity: str
    window_start: IsoDatetime | None = None
    window_end: IsoDatetime | None = None
    column: str | None = None
    metric: str | None = None
    dimension: Mapping[str, str | None] | None = field(default=None, hash=False)
    value: float | None = None
    expected_low: float | None = None
    expected_high: float | None = None
    lasting_since: IsoDatetime | None = None
    is_repeat: bool = False
    detail: Detail
    #: The series' `definition`, by which privacy knows a custom metric. None where it is not known.
    series_definition: str | None = None
    #: Tells apart findings that are alike in all else, such as those of two rules on one series.
    variant: str = ""
    causes: tuple[Cause, ...] = ()
    spread_evenly_over: tuple[str, ...] = ()
    unrelated_upstream: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def id(self) -> str:
        # It is worked out each time, and never read back: a digest of a withheld segment could be guessed.
        window = [edge and edge.timestamp() for edge in (self.window_start, self.window_end)]
        identity = [self.table_id, window, self.kind, self.column, self.metric, self.dimension, self.variant]
        return digest_text(json.dumps(identity, sort_keys=True, default=dict))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        return word_finding(self)

    @property
    def explanations(self) -> tuple[str, ...]:
        """The causes for a reader, in two lines at most: where the deviation lies, and why."""
        causes = [cause for cause in self.causes if not self._names_already(cause)]
        return word_causes(causes, self.spread_evenly_over)

    def _names_already(self, cause: Cause) -> bool:
        """Whether the finding is about one value of a column, and the cause is the rows with that value."""
        if cause.kind != "segment" or not isinstance(self.detail, UnusualShare):
            return False
        return [(self.column, name) for name in self.detail.names] == list(cause.where.items())

    @property
    def limits(self) -> tuple[float, float]:
        """The range that the value was held to. If it was compared with an earlier value, both ends are that."""
        match self.detail:
            case ChangedTooMuch(earlier=earlier) | Restated(before=earlier) | Compared(usual=earlier) if (
                earlier is not None
            ):
                return earlier, earlier
        low, high = self.expected_low, self.expected_high
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def excess(self) -> float:
        """How far the value lies above its `limits`. It is negative below them, and 0 if there is no value."""
        low, high = self.limits
        return 0.0 if self.value is None else self.value - min(max(self.value, low), high)

    def overlaps(self, other: "Finding") -> bool:
        """Whether two findings' windows share some time. One without a window may be about any time."""
        if not (self.window_start and self.window_end and other.window_start and other.window_end):
            return True
        return self.window_start < other.window_end and other.window_start < self.window_end

    @property
    def share(self) -> Share | None:
        """The share of the rows that it is about, if it is about one and its values may be shown."""
        if isinstance(self.detail, UnusualShare):
            return Share(str(self.column), str(self.metric), self.detail.codes)
        return None

    @property
    def series_title(self) -> str:
        """What a chart of its series shows, such as "avg of amount for country = NZ"."""
        if isinstance(self.detail, UnusualShare):
            return share_label(self, self.detail)
        label = series_label(self.column, self.metric)
        return f"{label} for {segment_label(self.dimension)}" if self.dimension else label

    def reaches(self, fail_on: str) -> bool:
        """Whether the finding fails a run that has this `--fail-on`: warn, error or never."""
        return self.severity in {"warn": ("warn", "error"), "error": ("error",), "never": ()}[fail_on]

    def without_values(self) -> "Finding":
        """The same finding with nothing in it that came from the table's rows."""
        numbers: dict[str, Any] = dict.fromkeys(("value", "expected_low", "expected_high"))
        causes = tuple(cause for cause in self.causes if cause.kind in ("code", "upstream"))
        return replace(
            self, **numbers, dimension=None, detail=Withheld(), causes=causes, spread_evenly_over=()
        )

    def to_dict(self) -> dict[str, Any]:
        """The finding as `dq run --json` prints it, and as the history keeps it."""
        return to_json_fields(self)

    @staticmethod
    def from_dict(fields: Mapping[str, Any]) -> "Finding":
        """Read a finding back from what `to_dict` gave."""
        return adapter_for(Finding).validate_python(fields)
