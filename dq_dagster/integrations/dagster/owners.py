"""The owners that Dagster knows, and checking all owners as the definitions load."""

import warnings
from collections.abc import Sequence

from dq_dagster.errors import SettingsError
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.project.config.owners import Owners
from dq_dagster.project.config.tables import BrokenTable, Table
from dq_dagster.wording import listed


def asset_owners(setup: Setup) -> dict[str, Sequence[str]]:
    """Each asset's owners as the user's translator gave them, by dbt's unique id."""
    built = {table_id: spec.owners for table_id, (spec, _) in setup.specs.items()}
    return {**built, **{asset.id: asset.spec.owners for asset in setup.monitored}}


def check_owners(setup: Setup) -> None:
    """Refuse an owner who does not exist as the definitions load, and not only when there is an alert for them."""
    sound = [table for table in setup.loaded.tables if isinstance(table, Table)]
    owners = Owners(setup.loaded, asset_owners(setup))
    for table in owners.checked(sound):
        if isinstance(table, BrokenTable):
            raise SettingsError(table.reason)
    if not setup.loaded.settings.owners_config:
        return
    # These were written for dbt's docs or Dagster's catalog, so they must not keep a code location from loading.
    members = (member for table in sound for member in owners.of(setup.loaded.manifest.tables[table.id]))
    if names := sorted({member.identifier for member in members if member.kind == "name"}):
        warnings.warn(
            f"Alerts cannot reach {listed(names, 10)}, named as owners in dbt or Dagster. "
            "Give each of them members in the var owners_config.",
            stacklevel=5,
        )
