"""The published tables' columns: re_data's, and then ours. The dbt package lists them too."""

from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import TableColumns

_KINDS = {
    "": Kind.TEXT,
    "double": Kind.FLOAT,
    "integer": Kind.INTEGER,
    "boolean": Kind.BOOLEAN,
    "timestamp": Kind.TIMESTAMP,
}


def _layout(written: str) -> TableColumns:
    """Columns from a list of `name:kind`. A name without a kind is a text column."""
    return {name: _KINDS[kind] for name, _, kind in (entry.partition(":") for entry in written.split())}


METRICS = _layout("""
    id table_name column_name metric value:double time_window_start:timestamp time_window_end:timestamp
    interval_length_sec:integer computed_on:timestamp is_complete:boolean""")
SCORES = _layout("""
    id table_name column_name metric z_score_value:double modified_z_score_value:double last_value:double
    last_avg:double last_median:double last_stddev:double last_median_absolute_deviation:double
    last_mean_absolute_deviation:double last_iqr:double last_first_quartile:double last_third_quartile:double
    time_window_end:timestamp interval_length_sec:integer computed_on:timestamp""")
ANOMALIES = {
    **SCORES,
    **_layout("""
        anomaly_detector lower_bound:double upper_bound:double message last_value_text kind severity dimension
        finding_id"""),
}
SCHEMA_CHANGES = _layout("""
    id table_name operation column_name data_type is_nullable:boolean prev_column_name prev_data_type
    prev_is_nullable:boolean detected_time:timestamp""")
TEST_HISTORY = _layout("""
    table_name column_name test_name status execution_time:double message failures_count:integer
    failures_json failures_table severity compiled_sql run_at:timestamp""")
TEST_RUNS = _layout("failed:integer passed:integer run_at:timestamp")
ALERTS = _layout("type model message value time_window_end:timestamp finding_id incident_id:integer ended_as")
SAMPLES = _layout("table_name sample_data sampled_on:timestamp")
COLUMNS = _layout("name schema database column_name data_type is_nullable:boolean computed_on:timestamp")
SELECTED = _layout(
    "name schema database time_filter metrics_groups additional_metrics metrics columns anomaly_detector owners"
)
MONITORED = {**SELECTED, **_layout("selected:boolean status status_reason history_key")}
