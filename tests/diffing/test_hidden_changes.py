"""Ways in which a diff could call something the same that is not."""

import json

import pytest

import dq_dagster
from dq_dagster import ProjectError
from tests.support.branch import counts

pytest_plugins = ["tests.support.branch"]


def test_the_branch_is_not_its_own_base(duck_branch):
    duck_branch.tables("id int", [(1,)], [(2,)])

    with pytest.raises(ProjectError, match="the branch's own manifest"):
        duck_branch.diff(base="target")


def test_one_relation_in_two_spellings_is_not_compared(duck_branch):
    duck_branch.tables("id int", [(1,)], [(2,)])
    duck_branch.base["model.shop.t"]["relation_name"] = '"shop"."MAIN"."t"'

    assert duck_branch.diff()["t"].verdict == "not_compared"


@pytest.mark.parametrize(("factor", "change"), [(1, "unchanged"), (2, "modified")])
def test_a_changed_var_is_found_beside_jinja_that_names_a_schema(duck_branch, factor, change):
    code = "{% set target = var('m') %} select {{ target }} from {{ this.schema }}.x"
    duck_branch.tables("id int", [(1,)], [(1,)], base_sql=code, sql=code)
    duck_branch.base["model.shop.t"].update(schema="prod", compiled_code="select 1 from prod.x")
    duck_branch.current["model.shop.t"].update(schema="main", compiled_code=f"select {factor} from main.x")

    assert duck_branch.diff(all=True)["t"].change == change


def test_a_collation_hides_no_change(duck_branch):
    model = duck_branch.compare("id int, s text collate nocase", [(1, "a")], [(1, "A")], diff_key="id")

    assert counts(model) == (0, 0, 1, 0)


def test_a_widened_float_has_not_changed(branch):
    model = branch.compare(
        "id int, n real", [(1, 0.1), (2, 0.5)], [(1, 0.1), (2, 0.6)], now="id int, n float8", diff_key="id"
    )

    assert counts(model) == (0, 0, 1, 1)


def test_128_bit_integers(duck_branch):
    model = duck_branch.compare(
        "id int, n hugeint", [(1, 17 * 10**37), (2, 17 * 10**37)], [(1, 1), (2, 1)], diff_key="id"
    )

    assert counts(model) == (0, 0, 2, 0)


@pytest.mark.parametrize(
    ("base", "current", "changed"),
    [
        (50_000_000.00, 50_000_000.04, 1),
        (-5_000_000_000.00, -5_000_000_000.01, 1),
        (1e-20, 2e-20, 1),
        (0.3, 0.1 + 0.2, 0),
        # Ten million times 0.1, added up one by one and in pairs.
        (999999.9998389754, 1000000.0, 0),
        (4.2e13, 4.2e13 + 0.5, 0),
    ],
)
def test_cents_in_a_large_total_differ_and_the_noise_of_summing_does_not(branch, base, current, changed):
    model = branch.compare("id int, n float8", [(1, base)], [(1, current)], diff_key="id")
    keyless = branch.compare("n float8", [(base,)], [(current,)])
    profile = branch.diff(diffs="profile")["t"]

    assert counts(model) == (0, 0, changed, 1 - changed)
    assert keyless.verdict == profile.verdict == ("different" if changed else "same")


@pytest.mark.parametrize(("written", "change"), [("raw_v2", "modified"), ("{{ target.name }}", "unchanged")])
def test_a_source_that_is_pointed_elsewhere_has_changed(duck_branch, written, change):
    duck_branch.tables(
        "id int", [(1,)], [(2,)], sql="select 1", node={"resource_type": "source", "source_name": "raw"}
    )
    duck_branch.base["model.shop.t"].update(schema="prod", unrendered_schema=written.removesuffix("_v2"))
    duck_branch.current["model.shop.t"].update(schema="main", unrendered_schema=written)

    assert duck_branch.diff(select="t")["t"].change == change


@pytest.mark.parametrize(
    ("first_build", "modified"), [("where id > {{ var('first', 7) }}", ("unknown",)), ("where id > 7", ())]
)
def test_a_var_in_the_part_of_an_incremental_model_that_the_base_did_not_compile(
    duck_branch, first_build, modified
):
    start, later = "select {{ var('n', 1) }} as id from x", "where id > 0"
    code = f"{start} {{% if is_incremental() %}} {later} {{% else %}} {first_build} {{% endif %}}"
    node = {"config": {"materialized": "incremental"}, "compiled_code": f"select 1 as id from x {later}"}
    duck_branch.tables("id int", [(1,)], [(2,)], base_sql=code, sql=code, node=node)

    assert duck_branch.diff(all=True)["t"].modified == modified


@pytest.mark.parametrize(("rate", "modified"), [(1, ()), (2, ("unknown",))])
def test_a_deferred_incremental_model_is_checked_against_the_sql_of_a_later_run(duck_branch, rate, modified):
    code = "select {{ var('rate') }} as id {% if is_incremental() %} except from {{ this }} {% endif %}"
    duck_branch.declare("t", code, code, node={"config": {"materialized": "incremental"}})
    duck_branch.base["model.shop.t"]["compiled_code"] = 'select 1 as id except from "shop"."prod"."t"'
    options = duck_branch.options()
    arguments = {"which": "build", "defer": True, "vars": {"rate": rate}}
    duck_branch.site.write("target/run_results.json", json.dumps({"args": arguments, "results": []}))

    assert dq_dagster.diff(**options, all=True)["t"].modified == modified


@pytest.mark.parametrize(
    ("hook", "modified"),
    [
        ("delete from {{ this }} where id < {{ var('oldest') }}", ("unknown",)),
        ("grant select on {{ this }} to {{ var('role') }}", ()),
        ("insert into audit values ('{{ this }}', {{ var('run') }})", ()),
        ("{{ prune() }}", ("unknown",)),
        ("{{ prune_table(this) }}", ("unknown",)),
        ("{{ audit(this) }}", ()),
    ],
)
def test_a_var_in_a_hook_that_changes_the_tables_rows(duck_branch, hook, modified):
    for macro in (
        "prune() %} delete from {{ this }} where id < {{ var('oldest') }}",
        "prune_table(table) %} delete from {{ table }} where id < {{ var('oldest') }}",
        "audit(table) %} insert into audit values ('{{ table }}', {{ var('run') }})",
    ):
        duck_branch.site.macro(f"{{% macro {macro} {{% endmacro %}}")
    called = [key for key, macro in duck_branch.site.macros.items() if f"{macro['name']}(" in hook]
    node = {"config": {"post-hook": [{"sql": hook}]}, "depends_on": {"nodes": [], "macros": called}}
    duck_branch.tables("id int", [(1,)], [(2,)], sql="select 1", node={**node, "compiled_code": "select 1"})

    assert duck_branch.diff(all=True)["t"].modified == modified


@pytest.mark.parametrize(
    ("kind", "config"), [("model", {"tags": ["daily"]}), ("source", {"meta": {"owner": "x"}})]
)
def test_a_label_that_no_build_could_settle_is_no_change(duck_branch, kind, config):
    duck_branch.declare("t", sql="select 1", node={"resource_type": kind, "source_name": "raw"})
    duck_branch.current["model.shop.t"]["config"] |= config

    assert duck_branch.diff().models == ()
