"""What a monitored table has in the report beyond any other: its windows and its charts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import Connection

from dq_dagster.history.periods import Extent, read_last_series, read_newest_verdicts, read_period
from dq_dagster.model.incident import Incident
from dq_dagster.model.window import StoredColumn
from dq_dagster.monitoring.windows.schedule import calendar_of
from dq_dagster.privacy.redaction import Redactor
from dq_dagster.privacy.vetting import LastRun, failures_in
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.project import Project
from dq_dagster.web.report import timeline
from dq_dagster.web.report.metrics import MetricCharts
from dq_dagster.web.report.packing import packed_json
from dq_dagster.web.report.standing import Standing, by_windows


@dataclass(frozen=True)
class Known:
    """What has been read of a table before its windows are."""

    extents: Sequence[Extent]
    incidents: Sequence[Incident]
    columns: Sequence[StoredColumn]
    private: set[str]


class Monitored:
    def __init__(
        self,
        connection: Connection,
        project: Project,
        table: Table | BrokenTable,
        period: timeline.Period,
        known: Known,
    ) -> None:
        self._project, self._table, self._known = project, table, known
        self._settings = settings = table.settings or TableSettings()
        self._extent = extent = timeline.chosen_extent(settings, known.extents)
        self._due = timeline.due_window(settings, project.clock)
        self._span = period.for_windows(calendar_of(settings))
        where = (connection, project.environment, table.id)
        self._records = read_period(*where, extent, *self._span) if extent else []
        self._newest = read_newest_verdicts(*where, extent) if extent else []
        self._last_series = read_last_series(*where) if known.private else ()
        failures = (problem for incident in known.incidents for problem in failures_in(incident))
        self._failed = [stretch for problem in failures for stretch in problem.unmeasured]

    @cached_property
    def timeline(self) -> timeline.WindowAxis:
        tried = [*self._failed, *(record.window for record in self._records)]
        return timeline.timeline_of(self._settings, self._extent, self._span, self._due, tried, self._records)

    @cached_property
    def redactor(self) -> Redactor:
        layouts = {id(record.layout): record.layout for record in (*self._records, *self._newest)}.values()
        stored = {series for layout in layouts for series in layout.series}
        known = self._known
        last = LastRun(
            self._last_series, self._extent and self._extent.measured_at, known.columns, known.incidents
        )
        vetted = last.vetted(known.private, self._settings, self._project.settings)
        return Redactor(known.private, self._settings.time_filter, vetted, stored)

    def standings(self) -> list[Standing]:
        table, found = (
            self._table,
            list(by_windows(self._newest, self._due, calendar_of(self._settings).zone)),
        )
        if isinstance(table, BrokenTable):
            return [
                *found,
                Standing("error", f"A setting is wrong: {table.reason.removeprefix(f'{table.name}: ')}"),
            ]
        return (
            found if table.relation else [Standing("skipped", "An ephemeral model has no table to measure.")]
        )

    def to_dict(self, most_segments: int) -> dict[str, Any]:
        known, records = self._known, {record.window: record for record in self._records}
        first_judged = self._extent.first_judged if self._extent else self._due.start
        began = min([first_judged, *(stretch.start for stretch in self._failed)])
        statuses = timeline.statuses_of(self.timeline, records, self._failed, began, self._due)
        in_order = list(map(records.get, self.timeline.windows))
        charts = MetricCharts(
            in_order, self.redactor, min(self._settings.max_dimension_values, most_segments)
        )
        details = charts.to_dict()
        details["notes"] += [
            f"Windows that were cut by {other.grain} in {other.time_zone} are stored too, and not shown."
            for other in known.extents
            if other is not self._extent and other.end_judged > self._span.start
        ]
        details["columns"] = [
            [name, type_, name.lower() in known.private] for name, type_, *_ in known.columns
        ]
        return {
            "windows": statuses,
            "counts": Counter(
                status for status in statuses if status not in (timeline.LOOK_BACK, timeline.NOT_DUE)
            ),
            "muted": self._settings.muted,
            "details": packed_json(details),
            "numbers": charts.blocks(),
        }
