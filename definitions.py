"""The example shop in Dagster: ordinary dbt assets, and one call that monitors them."""

import os
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

from dq_dagster import build_dq_definitions, dq_selection

FOLDER = Path(__file__).parent / "dbt_example"


def first_load_day() -> date:
    """The day on which these definitions were first loaded. A real project has fixed dates, and needs none of this.

    The generated data and the partitions count from it, so that neither moves at midnight.
    """
    file = FOLDER / ".dq" / "shop_day"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        file.write_text(datetime.now(timezone.utc).date().isoformat())
    return date.fromisoformat(file.read_text())


os.environ["SHOP_DAY"] = first_load_day().isoformat()
start_date = first_load_day() - timedelta(days=60)

project = DbtProject(FOLDER)
project.prepare_if_dev()
if not project.manifest_path.exists():
    project.preparer.prepare(project)


@dbt_assets(manifest=project.manifest_path, project=project)
def shop(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


defs = dg.Definitions.merge(
    dg.Definitions(
        assets=[shop],
        jobs=[dg.define_asset_job("build_shop", dg.AssetSelection.all() - dq_selection())],
        resources={"dbt": DbtCliResource(project)},
    ),
    build_dq_definitions(project=project, dbt_assets=[shop], start_date=start_date),
)
