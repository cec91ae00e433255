"""re_data's own inputs and expected values (MIT), through a real dbt project with re_data's own settings."""

import csv
from pathlib import Path

import pytest

DATA = Path(__file__).parents[3] / "shared" / "data" / "re_data" / "monitoring"
NUMBERS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905

MACROS = """
{% macro re_data_metric_diff(context) %} max({{ context.column_name }}) - min({{ context.column_name }}) {% endmacro %}
{% macro re_data_metric_my_custom_table_metric(context) %} 1000 {% endmacro %}
{% macro re_data_metric_my_distinct_table_rows(context) %}
    with once as (select distinct * from {{ context.table_name }}) select count(*) from once
{% endmacro %}
{% macro re_data_metric_regex_test(context) %} {{ count_matches(context.column_name, context.config) }} {% endmacro %}
{% macro count_matches(column, options) %}
    coalesce(sum(case when {{ regex_match_expression(column, options.get('regex')) }} then 1 else 0 end), 0)
{% endmacro %}
"""
NULLS = ["nulls_count", "nulls_percent"]
GROUP = {
    "table": ["row_count", "freshness", "my_distinct_table_rows"],
    "column": {
        "numeric": ["min", "max", "avg", "stddev", "variance", *NULLS, "diff"],
        "text": ["min_length", "max_length", "avg_length", *NULLS, "missing_count", "missing_percent"],
    },
}
SAMPLE_TABLE = {
    "+re_data_time_filter": "creation_time",
    "+re_data_columns": ["event_type", "value1", "value2", "null_value"],
    "+column_types": {"null_value": "integer"},
    "+re_data_metrics": {
        "table": ["my_custom_table_metric", "distinct_table_rows"],
        "column": {
            "event_type": [
                {"regex_test": {"regex": "([A-Za-z0-9]+)"}},
                *({name: {"regex": "^sell"}} for name in ("match_regex", "match_regex_percent")),
                *({name: {"regex": "^buy"}} for name in ("not_match_regex", "not_match_regex_percent")),
                *("distinct_values", "duplicate_values", "duplicate_rows", "unique_rows"),
            ]
        },
    },
}


@pytest.mark.skipif(not DATA.is_dir(), reason="re_data's test data is not beside the checkout")
def test_all_280_values_are_reproduced(site):
    for seed in DATA.glob("sample*.csv"):
        site.write(f"seeds/{seed.name}", seed.read_text())
    site.write("macros/metrics.sql", MACROS)
    site.write(
        "models/buy_events.sql",
        """{{ config(re_data_monitored=true, re_data_time_filter='creation_time', materialized='table',
                     re_data_anomaly_detector={'name': 'z_score', 'threshold': 0.5}) }}
        select * from {{ ref('sample_with_anomaly') }} where event_type = 'buy'""",
    )
    source = {"name": "re_data_source_test_table", "config": {"re_data_monitored": True}}
    site.write("models/sources.yml", {"sources": [{"name": "main", "tables": [source]}]})
    rows = [(at, word, "2021-05-01") for at, word in enumerate(NUMBERS, start=1)]
    site.table("re_data_source_test_table", "number int, description text, created_at timestamp", rows)
    seeds = {"sample_table": SAMPLE_TABLE, "sample_with_anomaly": {"+re_data_time_filter": "creation_time"}}
    site.configure(
        seeds={"shop": {"+re_data_monitored": True, **seeds}},
        vars={
            "re_data:anomaly_detector": {"name": "modified_z_score", "threshold": 0.6},
            "re_data:anomaly_detection_look_back_days": 30,
            "re_data:metrics_groups": {"integration_test_group": GROUP},
            "re_data:default_metrics": ["integration_test_group"],
        },
    )
    site.dbt("build")

    for start, end in (("2021-05-01", "2021-05-02"), ("2021-05-02", "2021-05-03")):
        window = {
            "re_data:time_window_start": f"{start} 00:00:00",
            "re_data:time_window_end": f"{end} 00:00:00",
        }
        assert [table.reason for table in site.run(vars=window).tables if table.status == "error"] == []

    measured = {
        (
            item.table.upper(),
            (item.column or "---").upper(),
            item.metric,
            f"{item.window_start:%F %T}",
        ): item.value
        for item in site.metrics(start="2021-05-01")
    }
    expected = {
        (
            row["table_name"],
            row["column_name"],
            row["metric"].removeprefix("global__"),
            row["time_window_start"],
        ): (pytest.approx(int(row["value"]) / 1000, abs=0.001) if row["value"] else None)
        for row in csv.DictReader((DATA / "expected_metrics.csv").read_text().splitlines())
    }
    assert len(expected) == 280
    assert measured == expected
