"""Values at the edge of an engine's types, from the table to the result."""

import pytest

from tests.support.branch import Branch, counts


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("decimal(38, 37)", [9.5, 9.5, 9.5, 1.5]),
        ("decimal(38, 38)", [0.75, 0.75, 0.75, 0.25]),
        ("decimal(38, 0)", [9 * 10**37] * 3 + [-(10**37)]),
        ("decimal(38, 10)", [0.25, 0.5, 9 * 10**27, 9 * 10**27]),
        ("hugeint", [10**38] * 3 + [1]),
    ],
)
def test_duckdbs_widest_numbers_are_measured(duck, type_, values):
    duck.table("t", f"v {type_}", [(value,) for value in values])
    duck.monitor("t", metrics={"column": {"v": ["sum", "avg", "max", "stddev"]}})
    [table] = duck.run().tables
    measured = {item.metric: item.value for item in duck.metrics() if item.column == "v"}

    assert table.status == "learning", table.reason
    assert (measured["sum"], measured["avg"], measured["max"]) == pytest.approx(
        (sum(values), sum(values) / len(values), max(values))
    )
    assert measured["stddev"] > 0


@pytest.mark.parametrize(
    ("type_", "value", "shown"),
    [
        ("date", "0044-03-15 BC", "0044-03-15 BC"),
        ("timestamp", "0044-03-15 12:00 BC", "0044-03-15 12:00:00 BC"),
        ("timestamptz", "12026-01-05", "12026-01-05 00:00:00+00"),
        ("date[]", '{"0044-03-15 BC", 2026-01-05}', ["0044-03-15 BC", "2026-01-05"]),
        ("date", "infinity", "infinity"),
    ],
)
def test_a_postgres_time_that_python_cannot_hold_is_sampled_as_text(served, type_, value, shown):
    served.table("t", f"v {type_}", [(value,)])
    served.monitor("t")
    [table] = served.run(vars={"dq:store_table_samples": True}).tables

    assert table.status == "learning", table.reason
    assert list(table.sample.rows) == [{"v": shown}]


def test_a_diff_shows_a_date_before_christ(served):
    model = Branch(served).compare(
        "id int, v date",
        [(1, "0044-03-15 BC")],
        [(1, "0044-03-15")],
        diff_key="id",
        options={"samples": 5},
    )

    assert counts(model) == (0, 0, 1, 0)
    assert "0044-03-15 BC" in repr(model)
