"""Checking each part of a set-up without changing it. Every error here already says its fix."""

from collections.abc import Callable, Iterator, Set
from contextlib import closing
from dataclasses import asdict, dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any, Literal
from uuid import uuid4

from dq_dagster.alerting.delivery import as_failure
from dq_dagster.alerting.destinations.base import Destination, Envelope
from dq_dagster.alerting.destinations.settings import NO_DESTINATION, AlertSettings
from dq_dagster.errors import DqError, WarehouseError
from dq_dagster.history import History
from dq_dagster.model.incident import IncidentTable
from dq_dagster.monitoring.run import run_stages
from dq_dagster.monitoring.windows.schedule import WindowRequest
from dq_dagster.project.config.owners import Owners
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.project.context import RunContext
from dq_dagster.rendering.messages import Message
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import on_behalf_of
from dq_dagster.wording import counted

#: `skipped` could not be checked, and says why.
Health = Literal["pass", "warn", "error", "skipped"]


@dataclass(frozen=True)
class Diagnosis:
    part: str
    status: Health
    message: str


@dataclass(frozen=True)
class DebugResult:
    """What `debug()` found, part by part.

    Example:
        >>> [check.message for check in dq_dagster.debug().checks if check.status == "error"]
        []
    """

    checks: tuple[Diagnosis, ...]

    def exit_code(self) -> int:
        return 2 if any(check.status == "error" for check in self.checks) else 0

    def to_dict(self) -> dict[str, Any]:
        return {"checks": [asdict(check) for check in self.checks]}


Found = Iterator[tuple[Health, str]]


class Checkup:
    def __init__(
        self, context: RunContext, choose: Callable[[], Set[str] | None], *, send_test: bool
    ) -> None:
        self._context, self._project = context, context.project
        self._choose, self._send_test = choose, send_test
        self._checks: list[Diagnosis] = []
        self._unusable: set[str] = set()
        self._tables: list[Table | BrokenTable] = []

    def run(self) -> DebugResult:
        self._check("project", self._project_file)
        self._check("manifest", self._manifest, "project")
        self._check("settings", self._settings, "manifest")
        self._check("warehouse", self._warehouse, "project")
        self._check("history", self._history, "project")
        self._check("tables", self._monitored_tables, "settings", "warehouse", "history")
        settings = AlertSettings().completed(self._project.env)
        destinations, problems = settings.destinations(self._project.env)
        self._checks += [Diagnosis("alerts", "error", problem) for problem in problems]
        if silence := settings.reason_for_silence or (not destinations and not problems and NO_DESTINATION):
            self._checks.append(Diagnosis("alerts", "warn", silence))
        for destination in destinations:
            self._checks.append(Diagnosis(destination.name, *self._destination(destination)))
        return DebugResult(tuple(self._checks))

    def _check(self, part: str, look: Callable[[], Found], *needs: str) -> None:
        if lacking := next((need for need in needs if need in self._unusable), None):
            self._unusable.add(part)
            self._checks.append(Diagnosis(part, "skipped", f"Not checked without the {lacking}."))
            return
        try:
            for status, message in look():
                self._checks.append(Diagnosis(part, status, message))
        except DqError as error:
            self._unusable.add(part)
            self._checks.append(Diagnosis(part, "error", str(error)))

    def _project_file(self) -> Found:
        project = self._project
        where = f"{project.file.get('name', 'A project')} in {project.directory}, target {self._context.environment}"
        yield "pass", f"{where} (dq-dagster {version('dq-dagster')}, Python {python_version()})"

    def _manifest(self) -> Found:
        manifest = self._project.manifest
        writer = manifest.raw.get("metadata", {}).get("dbt_version")
        yield "pass", counted(len(manifest.tables), "table") + (f", from dbt {writer}" if writer else "")

    def _settings(self) -> Found:
        chosen = self._choose()
        tables = (table for table in self._project.tables if chosen is None or table.id in chosen)
        self._tables = Owners(self._project).checked(tables)
        broken = [table for table in self._tables if isinstance(table, BrokenTable)]
        broken += self._project.missing_tables
        yield from (("error", table.reason) for table in broken)
        if not self._tables:
            yield "warn", "No table is monitored. `dq init` proposes some."
        elif not broken:
            yield "pass", f"{counted(len(self._tables), 'table')} monitored"

    def _warehouse(self) -> Found:
        with closing(connect(self._context.credentials.used_by("debug"))) as warehouse:
            warehouse.query("select 1")
        yield "pass", f"Connected to {warehouse.dialect.name}"

    def _history(self) -> Found:
        exists = History.try_writing(self._context)
        with History.open(self._context, create=False) as history, history.reading() as tx:
            waiting = tx.outbox.waiting()
        yield "pass", history.name + ("" if exists else ", which the first run will create")
        for recipient, error in {item.recipient: item.error for item in waiting if item.error}.items():
            yield "warn", f"A message for {recipient} is waiting: {error} `dq notify` tries again."

    def _monitored_tables(self) -> Found:
        sound = [table for table in self._tables if isinstance(table, Table)]
        if not sound:
            return
        with History.open(self._context, create=False) as history:
            results = run_stages(
                self._context, history, sound, WindowRequest(), dry_run=True, command="debug"
            ).tables
        ready = 0
        with closing(connect(self._context.credentials.used_by("debug"))) as warehouse:
            for result in results:
                try:
                    with on_behalf_of(result.id):
                        for sql in result.sql:
                            warehouse.columns_of_query(sql)
                except WarehouseError as error:
                    yield "error", f"{result.name}: {error} Check the SQL in its settings."
                    continue
                ready += bool(result.sql)
                if result.status == "error":
                    yield "error", str(result.reason)
                elif not result.sql:
                    yield "warn", f"{result.name}: {result.reason}"
        if ready:
            yield "pass", f"The warehouse accepts the queries of {counted(ready, 'table')}"

    def _destination(self, destination: Destination) -> tuple[Health, str]:
        try:
            if self._send_test:
                return self._sent_test(destination)
            found = destination.probe()
        except Exception as error:  # noqa: BLE001 - whatever a service does, the others are still checked
            return "error", str(as_failure(error, destination))
        if found is None:
            return "skipped", "Only a message can show that it works. Send one with --send-test."
        return "pass", found

    def _sent_test(self, destination: Destination) -> tuple[Health, str]:
        default = () if "settings" in self._unusable else Owners(self._project).default
        addresses = destination.addresses(IncidentTable("", "", default_owners=default))
        if not addresses:
            return "error", "There is nobody to send a test to. Set the var default_owners, or DQ_MAIL_TO."
        message = Message(uuid4().hex, self._context.environment, ())
        for address in addresses:
            destination.send(Envelope(message, address))
        return "pass", " to ".join(filter(None, ("A test was sent", ", ".join(addresses))))
