"""`dq init` on the shapes of well-known dbt projects. The SQL and the data are our own."""

import shlex
from datetime import date, timedelta

import pytest

import dq_dagster
from dq_dagster.onboarding import trials

DAYS = 110
WHOLE = {}


class Shape:
    """A project's tables, with the manifest that dbt would write for them."""

    def __init__(self, site):
        self.site, self.statements = site, []

    def add(self, name, sql, *parents, kind="model", folder="marts", **node):
        self.statements.append(f"create table {name} as {sql}")
        depends_on = {"nodes": [f"model.shop.{parent}" for parent in parents]}
        node = {"resource_type": kind, "fqn": ["shop", folder, name], "depends_on": depends_on, **node}
        if kind == "source":
            node |= {"source_name": "raw", "original_file_path": "models/sources.yml"}
        self.site.monitor(name, node={"config": {"materialized": "table"}, **node})

    def init(self, **options):
        self.site.write("models/sources.yml", {"sources": []})
        self.site.sql("; ".join(self.statements) or "select 1")
        self.statements.clear()
        self.result = dq_dagster.init(**self.site.options(), **options)
        self.reasons = {table.id.split(".")[-1]: table.reason for table in self.result.tables}
        return {
            table.id.split(".")[-1]: {k[3:]: v for k, v in table.settings.items() if k != "dq_monitored"}
            for table in self.result.proposed
        }

    def run_first_command(self):
        for table in self.result.proposed:
            self.site.nodes[table.id]["config"]["meta"] = dict(table.settings)
        _, _, *words = shlex.split(self.result.first_command)
        options = {
            name[2:].replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)
        }
        return self.site.run(**options)


@pytest.fixture
def shape(duck):
    return Shape(duck)


def events(columns, per_day=40, days=DAYS, end="2025-06-18"):
    """Rows that arrive steadily until `end`. The columns can use the number `n` and the time `t`."""
    step = f"n * interval '{86400 // per_day} seconds'"
    times = f"select n, timestamp '{end}' - interval '{days} days' + {step} as t"
    return f"select {columns} from ({times} from range({int(per_day * days)}) numbers(n))"


def dated(column, **others):
    return {"time_filter": column, **others}


def test_jaffle_shop(shape):
    orders = events("n as id, n % 900 as customer, t as ordered_at, n % 6 as store_id, 5 + n % 9 as total")
    stores = (
        "select n as id, timestamp '2022-09-01' + n * interval '193 days' as opened_at from range(6) r(n)"
    )
    shape.add("raw_orders", orders, kind="source", loaded_at_field="ordered_at")
    shape.add("raw_stores", stores, kind="source", loaded_at_field="opened_at")
    shape.add("raw_products", "select n as sku, 4 + n as price from range(10) r(n)", kind="source")
    for name in ("orders", "stores"):
        shape.add(f"stg_{name}", f"from raw_{name}", f"raw_{name}", folder="staging")
    shape.add("order_items", "select id as order_id, ordered_at, total from stg_orders", "stg_orders")
    shape.add("orders", "from stg_orders", "stg_orders", "order_items")
    shape.add("locations", "select id, opened_at::date as opened_date from stg_stores", "stg_stores")
    lives = "min(ordered_at) as first_ordered_at, max(ordered_at) as last_ordered_at, sum(total) as lifetime_spend"
    shape.add("customers", f"select customer, {lives} from orders group by 1", "orders")
    shape.add("metricflow_time_spine", "select date '2020-01-01' + n::int as date_day from range(3650) r(n)")

    assert shape.init() == {
        **dict.fromkeys(("raw_orders", "orders", "order_items"), dated("ordered_at")),
        **dict.fromkeys(("raw_stores", "raw_products", "locations", "customers"), WHOLE),
    }
    assert "a lookup table" in shape.reasons["locations"]
    assert "a staging copy" in shape.reasons["stg_orders"]
    assert "a date spine" in shape.reasons["metricflow_time_spine"]
    assert shape.result.first_command == "dq run --start 2025-05-19 --as-of 2025-06-18"
    result = shape.run_first_command()
    assert not result.findings
    assert {table.name for table in result.tables if table.status == "pass"} >= {"orders", "order_items"}


def test_fivetrans_stripe_package(shape):
    synced = "t + interval '1 hour' as _fivetran_synced"
    raw = {
        "balance_transaction": events(
            f"n as id, t as created, t + interval '2 days' as available_on, {synced}"
        ),
        "customer": events(f"n as id, t as created, {synced}", per_day=1, days=60, end="2025-03-01"),
        "payout": events("n as id, t as created, case when n % 50 = 7 then t end as reversed_at", per_day=1),
    }
    for name, sql in raw.items():
        shape.add(name, sql, kind="source", loaded_at_field="_fivetran_synced")
        shape.add(f"stg_stripe__{name}_tmp", f"from {name}", name, folder="tmp")
        shape.add(f"stg_stripe__{name}", f"from {name}", f"stg_stripe__{name}_tmp", folder="staging")
    transactions = events("""
        n as balance_transaction_id, n % 60 as customer_id, n // 40 as payout_id,
        timestamp '2025-01-01' + n % 60 * interval '1 day' as customer_created_at,
        case when n % 500 = 0 then t end as payout_reversed_at, t as balance_transaction_created_at""")
    shape.add("stripe__balance_transactions", transactions, "stg_stripe__balance_transaction")
    parent = "stripe__balance_transactions"
    shape.add(
        "int_stripe__date_spine", events("t::date as date_day", per_day=1), parent, folder="intermediate"
    )
    shape.add("int_stripe__account_daily", events("t::date as date_day", per_day=1), parent)
    shape.add(
        "stripe__daily_overview",
        "select *, 7 as sales from int_stripe__account_daily",
        "int_stripe__account_daily",
    )
    months = "select (date '2024-01-01' + n * interval '1 month')::date as date_month from range(17) r(n)"
    shape.add("stripe__monthly_overview", months, parent)
    lives = "min(balance_transaction_created_at) as first_sale_date, count(*) as total_sales"
    overview = f"select customer_id, customer_created_at, {lives} from {parent} group by all"
    shape.add("stripe__customer_overview", overview, parent)
    shape.add(
        "stripe__payout_details", "select id as payout_id, reversed_at as payout_reversed_at from payout"
    )

    assert shape.init() == {
        "balance_transaction": dated("created"),
        "payout": dated("created"),
        "stripe__balance_transactions": dated("balance_transaction_created_at"),
        "stripe__daily_overview": dated("date_day"),
        "stripe__monthly_overview": dated("date_month", time_gradient="month"),
        **dict.fromkeys(("customer", "stripe__customer_overview", "stripe__payout_details"), WHOLE),
    }
    assert shape.reasons["stg_stripe__payout_tmp"] == "a temporary model"
    assert "an intermediate model" in shape.reasons["int_stripe__account_daily"]
    assert not shape.run_first_command().findings
    assert set(shape.init(select="stg_stripe__payout int_stripe__date_spine", backtest=False)) == {
        "stg_stripe__payout",
        "int_stripe__date_spine",
    }


def test_snowplows_web_model(shape):
    stamps = "t + interval '1 hour' as etl_tstamp, t as collector_tstamp, null::timestamp as true_tstamp"
    shape.add("event", events(f"{stamps}, t - interval '9 seconds' as dvce_created_tstamp"), kind="source")
    shape.add("snowplow_base_events", "from event", "event", folder="base")
    views = "n % 700 as user_id, t as min_tstamp, t as max_tstamp, t as page_view_end, t as page_view_start"
    shape.add("snowplow_page_views", events(views), "snowplow_base_events")
    shape.add("snowplow_id_map", events("n as user_id, t as max_tstamp"), "snowplow_base_events")
    sessions = events("n as session_id, t as session_end, t as session_start")
    shape.add("snowplow_sessions_tmp", sessions, "snowplow_page_views")
    shape.add("snowplow_sessions", sessions, "snowplow_sessions_tmp", "snowplow_id_map")
    shape.add(
        "snowplow_users", events("t as first_session_start, t as last_session_end"), "snowplow_sessions"
    )

    assert shape.init(backtest=False) == {
        "event": dated("collector_tstamp"),
        "snowplow_page_views": dated("page_view_start"),
        "snowplow_sessions": dated("session_start"),
        **dict.fromkeys(("snowplow_id_map", "snowplow_users"), WHOLE),
    }


def test_a_time_that_has_dried_up_is_not_proposed(shape):
    shape.add("orders", events("t as ordered_at"))
    shape.add("cohorts", events("t as activated_at", per_day=10, days=70, end="2025-05-10"))

    assert shape.init() == {"orders": dated("ordered_at"), "cohorts": WHOLE}
    assert "by activated_at, the first run would report" in shape.reasons["cohorts"]
    assert not shape.run_first_command().findings


def test_a_real_fault_keeps_the_choice_and_is_pointed_out(shape):
    today, amount = date.today(), "(5 + n % 9) * case when t::date = current_date - 1 then 100 else 1 end"
    shape.add("orders", events(f"t as ordered_at, {amount} as amount", end=today + timedelta(days=1)))

    assert shape.init() == {"orders": dated("ordered_at")}
    assert 'the first run would report "amount averages' in shape.reasons["orders"]
    assert "--as-of" not in shape.result.first_command


def test_rows_that_are_filled_in_later_are_judged_later(shape):
    shipped = "case when t < timestamp '2025-06-15' then t + interval '3 days' end as shipped_at"
    shape.add("orders", events(f"t as ordered_at, {shipped}"))

    assert shape.init() == {"orders": dated("ordered_at", excluded_recent_periods=5)}
    assert not shape.run_first_command().findings


def test_a_copy_that_ends_in_the_middle_of_a_day_or_a_week_is_no_alarm(shape):
    shape.add("orders", events("t as ordered_at") + " where t < timestamp '2025-06-17 06:00'")
    shape.add("refunds", events("t as refunded_at", per_day=2, days=200) + " where n // 2 % 3 > 0")

    assert shape.init() == {
        "orders": dated("ordered_at"),
        "refunds": dated("refunded_at", time_gradient="week"),
    }
    assert not shape.run_first_command().findings


def test_the_trials_are_bounded(shape, sent, monkeypatch):
    monkeypatch.setattr(trials, "MOST_TABLES", 1)
    monkeypatch.setattr(trials, "MOST_ROWS", 1000)
    for name in ("clicks", "views"):
        shape.add(name, events("t as happened_at, n % 7 as weight"))

    assert shape.init() == dict.fromkeys(("clicks", "views"), dated("happened_at"))
    assert ["not tried on the past" in reason for reason in shape.reasons.values()] == [False, True]
    assert not [sql for sql in sent if "weight" in sql]


def test_a_default_time_filter_does_not_date_a_lookup_table(shape):
    shape.add("countries", "select 'NZ' as code")
    assert shape.init(vars={"dq:time_filter": "created_at"}) == {"countries": dated(None)}
    assert shape.run_first_command().exit_code() == 0
