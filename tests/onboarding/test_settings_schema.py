import json
import subprocess
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from docs import reference
from dq_dagster.onboarding.settings_schema import settings_schema
from dq_dagster.project.config.settings import ProjectSettings, TableSettings
from tests.support.site import PROGRAMS

ROOT = Path(__file__).parents[2]
VALIDATOR = Draft7Validator(settings_schema())


def on_a_model(**meta):
    return {"models": [{"name": "orders", "config": {"meta": meta}}]}


def test_the_command_prints_a_valid_schema():
    Draft7Validator.check_schema(json.loads(subprocess.check_output([PROGRAMS / "dq", "schema"])))


@pytest.mark.parametrize(
    "document",
    [
        yaml.safe_load((ROOT / "dbt_example/dbt_project.yml").read_text()),
        yaml.safe_load((ROOT / "dbt_example/models/marts/schema.yml").read_text()),
        on_a_model(dq_owners="data", dq_anomaly_detector="boxplot", dq_max_delay="2 days", dq_where=None),
        on_a_model(dq_rules={"metric": "row_count", "min": "{{ var('least') }}", "anomaly": False}),
        on_a_model(dq_metrics={"table": ["row_count", {"revenue": {"sql": "sum(amount)"}}]}, owner="Sales"),
        {"models": {"shop": {"dq_marts": {"+dq_monitored": True}}}},
        {"vars": {"dq:time_gradient": "hour", "dq:metrics_groups": {"mine": {"table": ["row_count"]}}}},
    ],
)
def test_what_is_read_is_valid(document):
    VALIDATOR.validate(document)


@pytest.mark.parametrize(
    "document",
    [
        on_a_model(dq_time_filtre="at"),
        on_a_model(dq_time_gradient="fortnight"),
        on_a_model(re_data_monitored="maybe"),
        on_a_model(dq_rules=[{"metric": "row_count", "minimum": 1}]),
        on_a_model(dq_anomaly_detector={"name": "magic"}),
        {"models": {"shop": {"+meta": {"dq_max_dimension_values": 5000}}}},
        {"vars": {"dq:time_zonw": "UTC"}},
    ],
)
def test_mistakes_are_marked(document):
    assert not VALIDATOR.is_valid(document)


def test_the_reference_page_is_current():
    fields = (*TableSettings.model_fields.values(), *ProjectSettings.model_fields.values())
    assert all(field.description for field in fields)
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run make docs."
