"""The furthest ancestor with the same trouble is named, and one with other trouble is not."""

import pytest

import dq_dagster
from tests.support.lineage import MART, RULES, STAGING, Pipeline
from tests.support.site import day

AT_MOST_100 = {"metric": "max", "max": 100}
RAW_RULES = [
    {**AT_MOST_100, "column": "amount"},
    {"metric": "nulls_count", "column": "amount", "max": 0},
    {"metric": "nulls_count", "column": "country", "max": 0},
    {"metric": "row_count", "min": 5},
]


@pytest.fixture
def shop(duck):
    pipeline = Pipeline(duck)
    pipeline.watch("raw", RAW_RULES)
    return pipeline


def named(causes):
    return [(cause.table, cause.column) for cause in causes]


@pytest.mark.parametrize("threads", [1, 4])
def test_a_renamed_column_is_followed_through_an_unmonitored_model(shop, threads):
    shop.site.nodes = dict(reversed(shop.site.nodes.items()))
    shop.spoil(0)

    [cause] = shop.causes(0, "upstream", threads=threads)
    assert cause.message == "the trouble starts upstream, in raw.amount"


def test_the_furthest_table_is_named_though_an_earlier_run_measured_it(shop):
    stg = shop.site.nodes["model.shop.stg"]
    shop.model("stg", stg["raw_code"], rules=[{**AT_MOST_100, "column": "cents"}])
    shop.spoil(0)
    shop.run(0, select=["raw"])

    assert named(shop.causes(0, "upstream", select=["stg", "mart"])) == [("raw", "amount")]


def test_a_change_below_the_origin_comes_last_and_only_if_it_bears_on_the_column(shop):
    shop.run(0)
    shop.spoil(1)
    shop.model("stg", STAGING.replace("amount as", "amount + 1 as"))
    shop.model("mart", f"{MART} where id >= 0", rules=RULES)
    [finding] = shop.run(1)

    assert [(cause.kind, cause.table) for cause in finding.causes if cause.kind in ("code", "upstream")] == [
        ("upstream", "raw"),
        ("code", "stg"),
    ]


def test_why_names_a_table_that_was_measured_later(shop):
    shop.spoil(0)
    assert shop.causes(0, "upstream", select=["mart"]) == []
    shop.run(0, select=["raw"])
    [finding] = dq_dagster.why("mart", **shop.site.options()).findings

    assert named(cause for cause in finding.causes if cause.kind == "upstream") == [("raw", "amount")]


@pytest.mark.parametrize(
    "trouble",
    [
        "update raw set country = null",
        "update raw set amount = null where id = 1",
        "delete from raw where id > 2",
        f"""update raw set amount = 1000 where "at"::date = '{day(0)}'""",
    ],
)
def test_other_trouble_upstream_is_not_named(shop, pager, web, trouble):
    pager()
    code = 'select "at", id, cents as total from {{ ref("stg") }}'
    built = f"""select "at", id, case when "at"::date = '{day(1)}' then 1000 else 1 end as total from stg"""
    shop.model("mart", code, built=built, rules=[{**AT_MOST_100, "column": "total"}])
    shop.site.sql(trouble)

    [finding] = shop.run(0, 2)
    assert [cause for cause in finding.causes if cause.kind == "upstream"] == []
    assert {name for name, _ in pager()[0]} == {"raw", "mart"}
    assert "follows" not in web.pages[0]["text"]


def test_lost_rows_upstream_explain_a_total(shop):
    code = 'select min("at") as "at", sum(cents) as revenue from {{ ref("stg") }} group by "at"::date'
    shop.model("mart", code, rules=[{"metric": "avg", "column": "revenue", "min": 100}])
    shop.site.sql("delete from raw where id > 2")

    assert named(shop.causes(0, "upstream")) == [("raw", None)]


def test_trouble_in_a_filtered_column_explains_lost_rows(shop):
    code = """select * from {{ ref("stg") }} where country = 'US'"""
    shop.model("mart", code, rules=[{"metric": "row_count", "min": 5}])
    shop.site.sql("update raw set country = null where id > 2")

    assert named(shop.causes(0, "upstream")) == [("raw", "country")]


@pytest.mark.parametrize("explain", [True, False])
def test_an_alert_follows_from_trouble_upstream_unless_explaining_rules_that_out(shop, pager, web, explain):
    pager()
    shop.spoil(0)
    shop.run(0, vars={"dq:explain": explain})

    assert [name for name, _ in pager()[0]] == ["raw", "mart"]
    assert "Probably follows from raw" in web.pages[0]["text"]


def test_an_open_incident_gains_a_table_upstream_that_was_measured_later(shop):
    shop.spoil(0)
    for table in ("mart", "raw", "mart"):
        shop.run(0, select=[table])
    [incident] = dq_dagster.read_incidents(select="mart", **shop.site.options())

    assert named(cause for cause in incident.findings[0].causes if cause.kind == "upstream") == [
        ("raw", "amount")
    ]
