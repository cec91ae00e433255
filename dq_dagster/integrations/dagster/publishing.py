"""The asset that publishes the history, and the sensor that keeps it current."""

import dagster as dg

from dq_dagster.errors import DqError
from dq_dagster.integrations.dagster.assets import GROUP, TAG
from dq_dagster.integrations.dagster.lookup import Setup

_Condition = dg.AutomationCondition


def publish_asset(setup: Setup, schema: str | None) -> dg.AssetsDefinition:
    @dg.asset(
        description="The history as tables in the warehouse, under re_data's names.",
        deps=[asset.dq_key for asset in setup.monitored],
        group_name=GROUP,
        tags={TAG: ""},
        pool=setup.pool,
        # Not eager(), which would wait for every partition of every table.
        automation_condition=_Condition.any_deps_match(_Condition.newly_updated()).since_last_handled()
        & ~_Condition.any_deps_in_progress()
        & ~_Condition.in_progress(),
    )
    def dq_published() -> dg.MaterializeResult[None]:
        from dq_dagster.publishing.run import run_publishing

        try:
            result = run_publishing(setup.run_context(), schema, take_over=False)
        except DqError as error:
            raise dg.Failure(str(error)) from None
        return dg.MaterializeResult(metadata={"schema": result.schema, **result.rows})

    return dq_published


def publish_sensor(asset: dg.AssetsDefinition) -> dg.SensorDefinition:
    return dg.AutomationConditionSensorDefinition(
        "dq_publish",
        target=dg.AssetSelection.assets(asset),
        description="Publishes the history after tables have been measured.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
