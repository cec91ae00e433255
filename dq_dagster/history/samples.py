"""Each table's latest sample."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from dq_dagster.history import schema
from dq_dagster.history.section import Section, from_seconds, to_seconds

#: Column names and values, as JSON holds them.
JsonRows = list[dict[str, Any]]


class Sample(NamedTuple):
    table_id: str
    table: str
    sampled_at: datetime
    rows: JsonRows


class Samples(Section):
    def read(self) -> list[Sample]:
        """In the order of the tables' names."""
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


# Earlier forms, until their callers have moved.
from typing import Any  # noqa: E402


def write_sample(connection: Any, environment: str, *args: Any, **named: Any) -> Any:
    return Samples(connection, environment).write(*args, **named)


def read_samples(connection: Any, environment: str, *args: Any, **named: Any) -> Any:
    return Samples(connection, environment).read(*args, **named)
