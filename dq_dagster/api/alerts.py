"""Incidents and their delivery, dbt test history and samples."""

import getpass
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from typing_extensions import Unpack

from dq_dagster.alerting import actions
from dq_dagster.api.options import ProjectOptions, Selectors, selected_ids
from dq_dagster.errors import SettingsError
from dq_dagster.history import Transaction
from dq_dagster.history.dbt_tests import NOT_HISTORY, DbtTestResult
from dq_dagster.model.incident import Incident
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.model.sample import Sample
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.config.validation import duration
from dq_dagster.project.context import RunContext

if TYPE_CHECKING:
    from dq_dagster.alerting.delivery import NotifyResult

#: Incidents by their numbers, or by the names of their tables.
IncidentNames = int | str | Sequence[int | str]
OfTable = TypeVar("OfTable", Incident, Sample, DbtTestResult)


def read_test_history(
    *, select: Selectors = None, exclude: Selectors = None, **options: Unpack[ProjectOptions]
) -> list[DbtTestResult]:
    """Read the dbt test results that the var `save_test_history` has kept.

    Args:
        select: dbt selectors for the tables. By default all are read.
        exclude: dbt selectors for tables to leave out.
        options: Where the project and its history are, as for every command.

    Returns:
        The results, oldest first.

    Example:
        for result in dq_dagster.read_test_history(select="orders"):
            print(result.run_at, result.test_name, result.status)
    """
    found = _read(lambda tx: tx.tests.read(), select, exclude, options)
    return [result for result in found if result.note != NOT_HISTORY]


def read_samples(
    *, select: Selectors = None, exclude: Selectors = None, **options: Unpack[ProjectOptions]
) -> list[Sample]:
    """Read the rows that the var `store_table_samples` has kept.

    Args:
        select: dbt selectors for the tables. By default all are read.
        exclude: dbt selectors for tables to leave out.
        options: Where the project and its history are, as for every command.

    Returns:
        Each table's latest sample, without its private columns.

    Example:
        [sample] = dq_dagster.read_samples(select="orders")
    """
    return _read(lambda tx: tx.samples.read(), select, exclude, options)


def notify(*, dry_run: bool = False, **options: Unpack[ProjectOptions]) -> "NotifyResult":
    """Send the messages that are waiting, as `dq notify` does. The environment names the destinations.

    Args:
        dry_run: Return the messages without sending or changing anything.
        options: Where the project and its history are, as for every command.

    Returns:
        Each message and what became of it. One that failed is tried again by the next call.

    Example:
        for failure in dq_dagster.notify().failures:
            print(failure)
    """
    from dq_dagster.alerting.destinations.settings import NO_DESTINATION, AlertSettings
    from dq_dagster.alerting.notifying import drain

    result = drain(_context(options), AlertSettings(), dry_run=dry_run)
    if result.skipped == NO_DESTINATION:
        raise SettingsError(f"{NO_DESTINATION} --dry-run shows the messages without one.")
    return result


def discard_messages(recipient: str, **options: Unpack[ProjectOptions]) -> "NotifyResult":
    """Give up on the messages that wait for a recipient, as `dq notify --discard` does.

    Args:
        recipient: As a failure names it, such as "email:old@example.com" or "webhook".
        options: Where the project and its history are, as for every command.

    Returns:
        The messages that were discarded.

    Example:
        dq_dagster.discard_messages("email:old@example.com")
    """
    from dq_dagster.alerting.delivery import Drain, NotifyResult

    context = _context(options)
    with ScreenedHistory.open(context) as history:
        return NotifyResult(tuple(Drain(history, context.project.target_name, ()).discard(recipient)))


def read_incidents(
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    resolved: bool = False,
    **options: Unpack[ProjectOptions],
) -> list[Incident]:
    """List incidents, as `dq incidents` does.

    Args:
        select: dbt selectors for the tables. By default all are read.
        exclude: dbt selectors for tables to leave out.
        resolved: Also list those that have ended.
        options: Where the project and its history are, as for every command.

    Returns:
        The incidents, oldest first.

    Example:
        for incident in dq_dagster.read_incidents():
            print(incident.id, incident.findings[0].message)
    """
    return _read(lambda tx: tx.incidents.read(only_open=not resolved), select, exclude, options)


def acknowledge_incidents(
    wanted: IncidentNames, *, by: str | None = None, **options: Unpack[ProjectOptions]
) -> list[Incident]:
    """Say that someone is on it. The incident then stays open until it is mended or a person ends it.

    Args:
        wanted: Open incidents, by number or by table.
        by: Who is on it. The default is your login.
        options: Where the project and its history are, as for every command.

    Returns:
        The incidents as they now stand.

    Example:
        dq_dagster.acknowledge_incidents("orders", by="on call")
    """
    return _change(lambda tx: actions.acknowledge(tx, _names(wanted), by or _login()), options)


def mute_incidents(
    wanted: IncidentNames, *, until: Moment | None, **options: Unpack[ProjectOptions]
) -> list[Incident]:
    """Announce nothing about the incidents' tables for a time.

    Args:
        wanted: Open incidents, by number or by table.
        until: A time, or a duration such as "2 days". None ends a mute.
        options: Where the project and its history are, as for every command.

    Returns:
        The incidents as they now stand.

    Example:
        dq_dagster.mute_incidents(12, until="2 days")
    """
    end = None if until is None else _end_of_mute(until)
    return _change(lambda tx: actions.mute(tx, _names(wanted), end), options)


def resolve_incidents(
    wanted: IncidentNames,
    *,
    by: str | None = None,
    note: str | None = None,
    **options: Unpack[ProjectOptions],
) -> list[Incident]:
    """Close incidents now. That is no recovery, and teaches the detectors nothing.

    Args:
        wanted: Open incidents, by number or by table.
        by: Who closes them. The default is your login.
        note: Why.
        options: Where the project and its history are, as for every command.

    Returns:
        The incidents, ended as `closed`.

    Example:
        dq_dagster.resolve_incidents([12, "payments"])
    """
    return _change(lambda tx: actions.resolve(tx, _names(wanted), by or _login(), note or None), options)


def expect_incidents(
    wanted: IncidentNames,
    *,
    by: str | None = None,
    note: str | None = None,
    one_off: bool = False,
    **options: Unpack[ProjectOptions],
) -> list[Incident]:
    """End incidents as expected. A change that goes on becomes the table's usual level, from its first window.

    Args:
        wanted: Incidents that are open or were never mended, by number or by table.
        by: Who says so. The default is your login.
        note: Why it is expected.
        one_off: The old level will come back, although the change is still going on.
        options: Where the project and its history are, as for every command.

    Returns:
        The incidents, ended as `expected`.

    Example:
        dq_dagster.expect_incidents("orders", note="the shop opened in Spain")
    """
    return _change(
        lambda tx: actions.expect(tx, _names(wanted), by or _login(), note or None, one_off=one_off), options
    )


def reopen_incidents(
    wanted: IncidentNames, *, by: str | None = None, **options: Unpack[ProjectOptions]
) -> list[Incident]:
    """Undo `expect_incidents` or `resolve_incidents`. The detectors forget what they learnt from it.

    Args:
        wanted: Incidents that a person ended, by number or by table.
        by: Who reopens them. The default is your login.
        options: Where the project and its history are, as for every command.

    Returns:
        The open incidents that now have the problems.

    Example:
        dq_dagster.reopen_incidents(12)
    """
    return _change(lambda tx: actions.reopen(tx, _names(wanted), by or _login()), options)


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


def _context(options: ProjectOptions) -> RunContext:
    """The context of a command, which must be in a dbt project. Elsewhere "no incident is open" would mislead."""
    context = RunContext.of(**options)
    context.project.file  # noqa: B018 - raises where there is no project
    return context


def _read(
    read: Callable[[Transaction], list[OfTable]],
    select: Selectors,
    exclude: Selectors,
    options: ProjectOptions,
) -> list[OfTable]:
    context = _context(options)
    table_ids = selected_ids(context.project, select, exclude)
    with ScreenedHistory.open(context, create=False) as history, history.reading() as tx:
        return [item for item in read(tx) if table_ids is None or item.table_id in table_ids]


def _change(change: Callable[[Transaction], list[Incident]], options: ProjectOptions) -> list[Incident]:
    with ScreenedHistory.open(_context(options)) as history:
        with history.writing() as tx:
            incidents = change(tx)
        return history.privacy.screen(incidents)


def _names(wanted: IncidentNames) -> actions.Wanted:
    return [wanted] if isinstance(wanted, int | str) else wanted


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "someone"
