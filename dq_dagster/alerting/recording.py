"""A run's side of alerting: its findings become incidents and notices, in the transaction that stores them."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from uuid import uuid4

from sqlalchemy import Connection

from dq_dagster.alerting.incidents import incidents_concerning, write_incident, write_notice
from dq_dagster.alerting.tracking import Tracker
from dq_dagster.errors import SettingsError, StoreError
from dq_dagster.history.asset_owners import write_asset_owners
from dq_dagster.history.columns import read_columns
from dq_dagster.history.store import Store
from dq_dagster.model.incident import DagsterCheck, Incident, IncidentTable, Notice, now
from dq_dagster.model.results import Finding, TableResult
from dq_dagster.model.window import Baseline, RequiredHistory
from dq_dagster.privacy.literals import without_literals
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.config.owners import Owners, written_setting
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.validation import validate
from dq_dagster.project.lineage.reach import exposures_by_table, upstream_of
from dq_dagster.project.project import Project

logger = logging.getLogger(__name__)


class Recorder(ExitStack):
    """Notices with the same `run_id` go out in one message, and none before the recorder is closed.

    Closing it also prunes the history, as every door that adds to the history has a recorder.
    """

    def __init__(
        self,
        project: Project,
        *,
        run_id: str | None = None,
        asset_owners: Mapping[str, Sequence[str]] | None = None,
        locate: Callable[[Finding], DagsterCheck | None] = lambda finding: None,
    ) -> None:
        super().__init__()
        self.project, self._asset_owners = project, asset_owners
        self._run_id, self._locate = run_id or uuid4().hex, locate
        self._needs: dict[Baseline, RequiredHistory] = {}
        self._has_tests = False
        self.push(self._prune)

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.project, self._asset_owners)

    def record_measurement(self, connection: Connection, result: TableResult) -> None:
        if result.baseline and result.need:
            self._needs[result.baseline] = result.need
        self._keep_owners(connection, result.id)
        edges = [edge.timestamp() for window in result.windows for edge in (window.start, window.end)] or [0]
        known = incidents_concerning(connection, self.project.environment, result.id, min(edges), max(edges))
        if known or result.findings:
            tracker = self._tracker(result.id, result.name, known)
            tracker.follow_measurement(self._without_values(connection, result), self.project.clock)
            self._write(connection, tracker)

    def record_tests(
        self, connection: Connection, table_id: str, name: str, outcomes: Mapping[str, Finding | None]
    ) -> None:
        """`outcomes` has one table's tests that ran, by id, with None for a pass."""
        self._has_tests = True
        self._keep_owners(connection, table_id)
        known = incidents_concerning(connection, self.project.environment, table_id)
        if known or any(outcomes.values()):
            tracker = self._tracker(table_id, name, known)
            tracker.follow_tests(outcomes, self.project.manifest.raw["nodes"])
            self._write(connection, tracker)

    def _keep_owners(self, connection: Connection, table_id: str) -> None:
        if self._asset_owners is not None:
            owners = self._asset_owners.get(table_id, ())
            write_asset_owners(connection, self.project.environment, table_id, owners)

    def _prune(self, failure: object, *_: object) -> None:
        if failure or not (self._needs or self._has_tests):
            return
        if days := self.project.settings.history_retention_days:
            from dq_dagster.history.retention import prune

            try:
                with Store(self.project.store_url) as store, store.writing() as connection:
                    prune(connection, self.project, days, self._needs)
            except StoreError as error:
                logger.warning("Nothing was pruned, and the next run will try again. %s", error)

    def _without_values(self, connection: Connection, result: TableResult) -> TableResult:
        # Without windows, it failed before any row was read.
        if result.status != "error" or not result.windows:
            return result
        columns = [
            column.name for column in read_columns(connection, self.project.environment, result.id) or ()
        ]
        findings = [
            replace(finding, message=without_literals(finding.message, self._node(result.id), columns))
            if finding.kind == "error"
            else finding
            for finding in result.table_findings
        ]
        return replace(result, table_findings=tuple(findings))

    def _tracker(self, table_id: str, name: str, known: Sequence[Incident]) -> Tracker:
        node = self._node(table_id)
        subject = IncidentTable(
            table_id,
            name,
            upstream=tuple(sorted(upstream_of(self.project.manifest, node))),
            exposures=tuple(self._exposures.get(table_id, ())),
            time_zone=self._setting(node, "time_zone").time_zone,
            muted=self._setting(node, "muted").muted,
        )
        # Where it is the vars that are wrong, the owners are unknown, but the default channel can still be told.
        with suppress(SettingsError):
            subject = subject._replace(owners=self.owners.of(node), default_owners=self.owners.default)
        return Tracker(subject, known, self._locate)

    def _setting(self, node: Node, key: str) -> TableSettings:
        """One key alone, so that a muted table stays muted when another of its settings is wrong."""
        try:
            return validate(TableSettings, {key: written_setting(self.project, node, key)}, str)
        except SettingsError:
            return TableSettings()

    def _write(self, connection: Connection, tracker: Tracker) -> None:
        for change in tracker.changes:
            incident = change.incident
            write_incident(connection, self.project.environment, incident)
            for event, problems in change.events():
                notice = Notice(
                    incident.id, event, incident.subject, problems, now(), self._run_id, self._writer
                )
                notice.resolution, notice.settled = incident.resolution, change.settled
                write_notice(connection, self.project.environment, notice)

    def _node(self, unique_id: str) -> Node:
        manifest = self.project.manifest
        return manifest.tables.get(unique_id) or manifest.raw["nodes"][unique_id]

    @cached_property
    def _exposures(self) -> dict[str, list[str]]:
        return exposures_by_table(self.project.manifest)

    @cached_property
    def _writer(self) -> str:
        """A lock, taken with the first notice, by which a drain knows that more may follow."""
        name = f"run {uuid4().hex}"
        self.enter_context(self.enter_context(Store(self.project.store_url)).claiming(name, once=True))
        return name
