"""Setting the branch's own effect apart from newer data, renames, chance and a broken key."""

import pytest

from dq_dagster import SettingsError
from dq_dagster.rendering.diff.markdown import diff_markdown
from dq_dagster.rendering.diff.sentences import facts, headline
from tests.support.branch import counts, generic_test

pytest_plugins = ["tests.support.branch"]

COLUMNS = "id int, seen timestamp, n int"
OLD = [(1, "2026-01-01 08:30", 1), (2, "2026-01-02 09:30:00.25", 2), (3, None, 3)]
NEWER = [(4, "2026-01-02 09:30:00.5", 4), (5, "2026-01-03 10:00", 5)]


def said(model):
    return "\n".join(text for _, text in facts(model))


@pytest.mark.parametrize("settings", [{"time_filter": "seen"}, {"time_filter": "coalesce(seen, seen)"}])
def test_newer_rows_are_named_and_until_leaves_them_out(branch, settings):
    branch.tables(COLUMNS, OLD, OLD + NEWER, diff_key="id", **settings)
    result, auto = branch.diff(), branch.diff(until="auto")

    assert headline(result) == "t differs; in 1 the only rows that differ are newer than the base"
    assert "--until auto" in said(result["t"])
    assert (auto.verdict, counts(auto["t"])) == ("same", (0, 0, 0, 3))
    assert "compared only in rows up to the base's newest" in diff_markdown(auto)
    assert counts(branch.diff(until="2026-01-03")["t"]) == (1, 0, 0, 3)
    assert counts(branch.diff(until="2026-01-02T10:00+01:00")["t"]) == (0, 0, 0, 2)


@pytest.mark.parametrize(
    "changed", [(1, "2026-01-01 08:30", 9), (2, OLD[1][1], 9), (1, "2026-01-04 00:00", 1)]
)
def test_a_change_to_an_old_row_is_not_put_down_to_newer_rows(duck_branch, changed):
    current = [changed if row[0] == changed[0] else row for row in OLD]
    duck_branch.tables(COLUMNS, OLD, current + NEWER, diff_key="id", time_filter="seen")

    assert not duck_branch.diff()["t"].only_newer_rows
    assert duck_branch.diff(until="auto")["t"].differing_rows == 1


@pytest.mark.parametrize(("last_total", "unchanged"), [(5, 2), (7, 1)])
def test_the_last_day_of_the_base_may_have_been_incomplete(branch, last_total, unchanged):
    days = [("2026-01-01", 9), ("2026-01-02", 5)]
    current = [days[0], ("2026-01-02", last_total), ("2026-01-03", 1)]
    branch.tables("d date, total int", days, current, diff_key="d", node={"config": {"event_time": "d"}})

    assert branch.diff()["t"].only_newer_rows
    assert counts(branch.diff(until="auto")["t"]) == (0, 0, 0, unchanged)


def test_without_a_time_filter_the_column_is_suggested_and_all_rows_are_compared(duck_branch):
    duck_branch.tables(COLUMNS, OLD, OLD + NEWER, diff_key="id")
    model = duck_branch.diff(until="auto")["t"]

    assert (counts(model), model.only_newer_rows) == ((2, 0, 0, 3), True)
    assert "--until does not apply" in said(model)
    assert "Set dq_time_filter: seen" in said(model)


def test_an_until_that_leaves_nothing_or_is_no_time(duck_branch):
    duck_branch.tables(COLUMNS, OLD[:2], NEWER, time_filter="seen")

    assert duck_branch.diff(until="2020-01-01")["t"].reason == "--until leaves no row on either side"
    with pytest.raises(SettingsError, match="--until 'soon' is not a date"):
        duck_branch.diff(until="soon")


def test_a_project_wide_filter_that_a_model_lacks_names_the_setting_and_the_fix(branch):
    branch.tables(COLUMNS, OLD, OLD + NEWER, name="timed")
    branch.tables("id int", [(1,)], [(1,)], name="timeless")
    branch.tables("id int", [(1,)], [(1,)], name="excused", diff_where="1 = 1")
    result = branch.diff(vars={"dq:diff_where": "seen is not null and id < 3"})

    assert [result[name].verdict for name in ("timed", "excused", "timeless")] == ["same", "same", "error"]
    assert result["timeless"].reason.startswith(
        "var dq:diff_where cannot be applied: the branch's table has no column seen. Set the filter only on"
    )


SALES = "select 1 as id, 'a' as email, 10 as amount union all select 2, 'b', 20"
MART = "select id, email, amount, amount * 2 as gross from {{ ref('sales') }}"


def replace_model(branch, old, new, base_sql, sql, **settings):
    branch.build(old, base_sql, **settings)
    branch.build(new, sql)
    del branch.current[f"model.shop.{old}"], branch.base[f"model.shop.{new}"]


def test_a_renamed_model_is_compared_with_its_predecessor_on_its_key_and_under_its_privacy(duck_branch):
    duck_branch.build("sales", SALES)
    replace_model(
        duck_branch, "mart", "fct_sales", MART, MART.replace("* 2", "* 3"), private_columns=["gross"]
    )
    key = generic_test("unique", "mart", column_name="id")
    duck_branch.base[key["unique_id"]] = key
    queries = [f"select id, amount from {{{{ ref('{name}') }}}}" for name in ("mart", "fct_sales")]
    duck_branch.checklist(*({"type": "query_diff", "params": {"sql_template": sql}} for sql in queries))
    result = duck_branch.diff(samples=5)
    [model] = result.models

    assert (model.name, model.change, model.base_name) == ("fct_sales", "renamed", "mart")
    assert (model.values.key, counts(model), model.impact.columns) == (("id",), (0, 0, 2, 0), ("gross",))
    assert model.values.samples[0].current == {"gross": "(private)"}
    assert "| fct_sales | renamed from mart (SQL, config) |" in diff_markdown(result)
    assert [check.status for check in result.checks] == ["same", "same"]


def test_a_model_that_moved_to_another_package_keeps_its_predecessor(duck_branch):
    duck_branch.build("t", "select 1 as id", "select 2 as other")
    moved = {**duck_branch.current.pop("model.shop.t"), "unique_id": "model.core.t", "package_name": "core"}
    duck_branch.current["model.core.t"] = moved

    assert [(model.id, model.change) for model in duck_branch.diff().models] == [("model.core.t", "renamed")]


def test_two_models_that_are_merely_alike_are_not_one(duck_branch):
    by = "select {}, sum(amount) as revenue from {{{{ ref('sales') }}}} group by 1"
    duck_branch.build("sales", SALES)
    replace_model(duck_branch, "by_id", "by_email", by.format("id"), by.format("email"))

    assert sorted(model.change for model in duck_branch.diff().models) == ["added", "removed"]


def test_models_of_the_same_shape_are_one_only_if_they_read_the_same_tables(duck_branch):
    staging = "select id, email, amount from {{{{ ref('{}') }}}}"
    for name in ("sales", "refunds"):
        duck_branch.build(name, SALES)
    replace_model(duck_branch, "stg_sales", "stg_refunds", staging.format("sales"), staging.format("refunds"))
    assert sorted(model.change for model in duck_branch.diff().models) == ["added", "removed"]

    rewritten = (
        "select id, upper(trim(email)) as email, coalesce(abs(amount), 0) as amount from {{ ref('sales') }}"
    )
    replace_model(duck_branch, "stg_sales", "clean_sales", staging.format("sales"), rewritten)
    assert duck_branch.diff()["clean_sales"].base_name == "stg_sales"


def after_a_chance_difference(branch, sql):
    """`t` and its child have the same code on both sides, and other values in `x`."""
    branch.build("sales", "select 1 as id, 1 as shop, 5 as amount union all select 2, 1, 5")
    for name, code in (("t", sql), ("child", "select id, x from {{ ref('t') }}")):
        branch.tables("id int, x int", [(1, 1), (2, 2)], [(1, 2), (2, 1)], name=name)
        branch.declare(name, code, code, diff_key="id")
    branch.current["model.shop.t"]["compiled_code"] = sql.replace("{{ ref('sales') }}", "main.sales")
    return branch.diff(all=True)


@pytest.mark.parametrize(
    ("sql", "kind", "words"),
    [
        (
            "select id, row_number() over (partition by shop order by amount) as x from @",
            "order",
            "by amount",
        ),
        (
            "with s as (select * from @), r as (select id, lag(id) over (order by amount) as x from s) select * from r",
            "order",
            "lag(id)",
        ),
        ("select id, row_number() over w as x from @ window w as (order by amount)", "order", "by amount"),
        ("select id, amount as x from @ order by 2 limit 1", "order", "order by 2 limit 1"),
        ("select distinct on (shop) id, id as x from @ order by shop, amount", "order", "distinct on"),
        ("select id, extract(second from now()) as x from @", "clock", "reads the clock"),
        ("select min(id) as id, array_agg(id) as x from @", "order", "(id)"),
        ("select id, random() as x from @", "random", "gives random values"),
    ],
)
def test_an_expression_that_is_not_deterministic_is_named(branch, sql, kind, words):
    result = after_a_chance_difference(branch, sql.replace("@", "{{ ref('sales') }}"))

    for model in (result["t"], result["child"]):
        assert [(found.kind, found.model) for found in model.nondeterministic] == [(kind, "t")]
        assert words in said(model).lower()
        assert "other data" not in said(model)


def test_the_expression_is_found_after_a_command_that_compiles_no_model(duck_branch):
    after_a_chance_difference(duck_branch, "select id, random() as x from {{ ref('sales') }}")
    node = duck_branch.current["model.shop.t"]
    node["original_file_path"] = "models/t.sql"
    duck_branch.site.write("models/t.sql", node["raw_code"])
    duck_branch.site.write("target/compiled/shop/models/t.sql", node.pop("compiled_code"))

    assert [found.kind for found in duck_branch.diff(all=True)["t"].nondeterministic] == ["random"]


def test_an_order_without_ties_is_not_blamed(branch):
    sql = "select id, row_number() over (order by amount, id) as x from {{ ref('sales') }}"
    model = after_a_chance_difference(branch, sql)["t"]

    assert (model.verdict, model.nondeterministic) == ("different", ())


def test_a_key_that_is_no_longer_unique_leads_though_only_the_base_declares_it(duck_branch):
    duck_branch.tables(
        "id int, n decimal(9, 2)", [(1, 1), (2, 2)], [(1, 1), (1, 1), (2, 2)], now="id int, n float8"
    )
    duck_branch.tables("id int, gone int", [(1, 1)], [(2,)], now="id int", name="narrower")
    key = generic_test("unique", "t", column_name="id")
    duck_branch.base[key["unique_id"]] = key
    result = duck_branch.diff()

    assert headline(result) == "2 of 2 models differ; the key is no longer unique in t"
    assert next(facts(result.models[0])) == (
        "key",
        "the key is no longer unique, with 1 value of id repeated",
    )
    assert "| the key is no longer unique, " in diff_markdown(result).splitlines()[4]


@pytest.mark.parametrize(
    "written",
    [
        "concat(a,'-',b)",
        "(a || '||' || \"b\")",
        "md5(concat_ws(',', coalesce(cast(a as varchar), ''), b::text))",
        "{{ dbt_utils.generate_surrogate_key(['a', 'b']) }}",
    ],
)
@pytest.mark.parametrize("place", ["test", "unique_key", "diff_key"])
def test_a_key_that_is_written_as_an_expression(duck_branch, written, place):
    settings = {
        "unique_key": {"node": {"config": {"unique_key": written}}},
        "diff_key": {"diff_key": written},
    }
    duck_branch.tables(
        "a int, b int, n int", [(1, 1, 1), (1, 2, 1)], [(1, 1, 1), (1, 2, 2)], **settings.get(place, {})
    )
    if place == "test":
        key = generic_test("unique", "t", column_name=written)
        duck_branch.current[key["unique_id"]] = key
    model = duck_branch.diff()["t"]

    assert (model.values.key, counts(model)) == (("a", "b"), (0, 0, 1, 1))
