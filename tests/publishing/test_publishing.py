"""dq publish, and its Dagster asset."""

import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, time

import dagster as dg
import pytest

import dq_dagster
from dq_dagster import WarehouseError, dq_selection
from tests.support.alerts import failed_test, ruled
from tests.support.dagster import execute, stand_in_definitions
from tests.support.old_tables import add_old_metrics, add_other_old_tables, backdate
from tests.support.revealing import REVEALED
from tests.support.site import H, Site, day

Z_SCORE = {"name": "z_score"}


def midnight(offset):
    return datetime.combine(day(offset), time())


def publish(site, **options):
    return dq_dagster.publish(**site.options(), **options)


def dump(site, names):
    return {name: sorted(site.ask(f"select * from main_re.{name}"), key=str) for name in names}


@pytest.fixture
def shop(site):
    return stocked(site)


def stocked(site):
    """Four steady weeks, and a day with few rows."""
    site.daily("orders", [*H, 40])
    site.monitor(
        "orders", time_filter="at", anomaly_detector=Z_SCORE, rules=[{"metric": "row_count", "min": 50}]
    )
    site.run_day(28)
    return site


def test_the_metrics_are_those_of_the_history_and_publishing_again_changes_nothing(shop):
    finished = shop.dq("publish", "--json")

    rows = json.loads(finished.stdout)["rows"]
    expected = {
        (m.column or "", m.metric, m.window_start.replace(tzinfo=None), m.value) for m in shop.metrics()
    }
    published = shop.ask("select column_name, metric, time_window_start, value from main_re.re_data_metrics")
    assert (set(published), rows["re_data_base_metrics"]) == (expected, len(expected))
    assert shop.ask(
        "select table_name, interval_length_sec, count(distinct id) from main_re.re_data_metrics group by 1, 2"
    ) == [(shop.old_name("orders"), 86400, len(expected))]
    before = dump(shop, rows)
    publish(shop)
    assert dump(shop, rows) == before


def test_a_later_publishing_writes_what_changed_and_gives_the_rows_of_a_first_one(site):
    site.daily("orders", [*H, 40, 100])
    site.monitor("orders", time_filter="at", anomaly_detector=Z_SCORE)
    site.run_day(27, 2)
    publish(site)
    site.daily("orders", [60], first=28)
    site.run_day(28, 2)
    if not site.mirror:
        # Not all of the other engines' test tables can lose a single row.
        site.ask("delete from main_re.re_data_metrics where metric = 'row_count' and value = 98")

    rows = publish(site).rows

    written = dump(site, rows)
    publish(site, take_over=True)
    assert dump(site, rows) == written
    assert rows["re_data_metrics"] == len(site.metrics())


def test_rows_that_have_not_changed_are_not_written_again(postgres, tmp_path):
    shop = stocked(Site(tmp_path / "shop", postgres))
    publish(shop)
    shop.daily("orders", [100], first=29)
    shop.run_day(29)

    publish(shop)

    # xmin is the transaction that wrote a row.
    written = (
        "select count(distinct time_window_end) from main_re.re_data_metrics group by xmin::text order by 1"
    )
    assert shop.sql(written) == [(1,), (29,)]


def test_findings_carry_their_ids_and_how_their_incidents_ended(duck):
    ruled(duck, "orders", [9, 1, 9, 2])
    results = failed_test(duck, "orders", day(3))
    duck.configure(vars={"dq:save_test_history": True})
    runs = [duck.run(as_of=day(after)) for after in (2, 3)]
    duck.sql("alter table orders drop column country")
    runs.append(duck.run(as_of=day(4), run_results=results))
    ids = list(dict.fromkeys(finding.id for run in runs for finding in run.findings))

    publish(duck)

    alerts = duck.sql("select finding_id, type, incident_id, ended_as from main_re.re_data_alerts")
    assert sorted(row[0] for row in alerts) == sorted(ids)
    assert sorted(row[1:] for row in alerts) == [
        ("rule", 1, "moved_on"),
        *((kind, 2, None) for kind in ("rule", "schema_change", "test")),
    ]
    assert duck.sql("select status from main_re.re_data_monitored") == [("fail",)]


def test_an_anomaly_has_its_statistics_and_a_broken_rule_is_an_alert_too(shop):
    publish(shop)

    [(value, mean, stddev, score, quartile, low, end, detector)] = shop.ask("""
        select last_value, last_avg, last_stddev, z_score_value, last_third_quartile, lower_bound, time_window_end,
            anomaly_detector
        from main_re.re_data_anomalies where metric = 'row_count'""")
    assert (value, mean, quartile, end, json.loads(detector)) == (40, 100, 101, midnight(29), Z_SCORE)
    assert (stddev, score, low) == pytest.approx((statistics.stdev(H), -60 / stddev, 100 - 3 * stddev))
    assert shop.ask("select z_score_value from main_re.re_data_z_score where metric = 'row_count'") == [
        (score,)
    ]
    assert shop.ask(
        "select type, model, value from main_re.re_data_alerts where message like '40 rows%' order by 1"
    ) == [(kind, ".".join(shop.parts("orders")), "40") for kind in ("anomaly", "rule")]


def test_schema_changes_and_settings_are_published(shop):
    shop.sql("""alter table orders drop column country; alter table orders add column note bigint;
        alter table orders alter column id type bigint""")
    shop.run_day(28)

    publish(shop)

    assert shop.ask("""
        select operation, column_name, lower(data_type), prev_column_name, prev_data_type is not null
        from main_re.re_data_schema_changes order by 1""") == [
        ("column_added", "note", "bigint", None, False),
        ("column_removed", None, None, "country", True),
        ("type_change", "id", "bigint", "id", True),
    ]
    assert shop.ask("select count(*) from main_re.re_data_alerts where type = 'schema_change'") == [(3,)]
    assert shop.ask('select name, "schema", time_filter from main_re.re_data_selected') == [
        ("orders", "main", "at")
    ]
    assert len(shop.ask("select * from main_re.re_data_columns")) == 4
    [(metrics, selected)] = shop.ask("select metrics, selected from main_re.re_data_monitored")
    assert (json.loads(metrics)["group"]["table"], selected) == (["row_count", "freshness"], True)


def test_every_column_of_re_datas_tables_is_written_and_a_take_over_keeps_their_rows(postgres, tmp_path):
    shop = stocked(Site(tmp_path / "shop", postgres))
    add_old_metrics(shop, "orders", [("", "row_count", 5, day(-9), day(-8))])
    add_other_old_tables(shop)
    shop.sql("create view dashboard as select type from main_re.re_data_alerts")
    listing = (
        "select table_name, column_name from information_schema.columns where table_schema = '{}'".format
    )
    theirs = set(shop.sql(listing("main_re")))

    taken, fresh = publish(shop, take_over=True), publish(shop, schema="fresh")

    assert theirs - set(shop.sql(listing("fresh"))) == set()
    assert taken.rows == fresh.rows
    assert [len(rows) for rows in dump(shop, taken.kept).values()] == [1] * len(fresh.rows)
    assert {table for table, _ in shop.sql(listing("main_re"))} == {*taken.rows, *taken.kept}
    assert set(shop.sql("select * from dashboard")) == {("anomaly",), ("rule",)}


def test_dimension_values_do_not_multiply_the_metrics_but_their_anomalies_are_there(duck):
    duck.daily("orders", [*H, 100])
    duck.sql(f"update orders set country = 'NZ' where id < 10 and (\"at\" < '{day(28)}' or id = 0)")
    duck.monitor("orders", time_filter="at", dimensions=["country"], anomaly_detector=Z_SCORE)
    duck.run_day(28)

    publish(duck)

    assert duck.sql("select count(*) from main_re.re_data_metrics where metric = 'row_count'") == [(29,)]
    assert duck.sql(
        "select dimension, last_value from main_re.re_data_anomalies where metric = 'row_count' order by 1"
    ) == [('{"country": "NZ"}', 2), ('{"country": "US"}', 98)]


def test_what_was_stored_before_a_column_became_private_is_not_published(revealing):
    site, settings = revealing

    def shown(*texts):
        published = str(dump(site, publish(site).rows))
        return tuple(text for text in texts if text in published)

    assert shown(*REVEALED) == REVEALED

    site.monitor("staff", **settings, private_columns=["salary", "team"])
    assert shown(*REVEALED, "visible", '"failing"', "nulls_count") == ("visible", '"failing"', "nulls_count")

    # This run refuses `payroll`, but notes which columns are private.
    assert site.run_day(2).status == "error"
    assert shown(*REVEALED) == ()

    allowed = {"table": settings["metrics"]["table"][1:]}
    site.monitor("staff", time_filter="at", metrics=allowed, private_columns=["salary", "team"])
    site.run_day(2)
    assert shown(*REVEALED) == ()
    assert site.sql("select value from main_re.re_data_metrics where metric = 'notes'") == [(1,)] * 3

    site.nodes.clear()
    site.monitor("other")
    assert shown(*REVEALED) == ()


@pytest.mark.parametrize(
    ("table", "first_day", "published_earlier"),
    [("orders", 200, True), ("refunds", 0, True), ("orders", 0, False)],
    ids=["a fresh container", "another project", "an old copy"],
)
def test_another_history_does_not_replace_what_it_lacks(site, tmp_path, table, first_day, published_earlier):
    for name in {"orders", table}:
        site.daily(name, [5] * 201)
    site.monitor("orders", time_filter="at")
    site.run_day(0)
    backdate(site, days=1 if published_earlier else -1)
    count = publish(site).rows["re_data_metrics"]
    other = {"store": f"sqlite:///{tmp_path}/other.db"}
    site.nodes.clear()
    site.monitor(table, time_filter="at")
    site.run_day(first_day, **other)

    with pytest.raises(WarehouseError, match=r"orders.* that this history lacks.*--take-over"):
        publish(site, **other)

    assert site.ask("select count(*) from main_re.re_data_metrics") == [(count,)]
    assert publish(site, take_over=True, **other) == publish(site, **other)


def test_a_history_that_was_all_measured_again_is_still_published(duck):
    duck.daily("orders", [5])
    duck.monitor("orders", time_filter="at")
    duck.run_day(0)
    backdate(duck, days=1)
    publish(duck)
    duck.daily("orders", [2])
    duck.run_day(0)

    publish(duck)

    assert duck.sql("select value from main_re.re_data_metrics where metric = 'row_count'") == [(7,)]


def test_an_empty_history_makes_empty_tables_but_never_empties_full_ones(duck, tmp_path):
    duck.daily("orders", [5])
    duck.monitor("orders", time_filter="at")
    assert publish(duck, schema="shop.reports").rows["re_data_metrics"] == 0
    duck.run_day(0)
    count = publish(duck, schema="reports").rows["re_data_metrics"]

    with pytest.raises(WarehouseError, match="that this history lacks"):
        publish(duck, schema="reports", take_over=True, store=f"sqlite:///{tmp_path}/other.db")

    assert duck.sql("select count(*) from reports.re_data_metrics") == [(count,)] != [(0,)]


def test_the_asset_is_asked_for_after_each_measuring_and_publishes(duck, instance):
    duck.daily("orders", [5, 6])
    duck.monitor("orders", time_filter="at")
    assert "dq_publish" not in {sensor.name for sensor in stand_in_definitions(duck).sensors}
    defs = stand_in_definitions(duck, publish=True, publish_schema="reports")
    dg.Definitions.validate_loadable(defs)
    published, cursor = dg.AssetSelection.assets("dq_published"), None

    def is_requested():
        nonlocal cursor
        result = dg.evaluate_automation_conditions(defs, instance, published, cursor=cursor)
        cursor = result.cursor
        return bool(result.total_requested)

    assert not is_requested()
    for offset, count in enumerate([5, 6]):
        assert execute(defs, instance, dq_selection() - published, day(offset)).success
        assert is_requested()
        assert execute(defs, instance, published).success
        assert duck.sql("select max(value) from reports.re_data_metrics where metric = 'row_count'") == [
            (count,)
        ]
        assert not is_requested()


def test_two_publishings_at_once_take_turns(postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    site.daily("orders", H)
    site.monitor("orders", time_filter="at")
    site.run_day(27)
    options = site.options()

    with ThreadPoolExecutor(3) as pool:
        counts = set(pool.map(lambda _: dq_dagster.publish(**options).rows["re_data_metrics"], range(3)))

    assert counts == {len(site.metrics())}


def test_the_var_select_narrows_only_the_selected_and_a_muted_table_has_no_alerts(duck):
    for name in ("loud", "quiet"):
        duck.daily(name, [5])
        duck.monitor(name, time_filter="at", muted=name == "quiet", rules=[{"metric": "row_count", "min": 9}])
    duck.run(start=day(0), end=day(1))

    rows = publish(duck, vars={"re_data:select": ["loud"]}).rows

    assert (rows["re_data_monitored"], rows["re_data_selected"]) == (2, 1)
    assert duck.sql("select name from main_re.re_data_monitored where selected") == [("loud",)]
    assert duck.sql("select model from main_re.re_data_alerts") == [("shop.main.loud",)]
