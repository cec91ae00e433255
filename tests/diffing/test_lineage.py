"""What changed and what that can reach, from manifests that dbt wrote and from small ones made here."""

import pytest

import dq_dagster
from dq_dagster import ProjectError, SettingsError
from tests.support.branch import Branch, counts, schema
from tests.support.site import Site

pytest_plugins = ["tests.support.branch"]

MODELS = {
    "stg": "select id, amount, region from {{ source('raw', 'sales') }}",
    "by_macro": "select id, {{ taxed('amount') }} as gross, region from {{ ref('stg') }}",
    "by_var": "select id, amount * {{ var('rate', 1) }} as target from {{ ref('stg') }}",
    "by_config": "select id from {{ ref('stg') }}",
    "glue": "{{ config(materialized='ephemeral') }} select id, amount from {{ ref('stg') }}",
    "glued": "select * from {{ ref('glue') }}",
    "regions": "select region, sum(gross) as gross, count(*) as sales from {{ ref('by_macro') }} group by 1",
    "volatile": "select '{{ target.name }}' as built_for, id from {{ ref('stg') }}",
    "orders_v2": "{{ config(schema='mart') }} select id, code from {{ ref('stg') }}, {{ ref('codes') }}",
    "old": "select 1 as id",
}
BY_MACRO = {
    "name": "by_macro",
    "columns": [
        {"name": "region", "data_tests": [{"unique": {"config": {"enabled": False}}}]},
        {"name": "id", "data_tests": [{"unique": {"name": "custom_name"}}, "not_null"]},
    ],
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("shop"))
    site.sql(
        "create schema raw; create table raw.sales as "
        "select range as id, 10 * range as amount, range % 2 as region from range(6)"
    )
    for name, sql in MODELS.items():
        site.write(f"models/{name}.sql", sql)
    site.write("seeds/codes.csv", "code\nA\n")
    site.write(
        "macros/tax.sql",
        "{% macro taxed(x) %}{{ x }} * {{ tax() }}{% endmacro %}{% macro tax() %}1.1{% endmacro %}",
    )
    site.write(
        "snapshots/history.sql",
        """{% snapshot history %}{{ config(unique_key='id', strategy='timestamp', updated_at='ts') }}
        select id, timestamp '2026-01-01' as ts from {{ ref('stg') }}{% endsnapshot %}""",
    )
    properties = {
        "sources": [{"name": "raw", "tables": [{"name": "sales"}]}],
        "models": [BY_MACRO, {"name": "orders", "versions": [{"v": 2}]}],
        "exposures": [
            {
                "name": "board",
                "type": "dashboard",
                "owner": {"name": "Finance"},
                "depends_on": ["ref('regions')"],
            }
        ],
    }
    site.write("models/schema.yml", properties)
    site.dbt("build", "--target", "prod", "--target-path", "target-base")

    site.write("macros/tax.sql", (site.folder / "macros/tax.sql").read_text().replace("1.1", "1.2"))
    site.write("models/glue.sql", MODELS["glue"] + " where id > 0")
    site.write("models/fresh.sql", "select 2 as n")
    site.write("seeds/codes.csv", "code\nB\n")
    (site.folder / "models/old.sql").unlink()
    site.configure(vars={"rate": 2}, models={"shop": {"by_config": {"+materialized": "table"}}})
    site.dbt("build")
    return site


@pytest.fixture(scope="module")
def result(shop):
    return dq_dagster.diff(project_dir=shop.folder)


def test_each_kind_of_change_is_found_and_nothing_else(result):
    assert {model.name: (model.change, *model.modified, model.verdict) for model in result.models} == {
        "by_macro": ("modified", "macros", "different"),
        "by_var": ("modified", "compiled_sql", "different"),
        "by_config": ("modified", "config", "same"),
        "codes": ("modified", "data", "different"),
        "glue": ("modified", "sql", "not_compared"),
        "glued": ("downstream", "different"),
        "regions": ("downstream", "different"),
        "orders_v2": ("downstream", "different"),
        "fresh": ("added", "different"),
        "old": ("removed", "different"),
    }


def test_the_graph_has_first_parents_and_exposures(result):
    names = {node.name for node in result.lineage.nodes}

    assert names - {model.name for model in result.models} == {"stg", "board"}
    assert ("model.shop.regions", "exposure.shop.board") in result.lineage.edges


def test_the_code_diff_shows_whatever_changed(result):
    assert "+{% macro tax() %}1.2{% endmacro %}" in result["by_macro"].code_diff
    assert "+select id, amount * 2 as target" in result["by_var"].code_diff
    assert '-materialized: "view"\n+materialized: "table"' in result["by_config"].code_diff


def test_a_macro_edit_is_traced_to_its_columns_and_exposure(result):
    impact = result["by_macro"].impact

    assert (impact.kind, impact.columns, impact.reaches, impact.exposures) == (
        "columns",
        ("gross",),
        {"regions": ("gross",)},
        ("board",),
    )
    assert (result["glued"].impact.kind, result["glued"].impact.causes) == ("rows", ("glue",))
    assert result["by_config"].impact.kind == "none"
    assert (result["by_macro"].values.key, counts(result["by_macro"])) == (("id",), (0, 0, 5, 1))


def test_all_compares_what_the_code_does_not_explain(shop):
    result = dq_dagster.diff(project_dir=shop.folder, all=True, diffs="value")

    assert [(result[name].change, result[name].verdict) for name in ("volatile", "stg")] == [
        ("unchanged", "different"),
        ("unchanged", "same"),
    ]
    assert (result["history"].values.key, result["history"].verdict) == (("dbt_scd_id",), "same")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"select": "by_macro+"}, {"by_macro", "regions"}),
        ({"select": "1+regions old"}, {"by_macro", "regions", "old"}),
        ({"select": "@glue", "exclude": "resource_type:source"}, {"stg", "glue", "glued"}),
        ({"select": "state:modified,config.materialized:table"}, {"by_config"}),
        ({"select": "state:new"}, {"fresh"}),
        ({"select": "state:modified+,path:seeds"}, {"codes"}),
        ({"exclude": "stg+", "package": "shop"}, {"codes", "fresh", "old"}),
    ],
)
def test_selection(shop, options, expected):
    result = dq_dagster.diff(project_dir=shop.folder, diffs="schema", **options)

    assert {model.name for model in result.models} == expected


def test_a_query_can_read_an_ephemeral_model(shop):
    [model] = dq_dagster.diff(project_dir=shop.folder, query="select id from {{ ref('glue') }};").models

    assert counts(model) == (0, 1, 0, 5)


def test_real_builds_on_postgres(postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    site.write("models/glue.sql", "{{ config(materialized='ephemeral') }} select {{ var('n', 1) }} as n")
    site.write(
        "models/orders_v2.sql",
        "{{ config(schema='mart', unique_key='id') }} select 1 as id, {{ tax() }} as tax",
    )
    site.write("models/by_var.sql", "select {{ var('n', 1) }} as n")
    site.write("models/schema.yml", {"models": [{"name": "orders", "versions": [{"v": 2}]}]})
    site.write("macros/tax.sql", "{% macro tax() %}1{% endmacro %}")
    site.dbt("run", "--target", "prod", "--target-path", "target-base")
    site.write("macros/tax.sql", "{% macro tax() %}2{% endmacro %}")
    site.dbt("run", "--vars", "{n: 2}")
    result = dq_dagster.diff(project_dir=site.folder, base_target="prod")
    [query] = dq_dagster.diff(project_dir=site.folder, query="select * from {{ ref('glue') }} as glue").models

    assert (result["orders_v2"].modified, counts(result["orders_v2"])) == (("macros",), (0, 0, 1, 0))
    assert (result["by_var"].modified, result["glue"].verdict) == (("compiled_sql",), "not_compared")
    assert counts(result["by_var"]) == counts(query) == (1, 1, 0, 0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"base": "nowhere"}, ProjectError, "no base manifest .* --target-path target-base"),
        ({"target_path": "nowhere"}, ProjectError, "Build the branch with dbt first"),
        ({"base_target": "prd"}, ProjectError, "Did you mean 'prod'"),
        ({"select": "regoins"}, SettingsError, "Did you mean 'regions'"),
        ({"select": "tag:none"}, SettingsError, "leaves no table"),
        ({"package": "shap"}, SettingsError, "Did you mean 'shop'"),
        ({"diffs": "values"}, SettingsError, "Did you mean 'value'"),
        ({"samples": -1}, SettingsError, "--samples must be from 0"),
    ],
)
def test_a_wrong_option_names_its_fix(shop, options, error, message):
    with pytest.raises(error, match=message):
        dq_dagster.diff(project_dir=shop.folder, **options)


RAW = "{{ ref('raw') }}"
PLAIN = f"select id, a, b from {RAW}"


@pytest.fixture(scope="module")
def impact_of(tmp_path_factory):
    """The impacts of an edit to `t`, which `child` reads. Only their parent is built."""
    branch = Branch(Site(tmp_path_factory.mktemp("impact")))
    branch.build("raw", "select 1 as id, 2 as a, 3 as b")

    def impacts(before, after, child="select * from {{ ref('t') }}"):
        branch.declare("t", before, after)
        branch.declare("child", child, child)
        result = branch.diff()
        return result["t"].impact, result["child"].impact

    return impacts


@pytest.mark.parametrize(
    ("before", "after", "kind", "columns"),
    [
        (PLAIN, f"-- tidy\nSELECT r.id, (a) as a, B from {RAW} r order by id", "none", ()),
        (PLAIN, f"select id, a, b, a + b as c from {RAW}", "additive", ()),
        (PLAIN, f"select id, a + 1 as a, b from {RAW}", "columns", ("a",)),
        (PLAIN, f"select id, b from {RAW}", "columns", ("a",)),
        (PLAIN, f"select id, b as a, a as b from {RAW}", "columns", ("a", "b")),
        (PLAIN, f"{PLAIN} where a > 1", "rows", ()),
        (PLAIN, f"{PLAIN} limit 5", "rows", ()),
        (f"select distinct a from {RAW}", f"select distinct a, b from {RAW}", "rows", ()),
        (
            f"select a, sum(b) as s from {RAW} group by all",
            f"select a, id, sum(b) as s from {RAW} group by all",
            "rows",
            (),
        ),
        (
            f"select a, sum(b) as s from {RAW} group by 1",
            f"select a, max(b) as s from {RAW} group by 1",
            "columns",
            ("s",),
        ),
        (
            f"select a + 1 as g from {RAW} group by 1",
            f"select a + 2 as g from {RAW} group by 1",
            "rows",
            ("g",),
        ),
        (f"select id from {RAW}", f"select id, unnest([1, 2]) as n from {RAW}", "rows", ()),
        (f"{PLAIN} union all {PLAIN}", f"{PLAIN} union all select id, a, 0 from {RAW}", "columns", ("b",)),
        (f"{PLAIN} union {PLAIN}", f"{PLAIN} union select id, a, 0 from {RAW}", "rows", ("b",)),
        (
            *(f"with c as (select id, a + {n} as x from {RAW}) select id, x from c" for n in (1, 2)),
            "columns",
            ("x",),
        ),
        (
            *(f"with c as (select id, a + {n} as x from {RAW}) select id from c where x > 0" for n in (1, 2)),
            "rows",
            (),
        ),
        (*(f"select {side}.a from {RAW} x join {RAW} y on x.id = y.b" for side in "xy"), "columns", ("a",)),
        (
            *(f"select x.a from {RAW} x {how} join {RAW} y using (id)" for how in ("left", "inner")),
            "rows",
            (),
        ),
        (
            *(
                f"select id, (select {f}(a) from {RAW} i where i.id = o.id) as m from {RAW} o"
                for f in ("min", "max")
            ),
            "columns",
            ("m",),
        ),
        (PLAIN, "select {{ dbt_utils.star(ref('raw')) }} from somewhere", "unknown", ()),
        (*(f"select a + {n} as a, b from legacy.sales where b > 0" for n in (1, 2)), "columns", ("a",)),
        (*(f"select n from range({size}) as numbers(n)" for size in (1, 2)), "rows", ("n",)),
        (PLAIN, "not sql at all (", "unknown", ()),
    ],
)
def test_an_edit_is_classified(impact_of, before, after, kind, columns):
    impact, _ = impact_of(before, after)

    assert (impact.kind, impact.columns) == (kind, columns)


@pytest.mark.parametrize(
    ("child", "kind", "reaches"),
    [
        ("select id, a * 2 as doubled, b from {{ ref('t') }}", "columns", {"child": ("doubled",)}),
        (
            "select id, rank() over (order by a) as place from {{ ref('t') }}",
            "columns",
            {"child": ("place",)},
        ),
        ("select id from {{ ref('t') }} where a > 0", "rows", {"child": ()}),
        ("select id, b from {{ ref('t') }}", "none", {}),
    ],
)
def test_a_changed_column_reaches_only_what_reads_it(impact_of, child, kind, reaches):
    own, downstream = impact_of(PLAIN, f"select id, a + 1 as a, b from {RAW}", child)

    assert (downstream.kind, own.reaches) == (kind, reaches)


def test_data_is_read_even_where_the_sql_says_nothing_changed(duck_branch):
    duck_branch.build("t", "select 1 as id, 2 as v", "select 1 as id, 2 as v, 3 as w", diff_key="id")
    duck_branch.site.sql("update main.t set v = 9")
    model = duck_branch.diff()["t"]

    assert (model.impact.kind, counts(model), schema(model)) == (
        "additive",
        (0, 0, 1, 0),
        [("added", "w", None)],
    )
    assert "the SQL does not explain" in duck_branch.dq().stdout
