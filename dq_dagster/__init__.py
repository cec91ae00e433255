"""Data-quality monitoring for dbt projects, in Dagster and from the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dq_dagster.api.alerts import (
        acknowledge_incidents,
        discard_messages,
        mute_incidents,
        notify,
        read_incidents,
        read_samples,
        read_test_history,
        resolve_incidents,
    )
    from dq_dagster.api.diffs import diff, open_comparison
    from dq_dagster.api.monitoring import backtest, monitor, read_metrics
    from dq_dagster.api.onboarding import debug, init
    from dq_dagster.api.publishing import import_history, publish
    from dq_dagster.api.report import ReportResult, write_report
    from dq_dagster.api.review import review
    from dq_dagster.diffing.results import CheckResult, DiffResult, ModelDiff
    from dq_dagster.errors import DqError, ProjectError, SettingsError, StoreError, WarehouseError
    from dq_dagster.integrations.dagster.component import DataQualityComponent
    from dq_dagster.integrations.dagster.definitions import (
        build_dq_alert_sensor,
        build_dq_assets,
        build_dq_checks,
        build_dq_definitions,
        build_dq_jobs,
        build_dq_monitor_sensor,
        build_dq_publish_asset,
        dq_selection,
    )
    from dq_dagster.integrations.dagster.diff import build_dq_diff_job, build_dq_diff_op, build_dq_diff_sensor
    from dq_dagster.integrations.dagster.diff_config import DiffConfig
    from dq_dagster.integrations.dagster.resource import DqResource
    from dq_dagster.model.results import Finding, MonitorResult, TableResult, WindowResult
    from dq_dagster.monitoring.readings import MetricValue, MetricValues

# Imported on first use, so that the command line never pays for Dagster.
_HOMES = {
    "api.alerts": (
        "acknowledge_incidents",
        "discard_messages",
        "mute_incidents",
        "notify",
        "read_incidents",
        "read_samples",
        "read_test_history",
        "resolve_incidents",
    ),
    "api.diffs": ("diff", "open_comparison"),
    "api.monitoring": ("backtest", "monitor", "read_metrics"),
    "api.publishing": ("import_history", "publish"),
    "api.onboarding": ("debug", "init"),
    "api.report": ("ReportResult", "write_report"),
    "api.review": ("review",),
    "diffing.results": ("CheckResult", "DiffResult", "ModelDiff"),
    "errors": ("DqError", "ProjectError", "SettingsError", "StoreError", "WarehouseError"),
    "integrations.dagster.component": ("DataQualityComponent",),
    "integrations.dagster.definitions": (
        "build_dq_alert_sensor",
        "build_dq_assets",
        "build_dq_checks",
        "build_dq_definitions",
        "build_dq_jobs",
        "build_dq_monitor_sensor",
        "build_dq_publish_asset",
        "dq_selection",
    ),
    "integrations.dagster.diff": ("build_dq_diff_job", "build_dq_diff_op", "build_dq_diff_sensor"),
    "integrations.dagster.diff_config": ("DiffConfig",),
    "integrations.dagster.resource": ("DqResource",),
    "monitoring.readings": ("MetricValue", "MetricValues"),
    "monitoring.results": ("Finding", "MonitorResult", "TableResult", "WindowResult"),
}

__all__ = [
    "CheckResult",
    "DataQualityComponent",
    "DiffConfig",
    "DiffResult",
    "DqError",
    "DqResource",
    "Finding",
    "MetricValue",
    "MetricValues",
    "ModelDiff",
    "MonitorResult",
    "ProjectError",
    "ReportResult",
    "SettingsError",
    "StoreError",
    "TableResult",
    "WarehouseError",
    "WindowResult",
    "acknowledge_incidents",
    "backtest",
    "build_dq_alert_sensor",
    "build_dq_assets",
    "build_dq_checks",
    "build_dq_definitions",
    "build_dq_diff_job",
    "build_dq_diff_op",
    "build_dq_diff_sensor",
    "build_dq_jobs",
    "build_dq_monitor_sensor",
    "build_dq_publish_asset",
    "debug",
    "diff",
    "discard_messages",
    "dq_selection",
    "import_history",
    "init",
    "monitor",
    "mute_incidents",
    "notify",
    "open_comparison",
    "publish",
    "read_incidents",
    "read_metrics",
    "read_samples",
    "read_test_history",
    "resolve_incidents",
    "review",
    "write_report",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    # Dagster finds components by listing a module's names.
    return __all__
