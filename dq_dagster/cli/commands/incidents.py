from typing import Any

import click

from dq_dagster.cli import shared

_ACTIONS = ["list", "ack", "mute", "unmute", "expected", "resolve", "reopen"]


@click.command(cls=shared.Command)
@click.argument("action", type=click.Choice(_ACTIONS), default="list")
@click.argument("wanted", metavar="[INCIDENT]...", nargs=-1)
@click.option(
    "--until", metavar="TIME", help="When a mute ends: a time, in UTC without an offset, or '2 days'."
)
@click.option("--by", metavar="NAME", help="Who does it. [default: your login]")
@click.option("--note", metavar="TEXT", help="Why it is expected, or resolved.")
@click.option(
    "--one-off", is_flag=True, help="With expected: the old level will come back, so learn nothing."
)
@click.option("--all", "resolved", is_flag=True, help="List the incidents that have ended too.")
@shared.project_options
def incidents(
    action: str,
    wanted: tuple[str, ...],
    until: str | None,
    by: str | None,
    note: str | None,
    one_off: bool,
    resolved: bool,
    as_json: bool,
    select: Any,
    exclude: Any,
    **options: Any,
) -> None:
    """List the open incidents, or act on some, given by number or by table.

    \b
    ack       Someone is on it. It stays open, quietly, until it is mended or ended.
    mute      Announce nothing about the table --until a time.
    expected  The data is right. A change that goes on becomes the usual level.
    resolve   Close it now. It opens again if another window or test run fails.
    reopen    Undo expected or resolve.
    """
    if (action == "list") == bool(wanted) or (wanted and (select or exclude)):
        raise click.UsageError(
            "Name the incidents to act on, as in `dq incidents ack 12 orders`. --select only narrows the list."
        )
    if (action == "mute") != bool(until):
        raise click.UsageError("mute and --until go together: `dq incidents mute orders --until 2d`.")
    if (note is not None and action not in ("expected", "resolve")) or (one_off and action != "expected"):
        raise click.UsageError("--note goes with expected or resolve, and --one-off with expected.")
    from dq_dagster.api import incidents as api

    if action == "list":
        found = api.read_incidents(select=select, exclude=exclude, resolved=resolved, **options)
    elif action == "ack":
        found = api.acknowledge_incidents(wanted, by=by, **options)
    elif action == "resolve":
        found = api.resolve_incidents(wanted, by=by, note=note, **options)
    elif action == "expected":
        found = api.expect_incidents(wanted, by=by, note=note, one_off=one_off, **options)
    elif action == "reopen":
        found = api.reopen_incidents(wanted, by=by, **options)
    else:
        found = api.mute_incidents(wanted, until=until, **options)
    if as_json:
        shared.print_json([incident.to_dict() for incident in found])
    elif found:
        from dq_dagster.rendering.incident_list import incident_list, word_related

        shared.print_summary(incident_list(found, options.get("target")))
        if action in ("expected", "mute", "resolve"):
            for line in word_related(found, api.read_incidents(**options)):
                click.echo(line)
    else:
        click.echo("There are no incidents." if resolved else "No incident is open.")
