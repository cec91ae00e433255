from typing import Any

import click

from dq_dagster.cli import shared


@click.command(cls=shared.Command)
@click.argument("table")
@click.option("--window", metavar="TIME", help="When the window starts. [default: the newest with a finding]")
@click.option("--metric", metavar="NAME", help="Explain this metric's move, also where there is no finding.")
@click.option(
    "--column", metavar="NAME", help="The metric's column, or the column whose findings to explain."
)
@click.option(
    "--by",
    metavar="COLUMNS",
    help="The columns to search, between commas. [default: those that hold categories]",
)
@shared.as_of_option
@shared.connection_options
def why(as_json: bool, **options: Any) -> None:
    """Find the segments and the hours behind a table's findings.

    With --metric it explains that metric's move from the earlier windows, and needs no history.
    It stores nothing, and exits with 0 whatever it finds.
    """
    from dq_dagster.api.why import why

    result = why(**options)
    if as_json:
        shared.print_json(result.to_dict())
    else:
        from dq_dagster.rendering.why import why_summary

        shared.print_summary(why_summary(result))
