"""A few rows of a table."""

from datetime import datetime
from typing import Any, NamedTuple

#: Column names and values, as JSON holds them.
JsonRows = list[dict[str, Any]]


class Sample(NamedTuple):
    table_id: str
    table: str
    sampled_at: datetime
    rows: JsonRows
