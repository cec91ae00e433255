"""Every key and var that users can set, with its default and its checks."""

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from dq_dagster.project.config.rules import DetectorSettings, Rules, TableDetector
from dq_dagster.project.config.validation import (
    Count,
    Names,
    NotNegative,
    Strict,
    Zone,
    as_list,
    duration,
    lower_case,
)
from dq_dagster.warehouse.execution import DEFAULT_TIMEOUT

PREFIXES = ("dq", "re_data")


def _timeout(value: Any) -> Any:
    if str(value).strip().lower() in ("0", "none", "false", "off"):
        return timedelta(0)
    if not re.search("[a-zA-Z]", str(value)):
        raise ValueError(
            f"'{value}' has no unit. Write it like '90 seconds' or '2 hours', or 0 for no limit."
        )
    return duration(value)


def _holiday_entries(value: Any) -> list[str]:
    # YAML reads Norway's code, NO, as false.
    return ["NO" if entry is False else str(entry) for entry in as_list(value)]


def _switch_or_names(value: Any) -> Any:
    if value is None or str(value).lower() in ("true", "false"):
        return value
    names = tuple(as_list(value))
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"write true, false or a list of columns, not {value!r}.")
    return names


Grain = Literal["hour", "day", "week", "month", "quarter", "year"]


class MetricRequest(Strict):
    """An entry of a metric list: a name, or a map of one name to its parameters."""

    name: str
    parameters: Any = None


def _metric_requests(entries: Any) -> list[dict[str, Any]]:
    requests = []
    for entry in as_list(entries):
        if isinstance(entry, Mapping) and len(entry) > 1 and None in entry.values():
            raise ValueError(f"in {dict(entry)}, indent the parameters further than the metric's name.")
        pairs = entry.items() if isinstance(entry, Mapping) else [(entry, None)]
        requests += [{"name": name, "parameters": parameters} for name, parameters in pairs]
    return requests


MetricRequests = Annotated[tuple[MetricRequest, ...], BeforeValidator(_metric_requests)]


class ExtraMetrics(Strict):
    table: MetricRequests = ()
    column: Annotated[dict[str, MetricRequests], BeforeValidator(lambda given: given or {})] = Field({})


class MetricsByType(Strict):
    numeric: MetricRequests = ()
    text: MetricRequests = ()
    boolean: MetricRequests = ()
    other: MetricRequests = ()


class MetricGroup(Strict):
    table: MetricRequests = ()
    column: MetricsByType | None = None


def _setting(default: Any, meaning: str, stands_for: str | None = None) -> Any:
    """The reference page and the editors' schema are made from these. `stands_for` says what no value means."""
    given: dict[str, Any] = {"default_factory" if callable(default) else "default": default}
    return Field(
        **given, description=meaning, json_schema_extra={"unset": stands_for} if stands_for else None
    )


class TableSettings(Strict):
    monitored: bool = _setting(False, "Switches monitoring on. An ephemeral model is skipped")
    time_filter: str | None = _setting(
        None, "The column or SQL expression that dates a row. It must be a date or a timestamp"
    )
    time_series_mode: Literal["timestamp_column", "current_time"] | None = _setting(
        None,
        "`timestamp_column` measures [window by window](windows.md); `current_time` the whole table",
        "by `time_filter`",
    )
    columns: Names | None = _setting(None, "The columns that get their groups' metrics", "all")
    metrics_groups: Names | None = _setting(
        None, "[Groups of metrics](metrics.md#groups). They are united", "var `default_metrics`"
    )
    metrics: ExtraMetrics = _setting(
        ExtraMetrics.model_construct,
        "Further [metrics](metrics.md): `{table: [...], column: {NAME: [...]}}`",
        "none",
    )
    profiling: Annotated[bool | tuple[str, ...] | None, BeforeValidator(_switch_or_names)] = _setting(
        None,
        "Whether [categories, keys, formats and hours](metrics.md#the-profile) are watched, or in which columns",
        "on, unless the table chooses its groups of metrics or a classic detector",
    )
    profiling_exclude_columns: Names = _setting((), "Columns that are left out of that profile")
    anomaly_detector: TableDetector = _setting(
        DetectorSettings.model_construct, "The [detector](rules.md) and its tuning", "`auto`"
    )
    owners: Names = _setting(
        (),
        "[Who is told](alerts.md#owners): names in the var `owners_config`, or email addresses",
        "dbt's owners",
    )
    time_gradient: Annotated[Grain, BeforeValidator(lower_case)] = _setting(
        "day", "A window's length: `hour`, `day`, `week`, `month`, `quarter` or `year`"
    )
    time_window_periods: Count | None = _setting(
        None, "A run starts this many periods before the current one", "enough for one window"
    )
    incremental_time_window_periods: Count | None = _setting(
        None, "The same, under `--incremental`", "`time_window_periods`"
    )
    excluded_recent_periods: Annotated[Count, Field(le=1000)] = _setting(
        1, "Periods left off the recent end: 0 includes today, 2 ends the day before yesterday"
    )
    watch_periods: Annotated[Count, Field(le=10_000)] = _setting(
        30,
        "How many past windows each run [compares with what was stored](windows.md#the-past-is-watched); 0 for none",
    )
    watch_values: bool = _setting(
        False, "Measure those windows in full on every run, instead of only counting their rows"
    )
    time_zone: Zone = _setting("UTC", "The zone in which windows are cut")
    column_time_zone: Zone = _setting("UTC", "The zone of a timestamp that carries none")
    where: str | None = _setting(None, "An SQL filter on the rows")
    dimensions: Names = _setting(
        (), "Columns, fields or expressions to [measure by](rules.md#dimensions), beside the total"
    )
    max_dimension_values: Annotated[int, Field(ge=1, le=1000)] = _setting(
        100, "How many dimension values a window keeps, largest first; at most 1,000"
    )
    rules: Rules = _setting(
        (), "[Fixed limits](rules.md), comparisons with other tables, and tuning for single metrics"
    )
    holidays: Annotated[tuple[str, ...], BeforeValidator(_holiday_entries)] = _setting(
        (), "Country codes (`US`, `DE-BY`) and dates on which `auto` expects a quiet day"
    )
    approximate: bool = _setting(
        False, "Distinct counts and medians are the engine's [estimates](cost.md#estimates), and labelled so"
    )
    blocking: bool = _setting(
        False, "In [Dagster](dagster.md#blocking), an error stops the table's downstream steps"
    )
    max_delay: Annotated[timedelta, BeforeValidator(duration)] = _setting(
        timedelta(hours=12),
        "How long after a window's end Dagster waits for a build, such as `90 minutes`. A bare number is hours",
    )
    muted: bool = _setting(False, "Measured and judged, but never announced")
    private_columns: Names = _setting(
        (), "Only counts and rates of [these](settings.md#private-columns) leave the warehouse"
    )
    diff_key: Names = _setting((), "The columns that identify a row in a [diff](diff.md)", "inferred")
    diff_where: str | None = _setting(None, "An SQL filter for both sides of a diff")
    diff_exclude_columns: Names = _setting((), "Columns whose values a diff ignores, such as load times")
    diff_tolerance: NotNegative | None = _setting(
        None, "Numbers this close match in a diff", "a relative 1e-9"
    )
    diff_max_rows: Count = _setting(
        100_000_000, "A larger table gets only schema and row-count diffs, unless it is selected"
    )
    diff_monitor_periods: Annotated[Count, Field(le=1000)] = _setting(
        14, "In how many of the newest windows a diff [checks the monitors](diff-effects.md); 0 for none"
    )

    @property
    def whole_table(self) -> bool:
        """Whether the table is measured as it stands (current_time) rather than window by window."""
        return self.time_series_mode == "current_time" or not self.time_filter

    @property
    def measures_open_period(self) -> bool:
        return self.whole_table or self.excluded_recent_periods == 0

    @model_validator(mode="after")
    def _is_consistent(self) -> "TableSettings":
        if self.time_series_mode == "timestamp_column" and not self.time_filter:
            raise ValueError("time_series_mode timestamp_column needs a time_filter.")
        for key in ("time_window_periods", "incremental_time_window_periods"):
            periods = getattr(self, key)
            if not self.whole_table and periods is not None and periods < self.excluded_recent_periods:
                raise ValueError(
                    f"{key} ({periods}) is below excluded_recent_periods ({self.excluded_recent_periods}), "
                    "which leaves no window to measure. Raise the first or lower the second."
                )
        return self


class ProjectSettings(Strict):
    """The vars that are not defaults of table keys."""

    time_window_start: str | datetime | date | None = _setting(
        None, "The start of one [explicit window](windows.md#which-windows-a-run-takes)"
    )
    time_window_end: str | datetime | date | None = _setting(None, "Its end, which is left out")
    select: Names | None = _setting(
        None, "Tags (`tag:daily`), dbt names or warehouse names that narrow the monitored tables", "all"
    )
    metrics_groups: dict[str, MetricGroup] = _setting({}, "Defines [groups of metrics](metrics.md#groups)")
    default_metrics: Names = _setting(
        ("table_metrics", "column_metrics"), "The groups of a table that names none"
    )
    anomaly_detection_look_back_days: Annotated[int, Field(ge=1, le=36_500)] | None = _setting(
        None, "How much history a verdict rests on", "the detector's"
    )
    history_retention_days: Annotated[int, Field(ge=1, le=36_500)] | None = _setting(
        None, "[Prunes](history.md#pruning) what is older and no longer needed", "all is kept"
    )
    save_test_history: bool = _setting(False, "Keep the results of [dbt's tests](dbt-tests.md)")
    query_test_failures: bool = _setting(
        True, "With that history, keep rows of each test that failed or warned"
    )
    test_history_failures_limit: Count = _setting(10, "How many such rows")
    store_table_samples: bool = _setting(False, "Keep 10 rows of each monitored table")
    explain: bool = _setting(True, "Look for the [causes](causes.md) of each finding")
    explain_queries: Count = _setting(300, "The most queries that a run sends to look for causes")
    explain_timeout: Annotated[timedelta, BeforeValidator(_timeout)] = _setting(
        timedelta(minutes=5), "The most time that a run spends on that, such as `90 seconds`; 0 for no limit"
    )
    owners_config: dict[str, Any] = _setting(
        {}, "Names, each with its [members](alerts.md#owners) in Slack or by email"
    )
    default_owners: Names = _setting((), "Who is told about a table whose owners reach nobody")
    query_timeout: Annotated[timedelta, BeforeValidator(_timeout)] = _setting(
        DEFAULT_TIMEOUT, "How long [one statement](cost.md) may run, such as `90 seconds`; 0 for no limit"
    )

    @model_validator(mode="after")
    def _has_both_ends(self) -> "ProjectSettings":
        if (self.time_window_start is None) != (self.time_window_end is None):
            raise ValueError("time_window_start and time_window_end go together. Set both, or neither.")
        return self
