"""Dagster definitions over a Site."""

import subprocess
from contextlib import contextmanager

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

from dq_dagster import DqResource, build_dq_definitions
from dq_dagster.integrations.dagster.compat import partition_range_tags
from tests.support.site import FIRST_DAY, PROGRAMS

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def stand_in_definitions(site, *, partitions_def=None, unbuilt=(), **options):
    """For a Site with declared models: an asset that does nothing stands for dbt's build of each.

    With `unbuilt`, the step builds the other models and then fails, as dbt does after a failed test.
    """
    manifest = site.options()["manifest"]
    site.write("target/manifest.json", manifest.read_text())
    specs = [
        dg.AssetSpec(
            node["name"],
            metadata={"dagster_dbt/unique_id": key},
            skippable=True,
            partitions_def=partitions_def,
        )
        for key, node in site.nodes.items()
    ]

    @dg.multi_asset(specs=specs, can_subset=True)
    def build(context):
        built = [key for key in context.selected_asset_keys if key.path[-1] not in unbuilt]
        yield from (dg.MaterializeResult(asset_key=key) for key in built)
        if unbuilt:
            raise dg.Failure("dbt failed.")

    options = {"start_date": FIRST_DAY, "resource": DqResource(manifest=str(manifest)), **options}
    ours = build_dq_definitions(project=DbtProject(site.folder), dbt_assets=[build], **options)
    return dg.Definitions.merge(dg.Definitions(assets=[build]), ours)


def real_dbt_assets(project, name="dbt", **options):
    @dbt_assets(manifest=project.manifest_path, project=project, name=name, **options)
    def build(context: dg.AssetExecutionContext, dbt: DbtCliResource):
        yield from dbt.cli(["build"], context=context).stream()

    return build


def real_definitions(project, assets, **options):
    resource = DbtCliResource(project, dbt_executable=str(PROGRAMS / "dbt"))
    ours = build_dq_definitions(project=project, dbt_assets=assets, **{"start_date": FIRST_DAY, **options})
    return dg.Definitions.merge(dg.Definitions(assets=assets, resources={"dbt": resource}), ours)


def execute(defs, instance, selection, first=None, last=None):
    """Run a selection, for one partition or a range of them."""
    job = dg.define_asset_job("under_test", selection)
    resolved = dg.Definitions.merge(defs, dg.Definitions(jobs=[job])).resolve_job_def("under_test")
    partitions = (
        {"tags": partition_range_tags(str(first), str(last))}
        if last
        else {"partition_key": first and str(first)}
    )
    return resolved.execute_in_process(QUIET, instance=instance, raise_on_error=False, **partitions)


def launch(defs, instance, request):
    """Run what a sensor asked for, as the daemon would."""
    job = defs.resolve_job_def(request.job_name).get_subset(
        asset_selection=None if request.asset_selection is None else set(request.asset_selection),
        asset_check_selection=request.asset_check_keys and set(request.asset_check_keys),
    )
    return job.execute_in_process(
        {**QUIET, **request.run_config}, instance=instance, tags=request.tags, raise_on_error=False
    )


def requests_of(defs, instance, sensor, cursor=None):
    """One tick's requests and its cursor."""
    context = dg.build_sensor_context(instance=instance, cursor=cursor, definitions=defs)
    tick = defs.resolve_sensor_def(sensor).evaluate_tick(context)
    return tick.run_requests, tick.cursor


@contextmanager
def running_daemon(folder):
    """Dagster's daemon on the folder's definitions.py. Only the wait between ticks is shorter than in real use."""
    source = "from definitions import defs\nfor sensor in defs.sensors:\n    sensor._min_interval = 2"
    (folder / "hurried.py").write_text(source)
    command = [PROGRAMS / "dagster-daemon", "run", "-f", "hurried.py"]
    with (folder / "daemon.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def outcomes(result, check):
    """{(table, partition): passed}"""
    return {
        (evaluation.asset_key.path[-1], evaluation.partition): evaluation.passed
        for evaluation in result.get_asset_check_evaluations()
        if evaluation.check_name == check
    }
