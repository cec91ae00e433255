"""Rows, keys and columns, on every engine. Many of these are cases that other tools get silently wrong."""

from contextlib import closing

import pytest

from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines import connect
from tests.support.branch import counts, generic_test, mismatches, schema
from tests.support.site import Site

pytest_plugins = ["tests.support.branch"]

ID = {"diff_key": "id"}


@pytest.mark.parametrize(
    ("columns", "key", "base", "current", "expected"),
    [
        pytest.param(
            "id int, v text", "id", [(1, None), (2, "a")], [(2, None)], (0, 1, 1, 0), id="null is not missing"
        ),
        pytest.param(
            "id int, v text", "id", [(1, "a")], [(1, "a"), (None, "b")], (1, 0, 0, 1), id="null key added"
        ),
        pytest.param("id int, v text", "id", [(None, "a")], [(None, "a")], (0, 0, 0, 1), id="one null key"),
        pytest.param(
            "a int, b int",
            ["a", "b"],
            [(1, 1)],
            [(1, 1), (None, 1), (None, 2)],
            (2, 0, 0, 1),
            id="null key part",
        ),
        pytest.param(
            "a text, b text", ["a", "b"], *[[("a-b", "c"), ("a", "b-c")]] * 2, (0, 0, 0, 2), id="no collision"
        ),
        pytest.param(
            "a int, b int, v int",
            ["a", "b"],
            [(1, 1, 1), (1, 2, 1)],
            [(1, 1, 1), (1, 2, 2)],
            (0, 0, 1, 1),
            id="composite",
        ),
        pytest.param(
            "id int",
            "id",
            [(n,) for n in range(12)],
            [(n,) for n in (1, *range(3, 12))],
            (0, 2, 0, 10),
            id="only a key",
        ),
        pytest.param(
            "id int, v text",
            "id",
            [(1, "a"), (2, "b")],
            [(1, "a"), (1, "a"), (1, "x"), (2, "c")],
            (2, 0, 1, 1),
            id="duplicates",
        ),
        pytest.param(
            "id int, v text",
            None,
            [(1, "a"), (1, "a"), (2, "b")],
            [(1, "a"), (2, "c")],
            (1, 2, 0, 1),
            id="no key",
        ),
        pytest.param("id int, v text", "id", [], [], (0, 0, 0, 0), id="both empty"),
        pytest.param("id int, v text", "id", [], [(1, "a")], (1, 0, 0, 0), id="base empty"),
        pytest.param("id int, v text", "id", [(1, "a")], [], (0, 1, 0, 0), id="branch empty"),
        pytest.param("id int, v text", "id", [(1, "a")], [(2, "a")], (1, 1, 0, 0), id="no key in common"),
        pytest.param(
            "id int, v text", "id", [(1, None), (2, "a")], [(1, ""), (2, "a ")], (0, 0, 2, 0), id="blank text"
        ),
        pytest.param(
            "id int, v bigint", "id", [(1, 2**53)], [(1, 2**53 + 1)], (0, 0, 1, 0), id="beyond a double"
        ),
    ],
)
def test_rows_are_counted(branch, columns, key, base, current, expected):
    model = branch.compare(columns, base, current, diff_key=key)

    assert counts(model) == expected
    assert tuple(model.rows) == (len(base), len(current))
    assert model.verdict == ("different" if any(expected[:3]) else "same")


def test_a_key_that_is_not_unique_is_reported_and_still_compared(branch):
    rows = [(1, "a"), (None, "b"), (None, "c"), (2, "d"), (2, "d")]
    model = branch.compare("id int, v text", rows, rows, **ID)

    assert (model.verdict, model.values.columns["v"].matched_percent) == ("same", 100)
    assert (tuple(model.values.null_keys), tuple(model.values.duplicate_keys)) == ((2, 2), (1, 1))
    assert "The key is not unique" in model.notes[0]


@pytest.mark.parametrize("type_", ["smallint", "bigint"])
def test_neighbouring_and_negative_integer_keys_are_told_apart(branch, type_):
    rows = [(n,) for n in (*range(-70, 70), -32768, 32767)]
    model = branch.compare(f"id {type_}", rows, [*rows, (-33,)], **ID)

    assert (tuple(model.values.duplicate_keys), counts(model)) == ((0, 1), (1, 0, 0, len(rows)))


def test_postgres_never_plans_a_join_row_by_row(postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    site.sql("create table one (id int primary key); insert into one values (1); analyze one")
    # EXPLAIN itself is refused, as it is no query.
    site.sql("""
        create function main.plan() returns setof text language plpgsql as $$
        begin return query execute 'explain select * from main.one b join main.one c using (id)'; end $$""")
    explain = "select main.plan()"

    with closing(connect(Credentials("postgres", site.target))) as warehouse:
        assert "Nested Loop" not in str(warehouse.query_whole_tables(explain).rows)
        assert "Nested Loop" in str(warehouse.query(explain).rows)


def test_without_a_key_it_says_so(branch):
    model = branch.compare("id int, v text", [(1, "a")], [(1, "b")])

    assert (model.values.key, model.values.columns, model.differing_rows) == ((), {}, 1)
    assert "whole rows were compared" in model.notes[0]


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize(
    ("tolerance", "alike", "unlike"),
    [
        (
            None,
            [
                (0.3, 0.1 + 0.2),
                ("NaN", "NaN"),
                ("Infinity", "Infinity"),
                ("-0.0", 0),
                (1e300, 1.0000000001e300),
            ],
            [
                (0.4, 0.4001),
                (7, "NaN"),
                ("-Infinity", "Infinity"),
                (1e308, -1e308),
                (1e-320, 0),
                (None, 0),
                (1, "Infinity"),
            ],
        ),
        (
            0.001,
            [(0.3, 0.1 + 0.2), (5, 5.0005), (-0.0002, 0.0002), ("NaN", "NaN")],
            [(0.3, 0.302), (1, "NaN"), (None, 0)],
        ),
    ],
)
def test_floating_point_noise_is_not_a_change(branch, key, tolerance, alike, unlike):
    base, current = ([(at, pair[side]) for at, pair in enumerate([*alike, *unlike])] for side in (0, 1))
    model = branch.compare("id int, v float8", base, current, diff_key=key, diff_tolerance=tolerance)

    assert (model.values.unchanged, model.differing_rows) == (len(alike), len(unlike))


def test_near_rows_are_paired_although_a_row_between_them_is_gone(branch):
    model = branch.compare(
        "v float8", [(0.1,), (0.3,), (0.3,), (0.7,)], [(0.1 + 0.2,), (0.1 + 0.2,), (0.7 + 1e-13,)]
    )

    assert counts(model) == (0, 1, 0, 3)


def test_a_tolerance_covers_integers_and_decimals_but_not_the_key(branch):
    base, current = [(1, -(2**31), "1.00"), (2, 5, "1.00")], [(1, 2**31 - 1, "2.00"), (3, 5, "1.00")]
    model = branch.compare("id int, n int, d decimal(6, 2)", base, current, diff_tolerance=1, **ID)

    assert (counts(model), mismatches(model)) == ((1, 1, 1, 0), {"n": 1})


@pytest.mark.parametrize(
    ("before", "after", "base", "current", "mismatched"),
    [
        ("int", "text", [1, 2, 3], ["01", "2", "n/a"], 2),
        ("decimal(8, 2)", "decimal(10, 4)", ["1.50", "2.25"], ["1.5", "2.2501"], 1),
        ("int", "float8", [1, 2], [1.0, 2.5], 1),
        ("date", "timestamp", ["2026-01-01", "2026-01-02"], ["2026-01-01", "2026-01-02 01:00:00"], 1),
        ("boolean", "int", [True], [1], 1),
    ],
)
def test_a_retyped_column_is_reported_and_compared(branch, before, after, base, current, mismatched):
    model = branch.compare(
        f"id int, v {before}", enumerate(base), enumerate(current), now=f"id int, v {after}", **ID
    )

    assert (schema(model), mismatches(model)) == ([("retyped", "v", "v")], {"v": mismatched})


def test_a_retyped_key_still_matches_and_the_type_alone_is_a_difference(branch):
    rows = [(1, "a"), (2, "b")]
    model = branch.compare("id int, v text", rows, rows, now="id numeric(10, 2), v text", **ID)

    assert (counts(model), schema(model), model.verdict) == (
        (0, 0, 0, 2),
        [("retyped", "id", "id")],
        "different",
    )


@pytest.mark.parametrize("key", ["id", None])
def test_json_is_compared_as_json(branch, key):
    base = ['{"a": 1, "b": {"c": [1, 2], "d": "x"}}', '{"a": [1, 2]}', '{"a": "1.0"}']
    current = ['{"b":{"d":"x","c":[1,2]},"a":1.0}', '{"a": [2, 1]}', '{"a": "1"}']
    model = branch.compare(
        "id int, v json", enumerate(base), enumerate(current), diff_key=key, options={"samples": 5}
    )

    assert (model.values.unchanged, model.differing_rows) == (1, 2)


def test_arrays_are_compared_and_an_empty_one_is_not_null(branch):
    base = "select 1 as id, array[1, 2] as v union all select 2, array[]::int[] union all select 3, array[1]"
    branch.build("t", base, base.replace("array[]::int[]", "null").replace("[1]", "[2]"), **ID)

    assert counts(branch.diff()["t"]) == (0, 0, 2, 1)


@pytest.mark.parametrize(
    "name", ["column_name", "_pk", "order", "has space", "Mixed", "it's", 'a "b"', "k0", "v0", "side", "100%"]
)
def test_any_name_works_as_a_key_and_as_a_column(branch, name):
    quoted = '"' + name.replace('"', '""') + '"'
    every = {"diffs": "value,profile,histogram,top_k", "samples": 1}
    tables = (f"id int, {quoted} int", [(1, 1), (2, 2)], [(1, 1), (2, 3)])
    model = branch.compare(*tables, options=every, **ID)

    assert mismatches(model) == {name: 1}
    assert [found[name].differs for found in (model.profiles, model.histograms, model.top_k)] == [True] * 3
    assert counts(branch.compare(*tables, diff_key=name)) == (1, 1, 0, 1)


def test_a_table_too_wide_for_one_join(branch):
    width = 900 if branch.site.postgres else 310
    columns = ", ".join(["id int", *(f"c{at} int" for at in range(width))])
    base = [(at, *[0] * width) for at in range(4)]
    current = [(0, *[1] * width), (1, *[0] * (width - 1), 1), base[2]]
    model = branch.compare(columns, base, current, options={"diffs": "value"}, **ID)

    assert counts(model) == (0, 1, 2, 1)
    assert mismatches(model) == {**{f"c{at}": 1 for at in range(width)}, f"c{width - 1}": 2}


def test_a_column_whose_case_changed_is_paired(branch):
    model = branch.compare(
        'id int, "Amount" int', [(1, 1), (2, 2)], [(1, 1), (2, 3)], now="id int, amount int", **ID
    )

    assert (schema(model), mismatches(model)) == ([("renamed", "amount", "Amount")], {"amount": 1})


def test_one_sided_columns_are_listed_and_the_new_one_is_profiled(branch):
    tables = ("id int, a int, b int", [(1, 1, 5), (2, 2, 6)], [(1, 1, 70), (2, 9, 80)])
    model = branch.compare(*tables, now="id int, a int, c int", **ID)

    assert schema(model) == [("removed", "b", None), ("added", "c", None)]
    assert (mismatches(model), model.values.left_out) == ({"a": 1}, {"b": "removed", "c": "added"})
    assert (model.profiles["c"].base, model.profiles["c"].current.max) == (None, 80)
    assert "not compared: b and c" in branch.diff(diffs="value")["t"].notes[0]


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize(("wrong", "is_rename"), [(2, True), (3, False)])
def test_a_rename_is_found_if_nine_in_ten_values_agree(branch, key, wrong, is_rename):
    base, current = [(n, n * 3, 1) for n in range(20)], [(n, 1, n * 3 + (n < wrong)) for n in range(20)]
    model = branch.compare(
        "id int, amount int, one int", base, current, now="id int, uno int, total int", diff_key=key
    )

    assert [change for change in schema(model) if change[0] == "renamed"] == [
        ("renamed", "total", "amount")
    ] * is_rename
    assert model.differing_rows == wrong * is_rename


def test_a_rename_is_found_in_the_sql_whatever_the_values(branch):
    branch.build("raw", "select 1 as id, 5 as n", "select 1 as id, 6 as n")
    source = "from {{ ref('raw') }}"
    branch.build(
        "t",
        f"select id, n * 2 as amount {source}",
        f"select id, (n*2) as total {source}",
        diff_where="total > 0",
        **ID,
    )
    branch.build("child", "select * from {{ ref('t') }}", **ID)
    result = branch.diff()

    for name in ("t", "child"):
        assert (schema(result[name]), mismatches(result[name])) == (
            [("renamed", "total", "amount")],
            {"total": 1},
        )


def test_a_renamed_key_is_still_the_key(branch):
    base, current = [(n, n % 3) for n in range(20)], [(n, n % 3 + (n == 4)) for n in range(20)]
    model = branch.compare("id int, v int", base, current, now="order_id int, v int", diff_key="order_id")

    assert (model.values.key, counts(model)) == (("order_id",), (0, 0, 1, 19))


def test_rows_and_columns_can_be_filtered_out(branch):
    base = [(1, "2026-01-01", 1, 10), (2, "2026-01-02", 2, 10)]
    current = [(1, "2026-01-01", 9, 11), (2, "2026-01-02", 2, 11)]
    settings = {"diff_where": "d >= date '2026-01-02' -- recent", "diff_exclude_columns": ["LOADED_AT"], **ID}
    model = branch.compare("id int, d date, v int, loaded_at int", base, current, **settings)

    assert (model.verdict, tuple(model.rows), model.values.left_out) == (
        "same",
        (1, 1),
        {"loaded_at": "excluded"},
    )


def test_a_large_table_is_not_called_the_same_unless_it_is_named(branch):
    model = branch.compare("id int", [(1,), (2,)], [(1,), (3,)], diff_max_rows=1, **ID)

    assert (model.verdict, model.values, tuple(model.rows), model.profiles) == (
        "not_compared",
        None,
        (2, 2),
        {},
    )
    assert "diff_max_rows" in model.reason
    assert branch.diff(select="t+")["t"].verdict == "not_compared"
    assert counts(branch.diff(select="t")["t"]) == (1, 1, 0, 1)


def test_added_removed_unbuilt_and_ephemeral_models_all_get_an_answer(branch):
    branch.site.table("main.fresh", "id int", [(1,), (2,)])
    branch.site.table("prod.old", "id int", [(1,)])
    branch.site.table("prod.unbuilt", "id int")
    branch.declare("fresh", None, **ID)
    branch.declare("old", sql=None)
    branch.declare("unbuilt")
    branch.declare("glue", ephemeral=True)
    result = branch.diff()

    assert (result["fresh"].change, counts(result["fresh"])) == ("added", (2, 0, 0, 0))
    assert result["fresh"].profiles["id"].current.avg == 1.5
    assert (result["old"].change, counts(result["old"]), result["old"].verdict) == (
        "removed",
        (0, 1, 0, 0),
        "different",
    )
    assert result["unbuilt"].reason.startswith("the branch did not build it")
    assert "ephemeral" in result["glue"].reason
    assert {result["unbuilt"].verdict, branch.diff(diffs="profile")["glue"].verdict} == {"not_compared"}


def test_a_view_is_compared_with_a_table_but_not_a_relation_with_itself(branch):
    branch.site.sql("create table prod.t as select 1 as id; create view main.t as select 1 as id")
    branch.declare("t")
    assert branch.diff()["t"].verdict == "same"

    branch.current["model.shop.t"]["relation_name"] = branch.base["model.shop.t"]["relation_name"]
    assert "one relation" in branch.diff()["t"].reason


def test_a_sample_keeps_every_digit(branch):
    base, current = [(1, 2**53, "0.10")], [(1, 2**53 + 1, "0.11")]
    model = branch.compare("id int, n bigint, d decimal(4, 2)", base, current, options={"samples": 1}, **ID)

    assert model.values.samples[0].current == {"n": 2**53 + 1, "d": "0.11"}


def test_samples_are_the_rows_behind_the_counts(branch):
    base = [(1, "a", 1), (2, "b", 1), (3, "c", 1), (4, "d", 1)]
    current = [(1, "x", 1), (2, "b", None), (4, "d", 1), (4, "d", 1), (4, "d", 1), (5, "e", 1)]
    model = branch.compare("id int, v text, n int", base, current, options={"samples": 2}, **ID)

    assert [(row.kind, row.key["id"], row.base, row.current, row.copies) for row in model.values.samples] == [
        ("changed", 1, {"v": "a"}, {"v": "x"}, 1),
        ("changed", 2, {"n": 1}, {"n": None}, 1),
        ("removed", 3, {"v": "c", "n": 1}, None, 1),
        ("added", 5, None, {"v": "e", "n": 1}, 1),
        ("added", 4, None, {"v": "d", "n": 1}, 2),
    ]
    assert branch.diff()["t"].values.samples == ()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"diff_key": "idd"}, "diff_key: unknown column 'idd'. Did you mean 'id'?"),
        ({"diff_where": "nope > 1"}, "nope"),
        ({"node": {"columns": {"idd": {"meta": {"dq_private": True}}}}}, "unknown column 'idd'"),
        ({"diff_tolerance": -1}, "dq_diff_tolerance"),
        ({"private_columns": ["emial"]}, "private_columns: unknown column 'emial'"),
    ],
)
def test_a_bad_setting_fails_that_model_alone(branch, settings, message):
    branch.tables("id int", [(1,)], [(1,)], **settings)
    branch.tables("id int", [(1,)], [(1,)], name="fine")
    result = branch.diff()

    assert [model.verdict for model in result.models] == ["error", "same"]
    assert message.lower() in result["t"].reason.lower()
    assert result.exit_code() == 2


def test_the_most_trusted_key_wins(branch):
    branch.tables("a int, b int, c int, d int, e int, f int, g int", [], [])
    nodes = [branch.base["model.shop.t"], branch.current["model.shop.t"]]

    def key_after(*tests, config=None, **fields):
        branch.current |= {test["unique_id"]: test for test in tests}
        for node in nodes:
            node.update(fields, config={**node["config"], **(config or {})})
        return branch.diff()["t"].values.key

    assert key_after(generic_test("unique", "t", column_name="lower(nothing)")) == ()
    assert key_after(
        generic_test("unique_combination_of_columns", "t", combination_of_columns=["a", "b"])
    ) == ("a", "b")
    assert key_after(*(generic_test(name, "t", column_name="C") for name in ("unique", "not_null"))) == ("c",)
    assert key_after(config={"unique_key": ["d", "a"]}) == ("d", "a")
    assert key_after(columns={"e": {"constraints": [{"type": "primary_key"}]}}) == ("e",)
    assert key_after(constraints=[{"type": "primary_key", "columns": ["f", "g"]}]) == ("f", "g")
    assert key_after(config={"meta": {"dq_diff_exclude_columns": ["f"]}}) == ("e",)
    assert key_after(config={"meta": {"dq_diff_key": "g"}}) == ("g",)


def test_a_filter_that_matches_no_row_proves_nothing(branch):
    model = branch.compare("id int, v int", [(1, 1)], [(1, 2)], diff_where="id > 5", **ID)

    assert (model.verdict, model.reason) == ("not_compared", "diff_where matches no row on either side")
