"""Which tables are monitored, and which of the user's Dagster assets each one is."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import dagster as dg
from dagster_dbt import DagsterDbtTranslator, DbtProject

from dq_dagster.errors import ProjectError, SettingsError
from dq_dagster.integrations.dagster.compat import DBT_MANIFEST, DBT_TRANSLATOR, DBT_UNIQUE_ID, current_time
from dq_dagster.integrations.dagster.partitioning import Partitioning
from dq_dagster.integrations.dagster.resource import DqResource
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import BrokenTable, Table, monitored_tables
from dq_dagster.project.context import RunContext
from dq_dagster.project.project import Project
from dq_dagster.warehouse.engines import is_locked_while_read

DbtAssets = dg.AssetsDefinition | Sequence[dg.AssetsDefinition]
#: Dagster's time to load and run a step grows with the square of its assets and checks.
MOST_TABLES_IN_A_STEP = 200


@dataclass(frozen=True, eq=False)
class MonitoredAsset:
    """A monitored table as Dagster knows it."""

    id: str
    name: str
    #: For a table whose settings are wrong, what can be read of them: it still needs an asset on which to fail.
    settings: TableSettings
    spec: dg.AssetSpec
    #: None for a source, or a model that the given dbt assets do not build.
    built_by: dg.AssetsDefinition | None

    @property
    def dq_key(self) -> dg.AssetKey:
        return self.spec.key.with_prefix("dq")

    @property
    def partitioning(self) -> Partitioning:
        return Partitioning.of(self.settings)


def in_steps(name: str, tables: Sequence[MonitoredAsset]) -> dict[str, Sequence[MonitoredAsset]]:
    """The tables by the name of their step: `name` itself, and then numbered parts."""
    parts = [tables[at : at + MOST_TABLES_IN_A_STEP] for at in range(0, len(tables), MOST_TABLES_IN_A_STEP)]
    return {f"{name}_part_{number}" if number > 1 else name: part for number, part in enumerate(parts, 1)}


@dataclass(frozen=True, eq=False)
class Setup:
    """The arguments that all `build_*` functions share."""

    dbt_project: DbtProject
    given_assets: DbtAssets
    given_resource: DqResource | None = None
    #: Where .dq is kept, if the DbtProject is a copy that Dagster may throw away.
    home: Path | None = field(default=None, kw_only=True)

    @property
    def dbt_assets(self) -> Sequence[dg.AssetsDefinition]:
        return (
            [self.given_assets] if isinstance(self.given_assets, dg.AssetsDefinition) else self.given_assets
        )

    def resource(self) -> DqResource:
        """The resource that was given, with its environment variables read."""
        # Dagster's own `process_config_and_initialize` would build a whole instance in each step and tick.
        given = self.given_resource or DqResource()
        variables = {name: value for name, value in given if isinstance(value, dg.EnvVar)}
        for name, variable in variables.items():
            if variable.get_value() is None:
                raise SettingsError(
                    f"DqResource takes its {name} from the environment variable {variable.env_var_name}, "
                    "which is not set."
                )
        return given.model_copy(update={name: variable.get_value() for name, variable in variables.items()})

    def run_context(self) -> RunContext:
        """The context of one step or tick.

        Its project is parsed for the run's own target, when it is first read.
        """
        resource = self.resource()
        return self._context(resource, resource.manifest)

    def context_as_loaded(self) -> RunContext:
        """A run's context with the manifest that the definitions were loaded from, so that dbt is not started."""
        context = self.run_context()
        return replace(context, project=context.project.seen_through(self.loaded.manifest))

    @cached_property
    def loaded(self) -> Project:
        """The project as the dbt assets were loaded from it, which takes neither dbt nor a credential."""
        if not self.dbt_project.manifest_path.exists():
            raise ProjectError(
                f"There is no manifest at {self.dbt_project.manifest_path}. "
                "Run dbt parse, or call prepare_if_dev() on the DbtProject."
            )
        given = self.given_resource or DqResource()
        target, variables = (
            v.get_value() if isinstance(v, dg.EnvVar) else v for v in (given.target, given.vars)
        )
        resource = DqResource(target=target, vars=variables)
        project = self._context(resource, self.dbt_project.manifest_path).project
        # dagster-dbt holds the manifest already, and a second copy would be most of our time and memory.
        held = (spec.metadata.get(DBT_MANIFEST) for assets in self.dbt_assets for spec in assets.specs)
        for raw in (wrapper.manifest for wrapper in held if wrapper):
            if raw["metadata"].get("project_name") == self.dbt_project.name:
                return project.seen_through(Manifest.checked(raw, self.dbt_project.manifest_path))
        return project

    @property
    def locks_dbt_out(self) -> bool:
        return is_locked_while_read(self.loaded.manifest.engine)

    @property
    def pool(self) -> str | None:
        """Where reading locks dbt out, our steps join its concurrency pool, so that Dagster keeps them apart."""
        pools = (pool for definition in self.dbt_assets for pool in definition.node_def.pools)
        return next(pools, None) if self.locks_dbt_out else None

    @cached_property
    def specs(self) -> dict[str, tuple[dg.AssetSpec, dg.AssetsDefinition]]:
        """The user's dbt assets, by dbt's unique id."""
        found = {
            str(spec.metadata[DBT_UNIQUE_ID]): (spec, definition)
            for definition in self.dbt_assets
            for spec in definition.specs
            if DBT_UNIQUE_ID in spec.metadata
        }
        if self.dbt_assets and not found:
            raise SettingsError(
                "dbt_assets holds no dbt asset. Give the functions that @dbt_assets decorates."
            )
        return found

    def spec_of(self, table_id: str) -> dg.AssetSpec:
        """The table's asset; for a source, what the user's translator makes of it."""
        if table_id in self.specs:
            return self.specs[table_id][0]
        raw = self.loaded.manifest.raw
        readers = [child for child in raw.get("child_map", {}).get(table_id, ()) if child in self.specs]
        example = next(iter(readers or self.specs), None)
        translator = self.specs[example][0].metadata.get(DBT_TRANSLATOR) if example else None
        return (translator or DagsterDbtTranslator()).get_asset_spec(raw, table_id, self.dbt_project)

    @cached_property
    def monitored(self) -> list[MonitoredAsset]:
        found: dict[dg.AssetKey, MonitoredAsset] = {}
        for table in self._tables():
            settings = table.settings
            if settings is None or self.loaded.manifest.tables[table.id].get("relation_name") is None:
                continue
            built_by = self.specs[table.id][1] if table.id in self.specs else None
            asset = MonitoredAsset(table.id, table.name, settings, self.spec_of(table.id), built_by)
            if (twin := found.setdefault(asset.spec.key, asset)) is not asset:
                raise SettingsError(
                    f"{twin.id} and {table.id} are both monitored, and share the asset key "
                    f"{asset.spec.key.to_user_string()}. Give each its own key, or monitor one of them."
                )
        return list(found.values())

    @cached_property
    def by_partitioning(self) -> dict[Partitioning, list[MonitoredAsset]]:
        groups: dict[Partitioning, list[MonitoredAsset]] = {}
        for asset in self.monitored:
            groups.setdefault(asset.partitioning, []).append(asset)
        return dict(sorted(groups.items()))

    def _tables(self) -> list[Table | BrokenTable]:
        try:
            for table in self.loaded.missing_tables:
                warnings.warn(table.reason, stacklevel=1)
            return self.loaded.tables
        except SettingsError as error:
            # A wrong var fails our runs with this message. It must not take the user's other assets down.
            warnings.warn(f"Monitoring cannot run: {error}", stacklevel=1)
            return monitored_tables(self.loaded.manifest, {})

    def _context(self, resource: DqResource, manifest: Path | str | None) -> RunContext:
        return RunContext.of(
            project_dir=self.dbt_project.project_dir,
            profiles_dir=self.dbt_project.profiles_dir,
            profile=self.dbt_project.profile,
            target=resource.target or self.dbt_project.target,
            target_path=self.dbt_project.target_path,
            vars=resource.vars,
            manifest=manifest,
            store=resource.store,
            warehouse=resource.warehouse,
            threads=resource.threads,
            clock=current_time(),
            dbt_runs_in_project_dir=True,
            home=self.home,
        )
