"""Listing incidents, and what people can do to them."""

import getpass
import re
from collections.abc import Callable, Sequence
from datetime import datetime

from typing_extensions import Unpack

from dq_dagster.alerting import actions
from dq_dagster.api.options import ProjectOptions, Selectors, context_in_project
from dq_dagster.api.records import read_selected
from dq_dagster.errors import SettingsError
from dq_dagster.history import Transaction
from dq_dagster.model.incident import Incident
from dq_dagster.model.moments import UTC, Moment, parse_moment
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.config.validation import duration

#: Incidents by their numbers, or by the names of their tables.
IncidentNames = int | str | Sequence[int | str]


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
    return read_selected(lambda tx: tx.incidents.read(only_open=not resolved), select, exclude, options)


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


def _change(change: Callable[[Transaction], list[Incident]], options: ProjectOptions) -> list[Incident]:
    with ScreenedHistory.open(context_in_project(options)) as history:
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
