from typing import Any

import click

from dq_dagster.cli import shared
from dq_dagster.wording import counted


@click.command(cls=shared.Command)
@click.option("--html", metavar="FILE", required=True, help="The file to write.")
@shared.range_options
@click.option(
    "--with-rows", is_flag=True, help="Include stored samples and failing rows, less private columns."
)
@shared.as_of_option
@shared.project_options
def report(as_json: bool, **options: Any) -> None:
    """Write the monitoring history as one HTML file that opens offline.

    It covers the last 90 days unless told otherwise, and does not read the warehouse.
    """
    from dq_dagster.api.report import write_report

    result = write_report(**options)
    if as_json:
        shared.print_json(result.to_dict())
    else:
        passed, checks = result.checks.get("pass", 0), counted(sum(result.checks.values()), "check")
        click.echo(
            f"Wrote {result.path}: {counted(len(result.tables), 'table')}, "
            f"{counted(result.open_incidents, 'open incident')}, {passed:,} of {checks} passed."
        )
