import json

import pytest

import dq_dagster
from dq_dagster import SettingsError
from tests.monitoring.causes import shop
from tests.support.site import Site, day


@pytest.fixture(scope="module")
def orders(module_site):
    shop.build(module_site)
    return module_site


@pytest.fixture(scope="module")
def on_duckdb(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("why") / "shop")
    shop.build(site)
    return site


def ask(site, offset, metric, settings=(), **options):
    site.monitor("orders", time_filter="ts", metrics=shop.METRICS, **dict(settings))
    return dq_dagster.why("orders", window=day(offset), metric=metric, **site.options(), **options)


def causes_of(result):
    [finding] = result.findings
    return finding.causes


@pytest.mark.parametrize(
    ("offset", "metric", "column", "where"),
    [
        (shop.OUTAGE, "row_count", None, {"country": "DE", "app": None}),
        (shop.OUTAGE, "sum", "amount", {"country": "DE", "app": None}),
        (shop.NULLS, "nulls_percent", "amount", {"country": shop.ODD_NAME}),
        (shop.NULLS, "sum", "amount", {"country": shop.ODD_NAME}),
        (shop.DOLLARS, "avg", "amount", {"store": "3"}),
        (shop.DOLLARS, "min", "amount", {"store": "3"}),
        (shop.DOLLARS, "stddev", "amount", {"store": "3"}),
        (shop.REPEATS, "row_count", None, {"country": "FR"}),
        (shop.REPEATS, "duplicate_rows", "id", {"country": "FR"}),
        (shop.REPEATS, "repeated_rows_percent", None, {"country": "FR"}),
        (shop.RATE, "refund_rate", None, {"app": "web"}),
    ],
)
def test_a_fault_in_one_segment_is_placed_there(orders, offset, metric, column, where):
    [cause] = causes_of(ask(orders, offset, metric, column=column))
    assert cause.where == where
    assert 0.85 < cause.share <= 1


def test_the_sql_selects_the_segments_monitored_rows_in_the_window(orders):
    result = ask(
        orders, shop.NULLS, "nulls_count", {"where": "store = 1 or store = 2 -- open"}, column="amount"
    )
    [cause] = causes_of(result)
    [(rows,)] = (
        orders.ask(f"select count(*) from ({cause.sql}) found") if not orders.mirror else [(cause.value,)]
    )
    [(damaged,)] = orders.sql("select count(*) from orders where amount is null and store in (1, 2)")
    assert rows == damaged == cause.value > 0


def test_a_gap_is_told_in_the_tables_zone_and_without_the_hours_that_are_always_empty(orders):
    [cause] = causes_of(ask(orders, shop.GAP, "row_count", {"time_zone": "Europe/Berlin"}))
    assert cause.message == "no rows from 10:00 to 14:00"
    assert cause.start.isoformat() == f"{day(shop.GAP)}T10:00:00+01:00"


@pytest.mark.parametrize("offset", [shop.EVEN, shop.WEEKEND])
def test_an_even_loss_blames_nobody_even_when_the_weekdays_mix_is_another(on_duckdb, offset):
    [finding] = ask(on_duckdb, offset, "row_count").findings
    assert finding.causes == ()
    assert finding.explanations[0].startswith("Where: it is spread evenly over country, app")


def test_an_ordinary_day_has_no_cause_and_is_not_called_even(on_duckdb):
    [finding] = ask(on_duckdb, shop.QUIET, "row_count").findings
    assert (finding.kind, finding.explanations) == ("comparison", ())


def test_four_earlier_windows_are_enough(on_duckdb):
    result = ask(
        on_duckdb, shop.DOLLARS, "avg", {"where": f"ts >= '{day(shop.DOLLARS - 4)}'"}, column="amount"
    )
    assert [cause.where for cause in causes_of(result)] == [{"store": "3"}]
    assert result.findings[0].message.endswith("in 4 earlier windows")


def test_values_that_look_personal_are_named_only_when_asked_for(on_duckdb):
    assert "contact" not in ask(on_duckdb, shop.EVEN, "row_count").explanations[0].searched
    result = ask(on_duckdb, shop.EVEN, "row_count", by="contact")
    assert result.explanations[0].segments[0].where["contact"].endswith("@example.com")


def test_a_private_column_is_never_searched(on_duckdb):
    result = ask(on_duckdb, shop.REPEATS, "row_count", {"private_columns": ["country"]})
    assert "FR" not in json.dumps(result.to_dict())
    assert result.findings[0].causes == ()


def test_a_metric_that_is_no_sum_says_so(on_duckdb):
    result = ask(on_duckdb, shop.DOLLARS, "spread")
    assert causes_of(result) == ()
    assert result.notes[0].startswith("No segment was looked for")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "order"}, "unknown monitored table 'order'. Did you mean 'orders'"),
        ({"metric": "row_cont"}, "Did you mean 'row_count'"),
        ({"metric": "avg"}, "Name the column with --column"),
        ({"column": "amount"}, "Leave out --column"),
        ({"metric": "avg", "column": "amont"}, "--column: unknown column 'amont'"),
        ({"metric": "avg", "column": "app"}, "avg needs a numeric column"),
        ({"metric": "max", "column": "store"}, "store is private"),
        ({"by": "app,store"}, "--by: store is private"),
        ({"by": "app,"}, "lacks a name"),
        ({"by": "ap"}, "--by: unknown column 'ap'"),
        ({"window": "2026-02-01T09:00"}, "starts at 2026-02-01T00:00"),
        ({"window": "soon"}, "--window"),
        ({"window": "2999-01-01"}, "has not begun"),
    ],
)
def test_bad_input_names_its_fix(on_duckdb, options, message):
    on_duckdb.monitor("orders", time_filter="ts", private_columns=["store"])
    with pytest.raises(SettingsError, match=message):
        dq_dagster.why(**{"table": "orders", "metric": "row_count", **options}, **on_duckdb.options())


def test_the_command_shows_before_and_after_and_stores_nothing(on_duckdb):
    on_duckdb.monitor("orders", time_filter="ts")
    arguments = [
        "orders",
        "--window",
        day(shop.DOLLARS),
        "--metric",
        "avg",
        "--column",
        "amount",
        "--by",
        "store,app",
    ]
    printed = on_duckdb.dq("why", *arguments)
    assert printed.returncode == 0
    assert "of the fall is in rows with store = 3" in printed.stdout
    assert ["store", "=", "3", "550", "5.01"] in [line.split()[:5] for line in printed.stdout.splitlines()]

    document = json.loads(on_duckdb.dq("why", *arguments, "--json").stdout)
    [finding] = document["findings"]
    assert (document["table"], finding["causes"][0]["where"]) == ("orders", {"store": "3"})
    assert finding["segments"][0]["expected"] == pytest.approx(550, abs=2)
    assert not (on_duckdb.folder / ".dq" / "history.db").exists()


def test_without_a_stored_finding_it_points_to_metric(on_duckdb):
    on_duckdb.monitor("orders", time_filter="ts")
    result = dq_dagster.why("orders", **on_duckdb.options())
    assert result.findings == ()
    assert "give --metric" in result.notes[0]


@pytest.mark.parametrize(
    ("where", "is_shown"),
    [
        ("country <> 'okapi-land'", True),
        ("country <> 'sk_live_okapi'", False),
        ("country <> 'okapi-of-the-day'", False),
        ("contact <> 'okapi@example.com'", False),
    ],
)
def test_the_sql_of_a_cause_repeats_the_tables_filter_unless_it_holds_a_secret(on_duckdb, where, is_shown):
    settings = {"where": where, "private_columns": ["contact"]}
    result = ask(on_duckdb, shop.NULLS, "sum", settings, column="amount", vars={"salt": "okapi-of-the-day"})
    [cause] = causes_of(result)

    assert ("okapi" in json.dumps(result.to_dict())) == is_shown
    assert on_duckdb.sql(cause.sql)
