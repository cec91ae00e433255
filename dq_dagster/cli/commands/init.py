import sys
from typing import Any

import click

from dq_dagster.cli import shared


@click.command(cls=shared.Command)
@click.option("--write", is_flag=True, help="Add the settings to the project's YAML files, keeping all else.")
@click.option("--backtest/--no-backtest", default=True, help="Try each choice on the last month of data.")
@shared.project_options
def init(as_json: bool, **options: Any) -> None:
    """Propose which tables to monitor, and each one's time column.

    Looks at each table's time columns, tries its choices on the past, and prints the settings and the Dagster
    snippet. Seeds, packages, date spines and the steps between other tables are left out unless --select
    names them.
    """
    with shared.progress_bar() as progress:
        from dq_dagster.api import onboarding as api
        from dq_dagster.onboarding.terminal import init_summary

        result = api.init(progress=progress, **options)
    if as_json:
        shared.print_json(result.to_dict())
    else:
        shared.print_summary(init_summary(result))
    sys.exit(result.exit_code())
