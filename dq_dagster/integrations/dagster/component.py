"""`build_dq_definitions` as a Dagster component."""

import dagster as dg
from dagster_dbt import DbtProjectComponent
from pydantic import Field

from dq_dagster.errors import SettingsError
from dq_dagster.integrations.dagster.compat import DBT_PROJECT
from dq_dagster.integrations.dagster.definitions import definitions_for
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.integrations.dagster.resource import DqResource


class DataQualityComponent(dg.Component, dg.Model, dg.Resolvable):
    """Monitor the tables of a `DbtProjectComponent`, with the definitions that `build_dq_definitions` gives.

    Args:
        dbt: The folder of the `DbtProjectComponent`, relative to defs/, or several that share a project.
        start_date: A day in the first partition.
        model_checks: Whether to put the `data_quality` check on each monitored dbt asset.
        auto_start: Whether the `dq_monitor` sensor starts by itself.
        diff_on_build: Whether each build of a branch deployment is diffed.
        publish: Whether the history is written to the warehouse after each measuring.
        publish_schema: The schema that it is written to. By default it is `<target schema>_re`.
        store: The history, as a SQLAlchemy URL. By default it is `DQ_STORE`.
        vars: dbt vars as YAML or JSON.

    Example:
        .. code-block:: yaml

            type: dq_dagster.DataQualityComponent
            attributes:
              dbt: transform
              start_date: "2026-01-01"
    """

    dbt: str | list[str] = Field(
        description="The folder of the DbtProjectComponent, relative to defs/; or several that share a project."
    )
    start_date: str = Field(description="A day in the first partition.")
    model_checks: bool = Field(
        default=True, description="Put the data_quality check on each monitored dbt asset."
    )
    auto_start: bool = Field(default=False, description="Start the dq_monitor sensor by itself.")
    diff_on_build: bool = Field(default=False, description="Diff each build of a branch deployment.")
    publish: bool = Field(
        default=False, description="Write the history to the warehouse after each measuring."
    )
    publish_schema: str | None = Field(default=None, description="Where to. Default: <target schema>_re.")
    store: str | None = Field(
        default=None, repr=False, description="The history, as a SQLAlchemy URL. Default: DQ_STORE."
    )
    vars: str | None = Field(default=None, description="dbt vars as YAML or JSON, as for --vars.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        folders = [self.dbt] if isinstance(self.dbt, str) else self.dbt
        component = context.load_component(folders[0])
        if not isinstance(component, DbtProjectComponent):
            raise SettingsError(
                f"dbt: {folders[0]} must be the folder of a DbtProjectComponent, relative to defs/."
            )
        dbt_assets = [
            assets
            for folder in folders
            for assets in context.build_defs(folder).assets or ()
            if isinstance(assets, dg.AssetsDefinition)
        ]
        # dbt runs in a copy of the project, which Dagster deletes at each reload. The history stays with the original.
        original = component.dbt_project
        copies = (spec.metadata.get(DBT_PROJECT) for assets in dbt_assets for spec in assets.specs)
        resource = DqResource(store=self.store, vars=self.vars)
        setup = Setup(
            next(filter(None, copies), original), dbt_assets, resource, home=original.project_dir.resolve()
        )
        return definitions_for(
            setup,
            self.start_date,
            model_checks=self.model_checks,
            auto_start=self.auto_start,
            diff_on_build=self.diff_on_build,
            publish=self.publish,
            publish_schema=self.publish_schema,
        )
