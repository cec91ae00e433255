import sys
from typing import Any

import click

from dq_dagster.cli import shared


@click.command(cls=shared.Command)
@shared.run_range_options
@click.option(
    "--incremental", is_flag=True, help="Go back incremental_time_window_periods, not time_window_periods."
)
@click.option("--dry-run", is_flag=True, help="Print the ranges and the SQL, and scan and store nothing.")
@click.option(
    "--fail-on",
    type=click.Choice(["warn", "error", "never"]),
    default="error",
    show_default=True,
    help="The least severity that gives exit code 1.",
)
@click.option(
    "--run-results",
    metavar="FILE",
    multiple=True,
    help="Take in dbt's run_results.json or sources.json. May be repeated. With save_test_history, the last "
    "build's results are taken anyway.",
)
@click.option("--explain/--no-explain", default=True, help="Look for the findings' causes. [default: on]")
@shared.measuring_options
@shared.project_options
def run(as_json: bool, fail_on: str, **options: Any) -> None:
    """Measure the monitored tables, judge them and store the results.

    By default each table's newest finished window is taken. Use --start and --end to backfill.
    Findings open incidents, and `dq notify` announces them.
    """
    with shared.progress_bar() as progress:
        from dq_dagster.api.monitoring import monitor

        result = monitor(fork=True, progress=progress, **options)
    if as_json:
        shared.print_json(result.to_dict())
    else:
        from dq_dagster.rendering.terminal import dry_run_script, run_summary

        if options["dry_run"]:
            click.echo(dry_run_script(result))
        if not options["dry_run"] or result.findings:
            shared.print_summary(run_summary(result))
    sys.exit(result.exit_code(fail_on))
