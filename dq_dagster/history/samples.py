"""Each table's latest sample."""

import json

from dq_dagster.history import schema
from dq_dagster.history.section import Section, from_seconds, to_seconds
from dq_dagster.model.sample import Sample


class Samples(Section):
    def read(self) -> list[Sample]:
        """Every table's sample, in the order of the tables' names."""
        return [
            Sample(row.table_id, row.table_name, from_seconds(row.sampled_at), json.loads(row.rows_json))
            for row in self._rows(self._select(schema.samples).order_by(schema.samples.c.table_name))
        ]

    def write(self, sample: Sample) -> None:
        row = {
            "table_id": sample.table_id,
            "table_name": sample.table,
            "sampled_at": to_seconds(sample.sampled_at),
            "rows_json": json.dumps(sample.rows, allow_nan=False),
        }
        self._upsert(schema.samples, [row])
