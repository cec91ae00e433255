"""A history belongs to one project, one warehouse and one definition of each table."""

import json
import shutil
from datetime import timezone

import pytest

import dq_dagster
from dq_dagster import SettingsError, StoreError, WarehouseError
from tests.history.projects import as_project
from tests.support.alerts import incidents, ruled, run
from tests.support.site import H, Site, day


def published(site, **options):
    dq_dagster.publish(**site.options(), **options)
    return site.sql("""select time_window_start, value from main_re.re_data_metrics
        where metric = 'row_count' order by 1""")


def listed(site, **options):
    rows = (value for value in site.metrics(**options) if value.metric == "row_count")
    return [(value.window_start.astimezone(timezone.utc).replace(tzinfo=None), value.value) for value in rows]


def test_two_projects_in_one_store_are_kept_apart(duck, tmp_path, store_url, pager):
    other, store = Site(tmp_path / "billing"), {"store": store_url}
    ruled(duck, "orders", [9, 1])
    ruled(other, "invoices", [7, 2])
    as_project(other, "billing")
    assert pager(**store) == []
    for site in (other, duck):
        run(site, 0, 2, **store)

    assert pager(**store) == [[("orders", "opened")]]
    assert [incident.subject.name for incident in incidents(other, **store)] == ["invoices"]
    assert [[count for _, count in published(site, **store)] for site in (duck, other)] == [[9, 1], [7, 2]]
    with pytest.raises(SettingsError):
        dq_dagster.resolve_incidents(incidents(other, **store)[0].id, **duck.options(), **store)


def test_a_copy_of_the_warehouse_is_refused_until_it_is_accepted(duck, tmp_path, pager):
    ruled(duck, "orders", [9, 1])
    run(duck, 0, 2)
    assert pager() == [[("orders", "opened")]]
    copy = Site(tmp_path / "copy")
    copy.daily("orders", [9, 9])
    at_copy = {**duck.options(), "warehouse": copy.url()}

    for command in (dq_dagster.monitor, dq_dagster.publish, dq_dagster.import_history):
        with pytest.raises(StoreError, match=r"measured in .*shop\.duckdb.*dq history accept-warehouse"):
            command(**at_copy)

    assert (listed(duck)[-1][1], pager(), len(incidents(duck))) == (1, [], 1)
    assert dq_dagster.backtest(**at_copy, start=day(1), end=day(2)).findings == ()
    assert run(duck, 1, warehouse=duck.url()).tables[0].status == "fail"

    assert len(dq_dagster.accept_warehouse(**at_copy, also=True)) == 2
    run(duck, 0)
    accepted = duck.dq("history", "accept-warehouse", "--warehouse", copy.url(), "--json")
    assert json.loads(accepted.stdout) == {"warehouses": [copy.target["path"]]}
    assert run(duck, 0, warehouse=copy.url()).tables[0].windows
    with pytest.raises(StoreError, match="accept-warehouse"):
        run(duck, 0)


@pytest.mark.parametrize(("bring", "is_store_inside"), [(shutil.copytree, True), (shutil.move, False)])
def test_a_checkout_goes_on_in_another_folder(duck, tmp_path, bring, is_store_inside):
    store = {} if is_store_inside else {"store": f"sqlite:///{tmp_path}/history.db"}
    ruled(duck, "orders", [9, 8])
    run(duck, 0, **store)
    bring(duck.folder, tmp_path / "elsewhere")
    moved = Site(tmp_path / "elsewhere")
    moved.nodes = duck.nodes

    run(moved, 1, **store)

    assert [count for _, count in listed(moved, **store)] == [9, 8]


def test_another_user_reaches_the_same_warehouse_and_another_database_is_a_copy(postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    ruled(site, "orders", [9, 8])
    run(site, 0)
    user = f"reader_of_{site.database}"
    site.sql(f"create role {user} login password 'rotated' in role pg_read_all_data")

    url = f"postgresql://{user}:rotated@localhost:{postgres.port}/{site.database}"
    run(site, 1, warehouse=url)
    assert [count for _, count in listed(site)] == [9, 8]
    with pytest.raises(StoreError, match="accept-warehouse") as refusal:
        run(site, 1, warehouse=postgres.url(postgres.new_database()))
    assert "@" not in str(refusal.value)


def test_only_the_present_definition_is_listed_and_published(duck, pager, caplog):
    ruled(duck, "orders", [*H[:9], 500], rules=[{"metric": "row_count", "max": 200}])
    run(duck, 0, 10)
    before = listed(duck)
    assert pager() == [[("orders", "opened")]]

    duck.daily("orders", [9], first=10)
    run(duck, 9, 2, vars={"dq:where": "id < 8"})
    assert listed(duck) == published(duck) == before
    assert (pager(), len(incidents(duck))) == ([], 1)

    duck.nodes["model.shop.orders"]["config"]["meta"]["dq_time_zone"] = "Asia/Tokyo"
    assert (listed(duck), "orders is left out" in caplog.text) == ([], True)
    run(duck, 9)
    assert listed(duck) == published(duck)
    assert {start.hour for start, _ in listed(duck)} == {15}


def test_another_filter_ends_an_incident_only_once_it_has_come_to_stay(duck, pager):
    ruled(duck, "orders", [*H, 500, 500, 500], rules=[{"metric": "row_count", "max": 200}])
    run(duck, 28)
    pager()
    filtered = {"vars": {"dq:where": "\"at\"::time > '11:58:20'"}}

    for _ in range(2):
        [table] = duck.run(as_of=day(30), **filtered).tables
        assert (table.windows[-1].status, table.status, pager()) == ("pass", "fail", [])

    duck.run(as_of=day(31), **filtered)
    assert [incident.ended_as for incident in incidents(duck, resolved=True)] == ["closed"]


def test_a_metric_is_listed_only_where_it_was_measured_with_todays_sql(duck):
    duck.daily("orders", [2] * 300)
    for sql, offset in (("count(*)", 0), ("100 * count(*)", 299)):
        duck.monitor("orders", time_filter="at", metrics={"table": [{"size": {"sql": sql}}]})
        duck.run_day(offset)

    assert {value.value for value in duck.metrics() if value.metric == "size"} == {200}


def test_a_history_that_was_made_anew_does_not_erase_what_was_published(duck):
    ruled(duck, "orders", [9, 1, 9])
    run(duck, 0, 3)
    published(duck)
    shutil.rmtree(duck.folder / ".dq")
    run(duck, 2)

    with pytest.raises(WarehouseError, match=r"that this history lacks.*--take-over"):
        published(duck)

    assert duck.sql("select type from main_re.re_data_alerts") == [("rule",)]
    assert published(duck, take_over=True) == published(duck)


@pytest.mark.parametrize(
    ("variable", "platform"),
    [
        ("KUBERNETES_SERVICE_HOST", "Kubernetes"),
        ("GITHUB_ACTIONS", "GitHub Actions"),
        ("CLOUD_RUN_JOB", "Cloud Run"),
        ("K_SERVICE", "Cloud Run"),
    ],
)
def test_a_platform_that_keeps_no_files_needs_a_store(duck, monkeypatch, tmp_path, variable, platform):
    ruled(duck, "orders", [9])
    monkeypatch.setenv(variable, "true")

    with pytest.raises(SettingsError, match=f"On {platform} .*DQ_STORE"):
        run(duck, 0)

    assert dq_dagster.backtest(**duck.options(), start=day(0), end=day(1)).tables[0].windows
    assert run(duck, 0, store=f"sqlite:///{tmp_path}/cached.db").tables[0].windows
