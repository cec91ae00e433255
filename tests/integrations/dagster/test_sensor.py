"""When `dq_monitor` launches runs, and for which windows."""

from datetime import datetime, timezone

import dagster as dg
from dagster._core.test_utils import freeze_time

from dq_dagster import dq_selection
from tests.support.alerts import ruled, run
from tests.support.dagster import QUIET, execute, launch, outcomes, requests_of, stand_in_definitions
from tests.support.site import day


class Clockwork:
    def __init__(self, site, instance, **options):
        self.defs, self.instance, self.cursor = stand_in_definitions(site, **options), instance, None

    def at(self, when):
        return freeze_time(datetime.fromisoformat(f"2026-02-{when}").replace(tzinfo=timezone.utc))

    def build(self, when, *tables, partition=None):
        with self.at(when):
            for table in tables:
                self.instance.report_runless_asset_event(dg.AssetMaterialization(table, partition=partition))

    def requests(self, when):
        with self.at(when):
            context = dg.build_sensor_context(
                instance=self.instance, cursor=self.cursor, definitions=self.defs
            )
            tick = self.defs.resolve_sensor_def("dq_monitor").evaluate_tick(context)
        self.cursor = tick.cursor
        return tick.run_requests

    def tick(self, when):
        """[(tables, first partition, last partition)], without the year and month."""
        return [
            (
                "".join(sorted(key.path[-1] for key in request.asset_selection)),
                *(
                    (request.partition_key or request.tags[f"dagster/asset_partition_range_{end}"])[8:]
                    for end in ("start", "end")
                ),
            )
            for request in self.requests(when)
        ]


def test_a_window_waits_for_its_build_and_is_requested_once(duck, instance):
    for name in "abc":
        duck.monitor(name, time_filter="at")
    sensor = Clockwork(duck, instance)
    sensor.build("09T23:00", "a", "b", "c")
    assert sensor.tick("10T01:00") == []

    sensor.build("10T02:00", "a", "b")
    assert sensor.tick("10T02:01") == [("ab", "09", "09")]
    assert sensor.tick("10T11:59") == []
    assert sensor.tick("10T12:00") == [("c", "09", "09")]
    sensor.build("10T13:00", "a", "b", "c")
    assert sensor.tick("10T13:01") == []


def test_the_periods_settings_and_missed_days_are_one_run(duck, instance):
    duck.monitor("a", time_filter="at", time_window_periods=3, max_delay="1 hour")
    sensor = Clockwork(duck, instance)

    assert sensor.tick("10T05:00") == [("a", "07", "09")]
    assert sensor.tick("11T00:30") == []
    assert sensor.tick("11T05:00") == [("a", "08", "10")]
    assert sensor.tick("17T05:00") == [("a", "11", "16")]
    assert sensor.tick("28T05:00") == [("a", "17", "27")]


def test_hourly_windows_fall_due_though_max_delay_is_longer_than_they_are(duck, instance):
    duck.monitor("a", time_filter="at", time_gradient="hour")
    sensor = Clockwork(duck, instance)

    assert sensor.tick("10T01:30") == []
    assert sensor.tick("10T14:30") == [("a", "10-00:00", "10-01:00")]


def test_a_table_that_is_measured_whole_follows_each_build(duck, instance):
    duck.monitor("a")
    sensor = Clockwork(duck, instance)
    assert sensor.tick("10T01:00") == []

    for hour in ("02", "05"):
        sensor.build(f"10T{hour}:00", "a")
        assert sensor.tick(f"10T{hour}:01") == [("a", "10", "10")]
        assert sensor.tick(f"10T{hour}:02") == []
    assert sensor.tick("11T12:00") == [("a", "11", "11")]


def test_an_open_window_is_requested_again_when_it_has_ended(duck, instance):
    duck.monitor("a", time_filter="at", excluded_recent_periods=0)
    sensor = Clockwork(duck, instance)
    sensor.build("10T02:00", "a")
    assert sensor.tick("10T02:01") == [("a", "10", "10")]

    sensor.build("11T02:00", "a")
    assert sensor.tick("11T02:01") == [("a", "10", "11")]


def test_of_a_partitioned_table_only_the_windows_own_partition_counts(duck, instance):
    duck.monitor("a", time_filter="at")
    sensor = Clockwork(duck, instance, partitions_def=dg.DailyPartitionsDefinition("2026-01-01"))
    sensor.build("10T01:00", "a", partition="2026-01-20")
    assert sensor.tick("10T01:01") == []

    sensor.build("10T02:00", "a", partition="2026-02-09")
    assert sensor.tick("10T02:01") == [("a", "09", "09")]


def test_a_duckdb_file_is_left_alone_while_dbt_is_building(duck, instance):
    duck.monitor("a", time_filter="at")
    sensor = Clockwork(duck, instance)
    run = instance.create_run_for_job(
        sensor.defs.resolve_implicit_global_asset_job_def(), status=dg.DagsterRunStatus.STARTED
    )
    assert sensor.tick("10T13:00") == []

    instance.report_run_failed(run)
    assert sensor.tick("10T13:01") == [("a", "09", "09")]


def test_a_request_runs(duck, instance):
    duck.daily("a", [5], first=35)
    duck.monitor("a", time_filter="at", time_window_periods=2)
    sensor = Clockwork(duck, instance)
    [request] = sensor.requests("10T13:00")
    job = sensor.defs.resolve_job_def(request.job_name)

    assert job.execute_in_process(
        QUIET, instance=instance, tags=request.tags, asset_selection=request.asset_selection
    ).success
    assert [item.value for item in duck.metrics() if item.metric == "row_count"] == [0, 5]


def test_a_partition_is_run_again_once_another_door_has_changed_its_verdict(duck, instance):
    ruled(duck, "a", [9, 1, 1, 9, 9])
    defs = stand_in_definitions(duck)
    execute(defs, instance, dq_selection(), day(0), day(4))
    _, cursor = requests_of(defs, instance, "dq_monitor")
    assert requests_of(defs, instance, "dq_monitor", cursor)[0] == []

    duck.daily("a", [8, 8], first=1)
    duck.sql(f"""delete from a where "at"::date = '{day(4)}' and id > 0""")
    run(duck, 0, 5)
    requests, cursor = requests_of(defs, instance, "dq_monitor", cursor)
    assert [outcomes(launch(defs, instance, request), "metrics") for request in requests] == [
        {("a", str(day(1))): True, ("a", str(day(2))): True},
        {("a", str(day(4))): False},
    ]
    assert requests_of(defs, instance, "dq_monitor", cursor)[0] == []


def test_it_starts_stopped_unless_asked(duck):
    duck.monitor("a")

    def status(**options):
        return stand_in_definitions(duck, **options).resolve_sensor_def("dq_monitor").default_status.name

    assert (status(), status(auto_start=True)) == ("STOPPED", "RUNNING")
