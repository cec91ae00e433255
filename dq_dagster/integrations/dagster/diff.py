"""The diff op, its job, and the sensor that launches it after a branch's dbt build."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from dagster_dbt import DbtProject

from dq_dagster.integrations.dagster.diff_config import DiffConfig
from dq_dagster.integrations.dagster.lookup import DbtAssets, Setup
from dq_dagster.integrations.dagster.resource import DqResource
from dq_dagster.project.deployment import branch_deployment

OP_NAME, JOB_NAME, SENSOR_NAME = "dq_diff_op", "dq_diff", "dq_diff_on_build"
_BUILD_TAG = "dq/diff_of_run"


def build_dq_diff_op(
    *,
    project: DbtProject,
    dbt_assets: DbtAssets,
    resource: DqResource | None = None,
    config: DiffConfig | None = None,
) -> dg.OpDefinition:
    """Build the `dq_diff_op` op, for a job of your own.

    Args:
        project: The dbt project. Its `state_path` holds the base's manifest.
        dbt_assets: The project's `@dbt_assets`, on which the results are shown.
        resource: The dbt target and the other options. By default they come from the environment.
        config: Defaults that a run's config may override.

    Returns:
        An op whose input `after` orders it after your build, and whose output is the verdict.

    Example:
        .. code-block:: python

            @dg.job
            def build_and_diff():
                build_dq_diff_op(project=dbt_project, dbt_assets=[my_dbt_assets])(after=build())
    """
    return diff_op(Setup(project, dbt_assets, resource), config)


def build_dq_diff_job(
    *,
    project: DbtProject,
    dbt_assets: DbtAssets,
    resource: DqResource | None = None,
    config: DiffConfig | None = None,
) -> dg.JobDefinition:
    """Build the `dq_diff` job, which compares this deployment with the base.

    Args:
        project: The dbt project. Its `state_path` holds the base's manifest.
        dbt_assets: The project's `@dbt_assets`, on which the results are shown.
        resource: The dbt target and the other options. By default they come from the environment.
        config: Defaults that a run's config may override.

    Returns:
        A job of the one op `dq_diff_op`.

    Example:
        .. code-block:: python

            defs = dg.Definitions(jobs=[build_dq_diff_job(project=dbt_project, dbt_assets=[my_dbt_assets])])
    """
    return diff_job(Setup(project, dbt_assets, resource), config)


def build_dq_diff_sensor(
    *,
    project: DbtProject,
    dbt_assets: DbtAssets,
    job: dg.JobDefinition | None = None,
    auto_start: bool = False,
    resource: DqResource | None = None,
    config: DiffConfig | None = None,
) -> dg.SensorDefinition:
    """Build the `dq_diff_on_build` sensor, which launches `dq_diff` after each successful dbt build.

    Args:
        project: The dbt project. Its `state_path` holds the base's manifest.
        dbt_assets: The project's `@dbt_assets`, on which the results are shown.
        job: The job of `build_dq_diff_job`, if you list that too. By default the sensor brings its own.
        auto_start: Whether it starts by itself in Dagster+ branch deployments. It never does elsewhere.
        resource: The dbt target and the other options. By default they come from the environment.
        config: Defaults that a run's config may override.

    Returns:
        The sensor.

    Example:
        .. code-block:: python

            sensor = build_dq_diff_sensor(project=dbt_project, dbt_assets=[my_dbt_assets], auto_start=True)
    """
    setup = Setup(project, dbt_assets, resource)
    return diff_sensor(setup, job or diff_job(setup, config), auto_start=auto_start)


def diff_op(setup: Setup, defaults: DiffConfig | None = None) -> dg.OpDefinition:
    @dg.op(
        name=OP_NAME,
        description="Compares the models that this branch affects with the base deployment's.",
        ins={"after": dg.In(dg.Nothing)},
        out=dg.Out(str, description="The verdict: same, different or not_compared."),
        pool=setup.pool,
    )
    def compare_with_base(context: dg.OpExecutionContext, config: DiffConfig) -> Iterator[Any]:
        from dq_dagster.integrations.dagster.diff_step import run_diff_step

        yield from run_diff_step(context, setup, config.over(defaults))

    return compare_with_base


def diff_job(setup: Setup, defaults: DiffConfig | None = None) -> dg.JobDefinition:
    op = diff_op(setup, defaults)

    # One step gains nothing from a process of its own, and would pay for loading the definitions again.
    @dg.job(
        name=JOB_NAME,
        description="Shows what this branch does to the data.",
        executor_def=dg.in_process_executor,
    )
    def compare() -> None:
        op()

    return compare


def diff_sensor(setup: Setup, job: dg.JobDefinition, *, auto_start: bool = False) -> dg.SensorDefinition:
    keys = {spec.key for spec, _ in setup.specs.values()}
    starts = auto_start and branch_deployment() is not None

    @dg.run_status_sensor(
        name=SENSOR_NAME,
        description="Launches dq_diff after each successful run that builds a dbt model.",
        run_status=dg.DagsterRunStatus.SUCCESS,
        request_job=job,
        default_status=dg.DefaultSensorStatus.RUNNING if starts else dg.DefaultSensorStatus.STOPPED,
    )
    def on_build(context: dg.RunStatusSensorContext) -> dg.RunRequest | dg.SkipReason:
        run_id = context.dagster_run.run_id
        records = context.instance.get_records_for_run(
            run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION
        ).records
        if not any(record.asset_key in keys for record in records):
            return dg.SkipReason(f"Run {run_id[:8]} built no dbt model.")
        return dg.RunRequest(run_key=run_id, tags={_BUILD_TAG: run_id})

    return on_build
