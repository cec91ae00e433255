"""Rows as Dagster shows them."""

import json
from typing import Any

import dagster as dg

from dq_dagster.model.sample import JsonRows


def rows_metadata(name: str, rows: JsonRows) -> dict[str, dg.MetadataValue[Any]]:
    """A table to look at, and JSON that keeps types and NULLs."""
    return {name: rows_table(rows), f"{name} (JSON)": dg.MetadataValue.json(rows)}


def rows_table(rows: JsonRows) -> dg.MetadataValue[Any]:
    def cell(value: Any) -> Any:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value

    records = [dg.TableRecord({column: cell(value) for column, value in row.items()}) for row in rows]
    # Dagster would infer the types from the first row, in which any value may be NULL.
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(column) for column in rows[0]]))
