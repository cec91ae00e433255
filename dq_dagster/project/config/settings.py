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
    monitored: bool = _setting(
        False, "Switches monitoring on for the table. An ephemeral model is skipped, because it has no table"
    )
    time_filter: str | None = _setting(
        None, "The column or SQL expression that gives each row its time. It must be a date or a timestamp"
    )
    time_series_mode: Literal["timestamp_column", "current_time"] | None = _setting(
        None,
        "`timestamp_column` measures the rows of each window, and `current_time` measures [the whole "
        "table](windows-reference.md#whole-tables)",
        "`timestamp_column` if there is a `time_filter`",
    )
    columns: Names | None = _setting(
        None, "Only these columns get the default metrics and the profile", "all"
    )
    metrics_groups: Names | None = _setting(
        None,
        "The [groups of metrics](metrics.md#groups) that the table gets. All of their metrics are measured",
        "var `default_metrics`",
    )
    metrics: ExtraMetrics = _setting(
        ExtraMetrics.model_construct,
        "[Metrics](metrics.md) to measure besides those of the groups, as `{table: [...], column: {NAME: "
        "[...]}}`",
        "none",
    )
    profiling: Annotated[bool | tuple[str, ...] | None, BeforeValidator(_switch_or_names)] = _setting(
        None,
        "Whether dq watches [categories, keys, formats and hours](metrics.md#the-profile). A list names the"
        " only columns to watch",
        "on, unless the table chooses its groups of metrics or a classic detector",
    )
    profiling_exclude_columns: Names = _setting(
        (), "Columns that are left out of the [profile](metrics.md#the-profile)"
    )
    anomaly_detector: TableDetector = _setting(
        DetectorSettings.model_construct,
        "Which detector looks for anomalies, and [how it is tuned](rules.md#tuning)",
        "`auto`",
    )
    owners: Names = _setting(
        (),
        "[Who is told](alerts.md#owners) of the table's trouble: names from the var `owners_config`, or "
        "email addresses",
        "dbt's owners",
    )
    time_gradient: Annotated[Grain, BeforeValidator(lower_case)] = _setting(
        "day", "The length of a [window](windows.md): `hour`, `day`, `week`, `month`, `quarter` or `year`"
    )
    time_window_periods: Count | None = _setting(
        None,
        "A run starts this many windows before the current one, [as in re_data](from-re-data.md#by-periods)",
        "enough for one window",
    )
    incremental_time_window_periods: Count | None = _setting(
        None, "Replaces `time_window_periods` in a run with `--incremental`", "`time_window_periods`"
    )
    excluded_recent_periods: Annotated[Count, Field(le=1000)] = _setting(
        1,
        "How many of the most recent windows a run leaves out. With daily windows, 0 includes today, 1 ends"
        " with yesterday and 2 with the day before",
    )
    watch_periods: Annotated[Count, Field(le=10_000)] = _setting(
        30,
        "How many past windows each run [checks for changes](windows.md#the-past-is-watched). 0 switches "
        "that off",
    )
    watch_values: bool = _setting(
        False, "Every run measures the watched past windows in full, instead of only counting their rows"
    )
    time_zone: Zone = _setting("UTC", "The time zone in which windows start and end")
    column_time_zone: Zone = _setting(
        "UTC", "The time zone of the time filter, if it is a timestamp without a zone"
    )
    where: str | None = _setting(None, "An SQL condition. Only the rows that meet it are measured")
    dimensions: Names = _setting(
        (),
        "Columns, fields or expressions that [split the table into segments](rules.md#dimensions), each of "
        "which is also measured",
    )
    max_dimension_values: Annotated[int, Field(ge=1, le=1000)] = _setting(
        100, "How many of its largest segments a window keeps. The most is 1,000"
    )
    rules: Rules = _setting(
        (),
        "[Rules](rules.md) that set limits, compare the table with another, or tune the detector for one "
        "metric",
    )
    holidays: Annotated[tuple[str, ...], BeforeValidator(_holiday_entries)] = _setting(
        (),
        "Days on which the default detector expects little traffic, as dates or as country codes such as "
        "`US` and `DE-BY`",
    )
    approximate: bool = _setting(
        False,
        "Distinct counts and medians are the engine's [estimates](cost.md#estimates), and are labelled as "
        "such",
    )
    blocking: bool = _setting(
        False,
        "In [Dagster](dagster.md#blocking), a finding of severity `error` stops the steps downstream of the"
        " table",
    )
    max_delay: Annotated[timedelta, BeforeValidator(duration)] = _setting(
        timedelta(hours=12),
        "How long after a window's end Dagster waits for the table to be built, such as `90 minutes`. A "
        "bare number means hours",
    )
    muted: bool = _setting(
        False, "The table is still measured and judged, but nobody is told of its findings"
    )
    private_columns: Names = _setting(
        (), "[Private columns](privacy.md), of which only counts and rates leave the warehouse"
    )
    diff_key: Names = _setting((), "The columns that identify a row in a [diff](diff.md)", "inferred")
    diff_where: str | None = _setting(
        None, "An SQL condition. A diff compares only the rows that meet it, on both sides"
    )
    diff_exclude_columns: Names = _setting((), "Columns whose values a diff ignores, such as load times")
    diff_tolerance: NotNegative | None = _setting(
        None, "A diff takes two numbers for equal if they are this close", "a relative 1e-9"
    )
    diff_max_rows: Count = _setting(
        100_000_000,
        "A diff compares only the columns and the row count of a table with more rows than this, unless you"
        " select the table",
    )
    diff_monitor_periods: Annotated[Count, Field(le=1000)] = _setting(
        14,
        "In how many of the newest windows a diff [checks production's monitors](diff-effects.md). 0 "
        "switches that off",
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
        None, "The start of a single window to measure, [as in re_data](from-re-data.md#by-vars)"
    )
    time_window_end: str | datetime | date | None = _setting(
        None, "The end of that single window. The end itself is not included"
    )
    select: Names | None = _setting(
        None,
        "Runs take only the monitored tables with these tags (`tag:daily`), dbt names or warehouse names",
        "all",
    )
    metrics_groups: dict[str, MetricGroup] = _setting(
        {}, "Defines [groups of metrics](metrics.md#groups) that tables can name"
    )
    default_metrics: Names = _setting(
        ("table_metrics", "column_metrics"), "The groups of metrics for a table that names none of its own"
    )
    anomaly_detection_look_back_days: Annotated[int, Field(ge=1, le=36_500)] | None = _setting(
        None, "How many days of earlier windows a detector compares a window with", "the detector's"
    )
    history_retention_days: Annotated[int, Field(ge=1, le=36_500)] | None = _setting(
        None,
        "Runs [delete](history.md#pruning) what is older than this many days and no longer needed",
        "all is kept",
    )
    save_test_history: bool = _setting(False, "The history keeps the results of [dbt's tests](dbt-tests.md)")
    query_test_failures: bool = _setting(
        True, "With `save_test_history`, it also keeps some rows of each test that failed or warned"
    )
    test_history_failures_limit: Count = _setting(
        10, "How many rows are kept of each test that failed or warned"
    )
    store_table_samples: bool = _setting(False, "The history keeps 10 rows of each monitored table")
    explain: bool = _setting(
        True,
        "Runs look for the [causes](causes.md) of each finding, and diffs for where the changed rows lie",
    )
    explain_queries: Count = _setting(300, "The most queries that a run sends to look for causes")
    explain_timeout: Annotated[timedelta, BeforeValidator(_timeout)] = _setting(
        timedelta(minutes=5),
        "The most time that a run spends looking for causes, such as `90 seconds`. 0 means no limit",
    )
    owners_config: dict[str, Any] = _setting(
        {}, "Defines the names of owners, each with its [members](alerts.md#owners) in Slack or by email"
    )
    default_owners: Names = _setting((), "Who is told about a table if it has no owner who can be reached")
    query_timeout: Annotated[timedelta, BeforeValidator(_timeout)] = _setting(
        DEFAULT_TIMEOUT,
        "How long [one statement](cost.md#time-out) may run, such as `90 seconds`. 0 means no limit",
    )

    @model_validator(mode="after")
    def _has_both_ends(self) -> "ProjectSettings":
        if (self.time_window_start is None) != (self.time_window_end is None):
            raise ValueError("time_window_start and time_window_end go together. Set both, or neither.")
        return self
