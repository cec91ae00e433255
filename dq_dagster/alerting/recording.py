"""A run's side of alerting: its findings become incidents and notices, in the transaction that stores them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from uuid import uuid4

from dq_dagster.alerting.tracking import Locate, Tracker
from dq_dagster.errors import SettingsError
from dq_dagster.history import History, Transaction
from dq_dagster.model.ending import Ending
from dq_dagster.model.finding import DBT_KINDS, Finding
from dq_dagster.model.incident import DbtTestNote, Incident, IncidentTable, Problem
from dq_dagster.model.member import Member
from dq_dagster.model.notice import Notice
from dq_dagster.model.results import TableResult
from dq_dagster.model.window import Window
from dq_dagster.project.artifacts.manifest import Node, meta_of
from dq_dagster.project.config.owners import Owners, written_setting
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.validation import validate
from dq_dagster.project.context import RunContext
from dq_dagster.project.lineage.reach import exposures_by_table, upstream_of


class Recorder(ExitStack):
    """Turns one run's results into incidents and notices.

    Notices with the same `run_id` go out in one message, and none before the recorder is closed.
    """

    def __init__(
        self,
        context: RunContext,
        history: History,
        *,
        run_id: str | None = None,
        asset_owners: Mapping[str, Sequence[str]] | None = None,
        locate: Locate | None = None,
    ) -> None:
        super().__init__()
        self.context, self.history = context, history
        self._project, self._asset_owners = context.project, asset_owners
        self._run_id, self._locate = run_id or uuid4().hex, locate or (lambda finding: None)
        self._measured: set[str] = set()

    @cached_property
    def owners(self) -> Owners:
        return Owners(self._project, self._asset_owners)

    def record_measurement(self, tx: Transaction, result: TableResult) -> None:
        self._measured.add(result.id)
        self._keep_owners(tx, result.id)
        # A schema change may undo one of any earlier window.
        if any(finding.kind == "schema_change" for finding in result.table_findings):
            known = tx.incidents.read(table_id=result.id)
        else:
            windows = result.windows
            known = tx.incidents.concerning(
                result.id, Window(windows[0].start, windows[-1].end) if windows else None
            )
        if known or result.findings:
            tracker = self._tracker(result.id, result.name, known)
            tracker.follow_measurement(result, self.context.clock)
            self._write(tx, tracker)

    def record_dbt(
        self, tx: Transaction, table_id: str, name: str, outcomes: Mapping[str, Finding | None]
    ) -> None:
        """Update a table's incident with dbt's results. `outcomes` is as `Tracker.follow_dbt` takes it."""
        self._keep_owners(tx, table_id)
        known = tx.incidents.concerning(table_id)
        if known or any(outcomes.values()):
            tracker = self._tracker(table_id, name, known)
            tracker.follow_dbt(outcomes, self._note_on_test)
            tracker.close(self._why_test_is_unwatched)
            self._write(tx, tracker)

    def close_unwatched(self, tx: Transaction) -> None:
        """End the problems of tables that have left the project or are no longer monitored, and of removed tests."""
        for incident in tx.incidents.read(only_open=True):
            tracker = Tracker(incident.subject, [incident])
            problems = len(incident.problems)
            # While a setting is so wrong that the monitored tables are not known, they all stay open.
            with suppress(SettingsError):
                tracker.close(partial(self._why_unwatched, incident.table_id))
            if len(incident.problems) < problems:
                self._write(tx, tracker)

    def _why_unwatched(self, table_id: str, problem: Problem) -> Ending | None:
        if self._node(table_id) is None:
            return "left_project"
        if problem.finding.kind in DBT_KINDS:
            return self._why_test_is_unwatched(problem)
        return None if table_id in self._measured or table_id in self._monitored else "unmonitored"

    def _why_test_is_unwatched(self, problem: Problem) -> Ending | None:
        is_gone = problem.finding.kind == "test" and not any(map(self._node, problem.keys))
        return "test_removed" if is_gone else None

    def _note_on_test(self, test_id: str) -> DbtTestNote | None:
        test = self._node(test_id)
        if test is None:
            return None
        owners: tuple[Member, ...] = ()
        with suppress(SettingsError):
            owners = self.owners.of_test(test)
        return DbtTestNote(owners, str(test.get("description") or meta_of(test).get("description") or ""))

    def _keep_owners(self, tx: Transaction, table_id: str) -> None:
        if self._asset_owners is not None:
            tx.asset_owners.write(table_id, self._asset_owners.get(table_id, ()))

    def _tracker(self, table_id: str, name: str, known: Sequence[Incident]) -> Tracker:
        node = self._node(table_id)
        assert node is not None
        subject = IncidentTable(
            table_id,
            name,
            upstream=tuple(sorted(upstream_of(self._project.manifest, node))),
            exposures=tuple(self._exposures.get(table_id, ())),
            time_zone=self._setting(node, "time_zone").time_zone,
            muted=self._setting(node, "muted").muted,
        )
        # Where it is the vars that are wrong, the owners are unknown, but the default channel can still be told.
        with suppress(SettingsError):
            subject = subject._replace(owners=self.owners.of(node), default_owners=self.owners.default)
        return Tracker(subject, known, self._locate)

    def _setting(self, node: Node, key: str) -> TableSettings:
        """Read one setting by itself, so that a muted table stays muted when another of its settings is wrong."""
        try:
            return validate(TableSettings, {key: written_setting(self._project, node, key)}, str)
        except SettingsError:
            return TableSettings()

    def _write(self, tx: Transaction, tracker: Tracker) -> None:
        for change in tracker.changes:
            tx.incidents.write(change.incident)
            for event, problems in change.events():
                tx.notices.write(Notice.about(change.incident, event, problems, self._run_id, self._writer))

    def _node(self, unique_id: str) -> Node | None:
        manifest = self._project.manifest
        return manifest.tables.get(unique_id) or manifest.raw["nodes"].get(unique_id)

    @cached_property
    def _monitored(self) -> set[str]:
        return {table.id for table in self._project.all_monitored_tables()}

    @cached_property
    def _exposures(self) -> dict[str, list[str]]:
        return exposures_by_table(self._project.manifest)

    @cached_property
    def _writer(self) -> str:
        """A lock, taken with the first notice, by which a drain knows that more may follow."""
        name = f"run {uuid4().hex}"
        self.enter_context(self.history.claiming(name, once=True))
        return name
