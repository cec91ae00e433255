"""A renamed model keeps its history where that can be told, and no other model inherits it."""

import pytest

import dq_dagster
from dq_dagster import SettingsError
from tests.support.alerts import Z_SCORE, incidents, run
from tests.support.site import H, day

CODE = "select * from {{ ref('%s') }}"


def model(site, name, code, *, parent=None, table=None, **settings):
    lineage = {"depends_on": {"nodes": [f"model.shop.{parent}"] if parent else []}}
    node = {"raw_code": code, "relation_name": site.relation(table or name), **lineage}
    site.monitor(name, node=node, **{"metrics_groups": ["table_metrics"], **settings})


def rename(site, old, new):
    site.sql(f"alter table {old} rename to {new}")
    del site.nodes[f"model.shop.{old}"]


def counts(site, **options):
    found = {}
    for value in site.metrics(**options):
        if value.metric == "row_count":
            found.setdefault(value.table, []).append(value.value)
    return found


def test_the_windows_the_incident_and_a_waiting_alert_follow(duck, store_url, pager):
    store = {"store": store_url}
    settings = {"time_filter": "at", "rules": [{"metric": "row_count", "min": 5}]}
    duck.daily("orders", [9, 1])
    model(duck, "orders", "-- orders\nselect 1", **settings)
    pager(**store)
    run(duck, 0, 2, **store)
    [before] = incidents(duck, **store)

    rename(duck, "orders", "sales")
    model(duck, "sales", "{{ config(tags=['new']) }}\n-- sales\nselect  1", **settings)
    run(duck, 1, **store)

    [after] = incidents(duck, resolved=True, **store)
    assert (after.key, after.status, after.findings[0].table_id) == (before.key, "open", "model.shop.sales")
    assert (counts(duck, **store), pager(**store)) == ({"sales": [9, 1]}, [[("sales", "opened")]])
    duck.daily("sales", [8], first=1)
    run(duck, 1, **store)
    assert [incident.ended_as for incident in incidents(duck, resolved=True, **store)] == ["mended"]


@pytest.mark.parametrize("name", ["sales", "orders"], ids=["a new name", "a new alias"])
def test_a_whole_table_that_loses_its_rows_as_it_is_renamed_is_found(duck, name):
    duck.daily("orders", [100])
    model(duck, "orders", "select 1", anomaly_detector=Z_SCORE)
    for offset in range(14):
        duck.run(as_of=day(offset))
    rename(duck, "orders", "sales")
    duck.sql("delete from sales where id > 2")
    model(duck, name, "select 1", table="sales", anomaly_detector=Z_SCORE)

    assert ("row_count", 6) in [
        (finding.metric, finding.value) for finding in duck.run(as_of=day(14)).findings
    ]


@pytest.mark.parametrize(
    ("new_models", "heir"),
    [
        ({"staged": ("select 1", None), "sales": (CODE % "staged", "staged")}, "sales"),
        ({"staged": ("select 2", None), "sales": (CODE % "staged", "staged")}, None),
        ({"raw": ("select 2", None), "sales": (CODE % "raw", "raw")}, "sales"),
        ({"raw": ("select 1", None), "sales": (CODE % "raw" + " where eu", "raw")}, None),
        ({"raw": ("select 1", None), "sales": (CODE % "raw", "raw"), "twin": (CODE % "raw", "raw")}, None),
    ],
    ids=["its parent too", "another parent", "an edited parent", "other code", "two candidates"],
)
def test_a_rename_is_told_by_the_code_and_the_parents(duck, new_models, heir):
    duck.daily("orders", [7])
    model(duck, "raw", "select 1", monitored=False)
    model(duck, "orders", CODE % "raw", parent="raw")
    duck.run(as_of=day(0))
    duck.nodes.clear()
    for name, (code, parent) in new_models.items():
        duck.daily(name, [9])
        model(duck, name, code, parent=parent, monitored=bool(parent))

    duck.run(as_of=day(1))

    assert [name for name, values in counts(duck).items() if 7 in values] == [heir or "orders"]


def test_a_rename_that_cannot_be_told_closes_the_incident_and_a_person_can_make_up_for_it(duck):
    settings = {"time_filter": "at", "rules": [{"metric": "row_count", "min": 5}]}
    duck.daily("orders", [*H, 1, 100])
    model(duck, "orders", "select 1", **settings)
    run(duck, 28)
    rename(duck, "orders", "sales")
    duck.sql(f"""delete from sales where "at" < '{day(29)}'""")
    model(duck, "sales", "select 2", **settings)
    run(duck, 29)
    assert [incident.ended_as for incident in incidents(duck, resolved=True)] == ["closed"]

    with pytest.raises(SettingsError, match="Did you mean 'orders'"):
        dq_dagster.rename_history("order", "sales", **duck.options())
    assert duck.dq("history", "rename", "orders", "sales").returncode == 0

    assert counts(duck) == {"sales": [*H, 1, 100]}
