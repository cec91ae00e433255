"""A table's rules, and the settings of its anomaly detector."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema, model_validator

from dq_dagster.model.moments import UTC
from dq_dagster.project.config.bounds import Bound, bound_as_number
from dq_dagster.project.config.validation import Names, NotNegative, Number, Strict, as_list, lower_case

Severity = Annotated[Literal["warn", "error"], BeforeValidator(lower_case)]
DetectorName = Literal["auto", "z_score", "modified_z_score", "boxplot"]


class DetectorSettings(Strict):
    """Whatever is None is inherited: from the table's detector, and then from the detector's own defaults."""

    name: Annotated[DetectorName, BeforeValidator(lower_case)] | None = None
    threshold: Annotated[Number, Field(gt=0)] | None = None
    whisker_boundary_multiplier: NotNegative | None = None
    direction: Annotated[Literal["up", "down", "both"], BeforeValidator(lower_case)] | None = None
    min_change: NotNegative | None = None
    severity: Severity | None = None

    @model_validator(mode="after")
    def _has_its_own_parameter(self) -> "DetectorSettings":
        if self.name == "boxplot" and self.threshold and self.whisker_boundary_multiplier is None:
            raise ValueError("boxplot takes whisker_boundary_multiplier, not threshold.")
        return self

    def overridden_by(self, other: "DetectorSettings") -> "DetectorSettings":
        changes = other.model_dump(exclude_none=True)
        if other.name not in (None, self.name or "auto"):
            # A threshold means something else to another detector.
            changes = {"threshold": None, **changes}
        return self.model_copy(update=changes)


def _table_detector(value: Any) -> Any:
    if value is False:
        raise ValueError("to judge nothing, write dq_rules: [{anomaly: false}] instead.")
    return _detector(value)


def _detector(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else {} if value is None or value is True else value


@dataclass(frozen=True, kw_only=True)
class _AboutSeries:
    #: None stands for every metric.
    metric: str | None
    #: None of them stands for every column.
    columns: tuple[str, ...]
    #: The rule is for each segment, and not for the table's total.
    per_dimension: bool
    #: Whether the rule can be broken.
    has_limits: ClassVar[bool] = True

    @property
    def column(self) -> str | None:
        """What the series calls its column, or its several columns."""
        return ", ".join(self.columns) or None


@dataclass(frozen=True, kw_only=True)
class BoundsRule(_AboutSeries):
    """A metric stays between two numbers or two times, both included. A side may have no bound."""

    min: float | date | None
    max: float | date | None
    severity: str

    @property
    def is_of_times(self) -> bool:
        return isinstance(self.min, date) or isinstance(self.max, date)

    def limits(self, zone: tzinfo) -> tuple[float, float]:
        """The bounds as the metric's values are stored, for a table in this time zone."""
        return bound_as_number(self.min, zone, is_upper=False), bound_as_number(self.max, zone, is_upper=True)


@dataclass(frozen=True, kw_only=True)
class ChangeRule(_AboutSeries):
    """A metric stays within a percentage of its value some windows earlier."""

    max_change_percent: float
    periods_ago: int
    severity: str


class OtherSeries(Strict):
    """What `matches` names. A metric or a column that is left out is the rule's own."""

    table: str
    metric: str | None = None
    column: Names = ()


def _other_series(value: Any) -> Any:
    if isinstance(value, Mapping) and not value.get("table"):
        raise ValueError("name the other table, as in matches: {table: payments}.")
    return {"table": value} if isinstance(value, str) else value


@dataclass(frozen=True, kw_only=True)
class MatchRule(_AboutSeries):
    """A metric stays within a percentage of a metric of another table, in the same window."""

    other: OtherSeries
    within_percent: float
    severity: str


@dataclass(frozen=True, kw_only=True)
class TuningRule(_AboutSeries):
    """Some series get detector settings of their own."""

    #: None if the series are measured but not judged.
    detector: DetectorSettings | None
    has_limits: ClassVar[bool] = False


Rule = BoundsRule | ChangeRule | MatchRule | TuningRule


class RuleEntry(Strict):
    """An entry of `dq_rules` as it is written. It may state a rule of each kind about the same series."""

    metric: str | None = None
    column: Names = ()
    min: Bound | None = None
    max: Bound | None = None
    max_change_percent: NotNegative | None = None
    periods_ago: Annotated[int, Field(ge=1, le=10_000)] = 1
    matches: Annotated[OtherSeries, BeforeValidator(_other_series)] | None = None
    within_percent: NotNegative = 0
    severity: Severity | None = None
    per_dimension: bool = False
    anomaly: Annotated[DetectorSettings, BeforeValidator(_detector)] | Literal[False] | None = Field(
        None, union_mode="left_to_right"
    )

    def split(self) -> Iterator[Rule]:
        about: dict[str, Any] = {
            "metric": self.metric,
            "columns": self.column,
            "per_dimension": self.per_dimension,
        }
        severity = self.severity or "error"
        if self.min is not None or self.max is not None:
            yield BoundsRule(**about, min=self.min, max=self.max, severity=severity)
        if (percent := self.max_change_percent) is not None:
            yield ChangeRule(
                **about, max_change_percent=percent, periods_ago=self.periods_ago, severity=severity
            )
        if self.matches:
            yield MatchRule(
                **about, other=self.matches, within_percent=self.within_percent, severity=severity
            )
        if self.anomaly is False:
            yield TuningRule(**about, detector=None)
        elif self.anomaly is not None:
            # Where the entry has no limits, its severity can only be meant for the anomalies.
            inherited = DetectorSettings(severity=None if self._has_limits else self.severity)
            yield TuningRule(**about, detector=inherited.overridden_by(self.anomaly))

    @property
    def _has_limits(self) -> bool:
        return any(limit is not None for limit in (self.min, self.max, self.max_change_percent, self.matches))

    @model_validator(mode="after")
    def _says_something(self) -> "RuleEntry":
        if not self._has_limits and self.anomaly is None:
            raise ValueError("a rule needs min, max, max_change_percent, matches or anomaly.")
        if self._has_limits and self.metric is None:
            raise ValueError("a rule with limits needs a metric.")
        if self.min is not None and self.max is not None:
            _check_order(self.min, self.max)
        if "periods_ago" in self.model_fields_set and self.max_change_percent is None:
            raise ValueError("periods_ago goes with max_change_percent.")
        if "within_percent" in self.model_fields_set and not self.matches:
            raise ValueError("within_percent goes with matches.")
        if self.matches and self.per_dimension:
            raise ValueError("matches compares two tables' totals, so it cannot be per_dimension.")
        return self


def _check_order(low: float | date, high: float | date) -> None:
    if isinstance(low, date) != isinstance(high, date):
        raise ValueError("min and max must both be numbers, or both be dates or times.")
    if bound_as_number(low, UTC, is_upper=False) > bound_as_number(high, UTC, is_upper=True):
        shown = [bound if isinstance(bound, date) else f"{bound:.15g}" for bound in (low, high)]
        raise ValueError(f"min ({shown[0]}) is above max ({shown[1]}).")


def _split_entries(entries: Sequence[RuleEntry]) -> tuple[Rule, ...]:
    return tuple(rule for entry in entries for rule in entry.split())


_RuleEntries = Annotated[tuple[RuleEntry, ...], BeforeValidator(as_list), AfterValidator(_split_entries)]
#: The setting `rules`. It is checked, and described to editors, as entries, and is then held as rules.
Rules = Annotated[
    tuple[Rule, ...], GetPydanticSchema(lambda _, handler: handler.generate_schema(_RuleEntries))
]
#: The setting `anomaly_detector`.
TableDetector = Annotated[DetectorSettings, BeforeValidator(_table_detector)]
