import json
from datetime import date, timedelta

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import dq_dagster
from dq_dagster.onboarding.applying import apply
from dq_dagster.onboarding.yaml_edits import Addition, with_additions
from dq_dagster.project.context import RunContext
from tests.support.site import Site, day

SCHEMA = """\
version: 2

# Kept exactly as it is typed.
models:
-   name: "orders"   # the one that matters
    description: >
        Every order,
        once.
-   name: customers
    meta: {owner: Sales}
-   name: refunds
    config:
        # Nightly.
        tags: [nightly]
-   name: visits
    versions:
    -   v: 1
sources:
  - name: raw
    schema: main
    tables:
      - name: events
        config:
          loaded_at_field: seen
      - name: absent
      - {name: Mixed, quoting: {identifier: true}}\t# After a tab.
snapshots:
  - name: kept
    relation: ref('countries')
    config: {unique_key: code, strategy: check, check_cols: all}
"""
STAMP = "timestamp '2026-01-05' + n * interval '1 hour'"
ROWS = "from generate_series(0, 24 * 40 - 1) as numbers(n)"
TABLE = "{{ config(materialized='table') }}"
MODELS = {
    "stg_events": "select * from {{ source('raw', 'events') }}",
    "orders": TABLE
    + "select seen as updated_at, seen as created_at, seen as ordered_at from {{ ref('stg_events') }}",
    "customers": f"{TABLE} select date '1980-01-01' + n::int as birth_date, {STAMP} as updated_at {ROWS}",
    "refunds": f"{TABLE} select now() as created_at, timestamp '2024-08-03' + n * interval '14 hours' as paid {ROWS}",
    "visits_v1": f"{TABLE} select {STAMP} as happened {ROWS}",
    "countries": f"{TABLE} select 'NZ' as code",
}


def test_a_project_goes_from_nothing_to_its_first_verdicts(tmp_path):
    site = Site(tmp_path / "shop")
    site.sql(f"create table events as select {STAMP} as created_at, {STAMP} as seen {ROWS}")
    site.sql('create table "Mixed" as select seen as "Seen At" from events')
    site.write("models/schema.yml", SCHEMA)
    site.write("seeds/rates.csv", "day,rate\n2026-01-01,1\n")
    for name, sql in MODELS.items():
        site.write(f"models/{name}.sql", sql)
    site.dbt("build")

    printed = site.dq("init")
    assert printed.returncode == 0, printed.stderr
    assert "dq_time_filter: ordered_at" in printed.stdout
    assert "build_dq_definitions(" in printed.stdout
    assert "stg_events: a staging copy" in printed.stdout
    assert "raw.absent: not in the warehouse yet" in printed.stdout
    assert (site.folder / "models/schema.yml").read_text() == SCHEMA

    document = json.loads(site.dq("init", "--write", "--json").stdout)
    dated_by = {
        table["name"]: {key[3:]: value for key, value in table["settings"].items() if key != "dq_monitored"}
        for table in document["tables"]
        if table["settings"]
    }
    assert dated_by == {
        "countries": {},
        "customers": {"time_filter": "updated_at", "time_series_mode": "current_time"},
        "orders": {"time_filter": "ordered_at"},
        "kept": {"time_filter": "dbt_valid_from"},
        "raw.Mixed": {"time_filter": "Seen At"},
        "raw.events": {"time_filter": "seen"},
        "refunds": {"time_filter": "paid", "time_gradient": "week"},
        "visits_v1": {"time_filter": "happened"},
    }
    edited = iter((site.folder / "models/schema.yml").read_text().splitlines())
    assert all(line in edited for line in SCHEMA.splitlines() if "{" not in line)

    assert document["next"] == f"dq run --start {day(10)} --as-of {day(40)}"
    result = site.run(start=day(10), end=day(40))
    judged = {table.name for table in result.tables if table.status != "skipped"}
    assert judged == {"Mixed", "events", "orders", "refunds", "visits_v1"}
    # The snapshot was first taken today, long after the range.
    assert "no row" in next(table.reason for table in result.tables if table.name == "kept")
    assert next(table.status for table in result.tables if table.name == "orders") == "pass"
    assert dq_dagster.init(**site.options(), write=True).proposed == []

    # dbt renders Jinja in these files, so it refuses the name of this column.
    site.sql('create table odd as select seen as "{% at" from events')
    site.write("models/a.yml", {"sources": [{"name": "main", "tables": [{"name": "odd"}]}]})
    site.write("models/more.sql", "select 1")
    site.sql("create table more as select 1")
    before = {file: file.read_bytes() for file in (site.folder / "models").iterdir()}
    with pytest.raises(dq_dagster.DqError, match="dbt refused the new settings, so no file was changed"):
        dq_dagster.init(**site.options(), write=True)
    assert {file: file.read_bytes() for file in (site.folder / "models").iterdir()} == before


def unmonitored(site, name, columns, rows, node=None, **meta):
    site.table(name, columns, rows)
    site.monitor(name, node={"config": {"meta": meta}, "patch_path": None, **(node or {})})
    return dq_dagster.init(**site.options()).tables[0].settings


@pytest.mark.parametrize(
    ("declared", "chosen"),
    [
        ("loaded", "loaded"),
        ("cast(loaded as date)", "cast(loaded as date)"),
        ("absent", "created_at"),
        ("id + 1", "created_at"),
        ("cast(hidden as date)", "created_at"),
        ("synced", "created_at"),
    ],
)
def test_a_declared_time_is_taken_only_if_it_can_date_the_rows(duck, declared, chosen):
    columns = "id int, created_at date, loaded date, hidden date, synced date"
    rows = [(n, *[day(n)] * 4) for n in range(3)]
    node = {"loaded_at_field": declared}
    settings = unmonitored(duck, "t", columns, rows, node, dq_private_columns=["hidden"])
    assert settings["dq_time_filter"] == chosen


@pytest.mark.parametrize("is_guarded", [False, True])
def test_no_more_is_read_than_the_declared_column(duck, sent, is_guarded):
    config = {"partition_by": {"field": "day"}, "require_partition_filter": is_guarded}
    duck.table("t", "created_at date, day date", [(day(0), day(0))])
    duck.monitor("t", node={"config": config})
    [proposal] = dq_dagster.init(**duck.options(), backtest=False).tables

    assert proposal.settings["dq_time_filter"] == "day"
    assert {"created_at" in sql for sql in sent if "count(" in sql} == (set() if is_guarded else {False})


def test_a_time_that_is_text_is_pointed_out(duck):
    assert unmonitored(duck, "t", "at_home text, created_at text", [("y", "2026-01-01")]) == ON
    assert "created_at is text" in dq_dagster.init(**duck.options()).tables[0].reason


def test_an_old_manifest_does_not_get_a_table_described_twice(duck):
    unmonitored(duck, "t", "id int", [])
    dq_dagster.init(**duck.options(), write=True)
    with pytest.raises(dq_dagster.DqError, match="describes t, which the manifest does not know"):
        dq_dagster.init(**duck.options(), write=True)
    assert [file.name for file in (duck.folder / "models").iterdir()] == ["dq_monitoring.yml"]


def test_settings_that_dbt_does_not_read_are_taken_back(duck):
    unmonitored(duck, "t", "id int", [])
    project = RunContext.of(**duck.options()).project
    with pytest.raises(dq_dagster.DqError, match="did not take up the new settings in models/dq_monitoring"):
        apply(project, dq_dagster.init(**duck.options()).changes, lambda: project.manifest)
    assert not list((duck.folder / "models").iterdir())


def test_a_packages_file_is_not_taken_for_ours_of_the_same_name(duck):
    duck.write("models/schema.yml", {"models": [{"name": "ours"}, {"name": "adopted"}]})
    for name, package, described_by in (
        ("ours", "shop", "shop"),
        ("adopted", "p", "shop"),
        ("theirs", "p", "p"),
    ):
        node = {"package_name": package, "patch_path": f"{described_by}://models/schema.yml"}
        unmonitored(duck, name, "id int", [], node)
    result = dq_dagster.init(**duck.options(), select="ours adopted theirs", write=True)

    assert {file["path"]: file["written"] for file in result.to_dict()["files"]} == {
        "models/schema.yml": True,
        "p://models/schema.yml": False,
    }
    assert (duck.folder / "models/schema.yml").read_text().count("dq_monitored") == 2


def test_columns_that_cannot_date_rows_are_passed_over(site):
    rows = [(None, date(2999, 1, 1) + timedelta(n), day(n), day(0), day(n)) for n in range(5)]
    columns = 'created_at date, event_on date, occurred date, creation date, "When It Was" date'
    settings = unmonitored(site, "orders", columns, rows, dq_private_columns=["occurred"])
    assert settings == {"dq_monitored": True, "dq_time_filter": "When It Was"}


def test_a_table_keeps_the_settings_that_it_has(duck):
    settings = unmonitored(duck, "orders", "a date, b date", [(day(0), day(0))], re_data_time_filter="b")
    assert settings == {"dq_monitored": True}


ON = {"dq_monitored": True}
ENTRY = ["models", ("name", "a")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("models:\n- name: a", "models:\n- name: a\n  config:\n    meta:\n      dq_monitored: true"),
        ("models: [{name: a}]\n", "models: [{config: {meta: {dq_monitored: true}}, name: a}]\n"),
        (
            "\ufeffmodels:\r\n- name: a # é\r\n  config:\r\n",
            "\ufeffmodels:\r\n- name: a # é\r\n  config:\r\n    meta:\r\n      dq_monitored: true\r\n",
        ),
        (
            "models:\n- config: {meta: {}}\n  name: a\n",
            "models:\n- config: {meta: {dq_monitored: true}}\n  name: a\n",
        ),
        ("models:\n- name: a\n  config: &both\n    tags: x\n- name: b\n  config: *both\n", None),
        ("base: &base {config: {tags: x}}\nmodels:\n- name: a\n  <<: *base\n", None),
        ("models:\n- name: a\n  config: '{{ var(\"c\") }}'\n", None),
        (
            "models:\n- name:\ta\t\n  x: {2026-01-01: .nan}\n",
            "models:\n- name:\ta\t\n  config:\n    meta:\n      dq_monitored: true\n  x: {2026-01-01: .nan}\n",
        ),
        ("models:\n- name: '{{ var(\"name\") }}'\n", None),
    ],
)
def test_an_edit_adds_the_settings_and_changes_nothing_else(before, after):
    assert with_additions(before, [Addition(ENTRY, {"config": {"meta": ON}})]) == after


WORDS = st.text("ab #:'\n{-", max_size=6)
METAS = st.none() | st.dictionaries(st.sampled_from(["owner", "x y"]), WORDS | st.lists(WORDS, max_size=2))
CONFIGS = st.none() | st.fixed_dictionaries({}, optional={"meta": METAS, "tags": st.lists(WORDS, max_size=2)})
ENTRIES = st.fixed_dictionaries({}, optional={"config": CONFIGS, "description": WORDS})


@given(
    st.lists(ENTRIES, min_size=1, max_size=3), st.sampled_from([None, False]), st.sampled_from([2, 4]), WORDS
)
def test_an_edit_only_inserts(entries, flow, indent, value):
    models = [{"name": f"m{at}", **json.loads(json.dumps(entry))} for at, entry in enumerate(entries)]
    before = yaml.safe_dump({"models": models}, default_flow_style=flow, indent=indent).replace(
        ": null\n", ":\n"
    )
    addition = {"config": {"meta": {"dq_time_filter": value}}}
    after = with_additions(before, [Addition(["models", ("name", m["name"])], addition) for m in models])
    if after is None:
        assert "null" in before
        return
    remaining = iter(after)
    assert all(character in remaining for character in before)
    assert [m["config"]["meta"]["dq_time_filter"] for m in yaml.safe_load(after)["models"]] == [value] * len(
        models
    )
