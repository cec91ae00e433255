"""Each table's owners as Dagster last named them, for readers that have no Dagster."""

import json
from collections.abc import Sequence

from dq_dagster.history import schema
from dq_dagster.history.section import Section


class AssetOwners(Section):
    def read(self) -> dict[str, list[str]]:
        """The owners that Dagster named, by table id."""
        return {row.table_id: json.loads(row.owners) for row in self._rows(self._select(schema.asset_owners))}

    def write(self, table_id: str, owners: Sequence[str]) -> None:
        self._upsert(schema.asset_owners, [{"table_id": table_id, "owners": json.dumps(list(owners))}])
