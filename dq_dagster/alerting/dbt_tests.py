"""dbt's results take the same road as findings: into the history, and into incidents."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar, cast

from dq_dagster.alerting.recording import Recorder
from dq_dagster.history import Transaction
from dq_dagster.history.dbt_tests import NOT_HISTORY, DbtTestResult
from dq_dagster.model.dbt_outcome import DBT_OUTCOMES, DbtOutcome
from dq_dagster.model.finding import Finding
from dq_dagster.monitoring.dbt_tests import DbtResult, finding_of
from dq_dagster.monitoring.scan.failing_rows import with_failing_rows
from dq_dagster.privacy.policies import Privacy

Result = TypeVar("Result", bound=DbtResult)


def record_test_results(recorder: Recorder, results: Sequence[Result], *, fetch_rows: bool) -> list[Result]:
    """Store the results of dbt's invocations, oldest first. Returns those that were not known yet."""
    invocations: dict[str, list[DbtResult]] = {}
    for result in sorted(results, key=lambda result: result.run_at):
        invocations.setdefault(result.invocation_id, []).append(result)
    new: list[DbtResult] = []
    for invocation in invocations.values():
        new += _record_outcomes(recorder, [result for result in invocation if isinstance(result, DbtOutcome)])
        if tests := [result for result in invocation if isinstance(result, DbtTestResult)]:
            new += _record_tests(recorder, tests, fetch_rows)
    return cast(list[Result], new)


def _record_outcomes(recorder: Recorder, outcomes: Sequence[DbtOutcome]) -> list[DbtOutcome]:
    """Store the outcomes that are newer than the stored ones, and return them.

    An older one never undoes a newer.
    """
    if not outcomes:
        return []
    new = []
    with recorder.history.writing() as tx:
        stored = tx.table_values(DBT_OUTCOMES, DbtOutcome)
        for outcome in outcomes:
            last = stored.read(outcome.table_id, outcome.kind)
            if last is None or (
                last.invocation_id != outcome.invocation_id and last.run_at <= outcome.run_at
            ):
                stored.write(outcome.table_id, outcome, outcome.kind)
                recorder.record_dbt(
                    tx, outcome.table_id, outcome.table_name, {outcome.kind: finding_of(outcome)}
                )
                new.append(outcome)
    return new


def _record_tests(recorder: Recorder, results: list[DbtTestResult], fetch_rows: bool) -> list[DbtTestResult]:
    project, history = recorder.context.project, recorder.history
    results = Privacy.in_history(project, history).screen(results)
    if fetch_rows:
        with history.reading() as tx:
            results = _unknown(tx, results)
        results = with_failing_rows(recorder.context, history, results)
    with history.writing() as tx:
        results = _unknown(tx, results)
        latest = tx.tests.last_run_times() if results else {}
        # A result that arrives after a later one is history, but not the state of its test.
        current = [
            result
            for result in results
            if result.status != "skipped" and result.run_at >= latest.get(result.test_id, result.run_at)
        ]
        if not project.settings.save_test_history:
            results = [
                replace(result, message=None, compiled_sql=None, note=NOT_HISTORY) for result in current
            ]
        tx.tests.write(results)
        tables: dict[tuple[str, str], dict[str, Finding | None]] = {}
        for result in current:
            tables.setdefault((result.table_id, result.table_name), {})[result.test_id] = finding_of(result)
        for (table_id, name), outcomes in tables.items():
            recorder.record_dbt(tx, table_id, name, outcomes)
    return results


def _unknown(tx: Transaction, results: Sequence[DbtTestResult]) -> list[DbtTestResult]:
    if not results:
        return []
    stored = tx.tests.read(invocation_id=results[0].invocation_id)
    known = {result.test_id for result in stored}
    return [result for result in results if result.test_id not in known]
