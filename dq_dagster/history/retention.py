"""The earlier form of `tx.pruning.apply`."""

from typing import Any

from dq_dagster.history.pruning import Pruning, Retention
from dq_dagster.project.config.tables import BrokenTable, monitored_tables


def prune(connection: Any, project: Any, days: int, needs: Any) -> None:
    grains = {
        table.id: None if isinstance(table, BrokenTable) else table.settings.time_gradient
        for table in monitored_tables(project.manifest, project.table_defaults)
    }
    nodes = project.manifest.raw["nodes"]
    retention = Retention(days=days, clock=project.clock, required=needs, grains=grains, node_ids=nodes)
    Pruning(connection, project.environment).apply(retention)
