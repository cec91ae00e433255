"""The doors that are calls in a living process: Python's functions and Dagster's entry points.

Usage: python -m benchmarks.doors.in_process PART FOLDER SHAPE SIZE. It prints a line of JSON for each door.
Modules are imported where they are needed, since a load in Dagster is timed with its imports.
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.doors.shapes import FIRST_DAY, STRETCHES, Shape
from benchmarks.harness import peak_megabytes

MARK = "timed: "
THEIR_LOAD, WHOLE_LOAD = "Dagster: load of dagster-dbt alone", "Dagster: load with ours"
IDLE_LOAD = "Dagster: load with idle assets and checks like ours"
_TABLES_IN_A_STEP = 200


@contextmanager
def _timed(door: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    peak = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    print(MARK + json.dumps([door, time.perf_counter() - wall, time.process_time() - cpu, peak]), flush=True)


def _build(folder: Path, shape: Shape) -> None:
    from benchmarks.doors.project import build

    build(folder, shape)


def _functions(folder: Path, shape: Shape) -> None:
    """Each of the others is its command without the printing."""
    from dq_dagster import monitor, read_incidents, read_metrics

    options: dict[str, Any] = {"project_dir": folder, "manifest": folder / "target" / "manifest.json"}
    with _timed("`read_metrics()` of a day"):
        values = read_metrics(start=shape.yesterday, **options)
    with _timed("`read_incidents()`"):
        read_incidents(resolved=True, **options)
    with _timed("`monitor()` of one table"):
        [table] = monitor(select=values[0].table, as_of=shape.today, **options).tables
    assert table.status != "error", table.reason


def _load(folder: Path, *additions: Callable[[Any, Any], Any]) -> Any:
    """Each addition makes more definitions, from the dbt project and its assets."""
    import dagster as dg
    from dagster_dbt import DbtProject, dbt_assets

    project = DbtProject(folder)

    @dbt_assets(manifest=project.manifest_path, project=project)
    def built(): ...

    definitions = dg.Definitions.merge(dg.Definitions([built]), *(add(project, built) for add in additions))
    repository = definitions.get_repository_def()
    repository.load_all_definitions()
    return repository


def _our_definitions(project: Any, built: Any) -> Any:
    from dq_dagster import DqResource, build_dq_definitions

    given = DqResource(manifest=str(project.manifest_path))
    return build_dq_definitions(project=project, dbt_assets=built, start_date=FIRST_DAY, resource=given)


def _idle_definitions(shape: Shape, project: Any, built: Any) -> Any:
    """The floor: for each monitored model an asset and three checks, in steps and a job, with no code of ours."""
    import dagster as dg

    days = dg.DailyPartitionsDefinition(start_date=str(FIRST_DAY))
    models, assets, checks = sorted(built.keys)[: shape.monitored], [], []
    for at in range(0, len(models), _TABLES_IN_A_STEP):
        keys = {model: model.with_prefix("idle") for model in models[at : at + _TABLES_IN_A_STEP]}
        specs = [
            dg.AssetSpec(key, deps=[model], partitions_def=days, skippable=True)
            for model, key in keys.items()
        ]
        of_assets = [
            dg.AssetCheckSpec(name, asset=key, partitions_def=days)
            for key in keys.values()
            for name in ("metrics", "anomalies")
        ]
        of_models = [dg.AssetCheckSpec("data_quality", asset=model) for model in keys]
        measure = dg.multi_asset(name=f"measure_{at}", specs=specs, check_specs=of_assets, can_subset=True)
        assets.append(measure(lambda: None))
        checks.append(
            dg.multi_asset_check(name=f"check_{at}", specs=of_models, can_subset=True)(lambda: None)
        )
    return dg.Definitions(assets=assets, asset_checks=checks, jobs=[dg.define_asset_job("idle", assets)])


def _dagster_dbt(folder: Path, shape: Shape) -> None:
    with _timed(THEIR_LOAD):
        _load(folder)


def _dagster_idle(folder: Path, shape: Shape) -> None:
    with _timed(IDLE_LOAD):
        _load(folder, partial(_idle_definitions, shape))


def _dagster(folder: Path, shape: Shape, *, with_run: bool = False) -> None:
    with _timed(WHOLE_LOAD):
        repository = _load(folder, _our_definitions)

    import dagster as dg
    from dagster._core.test_utils import freeze_time

    from tests.support.dagster import QUIET

    # By then max_delay has passed, so every table is due.
    afternoon = datetime.fromisoformat(f"{shape.today}T12:30").replace(tzinfo=timezone.utc)
    with (
        tempfile.TemporaryDirectory(dir=folder) as home,
        dg.DagsterInstance.local_temp(home, overrides={"telemetry": {"enabled": False}}) as instance,
        freeze_time(afternoon),
    ):
        for sensor in ("dq_monitor", "dq_alerts"):
            context = dg.build_sensor_context(instance, repository_def=repository)
            with _timed(f"Dagster: tick of `{sensor}`"):
                repository.get_sensor_def(sensor).evaluate_tick(context)
        if with_run:
            job = repository.get_job(f"dq_monitor_{shape.gradient}")
            key = shape.yesterday.strftime(job.partitions_def.fmt)
            with _timed("Dagster: run of a partition"):
                job.execute_in_process(QUIET, instance=instance, partition_key=key)


PARTS = {
    "build": _build,
    "python": _functions,
    "dagster-dbt": _dagster_dbt,
    "dagster-idle": _dagster_idle,
    "dagster": _dagster,
    "dagster-run": partial(_dagster, with_run=True),
}

if __name__ == "__main__":
    _, part, name, stretch, size = sys.argv
    PARTS[part](Path(name), STRETCHES[stretch].shape(int(size)))
