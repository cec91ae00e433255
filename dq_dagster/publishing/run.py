"""Publishing: the whole history is read, and then replaces the rows of re_data's tables."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta, timezone
from itertools import chain
from typing import Any

from dq_dagster.history import Transaction
from dq_dagster.history.dbt_tests import NOT_HISTORY
from dq_dagster.history.ownership import HistoryIdentity
from dq_dagster.monitoring.detectors.tuning import CLASSIC_LOOK_BACK
from dq_dagster.monitoring.readings import present_definitions
from dq_dagster.monitoring.state import stored_states
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.config.owners import Owners
from dq_dagster.project.context import RunContext
from dq_dagster.publishing import layouts
from dq_dagster.publishing.alerts import alert_rows
from dq_dagster.publishing.configured import settings_row
from dq_dagster.publishing.events import DbtTestRows, SchemaChangeRows
from dq_dagster.publishing.losses import LossGuard
from dq_dagster.publishing.measured import MetricRows
from dq_dagster.publishing.places import published_schema
from dq_dagster.publishing.subjects import PublishedTables, in_utc
from dq_dagster.rendering.states import word_state
from dq_dagster.warehouse.connection import Row
from dq_dagster.warehouse.engines import open_writer
from dq_dagster.warehouse.writer import Contents

_ALL_TIME = (datetime(1900, 1, 1, tzinfo=timezone.utc), datetime(3000, 1, 1, tzinfo=timezone.utc))


@dataclass(frozen=True)
class PublishResult:
    """What `publish` wrote.

    Attributes:
        schema: The schema that holds the tables.
        rows: How many rows each table now has.
        kept: The copies of the tables that were taken over.
    """

    schema: str
    rows: Mapping[str, int] = field(hash=False)
    kept: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "kept": list(self.kept)}


def run_publishing(context: RunContext, schema: str | None, *, take_over: bool) -> PublishResult:
    place = published_schema(context.project, schema)
    with ScreenedHistory.open(context) as history:
        identity = history.identify()
        with history.reading() as tx:
            publication = _Publication(context, tx, identity)
        with closing(open_writer(context.credentials)) as writer:
            history.require_warehouse(writer.warehouse.location, remember=False)
            guard = publication.guard(take_over=take_over)
            written = writer.replace(
                place, publication.tables(), context.environment, take_over=take_over, check=guard
            )
    return PublishResult(place.name, written.rows, written.kept)


class _Publication:
    """All that is to be published.

    The history is read at once. The rows, which take far more room, are made as they are written.
    """

    def __init__(self, context: RunContext, tx: Transaction, identity: HistoryIdentity) -> None:
        project = self._project = context.project
        subjects = self._subjects = PublishedTables(project)
        days = project.settings.anomaly_detection_look_back_days
        self._identity = identity
        self._measured = [
            MetricRows(
                subjects[present.table.id],
                present,
                tx.periods.read_every_grain(present.table.id, present.definition),
                timedelta(days=days) if days else CLASSIC_LOOK_BACK,
            )
            for present in present_definitions(tx, project)
        ]
        # Read after the windows, so that it covers those of a run that is going on.
        self._measured_at = {key: found[0].measured_at for key, found in tx.periods.definitions().items()}
        self._columns, self._samples = tx.columns.read_all(), tx.samples.read()
        self._changes = SchemaChangeRows(subjects, tx.columns.changes(*_ALL_TIME), self._columns)
        results = [result for result in tx.tests.read() if result.note != NOT_HISTORY]
        self._tests = DbtTestRows(subjects, results)
        self._table_ids = {*self._measured_at, *(result.table_id for result in results)}
        self._incidents = tx.incidents.read()
        self._states = stored_states(tx, context, [subject.id for subject in subjects.monitored])

    def guard(self, *, take_over: bool) -> LossGuard:
        known = [self._subjects[table_id] for table_id in self._table_ids]
        names = {name for subject in known for name in (subject.quoted, subject.plain.lower())}
        measured_until = max((time.timestamp() for time in self._measured_at.values()), default=0)
        return LossGuard(self._identity, names, measured_until, take_over)

    def tables(self) -> list[Contents]:
        measured, project, owners = self._measured, self._project, Owners(self._project)
        selected = {table.id for table in project.tables}
        settings = {
            subject.id: settings_row(project, owners, subject) for subject in self._subjects.monitored
        }
        monitored = [
            (*row, key in selected, state.status, " ".join(word_state(state)), self._identity.key)
            for key, row in settings.items()
            for state in [self._states[key]]
        ]
        with_warnings = project.variables.var("re_data:show_warns_as_alerts", False)
        alerts = chain(
            *(table.alerts() for table in measured),
            self._changes.alerts(),
            self._tests.alerts(with_warnings=with_warnings),
        )
        metrics = [batch for table in measured for batch in table.metrics()]
        scores = [batch for table in measured for batch in table.scores()]
        return [
            Contents("re_data_base_metrics", layouts.METRICS, batches=metrics),
            Contents("re_data_metrics", layouts.METRICS, "re_data_base_metrics", metrics),
            Contents("re_data_z_score", layouts.SCORES, batches=scores),
            Contents(
                "re_data_anomalies", layouts.ANOMALIES, chain(*(table.anomalies() for table in measured))
            ),
            Contents("re_data_schema_changes", layouts.SCHEMA_CHANGES, self._changes.rows()),
            Contents("re_data_test_history", layouts.TEST_HISTORY, self._tests.history()),
            Contents("re_data_test_runs", layouts.TEST_RUNS, self._tests.runs()),
            Contents("re_data_alerts", layouts.ALERTS, alert_rows(alerts, self._incidents)),
            Contents("re_data_table_samples", layouts.SAMPLES, self._sample_rows()),
            Contents("re_data_columns", layouts.COLUMNS, self._column_rows()),
            Contents("re_data_monitored", layouts.MONITORED, monitored),
            Contents(
                "re_data_selected", layouts.SELECTED, [settings[key] for key in settings if key in selected]
            ),
        ]

    def _sample_rows(self) -> Iterator[Row]:
        for sample in self._samples:
            rows = json.dumps(sample.rows, ensure_ascii=False)
            yield self._subjects[sample.table_id].plain, rows, in_utc(sample.sampled_at)

    def _column_rows(self) -> Iterator[Row]:
        for subject in self._subjects.monitored:
            measured_at = self._measured_at.get(subject.id)
            for name, type_, nullable, _ in self._columns.get(subject.id, ()):
                yield (
                    *subject.name_schema_database,
                    name,
                    type_,
                    nullable,
                    measured_at and in_utc(measured_at),
                )
