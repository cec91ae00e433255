"""A table's rules, and the settings of its anomaly detector."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema, model_validator

from dq_dagster.project.config.validation import NotNegative, Number, Strict, as_list, lower_case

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
    #: None stands for every metric, and for every column.
    metric: str | None
    column: str | None
    #: The rule is for each segment, and not for the table's total.
    per_dimension: bool
    #: Whether the rule can be broken.
    has_limits: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class BoundsRule(_AboutSeries):
    """A metric stays between two numbers, both included. A side without a bound is infinite."""

    min: float
    max: float
    severity: str


@dataclass(frozen=True, kw_only=True)
class ChangeRule(_AboutSeries):
    """A metric stays within a percentage of its value some windows earlier."""

    max_change_percent: float
    periods_ago: int
    severity: str


@dataclass(frozen=True, kw_only=True)
class TuningRule(_AboutSeries):
    """Some series get detector settings of their own."""

    #: None if the series are measured but not judged.
    detector: DetectorSettings | None
    has_limits: ClassVar[bool] = False


Rule = BoundsRule | ChangeRule | TuningRule


class RuleEntry(Strict):
    """An entry of `dq_rules` as it is written. It may state a rule of each kind about the same series."""

    metric: str | None = None
    column: str | None = None
    min: Number | None = None
    max: Number | None = None
    max_change_percent: NotNegative | None = None
    periods_ago: Annotated[int, Field(ge=1, le=10_000)] = 1
    severity: Severity | None = None
    per_dimension: bool = False
    anomaly: Annotated[DetectorSettings, BeforeValidator(_detector)] | Literal[False] | None = Field(
        None, union_mode="left_to_right"
    )

    def split(self) -> Iterator[Rule]:
        about: dict[str, Any] = {
            "metric": self.metric,
            "column": self.column,
            "per_dimension": self.per_dimension,
        }
        severity = self.severity or "error"
        if self.min is not None or self.max is not None:
            low, high = (
                -math.inf if self.min is None else self.min,
                math.inf if self.max is None else self.max,
            )
            yield BoundsRule(**about, min=low, max=high, severity=severity)
        if (percent := self.max_change_percent) is not None:
            yield ChangeRule(
                **about, max_change_percent=percent, periods_ago=self.periods_ago, severity=severity
            )
        if self.anomaly is False:
            yield TuningRule(**about, detector=None)
        elif self.anomaly is not None:
            # Where the entry has no limits, its severity can only be meant for the anomalies.
            inherited = DetectorSettings(severity=None if self._has_limits else self.severity)
            yield TuningRule(**about, detector=inherited.overridden_by(self.anomaly))

    @property
    def _has_limits(self) -> bool:
        return (self.min, self.max, self.max_change_percent) != (None, None, None)

    @model_validator(mode="after")
    def _says_something(self) -> "RuleEntry":
        if not self._has_limits and self.anomaly is None:
            raise ValueError("a rule needs min, max, max_change_percent or anomaly.")
        if self._has_limits and self.metric is None:
            raise ValueError("a rule with limits needs a metric.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:.15g}) is above max ({self.max:.15g}).")
        if "periods_ago" in self.model_fields_set and self.max_change_percent is None:
            raise ValueError("periods_ago goes with max_change_percent.")
        return self


def _split_entries(entries: Sequence[RuleEntry]) -> tuple[Rule, ...]:
    return tuple(rule for entry in entries for rule in entry.split())


_RuleEntries = Annotated[tuple[RuleEntry, ...], BeforeValidator(as_list), AfterValidator(_split_entries)]
#: The setting `rules`. It is checked, and described to editors, as entries, and is then held as rules.
Rules = Annotated[
    tuple[Rule, ...], GetPydanticSchema(lambda _, handler: handler.generate_schema(_RuleEntries))
]
#: The setting `anomaly_detector`.
TableDetector = Annotated[DetectorSettings, BeforeValidator(_table_detector)]
