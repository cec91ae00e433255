"""dbt's test results, from a run_results.json or one at a time, as history and as findings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from dq_dagster.errors import ProjectError
from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.model.finding import DbtTestFailed, Finding
from dq_dagster.model.moments import UTC, parse_moment
from dq_dagster.model.results import MonitorResult, TableResult
from dq_dagster.project.artifacts.manifest import Manifest, Node, display_name, meta_of
from dq_dagster.project.lineage.reach import upstream_of
from dq_dagster.project.project import Project
from dq_dagster.warehouse.failures import describe_error

_STATUSES = {"pass": "pass", "success": "pass", "warn": "warn", "fail": "fail", "skipped": "skipped"}
_FAILURES: dict[str, Literal["fail", "warn", "error"]] = {"fail": "fail", "warn": "warn", "error": "error"}
#: Other commands also list tests, as a success, without having run them.
_TESTING_COMMANDS = ("test", "build", "retry")


def read_run_results(
    project: Project, path: Path, *, default_target: str | None = None
) -> list[DbtTestResult]:
    """The results of the project's data tests. Unit tests, and tests that are gone since, are left out.

    With the profile's `default_target`, the file counts only if dbt ran with the project's own target.
    """
    try:
        document = json.loads(path.read_bytes())
        metadata, arguments = document["metadata"], document.get("args") or {}
        if arguments.get("which", arguments.get("command", "test")) not in _TESTING_COMMANDS:
            return []
        # dbt Core leaves out a target that was not given, but always writes `defer`. Fusion writes neither.
        names_target = "target" in arguments or "defer" in arguments
        if (
            default_target
            and names_target
            and (arguments.get("target") or default_target) != project.environment
        ):
            return []
        # Python 3.10 reads neither the Z nor more than microseconds.
        run_at = parse_moment(metadata["generated_at"].removesuffix("Z")[:26], UTC, "generated_at")
        found = [
            result_of(project.manifest, entry, metadata["invocation_id"], run_at)
            for entry in document["results"]
        ]
    except OSError as error:
        raise ProjectError(f"Could not read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ProjectError(f"{path} is not the run_results.json that dbt test or dbt build writes.") from None
    results = [result for result in found if result]
    if _tested_other_tables(project.manifest, results):
        raise ProjectError(
            f"{path} tested other tables than those of the target '{project.environment}'. "
            "Name the target that dbt ran with in --target."
        )
    return results


def result_of(
    manifest: Manifest, entry: Mapping[str, Any], invocation_id: str, run_at: datetime
) -> DbtTestResult | None:
    """`entry` has the keys of run_results.json. None unless it is a data test of this project."""
    test = manifest.raw["nodes"].get(entry["unique_id"])
    if test is None or test["resource_type"] != "test":
        return None
    table = table_under_test(manifest, test)
    message, sql = entry.get("message"), entry.get("compiled_code")
    status = _STATUSES.get(entry["status"], "error")
    return DbtTestResult(
        test_id=test["unique_id"],
        test_name=test["name"],
        table_id=table["unique_id"],
        table_name=display_name(table),
        column_name=test.get("column_name"),
        invocation_id=invocation_id,
        run_at=run_at,
        status=status,
        severity=str(test.get("config", {}).get("severity", "error")).lower(),
        execution_time=entry.get("execution_time"),
        # A database's error may quote a row. dbt's other messages only count the failures.
        message=describe_error(message, sql or "") if message and status == "error" else message,
        failures_count=entry.get("failures"),
        failures_table=entry.get("relation_name", test.get("relation_name")),
        compiled_sql=sql,
    )


def table_under_test(manifest: Manifest, test: Node) -> Node:
    """Of the tables that a singular test reads, the one named for Dagster, or else the furthest downstream."""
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


def finding_of(result: DbtTestResult) -> Finding | None:
    """dbt's own message is not used: it may quote a row."""
    if result.status in ("pass", "skipped"):
        return None
    count = result.failures_count if result.has_failing_rows else None
    return Finding(
        table=result.table_name,
        table_id=result.table_id,
        kind="test",
        severity="warn" if result.status == "warn" else "error",
        column=result.column_name,
        metric=result.test_name,
        value=count,
        detail=DbtTestFailed(status=_FAILURES[result.status]),
    )


def with_test_findings(result: MonitorResult, tests: Sequence[DbtTestResult]) -> MonitorResult:
    """A table that is not monitored joins the result if a test of it failed."""
    tables = {table.id: table for table in result.tables}
    for finding in filter(None, map(finding_of, tests)):
        table = tables.get(finding.table_id) or TableResult(finding.table_id, finding.table)
        tables[table.id] = replace(table, table_findings=(*table.table_findings, finding))
    return MonitorResult(tuple(tables.values()))


def _tested_other_tables(manifest: Manifest, results: list[DbtTestResult]) -> bool:
    """The file need not name its target, but the tests' SQL names their tables."""
    matches: dict[str, list[bool]] = {}
    for result in results:
        table = manifest.tables.get(result.table_id, {})
        if table.get("relation_name") and result.compiled_sql:
            # Targets often share their sources, so those decide only where nothing else was tested.
            kind = "source" if table["resource_type"] == "source" else "built"
            matches.setdefault(kind, []).append(table["relation_name"] in result.compiled_sql)
    return not any(matches.get("built") or matches.get("source") or [True])
