"""How far each reader has got: a destination in the notices, the sensor in Dagster's runs."""

from dq_dagster.history import schema
from dq_dagster.history.section import Section


class Positions(Section):
    def read(self, reader: str) -> str | None:
        query = self._select(schema.positions, schema.positions.c.body).filter_by(reader=reader)
        body: str | None = self._connection.scalar(query)
        return body

    def write(self, reader: str, body: str) -> None:
        self._upsert(schema.positions, [{"reader": reader, "body": body}])
