"""The `data_quality` check on each monitored dbt asset: the one that can block."""

import re
import warnings
from collections.abc import Iterator, Sequence

import dagster as dg

from dq_dagster.integrations.dagster.lookup import MonitoredAsset, Setup, in_steps
from dq_dagster.model.digests import digest_text
from dq_dagster.wording import listed

NAME = "data_quality"


def model_checks(setup: Setup) -> list[dg.AssetChecksDefinition]:
    """A blocking table has a step of its own, so that it stops only what depends on it.

    The others share a step for each set of dbt assets, and another for the sources.
    """
    groups: dict[str, list[MonitoredAsset]] = {}
    for asset in setup.monitored:
        if asset.settings.blocking:
            _warn_if_it_cannot_block(asset)
            digest = digest_text(asset.id, 6)
            name = f"{re.sub('[^A-Za-z0-9]', '_', asset.name)}_{digest}"
        else:
            name = asset.built_by.node_def.name if asset.built_by else "sources"
        groups.setdefault(f"dq_check_{name}", []).append(asset)
    steps = (step for name, tables in groups.items() for step in in_steps(name, tables).items())
    return [_multi_check(setup, name, tables) for name, tables in steps]


def _multi_check(setup: Setup, name: str, tables: Sequence[MonitoredAsset]) -> dg.AssetChecksDefinition:
    blocking = tables[0].settings.blocking
    # A reader locks dbt out of a DuckDB file, so checks that need not come first wait for every dbt step.
    must_wait = setup.locks_dbt_out and not blocking
    others = [assets for assets in setup.dbt_assets if must_wait and assets is not tables[0].built_by]
    # Given keys, Dagster would make each dependency again for each check.
    after = [dg.AssetDep(key) for assets in others for key in assets.keys]

    @dg.multi_asset_check(
        name=name,
        specs=[
            dg.AssetCheckSpec(
                NAME,
                asset=asset.spec.key,
                description="Looks for broken rules and anomalies in the newest windows, and for changed columns.",
                blocking=blocking,
                additional_deps=after,
            )
            for asset in tables
        ],
        can_subset=True,
        pool=setup.pool,
    )
    def check_tables(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        from dq_dagster.integrations.dagster.check_step import run_check_step

        yield from run_check_step(context, setup, tables)

    return check_tables


def _warn_if_it_cannot_block(asset: MonitoredAsset) -> None:
    specs = asset.built_by.specs if asset.built_by else ()
    children = [
        spec.key.path[-1] for spec in specs if any(dep.asset_key == asset.spec.key for dep in spec.deps)
    ]
    if children:
        name = asset.name
        warnings.warn(
            f"{name} is blocking, but that cannot stop {listed(sorted(children))}: one dbt step builds them all, and "
            f'the check runs after it. Split the dbt assets in two, with select="+{name}" and exclude="+{name}", '
            "and give both to dbt_assets.",
            stacklevel=5,
        )
