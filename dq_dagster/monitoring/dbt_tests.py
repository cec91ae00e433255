"""dbt's results for tests, builds and sources, from its files or one at a time, as history and as findings."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Final

from dq_dagster.errors import ProjectError
from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.model.dbt_outcome import DbtOutcome
from dq_dagster.model.finding import DbtStepFailed, DbtTestFailed, Finding
from dq_dagster.model.moments import UTC, parse_moment
from dq_dagster.model.results import MonitorResult, TableResult
from dq_dagster.project.artifacts.attempts import BUILDING_COMMANDS
from dq_dagster.project.artifacts.manifest import Manifest, Node, display_name, meta_of
from dq_dagster.project.lineage.reach import upstream_of
from dq_dagster.project.project import Project
from dq_dagster.warehouse.failures import describe_error

_STATUSES = {"pass": "pass", "success": "pass", "warn": "warn", "fail": "fail", "skipped": "skipped"}
#: Other commands also list tests, as a success, without having run them.
_TESTING_COMMANDS = ("test", "build", "retry")
#: dbt's statuses as those of a `DbtOutcome`. A table that dbt skipped has no outcome.
_OUTCOMES: dict[str, dict[str, Any]] = {
    "build": {"success": "pass", "warn": "pass", "error": "fail", "partial success": "partial"},
    "stale_source": {"pass": "pass", "warn": "warn", "error": "fail", "runtime error": "error"},
}
#: A test's `fail_calc` gives a number of rows if it only counts, or adds up the counts of dbt's and dbt-utils' tests.
_COUNTING = re.compile(r"count\([^()]*\)|((sum|coalesce)\()+(n_records|diff_count)(, ?0|\))+", re.IGNORECASE)

DbtResult = DbtTestResult | DbtOutcome


def read_run_results(
    project: Project, path: Path, *, default_target: str | None = None, is_given: bool = False
) -> list[DbtResult]:
    """What a run_results.json or a sources.json says of the project's data tests, builds and sources.

    With the profile's `default_target`, the file counts only if dbt ran with the project's own target.
    A file that a user has given is refused if it can say nothing of the project.
    """
    try:
        document = json.loads(path.read_bytes())
        metadata, arguments = document["metadata"], document.get("args") or {}
        # dbt Core leaves out a target that was not given, but always writes `defer`. Fusion writes neither.
        names_target = "target" in arguments or "defer" in arguments
        if (
            default_target
            and names_target
            and (arguments.get("target") or default_target) != project.target_name
        ):
            return []
        command = arguments.get("which") or arguments.get("command") or "build"
        # Python 3.10 reads neither the Z nor more than microseconds.
        run_at = parse_moment(
            re.sub(r"Z$|(?<=\.\d{6})\d+", "", metadata["generated_at"]), UTC, "generated_at"
        )
        readers: list[Callable[..., DbtResult | None]] = [
            *([result_of] if command in _TESTING_COMMANDS else []),
            *([_outcome_of] if command in BUILDING_COMMANDS else []),
        ]
        if is_given:
            _refuse_unread(path, project, document["results"], None if readers else command)
        found = [
            (entry, result)
            for entry in document["results"]
            for read in readers
            if (result := read(project.manifest, entry, metadata["invocation_id"], run_at))
        ]
    except OSError as error:
        raise ProjectError(f"Could not read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ProjectError(
            f"{path} is not the run_results.json or the sources.json that dbt writes."
        ) from None
    if _is_of_other_tables(project.manifest, found):
        raise ProjectError(
            f"{path} built or tested other tables than those of the target '{project.target_name}'. "
            "Name the target that dbt ran with in --target."
        )
    return [result for _, result in found]


def _refuse_unread(
    path: Path, project: Project, entries: Sequence[Mapping[str, Any]], idle_command: str | None
) -> None:
    if idle_command:
        raise ProjectError(
            f"{path} was written by dbt's command '{idle_command}', which neither builds nor tests. "
            "Each command replaces the file, so give the one that dbt build, run or test left."
        )
    packages = {entry["unique_id"].partition(".")[2].partition(".")[0] for entry in entries}
    if packages and not any(map(project.has_package, packages)):
        raise ProjectError(
            f"{path} names nothing that this project has. Give the file of this project's run."
        )


def _outcome_of(
    manifest: Manifest, entry: Mapping[str, Any], invocation_id: str, run_at: datetime
) -> DbtOutcome | None:
    table = manifest.tables.get(entry["unique_id"])
    if table is None:
        return None
    kind: Final = "stale_source" if table["resource_type"] == "source" else "build"
    status = _OUTCOMES[kind].get(str(entry["status"]).lower())
    if status is None:
        return None
    return DbtOutcome(
        kind=kind,
        table_id=table["unique_id"],
        table_name=display_name(table),
        invocation_id=invocation_id,
        run_at=run_at,
        status=status,
        age_seconds=entry.get("max_loaded_at_time_ago_in_s"),
    )


def result_of(
    manifest: Manifest, entry: Mapping[str, Any], invocation_id: str, run_at: datetime
) -> DbtTestResult | None:
    """A test's result from an entry of run_results.json. None unless it is a data test of this project."""
    test = manifest.raw["nodes"].get(entry["unique_id"])
    if test is None or test["resource_type"] != "test":
        return None
    table = table_under_test(manifest, test)
    message, sql = entry.get("message"), entry.get("compiled_code")
    status = _STATUSES.get(entry["status"], "error")
    failures, config = entry.get("failures"), test.get("config") or {}
    if status == "error":
        # A database's error may quote a row.
        message = message and describe_error(message, sql or "")
    elif not _COUNTING.fullmatch((config.get("fail_calc") or "count(*)").strip()):
        # It may be a private value, such as max(salary), and dbt's message repeats it.
        message = failures = None
    return DbtTestResult(
        test_id=test["unique_id"],
        test_name=test["name"],
        table_id=table["unique_id"],
        table_name=display_name(table),
        column_name=test.get("column_name"),
        invocation_id=invocation_id,
        run_at=run_at,
        status=status,
        severity=str(config.get("severity", "error")).lower(),
        execution_time=entry.get("execution_time"),
        message=message,
        failures_count=failures,
        failures_table=entry.get("relation_name", test.get("relation_name")),
        compiled_sql=sql,
    )


def table_under_test(manifest: Manifest, test: Node) -> Node:
    """The table that a test belongs to.

    If it reads several, that is the one named for Dagster, or else the furthest downstream.
    """
    if test.get("attached_node") in manifest.tables:
        return manifest.tables[test["attached_node"]]
    tables = manifest.parents(test)
    model = test.get("test_metadata", {}).get("kwargs", {}).get("model", "")
    named = ((meta_of(test).get("dagster") or {}).get("ref") or {}).get("name")
    return max(
        tables,
        key=lambda table: (
            table["name"] == named or f"'{table['name']}'" in model,
            len(upstream_of(manifest, table)),
        ),
        default=test,
    )


def finding_of(result: DbtResult) -> Finding | None:
    """A dbt result as a finding, if it is trouble. dbt's own message is not used, as it may quote a row."""
    if result.status in ("pass", "skipped"):
        return None
    status: Any = result.status
    if isinstance(result, DbtOutcome):
        return Finding(
            table=result.table_name,
            table_id=result.table_id,
            kind=result.kind,
            severity="warn" if result.status == "warn" else "error",
            metric="freshness" if result.age_seconds else None,
            value=result.age_seconds,
            detail=DbtStepFailed(status=status),
        )
    count = result.failures_count if result.has_failing_rows else None
    return Finding(
        table=result.table_name,
        table_id=result.table_id,
        kind="test",
        severity="warn" if result.status == "warn" else "error",
        column=result.column_name,
        metric=result.test_name,
        value=count,
        detail=DbtTestFailed(status=status),
    )


def with_test_findings(result: MonitorResult, tests: Sequence[DbtResult]) -> MonitorResult:
    """The run's result with dbt's findings added.

    A table that is not monitored joins it if dbt found fault with it.
    """
    tables = {table.id: table for table in result.tables}
    for finding in filter(None, map(finding_of, tests)):
        table = tables.get(finding.table_id) or TableResult(finding.table_id, finding.table)
        tables[table.id] = replace(table, table_findings=(*table.table_findings, finding))
    return MonitorResult(tuple(tables.values()))


def _is_of_other_tables(manifest: Manifest, found: Sequence[tuple[Mapping[str, Any], DbtResult]]) -> bool:
    """Whether the results come from another dbt target.

    The file need not name its target, but it names what was built, and a test's SQL names its tables.
    """
    matches: dict[str, list[bool]] = {}
    for entry, result in found:
        table = manifest.tables.get(result.table_id, {})
        text = result.compiled_sql if isinstance(result, DbtTestResult) else entry.get("relation_name")
        if table.get("relation_name") and text:
            # Targets often share their sources, so those decide only where nothing else was tested.
            kind = "source" if table["resource_type"] == "source" else "built"
            matches.setdefault(kind, []).append(table["relation_name"] in text)
    return not any(matches.get("built") or matches.get("source") or [True])
