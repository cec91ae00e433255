"""Incidents and their delivery, dbt test history and samples."""

import getpass
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import Connection
from typing_extensions import Unpack

from dq_dagster.alerting import incidents
from dq_dagster.api.options import ProjectOptions, Selectors, selected_ids
from dq_dagster.errors import SettingsError
from dq_dagster.history import samples
from dq_dagster.history.store import Store
from dq_dagster.model.incident import Incident
from dq_dagster.monitoring.windows.calendar import UTC, Moment, parse_moment
from dq_dagster.project.config.validation import duration
from dq_dagster.project.project import Project

if TYPE_CHECKING:
    from dq_dagster.alerting.delivery import NotifyResult
    from dq_dagster.history.dbt_tests import DbtTestResult

#: Incidents by their numbers, or by the names of their tables.
IncidentNames = int | str | Sequence[int | str]
OfTable = TypeVar("OfTable", Incident, samples.Sample, "DbtTestResult")


def read_test_history(
    *, select: Selectors = None, exclude: Selectors = None, **options: Unpack[ProjectOptions]
) -> list["DbtTestResult"]:
    """The dbt test results that `save_test_history` kept, oldest first."""
    from dq_dagster.history.dbt_tests import NOT_HISTORY, read_test_results

    project = Project(**options)
    found = _read(project, read_test_results, selected_ids(project, select, exclude))
    return [result for result in found if result.note != NOT_HISTORY]


def read_samples(
    *, select: Selectors = None, exclude: Selectors = None, **options: Unpack[ProjectOptions]
) -> list[samples.Sample]:
    """Each table's latest sample, as `store_table_samples` kept it."""
    project = Project(**options)
    return _read(project, samples.read_samples, selected_ids(project, select, exclude))


def notify(*, dry_run: bool = False, **options: Unpack[ProjectOptions]) -> "NotifyResult":
    """Deliver what is waiting, as `dq notify` does. What fails is in the result, and is tried again next time."""
    from dq_dagster.alerting.destinations.settings import NO_DESTINATION, AlertSettings
    from dq_dagster.alerting.notifying import drain

    result = drain(_existing_project(options), AlertSettings(), dry_run=dry_run)
    if result.skipped == NO_DESTINATION:
        raise SettingsError(f"{NO_DESTINATION} --dry-run shows the messages without one.")
    return result


def discard_messages(recipient: str, **options: Unpack[ProjectOptions]) -> "NotifyResult":
    """Give up on what waits for a recipient, named as in a failure: "email:old@example.com", "webhook"."""
    from dq_dagster.alerting.delivery import Drain, NotifyResult

    project = _existing_project(options)
    with Store(project.store_url) as store:
        store.prepare()
        return NotifyResult(tuple(Drain(store, project.environment, ()).discard(recipient)))


def read_incidents(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    resolved: bool = False,
    **options: Unpack[ProjectOptions],
) -> list[Incident]:
    """The open incidents, oldest first; with `resolved`, the others too."""
    project = _existing_project(options)
    read = partial(incidents.read_incidents, only_open=not resolved)
    return _read(project, read, selected_ids(project, select, exclude))


def acknowledge_incidents(
    wanted: IncidentNames, *, by: str | None = None, **options: Unpack[ProjectOptions]
) -> list[Incident]:
    """Say that someone is on it. Nothing more is sent unless an incident gets worse or recovers."""
    return _change(wanted, partial(incidents.acknowledge, by=by or _login()), options)


def mute_incidents(
    wanted: IncidentNames, *, until: Moment | None, **options: Unpack[ProjectOptions]
) -> list[Incident]:
    """Announce nothing about the incidents' tables until a time, or for one such as "2 days". None ends a mute."""
    end = None if until is None else _end_of_mute(until)
    return _change(wanted, partial(incidents.mute, until=end), options)


def resolve_incidents(
    wanted: IncidentNames, *, by: str | None = None, **options: Unpack[ProjectOptions]
) -> list[Incident]:
    """Close incidents now. Those who were told of them get a recovery notice."""
    return _change(wanted, partial(incidents.resolve, by=by or _login()), options)


def _end_of_mute(until: Moment) -> datetime:
    now = datetime.now(UTC)
    if isinstance(until, str) and re.fullmatch(r"[\d.]+ *[A-Za-z]+", until):
        try:
            until = now + duration(until)
        except (ValueError, OverflowError) as error:
            raise SettingsError(f"--until: {error}") from None
    end = parse_moment(until, UTC, "--until")
    if end <= now:
        raise SettingsError(f"--until ({until}) has passed. It is in UTC unless it has an offset.")
    return end


def _existing_project(options: ProjectOptions) -> Project:
    """In the wrong folder, "no incident is open" would be a lie."""
    project = Project(**options)
    project.file  # noqa: B018 - raises where there is no project
    return project


def _read(
    project: Project, read: Callable[[Connection, str], list[OfTable]], table_ids: set[str] | None
) -> list[OfTable]:
    with Store(project.store_url) as store:
        if not store.prepare(create=False):
            return []
        with store.reading() as connection:
            found = read(connection, project.environment)
    return [item for item in found if table_ids is None or item.table_id in table_ids]


def _change(
    wanted: IncidentNames, change: Callable[[Connection, str, list[Incident]], None], options: ProjectOptions
) -> list[Incident]:
    project = _existing_project(options)
    with Store(project.store_url) as store:
        store.prepare()
        with store.writing() as connection:
            names = [wanted] if isinstance(wanted, int | str) else wanted
            found = incidents.find_open(connection, project.environment, names)
            change(connection, project.environment, found)
    return found


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "someone"
