"""Profiles, histograms and top-k, on every engine."""

import json

import pytest

import dq_dagster
from dq_dagster.diffing.results import NotCompared
from dq_dagster.warehouse.engines.duckdb import DuckDBDialect

pytest_plugins = ["tests.support.branch"]


@pytest.fixture
def column(branch):
    """The result of one kind of diff on a table of one column."""

    def compare(diffs, type_, base, current, now=None, **options):
        rows = ([(value,) for value in values] for values in (base, current))
        return branch.compare(
            f"v {type_}", *rows, now=now and f"v {now}", options={"diffs": diffs, **options}
        )

    return compare


@pytest.mark.parametrize("type_", ["decimal(6, 2)", "real", "smallint", "float8"])
def test_every_kind_of_number_is_profiled(column, type_):
    model = column("profile", type_, [1, 2, 2, 7, None], [1, 2, 3, 10])
    base, current, changed = vars(model.profiles["v"]).values()

    assert (base.rows, base.nulls, base.distinct, base.min, base.max, base.avg, base.median) == (
        5,
        1,
        3,
        1,
        7,
        3,
        2,
    )
    assert (base.null_percent, base.is_unique, current.is_unique, current.median) == (20, False, True, 2.5)
    assert changed == ("rows", "nulls", "distinct", "max", "avg", "median")


@pytest.mark.parametrize("values", [[3, 1, 2, 2, None], [0.5, 7, "NaN", -2, 9], [None]])
def test_a_table_too_large_for_duckdbs_own_median_has_the_same_profile(
    duck_branch, monkeypatch, sent, values
):
    duck_branch.tables("v float8", [(value,) for value in values], [(1,), (2,)])
    usual = duck_branch.diff(diffs="profile")["t"].profiles
    monkeypatch.setattr(DuckDBDialect, "most_rows_in_a_median", 1)
    sent.clear()

    assert duck_branch.diff(diffs="profile")["t"].profiles == usual
    assert not any("percentile_cont" in sql for sql in sent)


def test_a_column_has_one_profile_and_one_histogram_however_they_are_asked_for(branch):
    rows = [(0.5, "a"), (0.5, "a"), (None, None), (20, "b"), (-7.25, "c"), (99.99, "c"), (40, "")]
    branch.tables("n decimal(9, 2), s text", rows, rows[:4])
    together = branch.diff(diffs="profile,histogram,top_k")["t"]
    base, current = together.profiles["n"].base, together.profiles["n"].current
    texts = together.profiles["s"]

    assert (base.rows, base.nulls, base.distinct, base.median, current.median) == (7, 1, 5, 10.25, 0.5)
    assert (base.avg, base.min, base.max) == pytest.approx((153.74 / 6, -7.25, 99.99))
    assert [(side.rows, side.nulls, side.distinct) for side in (texts.base, texts.current)] == [
        (7, 1, 4),
        (4, 1, 2),
    ]
    assert together.histograms == branch.diff(diffs="histogram")["t"].histograms
    edges, counts = together.histograms["n"].edges, together.histograms["n"].counts.base
    assert {edge: count for edge, count in zip(edges, counts, strict=False) if count} == {
        -7.5: 1,
        0: 2,
        20: 1,
        40: 1,
        97.5: 1,
    }


def test_values_that_are_not_finite_are_counted_apart(column):
    model = column("profile,histogram", "float8", [1, 3, "NaN", "Infinity", "-Infinity", None], [1, 3])
    profile, histogram = model.profiles["v"].base, model.histograms["v"]

    assert (profile.non_finite, profile.max, profile.avg, profile.median) == (3, 3, 2, 2)
    assert (tuple(histogram.non_finite), tuple(histogram.nulls), sum(histogram.counts.base)) == (
        (3, 0),
        (1, 0),
        2,
    )
    assert json.dumps(model.to_dict(), allow_nan=False)


def test_floating_point_noise_changes_no_distribution(column):
    assert column("profile,histogram,top_k", "float8", [0, 0.3, 5], [0, 0.1 + 0.2, 5]).verdict == "same"


def test_an_array_gets_counts_and_spoils_nothing(branch):
    branch.build(
        "t",
        "select 1 as id, array[1] as tags, '{}'::json as doc",
        "select 2 as id, null::int[] as tags, '{}'::json as doc",
    )
    profiles = branch.diff(diffs="profile,top_k")["t"].profiles

    assert (
        profiles["id"].current.max,
        profiles["tags"].current.nulls,
        profiles["tags"].current.distinct,
    ) == (2, 1, None)
    assert profiles["doc"].changed == ()


def test_an_empty_side_has_counts_but_no_values(column):
    model = column("profile,histogram,top_k", "int", [], [4, 4])

    assert (model.profiles["v"].base.null_percent, model.profiles["v"].base.avg) == (None, None)
    assert (model.histograms["v"].edges, tuple(model.histograms["v"].counts)) == ((4, 5), ((0,), (2,)))
    assert column("profile,histogram,top_k", "int", [], []).verdict == "same"


def test_text_has_no_extremes_unless_samples_are_asked_for(column):
    assert column("profile", "text", ["a"], ["b"]).profiles["v"].current.max is None
    assert column("profile", "text", ["a"], ["b"], samples=1).profiles["v"].current.max == "b"


def test_histograms_are_compared_bin_by_bin(column):
    model = column("histogram", "int", [1, 1, 1, 3], [1, 3, 3, 3])

    assert (model.verdict, model.histograms["v"].edges) == ("different", (1, 2, 3, 4))
    assert tuple(model.histograms["v"].counts) == ((3, 0, 1), (1, 0, 3))


@pytest.mark.parametrize(
    ("type_", "low", "high", "first_edges", "bins"),
    [
        ("float8", -0.31, 4.5, (-0.4, -0.3), 50),
        ("bigint", 10**12, 10**12 + 120, (10**12, 10**12 + 5), 25),
        (
            "timestamp",
            "2026-01-01 03:30:00",
            "2026-01-01 09:00:00",
            ("2026-01-01T03:00", "2026-01-01T04:00"),
            7,
        ),
        ("date", "2026-01-30", "2026-02-02", ("2026-01-30", "2026-01-31"), 4),
        ("timestamptz", "2025-11-30 23:00:00-05", "2026-06-01 00:00:00+00", ("2025-12-01", "2026-01-01"), 7),
        ("date", "2001-05-05", "2026-01-01", ("2001-01-01", "2002-01-01"), 26),
        ("date", "2026-01-01", "9999-12-31", ("1920-01-01", "2080-01-01"), 51),
    ],
)
def test_both_sides_share_round_bins(column, type_, low, high, first_edges, bins):
    histogram = column("histogram", type_, [low], [high]).histograms["v"]

    assert (histogram.edges[:2], len(histogram.edges)) == (first_edges, bins + 1)
    assert histogram.counts.base == histogram.counts.current[::-1] == (1, *[0] * (bins - 1))


def test_a_histogram_that_cannot_be_made_is_explained(column):
    model = column("histogram", "text", ["1"], [1], now="int")
    assert (model.verdict, model.histograms) == ("not_compared", {})
    assert "needs numbers or dates on both sides" in model.reason
    assert column("histogram", "int", [1], ["1"], now="text").verdict == "not_compared"


def top(model):
    return [(item.value, item.base, item.current) for item in model.top_k["v"].values]


def test_top_k_is_compared_value_by_value(column):
    model = column("top_k", "text", "aaab", "abbb", samples=1)

    assert (model.verdict, top(model)) == ("different", [("b", 1, 3), ("a", 3, 1)])


def test_top_k_keeps_a_value_that_disappeared_and_counts_one_that_rose(column):
    steady = [f"v{n:02d}" for n in range(60)] * 6
    tables = ("text", [*steady, *["gone"] * 50, "risen"], [*steady, *["risen"] * 20])
    model = column("top_k", *tables)

    assert top(model)[:3] == [("gone", 50, 0), ("risen", 1, 20), ("v00", 6, 6)]
    assert (len(top(model)), tuple(model.top_k["v"].others)) == (10, (52 * 6, 52 * 6))
    assert len(top(column("top_k", *tables, top_k=50))) == 50


def test_top_k_keeps_text_apart_from_null_and_names_no_rare_value(column):
    model = column("top_k", "text", [*["__null__"] * 5, None, "it's rare"], [*["__null__"] * 5, None, None])

    assert (top(model), tuple(model.top_k["v"].nulls)) == ([("__null__", 5, 5), (None, 1, 0)], (1, 2))


def test_by_default_only_columns_that_differ_are_described(branch):
    base, current = [(n, n, "a", 1) for n in range(99)], [(n, n + 1, "b", 1) for n in range(99)]
    model = branch.compare("id int, n int, s text, steady int", base, current, diff_key="id")

    assert [list(found) for found in (model.profiles, model.histograms, model.top_k)] == [
        ["n", "s"],
        ["n"],
        ["s"],
    ]


def test_single_diffs_can_be_asked_for_one_at_a_time(branch):
    branch.tables(
        "id int, a int, b text", [(1, 1, "x"), (2, 2, "y")], [(1, 5, "x"), (2, 2, "z")], diff_key="id"
    )

    with dq_dagster.open_comparison(**branch.options()) as comparison:
        table = comparison.table("t")
        assert (table.schema(), tuple(table.row_counts()), table.values().changed) == ((), (2, 2), 2)
        assert [(row.key, row.current) for row in table.mismatches("b", 10)] == [({"id": 2}, {"b": "z"})]
        assert table.profile("a").current.max == 5
        with pytest.raises(NotCompared, match="needs numbers or dates"):
            table.histogram("b")
        comparison.cancel()
        assert comparison.model("t").reason == "The run was cancelled."
