from typing import Any

import click

from dq_dagster.cli import shared


@click.command(cls=shared.Command)
@click.argument("action", type=click.Choice(["accept-warehouse", "rename"]))
@click.argument("names", metavar="[OLD NEW]", nargs=-1)
@click.option("--also", is_flag=True, help="Keep accepting the warehouse's earlier addresses.")
@shared.project_options
def history(
    action: str, names: tuple[str, ...], also: bool, as_json: bool, select: Any, exclude: Any, **options: Any
) -> None:
    """Tell the history that its warehouse has moved, or that a model has a new name.

    \b
    accept-warehouse  Go on with this history in the warehouse that the target now connects to.
    rename OLD NEW    Give the monitored table NEW the history of OLD.
    """
    is_rename = action == "rename"
    if len(names) != (2 if is_rename else 0) or (also and is_rename) or select or exclude:
        raise click.UsageError("Write `dq history accept-warehouse [--also]` or `dq history rename OLD NEW`.")
    from dq_dagster.api import history as api

    result: dict[str, object]
    if is_rename:
        old, new = names
        api.rename_history(old, new, **options)
        result, sentence = {"old": old, "new": new}, f"{new} now has the history of {old}."
    else:
        locations = api.accept_warehouse(also=also, **options)
        result, sentence = {"warehouses": locations}, f"The history now accepts {' and '.join(locations)}."
    if as_json:
        shared.print_json(result)
    else:
        click.echo(sentence)
