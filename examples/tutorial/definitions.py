from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

from dq_dagster import build_dq_definitions, dq_selection

dbt_project = DbtProject(Path(__file__).parent, target="prod")
dbt_project.prepare_if_dev()


@dbt_assets(manifest=dbt_project.manifest_path, project=dbt_project)
def my_dbt_assets(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


defs = dg.Definitions(
    assets=[my_dbt_assets],
    jobs=[dg.define_asset_job("build_shop", dg.AssetSelection.all() - dq_selection())],
    resources={"dbt": DbtCliResource(dbt_project)},
)

# The made-up orders move with the calendar. In a real project, write a fixed date.
start_date = date.today() - timedelta(days=30)

defs = dg.Definitions.merge(
    defs,
    build_dq_definitions(
        project=dbt_project, dbt_assets=[my_dbt_assets], start_date=start_date, auto_start=True
    ),
)
