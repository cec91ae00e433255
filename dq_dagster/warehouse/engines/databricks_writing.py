"""Writing to Databricks, whose tables are Delta's unless the workspace says otherwise."""

from dq_dagster.warehouse.engines.databricks import DatabricksWarehouse
from dq_dagster.warehouse.engines.spark_writing import SparkWriter


class DatabricksWriter(DatabricksWarehouse, SparkWriter):
    """Spark's statements, in a Databricks session."""
