"""Which tables dbt built or failed to build in a finished Dagster run, and which sources it found stale.

dagster-dbt records an event only for a table that was built. The rest is in dbt's own files, where the sensor
shares a disk with the run. Elsewhere the error of the failed step still names the tables that failed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from typing import Literal

import dagster as dg

from dq_dagster.errors import DqError
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.model.dbt_outcome import DbtOutcome
from dq_dagster.monitoring.dbt_tests import DbtResult, read_run_results
from dq_dagster.project.artifacts.manifest import Node, display_name
from dq_dagster.project.project import Project

_Type = dg.DagsterEventType
_TELLING_EVENTS = {_Type.ASSET_MATERIALIZATION_PLANNED, _Type.ASSET_MATERIALIZATION, _Type.STEP_FAILURE}
#: dagster-dbt lists dbt's own errors after these words.
_BEFORE_ERRORS = "Errors parsed from dbt logs:"


def read_outcomes(
    setup: Setup, project: Project, instance: dg.DagsterInstance, run_id: str
) -> list[DbtOutcome]:
    on_disk = [*read_run_files(project, run_id), *_read_freshness_files(project, instance, run_id)]
    from_files = [result for result in on_disk if isinstance(result, DbtOutcome)]
    known = {outcome.table_id for outcome in from_files}
    from_events = _read_events(setup, project, instance, run_id)
    return [*from_files, *(outcome for outcome in from_events if outcome.table_id not in known)]


def read_run_files(project: Project, run_id: str) -> Iterator[DbtResult]:
    """A run's results from dbt's files. dagster-dbt gives each invocation a folder that is named after the run."""
    for file in project.target_path.glob(f"*-{run_id[:7]}-*/run_results.json"):
        with suppress(DqError):
            yield from read_run_results(project, file)


def _read_freshness_files(project: Project, instance: dg.DagsterInstance, run_id: str) -> Iterator[DbtResult]:
    """`dbt source freshness` is seldom given the run's context, so its file is known by when it was written."""
    files = [*project.target_path.glob("sources.json"), *project.target_path.glob("*/sources.json")]
    run = instance.get_run_record_by_id(run_id) if files else None
    for file in files:
        with suppress(DqError, OSError):
            if run and run.start_time and run.start_time <= file.stat().st_mtime <= (run.end_time or 0):
                yield from read_run_results(project, file)


def _read_events(
    setup: Setup, project: Project, instance: dg.DagsterInstance, run_id: str
) -> Iterator[DbtOutcome]:
    # Going by asset keys leaves out another code location's copy of the project.
    tables = {
        spec.key: project.manifest.tables[table_id]
        for table_id, (spec, _) in setup.specs.items()
        if table_id in project.manifest.tables
    }
    unbuilt: dict[dg.AssetKey, Node] = {}
    for record in instance.get_records_for_run(run_id, of_type=_TELLING_EVENTS).records:
        event, key = record.event_log_entry.get_dagster_event(), record.asset_key
        if event.is_step_failure:
            error = event.step_failure_data.error
            errors = error.to_string().partition(_BEFORE_ERRORS)[2] if error else ""
            for table in unbuilt.values():
                if _is_blamed(table, errors):
                    yield _build_outcome(table, "fail", f"{run_id} {event.step_key}", record.timestamp)
        elif key and key in tables and event.is_asset_materialization_planned:
            unbuilt[key] = tables[key]
        elif key and key in tables and record.asset_materialization:
            unbuilt.pop(key, None)
            # Anyone can report a materialization. Only one that names its invocation comes from dbt.
            if invocation := record.asset_materialization.metadata.get("invocation_id"):
                yield _build_outcome(tables[key], "pass", str(invocation.value), record.timestamp)


def _is_blamed(table: Node, errors: str) -> bool:
    """Whether dbt's errors name a table as one that failed. They do not name those that dbt skipped."""
    file, relation = table.get("original_file_path"), f"{table.get('schema')}.{table.get('alias')}"
    # One YAML file may define several snapshots, and has the tests too.
    if file and not file.endswith((".yml", ".yaml")) and file in errors:
        return True
    return relation in errors and bool(re.search(rf"\bERROR\b.*\b{re.escape(relation)}\b", errors))


def _build_outcome(table: Node, status: Literal["pass", "fail"], invocation_id: str, at: float) -> DbtOutcome:
    return DbtOutcome(
        kind="build",
        table_id=table["unique_id"],
        table_name=display_name(table),
        invocation_id=invocation_id,
        run_at=datetime.fromtimestamp(at, timezone.utc),
        status=status,
    )
