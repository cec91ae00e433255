"""Reading what dbt found in finished Dagster runs, each run once."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Final

import dagster as dg

from dq_dagster.alerting.dbt_tests import record_test_results
from dq_dagster.alerting.recording import Recorder
from dq_dagster.history import History
from dq_dagster.history.dbt_tests import DbtTestResult
from dq_dagster.integrations.dagster.dbt_outcomes import read_outcomes
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.integrations.dagster.owners import asset_owners
from dq_dagster.model.incident import DagsterCheck
from dq_dagster.model.serializing import from_json, to_json
from dq_dagster.monitoring.dbt_tests import result_of
from dq_dagster.monitoring.scan.failing_rows import wants_failing_rows
from dq_dagster.project.context import RunContext

_Type = dg.DagsterEventType
_ENDINGS: Final = (_Type.RUN_SUCCESS, _Type.RUN_FAILURE, _Type.RUN_CANCELED)
#: The first tick reads so many of the latest runs, to learn which tests are failing now.
_FIRST_RUNS = 20
_PAGE = 500
#: Runs end on different machines, whose clocks differ, so each tick looks back this far again.
_OVERLAP_SECONDS = 600


@dataclass
class _RunsRead:
    """Which runs have been read. It is kept in the history, since Dagster drops the cursor of a tick that fails."""

    since: float
    #: The runs since then that have been read, and when each ended.
    read: dict[str, float] = field(default_factory=dict)


class RunReader:
    def __init__(self, setup: Setup, context: RunContext, instance: dg.DagsterInstance) -> None:
        self._setup, self._context, self._instance = setup, context, instance
        self._project = context.project
        #: The runs that were read now, for the first time.
        self.finished: list[dg.DagsterRun] = []
        #: Finished runs that there was no time for.
        self.unread: set[str] = set()
        #: By run, the failures whose rows are to be fetched. A sensor must not query the warehouse.
        self.wanting_rows: dict[str, list[DbtTestResult]] = {}

    def read(self, seconds: float) -> None:
        deadline, project = time.monotonic() + seconds, self._project
        reader = f"dagster runs of {project.manifest.project_name}"
        with History.open(self._context) as history:
            with history.reading() as tx:
                stored = tx.positions.read(reader)
            position = from_json(_RunsRead, stored) if stored else _RunsRead(self._first_time())
            ended = sorted(run for run in self._ended_since(position.since) if run[1] not in position.read)
            for ended_at, run_id in ended:
                if time.monotonic() > deadline:
                    self.unread.add(run_id)
                else:
                    self._read_run(history, run_id)
                    position.read[run_id] = ended_at
            position.since = max(position.since, max(position.read.values(), default=0) - _OVERLAP_SECONDS)
            position.read = {run_id: at for run_id, at in position.read.items() if at >= position.since - 1}
            if (body := to_json(position)) != stored:
                with history.writing() as tx:
                    tx.positions.write(reader, body)

    def _first_time(self) -> float:
        pages = (self._instance.fetch_run_status_changes(ending, _FIRST_RUNS) for ending in _ENDINGS)
        latest = sorted(record.timestamp for page in pages for record in page.records)[-_FIRST_RUNS:]
        return min(latest, default=time.time()) - 0.001

    def _ended_since(self, since: float) -> Iterator[tuple[float, str]]:
        for ending in _ENDINGS:
            wanted, cursor = dg.RunStatusChangeRecordsFilter(ending, after_timestamp=since), None
            while True:
                page = self._instance.fetch_run_status_changes(wanted, _PAGE, cursor, ascending=True)
                yield from ((record.timestamp, record.run_id) for record in page.records)
                if not page.has_more:
                    break
                cursor = page.cursor

    def _read_run(self, history: History, run_id: str) -> None:
        run = self._instance.get_run_by_id(run_id)
        self.finished += filter(None, [run])
        # A backfill of ours has thousands of checks, and no dbt test among them.
        if (
            run
            and run.asset_selection
            and run.asset_selection <= {item.dq_key for item in self._setup.monitored}
        ):
            return
        tests: dict[tuple[str, str], DbtTestResult] = {}
        checks: dict[tuple[str, str | None], DagsterCheck] = {}
        for result, check in self._results_of(run_id):
            # A test without a check of its own is an observation on each table that it reads.
            tests[result.invocation_id, result.test_id] = result
            checks[result.table_id, result.test_name] = check
        outcomes = read_outcomes(self._setup, self._project, self._instance, run_id)
        if not (tests or outcomes):
            return
        with Recorder(
            self._context,
            history,
            run_id=run_id,
            asset_owners=asset_owners(self._setup),
            locate=lambda finding: checks.get((finding.table_id, finding.metric)),
        ) as recorder:
            record_test_results(recorder, outcomes, fetch_rows=False)
            new = record_test_results(recorder, list(tests.values()), fetch_rows=False)
        if wanting := [result for result in new if wants_failing_rows(self._project, result)]:
            self.wanting_rows[run_id] = wanting

    def _results_of(self, run_id: str) -> Iterator[tuple[DbtTestResult, DagsterCheck]]:
        manifest, kinds = self._project.manifest, {_Type.ASSET_CHECK_EVALUATION, _Type.ASSET_OBSERVATION}
        for record in self._instance.get_records_for_run(run_id, of_type=kinds).records:
            entry = record.event_log_entry
            event = entry.asset_observation or entry.asset_check_evaluation
            values = {name: value.value for name, value in event.metadata.items()} if event else {}
            if not (event and {"unique_id", "invocation_id", "status"} <= values.keys()):
                continue
            fields = {
                "unique_id": str(values["unique_id"]),
                "status": values["status"],
                "failures": values.get("dagster_dbt/failed_row_count"),
                "execution_time": values.get("Execution Duration"),
            }
            run_at = datetime.fromtimestamp(record.timestamp, timezone.utc)
            result = result_of(manifest, fields, str(values["invocation_id"]), run_at)
            if result is None:
                continue
            # Another code location may run the same project under other keys.
            tables = manifest.parents(manifest.raw["nodes"][result.test_id])
            if event.asset_key in {self._setup.spec_of(table["unique_id"]).key for table in tables}:
                yield result, DagsterCheck(tuple(event.asset_key.path), getattr(event, "check_name", None))
