import pytest

import dq_dagster
from tests.monitoring.causes import shop
from tests.support.queries import SLOW
from tests.support.site import day

RULES = [
    {"metric": "row_count", "min": 450},
    {"metric": "nulls_count", "column": "amount", "max": 0},
    {"metric": "min", "column": "amount", "min": 100},
]


def backfill(site, first=shop.OUTAGE, days=shop.DAYS - shop.OUTAGE, **options):
    return site.run_day(first, days, **options)


def segments_on(table, offset, metric, dimension=None):
    found = [f for f in table.findings if (f.window_start.date(), f.metric) == (day(offset), metric)]
    return next([c.where for c in f.causes if c.kind == "segment"] for f in found if f.dimension == dimension)


def explaining(statements):
    return [sql for sql in statements if "dq_question" in sql or "dq_sample" in sql]


@pytest.fixture
def orders(duck):
    shop.build(duck)
    duck.monitor("orders", time_filter="ts", metrics=shop.METRICS, rules=RULES)
    return duck


def test_a_backfill_explains_all_its_findings_in_three_queries(site, sent):
    shop.build(site)
    site.monitor("orders", time_filter="ts", metrics=shop.METRICS, rules=RULES)
    table = backfill(site)
    assert segments_on(table, shop.NULLS, "nulls_count") == [{"country": shop.ODD_NAME}]
    assert segments_on(table, shop.DOLLARS, "min") == [{"store": "3"}]
    assert segments_on(table, shop.RATE, "refund_rate") == [{"app": "web"}]
    assert segments_on(table, shop.EVEN, "row_count") == []
    # Trino takes only five questions in a query, so the last two queries are sent four times.
    assert len(explaining(sent)) == (9 if site.engine == "trino" else 3)

    again = dq_dagster.why("orders", **site.options())
    assert [cause.where for cause in again.findings[0].causes] == [{"app": "web"}]


def test_a_finding_in_a_dimensions_segment_is_placed_within_it(orders):
    rule = {"metric": "nulls_count", "column": "amount", "max": 0, "per_dimension": True}
    orders.monitor("orders", time_filter="ts", dimensions=["app"], rules=[rule])
    table = backfill(orders, shop.NULLS, 1)
    assert segments_on(table, shop.NULLS, "nulls_count", {"app": None}) == [
        {"app": None, "country": shop.ODD_NAME}
    ]


def test_a_rule_on_a_whole_table_says_where_its_rows_are(orders):
    orders.monitor("orders", rules=RULES[1:2])
    [finding] = orders.run().findings
    [cause] = finding.causes
    assert cause.message == f"all of the offending rows have country = {shop.ODD_NAME}"


def test_a_rule_that_has_always_been_broken_says_where_its_rows_are(orders):
    orders.sql("update orders set amount = null where store = 1")
    assert segments_on(backfill(orders, shop.QUIET, 1), shop.QUIET, "nulls_count") == [{"store": "1"}]


def test_nothing_is_sent_without_a_finding(orders, sent):
    assert not backfill(orders, shop.OUTAGE - 3, 1).findings
    assert not explaining(sent)


def test_a_window_that_is_only_looked_at_again_keeps_its_causes_for_free(orders, sent):
    orders.sql(f"delete from orders where ts >= '{day(shop.DOLLARS + 1)}'")
    orders.run(as_of=day(shop.NULLS + 1))
    sent.clear()
    [table] = orders.run(as_of=day(shop.DOLLARS + 1)).tables
    assert segments_on(table, shop.NULLS, "nulls_count") == [{"country": shop.ODD_NAME}]
    assert not any('"amount") is null' in sql for sql in explaining(sent))


@pytest.mark.parametrize("options", [{"explain": False}, {"vars": {"dq:explain": False}}])
def test_explaining_can_be_turned_off(orders, sent, options):
    table = backfill(orders, shop.NULLS, 1, **options)
    assert table.findings
    assert not explaining(sent)


def test_the_newest_findings_are_explained_first_when_the_queries_run_out(orders, monkeypatch):
    monkeypatch.setattr("dq_dagster.warehouse.dialect.Dialect.max_unions", 2)
    table = backfill(orders, vars={"dq:explain_queries": 3})
    assert segments_on(table, shop.RATE, "refund_rate") == [{"app": "web"}]
    assert segments_on(table, shop.NULLS, "nulls_count") == []
    assert "at most 3 queries" in table.notes[-1]


@pytest.mark.parametrize(
    ("sql", "note"),
    [(f"select {SLOW['duckdb']}", "0.2 seconds"), ("select from nowhere", "Causes may be missing")],
)
def test_a_query_that_fails_or_never_ends_costs_no_finding(orders, monkeypatch, sql, note):
    expected = backfill(orders, shop.NULLS, 1, explain=False)
    monkeypatch.setattr("dq_dagster.explaining.answers.count_values", lambda *_: sql)
    table = backfill(orders, shop.NULLS, 1, vars={"dq:explain_timeout": "0.2 seconds"})
    assert (table.status, table.findings) == ("fail", expected.findings)
    assert note in table.notes[-1]


def test_no_segment_is_blamed_for_a_change_that_has_rewritten_the_earlier_windows_too(orders):
    orders.sql("update orders set amount = amount + 100 where country = 'DE' and app is null")
    backfill(orders, shop.OUTAGE - 1, 1)
    orders.sql("update orders set amount = amount * 9")
    assert segments_on(backfill(orders, shop.OUTAGE, 1), shop.OUTAGE, "avg") == []


def test_an_even_rise_does_not_blame_the_segment_that_has_always_had_the_nulls(orders):
    orders.sql(
        f"update orders set amount = null where store = 1 or (ts >= '{day(shop.QUIET)}' and id % 11 = 0)"
    )
    orders.monitor(
        "orders", time_filter="ts", rules=[{"metric": "nulls_percent", "column": "amount", "max": 25}]
    )
    assert segments_on(backfill(orders, shop.QUIET, 1), shop.QUIET, "nulls_percent") == []


def test_a_dimensions_segment_that_has_stopped_is_its_own_cause(orders):
    orders.sql(f"delete from orders where ts >= '{day(shop.QUIET)}' and app = 'web'")
    orders.monitor("orders", time_filter="ts", dimensions=["app"])
    assert segments_on(backfill(orders, shop.QUIET, 1), shop.QUIET, "row_count", {"app": "web"}) == [
        {"app": "web"}
    ]


def test_a_rule_that_is_broken_every_day_leaves_an_anomaly_its_earlier_windows(orders):
    orders.monitor("orders", time_filter="ts", rules=[{"metric": "avg", "column": "refunded", "max": 0.01}])
    table = backfill(orders, 0, shop.RATE + 1)
    [anomaly] = [f for f in table.windows[-1].findings if (f.kind, f.metric) == ("anomaly", "avg")]
    assert [cause.where for cause in anomaly.causes] == [{"app": "web"}]
