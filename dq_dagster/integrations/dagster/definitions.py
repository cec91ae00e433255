"""The `build_*` functions."""

from typing import Any

import dagster as dg
from dagster_dbt import DbtProject

from dq_dagster.errors import SettingsError
from dq_dagster.integrations.dagster import assets, checks, monitor_sensor
from dq_dagster.integrations.dagster.alert_sensor import alert_sensor
from dq_dagster.integrations.dagster.assets import StartDate
from dq_dagster.integrations.dagster.diff import diff_job, diff_sensor
from dq_dagster.integrations.dagster.diff_config import DiffConfig
from dq_dagster.integrations.dagster.expected import expected_job
from dq_dagster.integrations.dagster.lookup import DbtAssets, Setup
from dq_dagster.integrations.dagster.publishing import publish_asset, publish_sensor
from dq_dagster.integrations.dagster.resource import DqResource


def build_dq_definitions(
    *,
    project: DbtProject,
    dbt_assets: DbtAssets,
    start_date: StartDate,
    model_checks: bool = True,
    auto_start: bool = False,
    diff_on_build: bool = False,
    diff_config: DiffConfig | None = None,
    publish: bool = False,
    publish_schema: str | None = None,
    resource: DqResource | None = None,
) -> dg.Definitions:
    """Build everything that monitors a dbt project: assets, checks, jobs and sensors.

    Args:
        project: The dbt project.
        dbt_assets: The project's `@dbt_assets`, from which asset keys and owners are taken.
        start_date: A day in the first partition.
        model_checks: Whether to put the `data_quality` check on each monitored dbt asset.
        auto_start: Whether the `dq_monitor` sensor starts by itself.
        diff_on_build: Whether the `dq_diff_on_build` sensor starts by itself in branch deployments.
        diff_config: The defaults of the `dq_diff` job.
        publish: Whether to add the `dq_published` asset, and a running sensor that keeps it current.
        publish_schema: The schema that `dq_published` writes to. By default it is `<target schema>_re`.
        resource: The history, the dbt target and the other options. By default they come from the environment.

    Returns:
        Definitions to merge with your own.

    Example:
        .. code-block:: python

            defs = dg.Definitions.merge(
                defs,
                build_dq_definitions(project=dbt_project, dbt_assets=[my_dbt_assets], start_date="2026-01-01"),
            )
    """
    setup = Setup(project, dbt_assets, resource)
    return definitions_for(
        setup,
        start_date,
        model_checks=model_checks,
        auto_start=auto_start,
        diff_on_build=diff_on_build,
        diff_config=diff_config,
        publish=publish,
        publish_schema=publish_schema,
    )


def definitions_for(
    setup: Setup,
    start_date: StartDate,
    *,
    model_checks: bool,
    auto_start: bool,
    diff_on_build: bool,
    publish: bool,
    publish_schema: str | None,
    diff_config: DiffConfig | None = None,
) -> dg.Definitions:
    jobs = monitor_sensor.monitoring_jobs(setup)
    sensors = [monitor_sensor.monitor_sensor(setup, start_date, jobs, auto_start=auto_start)] if jobs else []
    comparing = diff_job(setup, diff_config)
    if publish_schema and not publish:
        raise SettingsError("publish_schema is set, but nothing is published. Set publish to true as well.")
    published = [publish_asset(setup, publish_schema)] if publish else []
    sensors += map(publish_sensor, published)
    return dg.Definitions(
        assets=[*assets.monitoring_assets(setup, start_date), *published],
        asset_checks=checks.model_checks(setup) if model_checks else [],
        jobs=[*jobs, comparing, expected_job(setup)],
        sensors=[
            *sensors,
            alert_sensor(setup, model_checks=model_checks),
            diff_sensor(setup, comparing, auto_start=diff_on_build),
        ],
    )


def build_dq_assets(
    *, project: DbtProject, dbt_assets: DbtAssets, start_date: StartDate, resource: DqResource | None = None
) -> list[dg.AssetsDefinition]:
    """Build a partitioned asset for each monitored table, with its `metrics` and `anomalies` checks.

    Args:
        project: The dbt project.
        dbt_assets: The project's `@dbt_assets`, from which asset keys and owners are taken.
        start_date: A day in the first partition.
        resource: The history, the dbt target and the other options. By default they come from the environment.

    Returns:
        The assets. Tables with the same partitions share a definition, and so a step.

    Example:
        .. code-block:: python

            assets = build_dq_assets(project=dbt_project, dbt_assets=my_dbt_assets, start_date="2026-01-01")
            defs = dg.Definitions(assets=[my_dbt_assets, *assets])
    """
    return assets.monitoring_assets(Setup(project, dbt_assets, resource), start_date)


def build_dq_checks(
    *, project: DbtProject, dbt_assets: DbtAssets, resource: DqResource | None = None
) -> list[dg.AssetChecksDefinition]:
    """Build the `data_quality` check on each monitored dbt asset, which is made after each build.

    Args:
        project: The dbt project.
        dbt_assets: The project's `@dbt_assets`, from which asset keys and owners are taken.
        resource: The history, the dbt target and the other options. By default they come from the environment.

    Returns:
        The checks. That of a table with `dq_blocking` stops the steps downstream when it fails.

    Example:
        .. code-block:: python

            checks = build_dq_checks(project=dbt_project, dbt_assets=my_dbt_assets)
            defs = dg.Definitions(assets=[my_dbt_assets], asset_checks=checks)
    """
    return checks.model_checks(Setup(project, dbt_assets, resource))


def build_dq_jobs(
    *, project: DbtProject, dbt_assets: DbtAssets, resource: DqResource | None = None
) -> list[Any]:
    """Build the jobs that materialize the assets of `build_dq_assets`.

    Args:
        project: The dbt project.
        dbt_assets: The project's `@dbt_assets`, from which asset keys and owners are taken.
        resource: The history, the dbt target and the other options. By default they come from the environment.

    Returns:
        One job for each partitioning, such as `dq_monitor_day`.

    Example:
        .. code-block:: python

            jobs = build_dq_jobs(project=dbt_project, dbt_assets=my_dbt_assets)
            defs = dg.Definitions(assets=[my_dbt_assets, *assets], jobs=jobs)
    """
    return monitor_sensor.monitoring_jobs(Setup(project, dbt_assets, resource))


def build_dq_monitor_sensor(
    *,
    project: DbtProject,
    dbt_assets: DbtAssets,
    start_date: StartDate,
    jobs: list[Any] | None = None,
    auto_start: bool = False,
    resource: DqResource | None = None,
) -> dg.SensorDefinition:
    """Build the `dq_monitor` sensor, which measures each window once its table has been built.

    Args:
        project: The dbt project.
        dbt_assets: The project's `@dbt_assets`, from which asset keys and owners are taken.
        start_date: The one that `build_dq_assets` was given.
        jobs: The jobs of `build_dq_jobs`, if your definitions list them. Otherwise the sensor brings its own.
        auto_start: Whether the sensor starts by itself.
        resource: The history, the dbt target and the other options. By default they come from the environment.

    Returns:
        The sensor.

    Example:
        .. code-block:: python

            sensor = build_dq_monitor_sensor(
                project=dbt_project, dbt_assets=my_dbt_assets, start_date="2026-01-01", auto_start=True
            )
    """
    setup = Setup(project, dbt_assets, resource)
    jobs = jobs or monitor_sensor.monitoring_jobs(setup)
    return monitor_sensor.monitor_sensor(setup, start_date, jobs, auto_start=auto_start)


def build_dq_alert_sensor(
    *,
    project: DbtProject,
    dbt_assets: DbtAssets,
    model_checks: bool = False,
    resource: DqResource | None = None,
) -> dg.SensorDefinition:
    """Build the `dq_alerts` sensor, which reads dbt's test results from finished runs and sends alerts.

    Args:
        project: The dbt project.
        dbt_assets: The project's `@dbt_assets`, from which asset keys and owners are taken.
        model_checks: Whether your definitions have the checks of `build_dq_checks`. The sensor then runs
            those that a failed run did not reach.
        resource: Where alerts go, and the other options. By default they come from the environment.

    Returns:
        The sensor, which starts running. With the var `save_test_history` it brings the job `dq_test_history`.

    Example:
        .. code-block:: python

            resource = DqResource(slack_webhook_url=dg.EnvVar("SLACK_WEBHOOK_URL"))
            sensor = build_dq_alert_sensor(project=dbt_project, dbt_assets=my_dbt_assets, resource=resource)
    """
    return alert_sensor(Setup(project, dbt_assets, resource), model_checks=model_checks)


def build_dq_expected_job(
    *, project: DbtProject, dbt_assets: DbtAssets, resource: DqResource | None = None
) -> dg.JobDefinition:
    """Build the `dq_expected` job, which ends an incident as expected, or opens it again.

    Args:
        project: The dbt project.
        dbt_assets: The project's `@dbt_assets`.
        resource: The history, the dbt target and the other options. By default they come from the environment.

    Returns:
        A job whose one op, `dq_expected_op`, takes `incident`, `note`, `by` and `undo` as its config.

    Example:
        .. code-block:: python

            defs = dg.Definitions(jobs=[build_dq_expected_job(project=dbt_project, dbt_assets=my_dbt_assets)])
    """
    return expected_job(Setup(project, dbt_assets, resource))


def build_dq_publish_asset(
    *,
    project: DbtProject,
    dbt_assets: DbtAssets,
    schema: str | None = None,
    resource: DqResource | None = None,
) -> dg.AssetsDefinition:
    """Build the `dq_published` asset, which writes the history to the warehouse as `dq publish` does.

    Args:
        project: The dbt project.
        dbt_assets: The project's `@dbt_assets`, from which asset keys and owners are taken.
        schema: The schema to write to. By default it is `<target schema>_re`.
        resource: The history, the dbt target and the other options. By default they come from the environment.

    Returns:
        The asset. Its automation condition asks for it after any table has been measured.

    Example:
        .. code-block:: python

            published = build_dq_publish_asset(project=dbt_project, dbt_assets=my_dbt_assets, schema="quality")
    """
    return publish_asset(Setup(project, dbt_assets, resource), schema)


def dq_selection() -> dg.AssetSelection:
    """Select the assets of dq_dagster, to keep them out of a job that takes everything.

    Returns:
        The partitioned `dq/...` assets and `dq_published`.

    Example:
        .. code-block:: python

            everything = dg.define_asset_job("everything", dg.AssetSelection.all() - dq_selection())
    """
    return dg.AssetSelection.tag(assets.TAG, "")
