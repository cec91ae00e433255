"""Everything that the page shows, read table by table from the history and the project."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from dq_dagster.errors import SettingsError
from dq_dagster.history import Transaction
from dq_dagster.model.incident import Incident
from dq_dagster.model.moments import Moment
from dq_dagster.model.sentences.findings import word_column_change
from dq_dagster.model.state import WORST_FIRST, TableState
from dq_dagster.monitoring.state import stored_states
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.artifacts.manifest import display_name
from dq_dagster.project.config.owners import Owners
from dq_dagster.project.context import RunContext
from dq_dagster.rendering.states import word_state
from dq_dagster.web.report.dbt_tests import DbtTestHistory, as_grid
from dq_dagster.web.report.incidents import incidents_shown
from dq_dagster.web.report.monitored import MonitoredTable
from dq_dagster.web.report.timeline import DEFAULT_DAYS, ReportRange, WindowAxis

#: A dimension value takes as much room as a table, so the tables share this many that have no finding.
_SEGMENTS_CHARTED = 500


class ReportContent:
    """The report's data for each table that is monitored, or that has dbt test results or an open incident."""

    def __init__(
        self,
        context: RunContext,
        history: ScreenedHistory,
        start: Moment | None,
        end: Moment | None,
        *,
        with_rows: bool,
    ) -> None:
        self._context, self._history, self._with_rows = context, history, with_rows
        self._manifest = context.project.manifest
        self._monitored = {table.id: table for table in context.project.tables}
        self._timelines: dict[WindowAxis, int] = {}
        self._incidents: dict[str, list[Incident]] = {}
        # The end is exclusive, and what happened in this very second belongs in the report.
        now = context.clock + timedelta(seconds=1)
        with history.reading() as tx:
            self._owners = Owners(context.project, tx.asset_owners.read())
            self._extents = tx.periods.extents(context.clock)
            self._range = ReportRange(start, end or (now if start else self._default_end(now)), now)
            self._span = self._range.in_zone()
            if self._span.start >= self._span.end:
                raise SettingsError(
                    "The range lies in the future, so there is nothing to report. Check --start and --end."
                )
            self._changes = tx.columns.changes(*self._span)
            self._runs = tx.tests.runs_since(self._span.start)
            self._samples = {sample.table_id: sample for sample in (tx.samples.read() if with_rows else ())}
            for incident in tx.incidents.read():
                self._incidents.setdefault(incident.table_id, []).append(incident)
        self._tests = DbtTestHistory(context, self._span, with_rows=with_rows)

    @property
    def is_empty(self) -> bool:
        return not (self._extents or self._runs or self._incidents)

    def table_ids(self) -> set[str]:
        manifest = self._manifest
        tested = (key for key in self._runs if key in manifest.tables or key in manifest.raw["nodes"])
        troubled = (key for key, own in self._incidents.items() if not all(i.resolved_at for i in own))
        return {*self._monitored, *tested, *troubled}

    def page_data(self, table_ids: Collection[str]) -> dict[str, Any]:
        """What the page's script reads as `report`."""
        monitored = (self._monitored[key].settings for key in table_ids if key in self._monitored)
        segmented = sum(bool(settings and settings.dimensions) for settings in monitored)
        most_segments = _SEGMENTS_CHARTED // max(segmented, 1)
        with self._history.reading() as tx:
            states = stored_states(tx, self._context, table_ids)
        tables = []
        for table_id in sorted(table_ids):
            # One table at a time, so that a run is never kept waiting for long.
            with self._history.reading() as tx:
                tables.append(self._table_data(tx, table_id, states[table_id], most_segments))
        return {
            "project": self._manifest.project_name,
            "target": self._context.environment,
            "writtenAt": int(self._context.clock.timestamp()),
            "span": [int(edge.timestamp()) for edge in self._span],
            "withRows": self._with_rows,
            "timelines": [timeline.page_data() for timeline in self._timelines],
            "tables": sorted(tables, key=lambda table: (WORST_FIRST.index(table["status"]), table["name"])),
        }

    def _default_end(self, now: datetime) -> datetime:
        """Where the report ends by default: now, unless that would show nothing of a history that ended long ago."""
        newest = max((extent.end_judged for own in self._extents.values() for extent in own), default=now)
        return newest if now - newest >= timedelta(days=DEFAULT_DAYS) else now

    def _table_data(
        self, tx: Transaction, table_id: str, state: TableState, most_segments: int
    ) -> dict[str, Any]:
        table, windows = self._monitored.get(table_id), {}
        node = self._manifest.tables.get(table_id) or self._manifest.raw["nodes"].get(table_id)
        incidents, sample = self._incidents.get(table_id, []), self._samples.get(table_id)
        if table:
            extents, policy = self._extents.get(table_id, ()), self._history.privacy.of(table_id)
            monitored = MonitoredTable(tx, table, self._range, self._context.clock, extents, incidents)
            place = self._timelines.setdefault(monitored.timeline, len(self._timelines))
            windows = {"timeline": place, **monitored.page_data(policy, most_segments)}
        owners = self._owners.of(node) if node else incidents[-1].subject.owners
        return {
            "id": table_id,
            "name": table.name if table else display_name(node) if node else incidents[-1].subject.name,
            "description": (node or {}).get("description"),
            "owners": list(dict.fromkeys(member.label for member in owners)),
            "status": state.status,
            "reasons": word_state(state),
            "incidents": incidents_shown(incidents, self._span, self._context.environment),
            "changes": [
                {
                    "at": int(at.timestamp()),
                    "kind": change.change,
                    "text": word_column_change(change.column, change),
                }
                for at, change in self._changes.get(table_id, ())
            ],
            "tests": self._tests.of_table(tx, self._runs.get(table_id, ())),
            "sample": sample and {"at": int(sample.sampled_at.timestamp()), "rows": as_grid(sample.rows)},
            **windows,
        }
