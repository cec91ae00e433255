import sys
from typing import Any

import click

from dq_dagster.cli import shared


@click.command(cls=shared.Command)
@shared.range_options
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@shared.project_options
def metrics(as_json: bool, as_csv: bool, **options: Any) -> None:
    """Print the stored metrics of the chosen dbt target."""
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    from dq_dagster.api.metrics import stream_metrics
    from dq_dagster.rendering import metric_lists

    values = stream_metrics(**options)
    if as_json:
        metric_lists.write_json(values, sys.stdout)
    elif as_csv:
        metric_lists.write_csv(values, sys.stdout)
    elif not metric_lists.write_text(values, sys.stdout):
        click.echo("No metrics are stored for this target and range. `dq run` measures them.", err=True)
