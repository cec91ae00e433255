"""Whatever looks like one of our settings is used or refused, and other tools' keys are left alone."""

import json

import pytest
import yaml

from dq_dagster import SettingsError
from dq_dagster.project.project import Project
from tests.support.branch import generic_test, model_node
from tests.support.site import day

STAFF = "model.shop.staff"


@pytest.fixture
def read(tmp_path):
    """Read a project with the one model `staff`, which is not monitored."""

    def read_project(
        *, meta=None, config=None, column=None, test=None, settings=None, files=None, disabled=(), **options
    ):
        columns = {"salary": {"name": "salary", "meta": column or {}}}
        staff = model_node(
            "staff", "db.staff", config={"meta": meta or {}, **(config or {})}, columns=columns
        )
        unique = {**generic_test("unique", "staff"), "name": "unique_id", "config": {"meta": test or {}}}
        manifest = {"nodes": {STAFF: staff, unique["unique_id"]: unique}, "macros": {}}
        manifest["disabled"] = {name: [model_node(name, None)] for name in disabled}
        (tmp_path / "manifest.json").write_text(json.dumps(manifest))
        (tmp_path / "models").mkdir(exist_ok=True)
        for name, content in {
            "dbt_project.yml": {"name": "shop", **(settings or {})},
            **(files or {}),
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return Project(tmp_path, manifest=tmp_path / "manifest.json", **options)

    return read_project


ENTRY = "models:\n- name: staff\n  meta:\n"


def in_file(content, name="models/staff.yml"):
    return {"files": {name: content}}


def for_the_project(**level):
    return {"settings": {"models": {"shop": level}}}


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
        ({"meta": {"dagster": {"dq_monitored": True}}}, "dagster.dq_monitored has no effect here"),
        ({"meta": {"meta": {"dq_rules": [1]}}}, "meta.dq_rules has no effect here"),
        ({"meta": {"monitored": True, "time_filter": "at"}}, "Did you mean 'dq_time_filter'?"),
        (in_file("models:\n- name: staff\n  dq_muted: true", "models/staff.YML"), "no effect outside meta"),
        ({"config": {"tags": ["dq_monitored"]}}, "the tag dq_monitored has no effect"),
        ({"files": properties(metadata={"dq_monitored": True})}, "metadata.dq_monitored has no effect"),
        ({"files": properties(configs={"meta": {"dq_muted": True}})}, "configs.dq_muted has no effect"),
        (for_the_project(meta={"dq_monitored": True}), "Write it under +meta, with the plus."),
        (for_the_project(dq_anomaly_detector={"name": "z_score"}), "Write it under +meta, with the plus."),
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
        {"files": {"vars.YML": {"vars": {"dq:private_columns": ["salary"]}}}},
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
        (in_file('time_zone = "UTC"', "dq.toml"), "dq.toml: this file is not read"),
        (in_file('[tool.dq]\ntime_zone = "UTC"', "pyproject.toml"), "pyproject.toml: this file is not read"),
        (in_file("vars:\n  dq:time_zone: UTC"), "vars.dq:time_zone has no effect"),
        ({"settings": {"exposures": {"+meta": {"dq_owners": ["a"]}}}}, "no effect under 'exposures'"),
        ({"vars": {"dq:private": True}}, "in a column's meta"),
        ({"vars": {"dq_store": "x"}}, "as the environment variable DQ_STORE"),
        ({"vars": {"dq:slack_token": "x"}}, "as the environment variable DQ_SLACK_TOKEN"),
    ],
)
def test_a_setting_that_belongs_to_no_table_stops_the_run(read, written, complaint):
    with pytest.raises(SettingsError, match=complaint):
        _ = read(**written).tables


WAGES = properties(name="wages", config={"meta": {"dq_monitored": True}})


@pytest.mark.parametrize(
    "written",
    [
        {"files": WAGES},
        in_file({"seeds": [{"name": "wages", "meta": {"dq_rules": [1]}}]}),
        in_file({"snapshots": [{"name": "wages", "meta": {"re_data_monitored": True}}]}),
        for_the_project(wages={"+meta": {"dq_monitored": True}}),
        {"settings": {"models": {"wages": {"+meta": {"dq_monitored": True}}}}},
    ],
    ids=str,
)
def test_settings_for_a_table_that_does_not_exist_are_named(read, written):
    [missing] = read(**written).missing_tables

    assert (missing.name, "'wages'" in missing.reason) == ("wages", True)


@pytest.mark.parametrize(
    "written",
    [
        {"files": WAGES, "disabled": ["wages"]},
        {"files": {**WAGES, "models/wages.sql": "select 'newer than the manifest'"}},
        {"files": {**WAGES, "models/wages_v2.sql": "select 'newer than the manifest'"}},
        {"files": {"dbt_packages/hr/models/wages.yml": WAGES["models/staff.yml"]}},
        {"files": properties(name="wages", meta={"dq_monitored": False})},
        {"files": properties(name="wages", meta={"owner": "dq"})},
        {**for_the_project(wages={"+meta": {"dq_muted": True}}), "files": {"models/wages/a.sql": ""}},
    ],
    ids=str,
)
def test_a_table_that_is_disabled_or_only_missing_from_the_manifest_may_have_settings(read, written):
    project = read(**written)

    assert (project.tables, project.missing_tables) == ([], [])


def test_a_missing_table_fails_alone(duck, caplog):
    duck.daily("t", [5])
    duck.monitor("t", time_filter="at")
    duck.write("models/staff.yml", WAGES["models/staff.yml"])
    result = duck.run(as_of=day(1))

    assert [(table.name, table.status) for table in result.tables] == [("t", "learning"), ("wages", "error")]
    assert result.exit_code() == 2
    assert "no model named 'wages'" in duck.dq("debug").stdout
    assert duck.run(as_of=day(1), select="t").exit_code() == 0
    assert "no model named 'wages'" in caplog.text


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
        {"settings": {"models": {"re_data": {"re_data_metrics": {"materialized": "table"}}}}},
        for_the_project(dq={"+enabled": True}, dq_metrics={"+schema": "dq"}, dq_metric={"+schema": "dq"}),
        {**for_the_project(dq_rules={"enabled": False}), "disabled": ["dq_rules"]},
        {"config": {"labels": {"dq_monitored": "false"}}},
        {"settings": {"vars": {"dq_enabled": True}}, "files": {"models/a.sql": "{{ var('dq_enabled') }}"}},
        {"meta": {"catalogue": {"dq_dimensions": ["accuracy"], "dq_rules": ["Ids are unique"]}}},
        in_file("x-quiet: &quiet\n  dq_muted: true\nmodels:\n- name: staff\n  meta: *quiet"),
        in_file('[project]\nname = "dq"\n[tool.ruff]\nselect = ["E"]', "pyproject.toml"),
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
    project = read(**written)

    assert (project.tables, project.missing_tables) == ([], [])
