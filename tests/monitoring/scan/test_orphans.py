import pytest

from tests.support.site import H, day

ORPHANS = ("id", "orphans_percent")


def declare(site, *, config=None, nested=False, column="id", **arguments):
    arguments = {"to": "ref('customers')", "field": "id", **arguments}
    site.nodes["test.shop.related"] = {
        "unique_id": "test.shop.related",
        "resource_type": "test",
        "name": "related",
        "attached_node": "model.shop.orders",
        "config": config or {},
        "test_metadata": {
            "name": "relationships",
            "kwargs": {"column_name": column, **({"arguments": arguments} if nested else arguments)},
        },
    }


def shop(site, counts=(10,), customers=range(8), type_="int", **settings):
    site.daily("orders", counts)
    site.table("customers", f"id {type_}, country text", [(key, "US") for key in customers])
    site.monitor("orders", time_filter="at", **settings)
    site.monitor("customers", monitored=False)
    declare(site)
    return site


def share(site, series=ORPHANS):
    site.run_day(0)
    return {(str(column).lower(), metric): value for (column, metric), value in site.values(0).items()}.get(
        series
    )


@pytest.mark.parametrize("type_", ["int", "text"])
def test_null_keys_are_no_orphans_and_repeated_parents_do_not_fan_out(site, type_):
    shop(site, customers=[*range(7), 1, 1, None], type_=type_).sql("update orders set id = null where id = 9")

    assert share(site) == 20


def test_a_rise_is_one_anomaly_where_some_orphans_are_ordinary(duck):
    shop(duck, H, customers=range(48))
    last = len(H) - 1
    duck.sql(f"""update orders set id = 49 where id between 20 and 35 and "at" >= '{day(last)}'""")
    table = duck.run_day(last - 5, 6)
    [finding] = [finding for finding in table.findings if finding.metric == "orphans_percent"]

    assert (finding.kind, finding.column, finding.window_start.date()) == ("anomaly", "id", day(last))
    assert finding.message.startswith("36% of rows are orphans, whose id is not in customers; ")


def test_a_tests_filter_holds_in_either_syntax(duck):
    declare(shop(duck), config={"where": "id <> 9"}, nested=True)

    assert share(duck) == 10


@pytest.mark.parametrize(
    "parent",
    [
        {"to": "ref('shop', 'customers')", "to_columns": ["id"]},
        {"to": '"shop"."main"."customers"', "to_columns": ["id"]},
        {"expression": "{{ target.schema }}.customers (id)"},
        {"expression": "{{ ref('customers') }}(id)"},
    ],
)
def test_a_columns_constraint_is_a_foreign_key_and_is_counted_once_beside_its_test(duck, parent):
    shop(duck).nodes["model.shop.orders"]["columns"] = {
        "id": {"constraints": [{"type": "foreign_key", **parent}]}
    }
    assert share(duck, ("id", "orphans_percent_2")) is None

    del duck.nodes["test.shop.related"]
    assert share(duck) == 20


def test_a_models_constraint_may_have_several_columns(site):
    shop(site).sql("update customers set country = 'NZ' where id = 0")
    columns = ["id", "country"]
    constraint = {"type": "foreign_key", "columns": columns, "to": "ref('customers')", "to_columns": columns}
    site.nodes["model.shop.orders"]["constraints"] = [constraint]

    assert share(site, ("id, country", "orphans_percent")) == 30


@pytest.mark.parametrize("change", ["drop table customers", "alter table customers drop column id", None])
def test_a_parent_that_cannot_be_read_is_no_pass_and_costs_no_other_check(duck, change):
    shop(duck, rules=[{"metric": "row_count", "max": 10}])
    duck.sql(change) if change else declare(duck, config={"where": "no_such_column > 0"})
    [window] = duck.run_day(0).windows

    assert window.status == "skipped"
    assert window.reason.startswith("id could not be looked up in customers: ")
    assert (duck.values(0)[None, "row_count"], duck.values(0)[ORPHANS]) == (10, None)


def test_an_ephemeral_parent_is_noted(duck):
    shop(duck).nodes["model.shop.customers"]["relation_name"] = None

    assert "The orphans of id are not counted, as ref('customers') is no table." in duck.run_day(0).notes


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"metrics_groups": ["table_metrics"]}, None),
        ({"anomaly_detector": "z_score"}, None),
        ({"columns": ["amount"]}, None),
        ({"rules": [{"metric": "orphans_percent", "anomaly": False}]}, None),
        ({"metrics_groups": [], "rules": [{"metric": "orphans_percent", "column": "ID", "max": 0}]}, 20),
        ({"private_columns": ["id"], "dimensions": ["country"]}, 20),
        ({"time_series_mode": "timestamp_column", "where": "id > 4"}, 40),
    ],
)
def test_a_table_that_chooses_its_checks_gets_none_unasked(duck, settings, expected):
    assert share(shop(duck, **settings)) == expected


def test_a_rule_on_orphans_needs_a_foreign_key(duck):
    shop(duck, rules=[{"metric": "orphans_percent", "column": "amount", "max": 0}])

    assert "needs a relationships test or a foreign key" in duck.run_day(0).reason
