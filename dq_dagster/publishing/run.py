"""Publishing: the whole history is read, and then replaces the rows of re_data's tables."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from typing import Any

from sqlalchemy import Connection

from dq_dagster.history.dbt_tests import NOT_HISTORY, read_test_results
from dq_dagster.history.periods import read_schema_changes, read_whole_history
from dq_dagster.history.samples import read_samples
from dq_dagster.history.store import Store
from dq_dagster.history.windows import stored_tables
from dq_dagster.monitoring.detectors.tuning import CLASSIC_LOOK_BACK
from dq_dagster.monitoring.windows.calendar import UTC
from dq_dagster.privacy.redaction import Redactor
from dq_dagster.project.config.owners import Owners
from dq_dagster.project.project import Project
from dq_dagster.publishing import layouts
from dq_dagster.publishing.configured import settings_row
from dq_dagster.publishing.events import DbtTestRows, SchemaChanges
from dq_dagster.publishing.losses import refuse_losses
from dq_dagster.publishing.measured import MetricRows
from dq_dagster.publishing.places import published_schema
from dq_dagster.publishing.subjects import PublishedTables, in_utc
from dq_dagster.warehouse.engines import open_writer
from dq_dagster.warehouse.writer import Contents

_ALL_TIME = (datetime(1900, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC))


@dataclass(frozen=True)
class PublishResult:
    schema: str
    #: How many each table now has.
    rows: Mapping[str, int] = field(hash=False)
    #: The copies of the tables that were taken over.
    kept: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": self.schema, "rows": dict(self.rows), "kept": list(self.kept)}


def run_publishing(project: Project, schema: str | None, *, take_over: bool) -> PublishResult:
    place = published_schema(project, schema)
    with Store(project.store_url) as store:
        store.prepare()
        with store.reading() as connection:
            subjects = PublishedTables(project, connection)
            measured = _measured(project, connection, subjects)
            tables = _contents(project, connection, subjects, measured)
    check = partial(refuse_losses, [table.reach() for table in measured.values()], take_over)
    with closing(open_writer(project.credentials)) as writer:
        written = writer.replace(
            place, tables, project.environment, take_over=take_over, checks={tables[0].name: check}
        )
    return PublishResult(place.name, written.rows, written.kept)


def _measured(project: Project, connection: Connection, subjects: PublishedTables) -> dict[str, MetricRows]:
    days = project.settings.anomaly_detection_look_back_days
    look_back = timedelta(days=days) if days else CLASSIC_LOOK_BACK
    return {
        table_id: MetricRows(subjects[table_id], records, look_back)
        for table_id in dict.fromkeys(table.id for table in stored_tables(connection, project.environment))
        if (records := read_whole_history(connection, project.environment, table_id))
    }


def _contents(
    project: Project, connection: Connection, subjects: PublishedTables, measured: Mapping[str, MetricRows]
) -> list[Contents]:
    """The store is read at once. The rows, which take far more room, are made as they are written."""
    environment, owners = project.environment, Owners(project)
    changes = SchemaChanges(
        [
            (subjects[table_id], *change)
            for table_id, found in read_schema_changes(connection, environment, *_ALL_TIME).items()
            for change in reversed(found)
        ]
    )
    results = [result for result in read_test_results(connection, environment) if result.note != NOT_HISTORY]
    tests = DbtTestRows(project, subjects, results)
    samples = [
        (
            subject.plain,
            json.dumps(Redactor(subject.private, None, (), ()).rows(sample.rows), ensure_ascii=False),
            in_utc(sample.sampled_at),
        )
        for sample in read_samples(connection, environment)
        for subject in [subjects[sample.table_id]]
    ]
    monitored, selected = subjects.monitored(), {table.id for table in project.tables}
    settings = {subject.id: settings_row(project, owners, subject) for subject in monitored}
    columns = [
        (*subject.name_schema_database, column.name, column.type, column.nullable, seen and seen.measured_at)
        for subject in monitored
        for seen in [measured.get(subject.id)]
        for column in subject.columns
    ]
    alerts = chain(*(table.alerts() for table in measured.values()), changes.alerts(), tests.alerts())
    return [
        Contents(
            "re_data_base_metrics", layouts.METRICS, chain(*(table.metrics() for table in measured.values()))
        ),
        Contents("re_data_metrics", layouts.METRICS, "re_data_base_metrics"),
        Contents("re_data_z_score", layouts.SCORES, chain(*(table.scores() for table in measured.values()))),
        Contents(
            "re_data_anomalies", layouts.ANOMALIES, chain(*(table.anomalies() for table in measured.values()))
        ),
        Contents("re_data_schema_changes", layouts.SCHEMA_CHANGES, changes.rows()),
        Contents("re_data_test_history", layouts.TEST_HISTORY, tests.history()),
        Contents("re_data_test_runs", layouts.TEST_RUNS, tests.runs()),
        Contents("re_data_alerts", layouts.ALERTS, alerts),
        Contents("re_data_table_samples", layouts.SAMPLES, samples),
        Contents("re_data_columns", layouts.COLUMNS, columns),
        Contents(
            "re_data_monitored", layouts.MONITORED, [(*row, key in selected) for key, row in settings.items()]
        ),
        Contents(
            "re_data_selected", layouts.SELECTED, [settings[key] for key in settings if key in selected]
        ),
    ]
