"""Whatever looks like one of our settings is used or refused, and other tools' keys are left alone."""

import json

import pytest
import yaml

from dq_dagster import SettingsError
from dq_dagster.project.project import Project
from tests.support.branch import generic_test, model_node

STAFF = "model.shop.staff"


@pytest.fixture
def read(tmp_path):
    """Read a project with the one model `staff`, which is not monitored."""

    def read_project(*, meta=None, column=None, test=None, settings=None, files=None, **options):
        columns = {"salary": {"name": "salary", "meta": column or {}}}
        staff = model_node("staff", "db.staff", config={"meta": meta or {}}, columns=columns)
        unique = {**generic_test("unique", "staff"), "name": "unique_id", "config": {"meta": test or {}}}
        manifest = {"nodes": {STAFF: staff, unique["unique_id"]: unique}, "macros": {}}
        (tmp_path / "manifest.json").write_text(json.dumps(manifest))
        (tmp_path / "models").mkdir(exist_ok=True)
        for name, content in {
            "dbt_project.yml": {"name": "shop", **(settings or {})},
            **(files or {}),
        }.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return Project(tmp_path, manifest=tmp_path / "manifest.json", **options)

    return read_project


ENTRY = "models:\n- name: staff\n  meta:\n"


def in_file(content, name="models/staff.yml"):
    return {"files": {name: content}}


def properties(**entry):
    return {"models/staff.yml": {"models": [{"name": "staff", **entry}]}}


@pytest.mark.parametrize(
    "key",
    [
        "dq:monitored",
        "dq-monitored",
        "DQ_monitored",
        "+dq_monitored",
        "dq_enabled",
        "dq_monitoring",
        "dqMonitored",
    ],
)
def test_another_spelling_of_the_switch_is_named(read, key):
    [table] = read(meta={key: True}).tables

    assert f"unknown key '{key}'. Did you mean 'dq_monitored'?" in table.reason


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ({"meta": {"dq": {"monitored": True}}}, "unknown key 'dq.monitored'. Did you mean 'dq_monitored'?"),
        ({"meta": {"dq_rules": [{"metric": "row_count", "min": 1}]}}, "the table is not monitored"),
        ({"meta": {"dq_monitored": True, "dq:rules": []}}, "Did you mean 'dq_rules'?"),
        ({"meta": {"dq_query_timeout": "1s"}}, "Write it as the var dq:query_timeout."),
        ({"column": {"dq_rules": [{"max": 1}]}}, "column salary: dq_rules has no effect here"),
        ({"column": {"dq_dimension": True}}, "Write it as dq_dimensions in a table's meta"),
        ({"test": {"dq_owners": "billing"}}, "Name a test's owner in its meta as `owner`."),
        ({"meta": {"dq_anomaly_detector": {"name": "z_score"}}}, "the table is not monitored"),
        ({"meta": {"dq": ["monitored"]}}, "Did you mean 'dq_monitored'?"),
        ({"meta": {"dq_monitored": True, "time_filter": "at"}}, "Did you mean 'dq_time_filter'?"),
        ({"meta": {"dq_monitored": True, "rules": [{"metric": "max"}]}}, "Did you mean 'dq_rules'?"),
        ({"column": {"dq_max": 5}}, "Write it as dq_rules in a table's meta"),
        ({"test": {"dq_owner": "billing"}}, "Name a test's owner in its meta as `owner`."),
        (in_file("seeds:\n- name: staff\n  meta:\n    dq_monitored: true"), "so list it under 'models'"),
        (in_file(f"{ENTRY}    dq_rules: [1]\n    dq_rules: [2]"), "'dq_rules' is written again on line 5"),
        (
            in_file(f"{ENTRY}    dq_muted: true\n  meta:\n    a: b"),
            "dq_muted has no effect, as 'meta' is written",
        ),
        ({"files": properties(dq_rules=[])}, "staff.yml: dq_rules has no effect outside meta"),
    ],
)
def test_a_misplaced_setting_fails_its_table(read, written, complaint):
    project = read(**written)
    [table] = project.tables

    assert complaint in table.reason
    assert not project.mistakes.on(STAFF)[0].is_about_privacy


@pytest.mark.parametrize(
    "written",
    [
        *(
            {"meta": {key: ["salary"]}}
            for key in ("dq_private_colums", "dq:private_columns", "private_columns")
        ),
        *({"meta": {key: ["salary"]}} for key in ("dq_private", "qd_private_columns", "dq_masked_columns")),
        *(
            {"column": {key: True}}
            for key in ("dq_privat", "dq:private", "dq_pirvate", "dq_is_pii", "dqprivate")
        ),
        {"meta": {"dq": {"private_columns": ["salary"]}}},
        {"meta": {"dq_private_columns": {"salary": True}}},
        {"meta": {"dq_private_columns": True}},
        {"column": {"dq": {"private": True}}},
        {"column": {"dq_private": "sometimes"}},
        {"column": {"dq_private": None}},
        {"column": {"dq_private_columns": ["salary"]}},
        {"test": {"dq_private": True}},
        {"settings": {"models": {"shop": {"+meta": {"dq_privat_columns": ["salary"]}}}}},
        {"files": properties(columns=[{"name": "salary", "dq_private": True}])},
        {"files": properties(dq_private_columns=["salary"])},
        {"files": properties(name="staf", meta={"dq_private_columns": ["salary"]})},
        {"files": properties(metadata={"dq_private_columns": ["salary"]})},
        {"files": properties(columns=[{"name": "salary", "mata": {"dq_private": True}}])},
        {
            "files": {
                "models/staff.yml": "models: [{name: staff, columns: [{name: salary, dq_private: true}]}]"
            }
        },
        {"meta": {"other_tool": {"dq_private_columns": ["salary"]}}},
        {"column": {"meta": {"dq_private": True}}},
    ],
    ids=str,
)
def test_a_privacy_setting_that_would_be_ignored_is_a_mistake(read, written):
    assert read(**written).mistakes.on(STAFF)[0].is_about_privacy


@pytest.mark.parametrize(
    "written",
    [
        *({"settings": {"vars": {key: ["salary"]}}} for key in ("dq_private_columns", "dq.private_columns")),
        *({"settings": {"vars": {key: ["salary"]}}} for key in ("dq:private_colums", "DQ:private_columns")),
        {"settings": {"vars": {"dq": {"private_columns": ["salary"]}}}},
        {"settings": {"vars": {"shop": {"dq_private_columns": ["salary"]}}}},
        {"settings": {"vars": {"other_package": {"dq:private_columns": ["salary"]}}}},
        {"settings": {"vars": {"dq:private_columns": {"staff": ["salary"]}}}},
        {"settings": {"dq:private_columns": ["salary"]}},
        {"settings": {"models": {"shop": {"staf": {"+meta": {"dq_private_columns": ["salary"]}}}}}},
        {"files": {"vars.yml": {"dq:private_columns": ["salary"]}}},
        {"files": {"vars.yml": {"vars": {"dq_private_columns": ["salary"]}}}},
        {"files": {"vars.yaml": {"vars": {"dq:private_columns": ["salary"]}}}},
        {"files": properties(name="wages", meta={"dq_private_columns": ["salary"]})},
        {"vars": "{dq_private_columns: [salary]}"},
    ],
    ids=str,
)
def test_a_privacy_setting_that_reaches_no_table_stops_the_run(read, written):
    with pytest.raises(SettingsError, match="private_col"):
        _ = read(**written).tables


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        (
            in_file({"exposures": [{"name": "staff", "meta": {"dq_muted": True}}]}),
            "no effect under 'exposures'",
        ),
        (in_file({"model": [{"name": "staff", "meta": {"dq_muted": True}}]}), "no effect under 'model'"),
        (
            in_file({"models": [{"name": "staff", "monitored": True}]}, "dq.yml"),
            "dq.yml: this file is not read",
        ),
        (in_file(f"{ENTRY}    dq_monitored: true", "schema.yml"), "schema.yml: this file is not read"),
        (in_file("vars:\n  dq:owners: [a]\n  dq:owners: [b]", "vars.yml"), "written again on line 3"),
        ({"vars": {"dq_store": "x"}}, "as the environment variable DQ_STORE"),
        ({"vars": {"dq:slack_token": "x"}}, "as the environment variable DQ_SLACK_TOKEN"),
    ],
)
def test_a_setting_that_belongs_to_no_table_stops_the_run(read, written, complaint):
    with pytest.raises(SettingsError, match=complaint):
        _ = read(**written).tables


def test_a_setting_in_the_profile_is_refused(read):
    profiles = {"shop": {"target": "dev", "outputs": {"dev": {"type": "duckdb", "dq_query_timeout": "1s"}}}}
    with pytest.raises(SettingsError, match="dq_query_timeout has no effect in a profile"):
        read(**in_file(profiles, "profiles.yml"), profile="shop").read_credentials()


def test_vars_yml_is_read_and_the_command_line_only_adds_private_columns(read):
    files = {"vars.yml": {"vars": {"dq:private_columns": ["salary"]}}}
    project = read(files=files, vars={"dq:private_columns": ["email"]})

    assert project.table_defaults["private_columns"].value == ["salary", "email"]


@pytest.mark.parametrize(
    "written",
    [
        {"meta": {"dq_score": 3, "dq_tier": "gold", "owner": "x", "contains_pii": True, "private": True}},
        {"meta": {"privacy": "internal", "is_private": True, "dq": {"tier": 1}, "dagster": {"group": "hr"}}},
        {"column": {"pii": True, "private_key": "k", "masking_policy": "m", "dq_dimension": "accuracy"}},
        {"column": {"dimension": {"type": "string"}, "metrics": {"total": {"type": "sum"}}}},
        {
            "test": {
                "dq_dimension": "completeness",
                "dq_rule": "Ids are unique",
                "dq_rule_id": 7,
                "owner": "x",
            }
        },
        {"settings": {"vars": {"dq_tools_enable_store_test_results": True, "dq_schema": "dq"}}},
        {
            "settings": {
                "models": {"re_data": {"+schema": "re", "enabled": True}, "shop": {"dq": {"+tags": "a"}}}
            }
        },
        {"settings": {"vars": {"dq_enabled": True}}, "files": {"models/a.sql": "{{ var('dq_enabled') }}"}},
        in_file({"anchors": [{"dq_private": True, "dq_muted": True}]}),
        in_file({"services": {"dq": {"environment": {"DQ_STORE": "x"}}}}, "docker-compose.yml"),
        in_file({"jobs": {"dq": {"steps": [{"run": "dq run"}]}}}, "dq.yml"),
        in_file(f"{ENTRY}    a: 1\n    a: 2\n    dq_muted: true"),
        {"files": properties(access="private", description="dq_private: true\nhides a column.")},
        {"files": properties(config={"meta": {"dq_private_columns": ["salary"]}})},
        {"meta": {"dq_monitored": False, "dq_rules": [{"metric": "row_count", "min": 1}]}},
    ],
    ids=str,
)
def test_what_is_not_ours_or_is_right_is_left_alone(read, written):
    assert read(**written).tables == []
