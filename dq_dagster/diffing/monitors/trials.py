"""Setting up a trial of a model's table on the branch, by production's settings and baselines."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING

from dq_dagster.diffing.compare.table_pair import TablePair
from dq_dagster.diffing.measures import Both
from dq_dagster.diffing.newer_rows import span_of_rows
from dq_dagster.diffing.predecessors import id_in_base
from dq_dagster.diffing.results import MonitorCheck, NotCompared
from dq_dagster.errors import SettingsError, StoreError
from dq_dagster.history import History
from dq_dagster.history.excerpts import Excerpt
from dq_dagster.model.column import StoredColumn
from dq_dagster.model.finding import Finding
from dq_dagster.model.window import Baseline
from dq_dagster.monitoring.checks.schema_changes import changes_between, report_change
from dq_dagster.monitoring.metrics.plan import definition_of
from dq_dagster.monitoring.stages.values import Run
from dq_dagster.monitoring.trial import Entrant, TrialFailed, WindowTrial, run_trial
from dq_dagster.monitoring.windows.schedule import WindowRequest, calendar_of
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import Table
from dq_dagster.project.jinja.macros import Macros
from dq_dagster.project.project import Project

if TYPE_CHECKING:
    from dq_dagster.diffing.comparison import Comparison

logger = logging.getLogger(__name__)

_JUDGED = ("pass", "warn", "fail")


class BranchTrials:
    """Holds the branch's tables to the settings in the base's manifest. Threads may share it."""

    def __init__(self, comparison: "Comparison", production: Project) -> None:
        self._comparison, self._context, self._production = comparison, comparison.context, production
        self._manifests = comparison.lineage.manifests

    def run(
        self, key: str, pair: TablePair, settings: TableSettings
    ) -> tuple[tuple[Finding, ...], MonitorCheck]:
        """The findings that the branch's table raises and the base's does not, and what they rest on.

        Of a series that is wrong in several windows, only the newest finding is kept. `settings` are the base's.
        """
        name = self._comparison.lineage.nodes[key].name
        tables = self._manifests.map(
            lambda side: Table(key, name, side.tables[key]["relation_name"], settings)
        )
        excerpt = self._read_history(tables)
        clock = self._context.clock
        if settings.whole_table and excerpt.end:
            # The table has no past of its own, so it is judged where its history ends, however long ago that is.
            clock = min(clock, excerpt.end)
        try:
            with excerpt.open(key) as history:
                trials = run_trial(*self._entrants(tables, pair, history, clock))
            reason = _why_unjudged(trials)
        except (TrialFailed, NotCompared) as failure:
            trials, reason = [], str(failure)
        findings = [*self._find_lost_columns(tables.current, pair), *_newest_of_each_series(trials)]
        check = MonitorCheck(
            "tripped" if findings else "not_checked" if reason else "passed",
            reason,
            grain=None if settings.whole_table else settings.time_gradient,
            windows=sum(trial.verdict.status in _JUDGED or bool(trial.new_findings) for trial in trials),
            tripped_windows=sum(bool(trial.new_findings) for trial in trials),
            known_findings=sum(len(trial.verdict.findings) - len(trial.new_findings) for trial in trials),
            has_history=excerpt.rows is not None,
        )
        return self._comparison.privacy.screen(tuple(findings)), check

    def _read_history(self, tables: Both[Table]) -> Excerpt:
        base = tables.base
        baseline = Baseline(
            id_in_base(self._manifests.base.tables[base.id]), base.settings.time_gradient, definition_of(base)
        )
        # Where both builds give the table one name, only the warehouse tells their histories apart.
        is_ambiguous = base.relation == tables.current.relation
        location = self._comparison.connections.base.location if is_ambiguous else None
        # CI has no store unless it is given one.
        with suppress(SettingsError):
            try:
                return Excerpt.read(
                    self._context.store_url, self._manifests.base.project_name, baseline, location
                )
            except StoreError as error:
                logger.warning("%s is judged by its past in the base's table alone. %s", base.name, error)
        return Excerpt()

    def _entrants(
        self, tables: Both[Table], pair: TablePair, history: History, clock: datetime
    ) -> Iterator[Entrant]:
        connections, privacy = self._comparison.connections, self._comparison.privacy
        request = self._choose_windows(tables.base, pair, clock)
        warehouses = (connections.base, connections.current)
        for table, project, warehouse in zip(tables, self._projects, warehouses, strict=True):
            macros = Macros(project, warehouse, partial(privacy.query_public, warehouse))
            context = replace(self._context, project=project.as_of(clock))
            yield Entrant(Run(context, request, history, warehouse, macros, privacy), table, pair.cut_off_at)

    @cached_property
    def _projects(self) -> Both[Project]:
        """Production's project, and the same with the branch's tables in it, for rules that read another table."""
        comparison, (base, current) = self._comparison, self._manifests
        keys = base.tables.keys() & current.tables.keys()
        if comparison.connections.base is comparison.connections.current:
            # A table that the branch cannot have changed may have been deferred.
            keys &= comparison.lineage.affected
        moved = {
            key: {**base.tables[key], "relation_name": current.tables[key].get("relation_name")}
            for key in keys
        }
        return Both(self._production, self._production.seen_through(base.with_nodes(moved)))

    def _choose_windows(self, table: Table, pair: TablePair, clock: datetime) -> WindowRequest:
        """The newest windows in which the base has rows that are compared, wherever its data ends."""
        if table.settings.whole_table:
            return WindowRequest(partitions=[clock])
        calendar = calendar_of(table.settings)
        span = span_of_rows(pair.sides.base, table.settings, calendar.shift(clock, 1))
        if span is None:
            raise NotCompared("no row of the base has a time up to now")
        oldest, newest = span
        periods = self._comparison.settings(table.id).diff_monitor_periods
        start = max(calendar.shift(newest, 1 - periods), calendar.floor(oldest))
        return WindowRequest(start=start, end=calendar.shift(newest, 1))

    def _find_lost_columns(self, table: Table, pair: TablePair) -> Iterator[Finding]:
        """A new column harms no reader, and two engines never agree on the names of types."""
        wanted = ("removed", "retyped") if self._comparison.connections.share_an_engine else ("removed",)
        before, after = (
            [StoredColumn(column.name, column.type, True, None) for column in side.columns.all]
            for side in pair.sides
        )
        for change in changes_between(before, after):
            if change.change in wanted:
                yield report_change(table.id, table.name, change)


def _newest_of_each_series(trials: Sequence[WindowTrial]) -> list[Finding]:
    newest: dict[str, Finding] = {}
    for finding in (finding for trial in trials for finding in trial.new_findings):
        newest.setdefault(replace(finding, window_start=None, window_end=None).id, finding)
    return list(newest.values())


def _why_unjudged(trials: Sequence[WindowTrial]) -> str | None:
    """Why the rules and the detectors have not both judged the newest window that has ended, or None if they have."""
    verdicts = [trial.verdict for trial in trials]
    if not verdicts:
        return "no window could be measured on both sides"
    newest = next((each for each in verdicts if each.record and each.record.complete), verdicts[0])
    if newest.anomalies.status == "learning" and newest.rules.status in _JUDGED:
        return "production has too short a past to tell what is unusual, so only its rules were applied"
    unjudged = (each for each in (newest.rules, newest.anomalies) if each.status not in _JUDGED)
    return next((each.reason for each in unjudged), None)
