"""Each metric's meaning, the same on every engine, on tables as awkward as real ones."""

import pytest

from tests.support.site import day

NOON = f"{day(0)} 12:00"


def measured(site, columns, rows, /, **settings):
    site.table("t", f"ts timestamp, {columns}", [(NOON, *row) for row in rows])
    site.monitor("t", time_filter="ts", **settings)
    result = site.run_day(0, days=2)
    assert result.status != "error", result.reason
    return site.values(0)


def of(values, column):
    return {metric: value for (name, metric), value in values.items() if name == column}


def test_numbers(site):
    extras = {"column": {"n": ["sum", "zero_count", "zero_percent"]}}
    values = measured(site, "n int", [(0,), (1,), (2,), (None,), (4,)], metrics=extras)

    assert of(values, "n") == pytest.approx(
        {
            **{"min": 0, "max": 4, "avg": 1.75, "variance": 35 / 12, "stddev": (35 / 12) ** 0.5, "sum": 7},
            **{"nulls_count": 1, "nulls_percent": 20, "zero_count": 1, "zero_percent": 20},
        }
    )
    assert of(values, None) == {"row_count": 5, "freshness": 12 * 3600, "repeated_rows_percent": 0}


def test_text_and_the_opt_in_metrics(site):
    counted = [
        "distinct_values",
        "approx_distinct_values",
        "duplicate_values",
        "duplicate_rows",
        "unique_rows",
    ]
    patterns = [
        {f"{no}match_regex{kind}": {"regex": "é"}} for no in ("", "not_") for kind in ("", "_percent")
    ]
    extras = {"table": ["distinct_table_rows"], "column": {"s": counted + patterns}}
    values = measured(site, "s text", [("café",), ("",), (None,), (None,), (" ",)], metrics=extras)

    assert of(values, "s") == pytest.approx(
        {
            **{"min_length": 0, "max_length": 4, "avg_length": 5 / 3, "nulls_count": 2, "nulls_percent": 40},
            **{"missing_count": 3, "missing_percent": 60, "distinct_values": 3, "approx_distinct_values": 3},
            **{"duplicate_values": 1, "duplicate_rows": 2, "unique_rows": 3},
            **{
                "match_regex": 1,
                "match_regex_percent": 20,
                "not_match_regex": 4,
                "not_match_regex_percent": 80,
            },
        }
    )
    assert (values[None, "distinct_table_rows"], values[None, "repeated_rows_percent"]) == (4, 20)


def test_booleans(site):
    values = measured(site, "b boolean", [(True,), (True,), (False,), (None,)])

    assert of(values, "b") == {"count_true": 2, "count_false": 1, "nulls_count": 1, "nulls_percent": 25}


def test_a_second_load_with_a_new_stamp_counts_as_repeated(site):
    rows = [(1, "2026-02-01"), (2, "2026-02-01"), (1, "2026-02-02"), (2, "2026-02-02")]

    assert measured(site, "id int, loaded_at timestamp", rows)[None, "repeated_rows_percent"] == 50


@pytest.mark.parametrize("type_", ["float8", "real"])
def test_nan_and_infinities_are_counted_and_left_out(site, type_):
    rows = [(1,), (3,), ("NaN",), ("Infinity",), ("-Infinity",), (None,)]
    values = of(measured(site, f"f {type_}", rows, metrics={"column": {"f": ["sum"]}}), "f")

    assert [values[name] for name in ("min", "max", "avg", "sum", "variance")] == [1, 3, 2, 4, 2]
    assert (values["non_finite_count"], values["nulls_count"]) == (3, 1)


def test_values_too_large_to_square_cost_only_their_moments(site):
    values = of(measured(site, "f float8", [(1e200,), (-1e200,), (1,), (2,)]), "f")

    assert [values[name] for name in ("min", "max", "avg", "stddev")] == [-1e200, 1e200, None, None]


def test_a_constant_column_has_exactly_no_spread(site):
    values = of(measured(site, "f float8, d decimal(12, 2)", [(0.1, 0.1)] * 7), "f")

    assert (values["avg"], values["stddev"]) == (0.1, 0)


def test_decimals_and_big_integers_keep_their_precision(site):
    rows = [("0.10", 9 * 10**18), ("0.20", 9 * 10**18), ("0.00", 9 * 10**18)]
    values = measured(
        site, "d decimal(12, 2), big bigint", rows, metrics={"column": {"d": ["sum"], "big": ["sum"]}}
    )

    assert (values["d", "sum"], values["big", "avg"], values["big", "sum"]) == (0.3, 9e18, 2.7e19)


def test_an_all_null_column(site):
    values = of(measured(site, "n int", [(None,), (None,)]), "n")

    assert values == {
        **dict.fromkeys(["min", "max", "avg", "stddev", "variance"]),
        "nulls_count": 2,
        "nulls_percent": 100,
    }


def test_an_empty_window_has_zero_counts_and_no_rates(site):
    own = [{"big": {"sql": "count(case when n > 5 then 1 end)"}}, {"total": {"sql": "sum(n)"}}]
    extras = {"table": [*own, "distinct_table_rows"], "column": {"n": ["duplicate_rows"]}}
    measured(site, "n int", [(1,)], metrics=extras)
    values = site.values(1)

    assert of(values, None) == {
        **{"row_count": 0, "freshness": 36 * 3600, "repeated_rows_percent": None},
        **{"big": 0, "total": None, "distinct_table_rows": 0},
    }
    assert [values["n", name] for name in ("nulls_count", "duplicate_rows", "nulls_percent", "avg")] == [
        0,
        0,
        None,
        None,
    ]


def test_an_empty_table_is_learning(site):
    site.table("t", "ts timestamp, n int")
    site.monitor("t", time_filter="ts")

    assert site.run_day(0).status == "learning"
    assert [item.value for item in site.metrics() if item.metric == "row_count"] == [0]


def test_awkward_names(site):
    names = ["date of sale", "order", 'say "hi"', "größe", "100%s", "it's", "{x}", "c" * 60]
    quoted = ['"' + name.replace('"', '""') + '"' for name in names]
    columns = ", ".join([f"{quoted[0]} timestamp", *(f"{name} int" for name in quoted[1:])])
    site.table("t", columns, [(NOON, *range(1, len(names)))])
    extras = {"column": {"ORDER": ["unique_rows"]}}
    site.monitor("t", time_filter="date of sale", metrics=extras, dimensions=['say "hi"'])

    assert site.run_day(0).status == "learning"
    values = site.values(0)
    assert [values[name, "max"] for name in names[1:]] == list(range(1, len(names)))
    assert (values["date of sale", "nulls_count"], values["order", "unique_rows"]) == (0, 1)


def test_a_table_with_an_awkward_name(site):
    site.table('"select ""it\'s"" ü"', "n int", [(1,)])
    site.monitor("""select "it's" ü""")

    assert site.run().tables[0].status == "learning"


def test_arrays_and_json_get_a_null_count_and_a_note(site):
    array = "{1,2}" if site.postgres else "[1,2]"
    extras = {"table": ["distinct_table_rows"], "column": {"doc": ["distinct_values"]}}
    rows = [(1, array, '{"a": 1}', None), (2, None, '{"a": 1}', None)]
    values = measured(site, "id int, tags int[], doc json, key uuid", rows, metrics=extras)

    assert of(values, "tags") == {"nulls_count": 1, "nulls_percent": 50}
    assert (values["id", "avg"], values["doc", "distinct_values"], values["key", "nulls_count"]) == (
        1.5,
        1,
        2,
    )
    assert [note.split()[0] for note in site.run_day(0).notes] == ["tags", "doc"]


def test_a_very_wide_table(site):
    width = 1590 if site.engine in ("postgres", "redshift") else 2000
    columns = ", ".join(f"c{at} smallint" for at in range(width))
    values = measured(site, columns, [range(width), range(1, width + 1)])

    assert [values[f"c{at}", "avg"] for at in range(width)] == [at + 0.5 for at in range(width)]


def test_groups_are_united_and_a_metric_listed_twice_is_measured_once(duck):
    duck.configure(
        vars={"dq:metrics_groups": {"mine": {"table": ["row_count"], "column": {"numeric": ["sum", "max"]}}}}
    )
    groups = ["table_metrics", "column_metrics", "mine"]
    values = measured(duck, "n int", [(2,)], metrics_groups=groups, metrics={"table": ["row_count"]})

    assert {(None, "freshness"), ("n", "avg"), ("n", "sum")} <= set(values)
    assert len(duck.metrics(start=day(0), end=day(1))) == len(values)


def test_one_metric_with_two_patterns_gives_two_series(site):
    entries = [{"match_regex": {"regex": "^a"}}, {"match_regex": {"regex": r"\d'$"}}]
    entries.append({"match_regex": {"regex": "B", "name": "has_capital"}})
    values = measured(site, "s text", [("a1'",), ("ab",)], columns=[], metrics={"column": {"s": entries}})

    assert of(values, "s") == {"match_regex": 2, "match_regex_2": 1, "has_capital": 0}


def test_where_and_an_expression_with_or_stay_in_their_parentheses(site):
    site.table(
        "t",
        "a timestamp, b timestamp, n int",
        [(NOON, None, 1), (None, NOON, 2), (None, NOON, 3), (None, None, 1)],
    )
    site.monitor("t", time_filter="coalesce(a, b)", where="n = 1 or n = 2 -- not the tests")
    site.run_day(0)

    assert site.values(0)[None, "row_count"] == 2


def test_macros_get_their_context_and_helpers(site):
    site.macro("""{% macro re_data_metric_spread(context) %}
        {{ context.config.factor }} * (max({{ context.column_name }}) - {{ re_data.re_data_metric_min(context) }})
    {% endmacro %}""")
    site.macro("""{% macro dq_metric_subquery(context) %}
        select sum(n) from {{ context.table_name }} where {{ re_data.in_time_window(context.time_filter) }}
    {% endmacro %}""")
    site.macro("""{% macro dq_metric_so_far(context) %}
        select count(*) from {{ ref('t') }} where ts < {{ time_window_end() }}
    {% endmacro %}""")
    site.macro("""{% macro dq_metric_share(context) %}
        {% set largest = run_query('select max(n) as n from ' ~ context.table_name).columns[0].values()[0] %}
        {{ return(percentage_formula('count(case when n = ' ~ largest ~ ' then 1 end)', 'count(*)')) }}
    {% endmacro %}""")
    extras = {"table": ["subquery", "so_far", "share"], "column": {"n": [{"spread": {"factor": 10}}]}}
    values = measured(site, "n int", [(1,), (4,)], metrics=extras)

    assert [values[None, name] for name in ("subquery", "so_far", "share")] == [5, 2, 50]
    assert values["n", "spread"] == 30
    assert [site.values(1)[None, name] for name in ("subquery", "so_far", "share")] == [None, 2, None]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("{{ nowhere() }}", "the macro dq_metric_odd failed: 'nowhere' is undefined"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("max(ts)", "odd must give one number"),
        ("{{ exceptions.raise_compiler_error('no way') }}", "no way"),
    ],
)
def test_a_faulty_macro_is_named(duck, body, complaint):
    duck.table("t", "ts timestamp", [(NOON,)])
    duck.macro("{% macro dq_metric_odd(context) %}" + body + "{% endmacro %}")
    duck.monitor("t", time_filter="ts", metrics={"table": ["odd"]})

    assert complaint in duck.run_day(0).reason


def test_a_ratio_has_no_value_in_an_empty_window(site):
    own = [{"rate": {"sql": "100.0 * count(n) / count(*)"}}, {"filled": {"sql": "count(n)"}}]

    assert measured(site, "n int", [(1,), (None,)], metrics={"table": own})[None, "rate"] == 50
    assert [site.values(1)[None, name] for name in ("rate", "filled")] == [None, 0]


def test_macros_in_re_datas_own_style(duck):
    duck.macro("""{% macro re_data_metric_a_percent(context) %}
        {% set matches = re_data_metric_regex_count(context.column_name, '^a') %}
        {{ re_data.percentage_formula(matches, re_data_metric_row_count()) }}
    {% endmacro %}""")
    duck.macro("""{% macro re_data_metric_looked_up(context) %}
        {% call statement('size', fetch_result=True) %} select length('{{ ref("t").identifier }}') {% endcall %}
        {{ load_result('size')['data'][0][0] }} * {{ re_data.interval_length_sec() }}
    {% endmacro %}""")
    values = measured(
        duck, "s text", [("ab",), ("b",)], metrics={"column": {"s": ["a_percent", "looked_up"]}}
    )

    assert (values["s", "a_percent"], values["s", "looked_up"]) == (50, 86400)


def test_128_bit_hashes_do_not_overflow(duck):
    assert measured(duck, "h hugeint", [(10**38,), (10**38 + 10**37,)])["h", "avg"] == pytest.approx(1.05e38)


def test_nan_in_a_decimal_column_is_counted_by_default(served):
    served.table("t", "ts timestamp, x numeric", [(day(0), "NaN"), (day(0), "NaN"), (day(0), 1)])
    served.monitor("t", time_filter="ts")
    served.run_day(0)

    assert served.values(0)["x", "non_finite_count"] == 2


@pytest.mark.parametrize("metric", ["max", "largest"])
def test_an_infinity_breaks_a_ceiling_and_is_not_stored(duck, metric):
    duck.table("t", "ts timestamp, x float8", [(day(offset), x) for offset in (0, 1) for x in (1, "inf")])
    duck.monitor(
        "t",
        time_filter="ts",
        columns=[],
        metrics={"column": {"x": [{"largest": {"sql": "max(x)"}}]}},
        rules=[{"metric": metric, "column": "x", "max": 1000}],
    )

    for _ in range(2):
        assert [(finding.kind, finding.metric) for finding in duck.run_day(1).findings] == [("rule", metric)]
    assert [duck.values(offset)["x", "largest"] for offset in (0, 1)] == [None, None]
