"""What a monitored table has in the report beyond any other: its windows and its charts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from dq_dagster.history import Transaction
from dq_dagster.history.periods import Extent
from dq_dagster.model.incident import Incident
from dq_dagster.monitoring.state import due_window, present_extent, read_last_run
from dq_dagster.monitoring.windows.schedule import calendar_of
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.web.report import timeline
from dq_dagster.web.report.metrics import MetricCharts
from dq_dagster.web.report.packing import packed_json
from dq_dagster.wording import counted


class MonitoredTable:
    def __init__(
        self,
        tx: Transaction,
        table: Table | BrokenTable,
        shown: timeline.ReportRange,
        clock: datetime,
        extents: Sequence[Extent],
        incidents: Sequence[Incident],
    ) -> None:
        self._settings = settings = table.settings or TableSettings()
        self._extents, self._extent = extents, present_extent(table, extents)
        self._due = due_window(settings, clock)
        self._span = shown.for_windows(calendar_of(settings))
        self._columns = tx.columns.read(table.id) or []
        records = tx.periods.read(table.id, self._extent, *self._span) if self._extent else []
        self._records = {record.window: record for record in records}
        self._unmeasured = set(read_last_run(tx, table).unmeasured)
        # A history of format 0003 knows of failures only through its incidents.
        problems = (problem for incident in incidents for problem in (*incident.problems, *incident.ended))
        self._failed = [stretch for p in problems if p.finding.kind == "error" for stretch in p.wrong]
        tried = [*self._failed, *self._unmeasured, *self._records]
        self.timeline = timeline.timeline_of(settings, self._extent, self._span, self._due, tried, records)

    def page_data(self, policy: TablePolicy, most_segments: int) -> dict[str, Any]:
        statuses, records = self._statuses(), list(map(self._records.get, self.timeline.windows))
        charts = MetricCharts(records, min(self._settings.max_dimension_values, most_segments))
        details = {
            **charts.page_data(),
            "notes": [*self._notes(policy), *charts.notes()],
            "columns": [[column.name, column.type, policy.hides(column.name)] for column in self._columns],
            "reasons": {
                at: record.reason
                for at, record in enumerate(records)
                if record and record.reason and record.status == statuses[at]
            },
        }
        return {
            "windows": statuses,
            "counts": Counter(s for s in statuses if s not in (timeline.LOOK_BACK, timeline.NOT_DUE)),
            "muted": self._settings.muted,
            "details": packed_json(details),
            "numbers": charts.blocks(),
        }

    def _statuses(self) -> list[str]:
        first_judged = self._extent.first_judged if self._extent else self._due.start
        began = min([first_judged, *(window.start for window in (*self._failed, *self._unmeasured))])
        statuses = []
        for window in self.timeline.windows:
            record = self._records.get(window)
            if window in self._unmeasured:
                statuses.append("error")
            elif record and record.status:
                statuses.append(record.status)
            elif any(start <= window.start and window.end <= end for start, end in self._failed):
                statuses.append("error")
            elif began <= window.start <= self._due.start:
                statuses.append(timeline.UNCHECKED)
            else:
                statuses.append(timeline.LOOK_BACK if record else timeline.NOT_DUE)
        return statuses

    def _notes(self, policy: TablePolicy) -> Iterator[str]:
        counts = (record.undated_rows for record in reversed(self._records.values()))
        if undated := next((count for count in counts if count is not None), 0):
            yield f"No window holds the {counted(undated, 'row')} without a time."
        if policy.has_private:
            yield "The table has private columns. Metrics and dimension values that could reveal them are left out."
        others = [e for e in self._extents if e is not self._extent and e.end_judged > self._span.start]
        for grain, zone in dict.fromkeys((other.grain, other.time_zone) for other in others):
            yield f"Windows that were cut by {grain} in {zone} under other settings are stored too, and not shown."
