import sys
from typing import Any

import click

from dq_dagster.cli import shared


@click.command(cls=shared.Command)
@shared.range_options
@click.option("--explain/--no-explain", default=True, help="Look for the findings' causes. [default: on]")
@shared.measuring_options
@shared.project_options
def backtest(as_json: bool, **options: Any) -> None:
    """Try today's settings on the past, and count each table's alerts.

    Covers the last 90 days by default. The history is not touched, and nobody is alerted.
    """
    with shared.progress_bar() as progress:
        from dq_dagster.api import monitoring as api
        from dq_dagster.rendering.terminal import backtest_summary, count_alerts

        result = api.backtest(fork=True, progress=progress, **options)
    if as_json:
        document = result.to_dict()
        for entry, table in zip(document["tables"], result.tables, strict=True):
            entry["alerts"] = count_alerts(table)
        shared.print_json(document)
    else:
        shared.print_summary(backtest_summary(result))
    sys.exit(result.exit_code("never"))
