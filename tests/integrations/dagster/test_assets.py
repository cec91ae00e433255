"""The partitioned assets and their checks."""

import base64
import io
import re

import dagster as dg
import pytest
from dagster._core.test_utils import freeze_time
from PIL import Image

from dq_dagster import DqResource, dq_selection
from dq_dagster.integrations.dagster import lookup
from tests.support.dagster import QUIET, execute, outcomes, stand_in_definitions
from tests.support.report import evening
from tests.support.site import H, day

DQ_T = dg.AssetKey(["dq", "t"])


def grid(instance, check):
    """{partition: status} as Dagster works it out for its partition grid."""
    key, days = dg.AssetCheckKey(DQ_T, check), dg.DailyPartitionsDefinition(str(day(0)))
    subsets = instance.event_log_storage.get_asset_check_state([(key, days)])[key].subsets
    return {
        partition: status.name
        for status, subset in subsets.items()
        for partition in subset.subset_value.get_partition_keys()
    }


@pytest.fixture
def shop(duck):
    duck.daily("t", [*H, 100, 41, 100])
    duck.monitor("t", time_filter="at", rules=[{"metric": "row_count", "min": 50}])
    return duck


def test_a_backfill_is_one_run_with_a_result_for_each_partition(shop, instance):
    result = execute(stand_in_definitions(shop), instance, dq_selection(), day(28), day(30))
    expected = {str(day(28)): "SUCCEEDED", str(day(29)): "FAILED", str(day(30)): "SUCCEEDED"}

    assert result.success
    assert grid(instance, "metrics") == grid(instance, "anomalies") == expected
    plotted = {
        event.partition: event.materialization.metadata["row_count"].value
        for event in result.get_asset_materialization_events()
    }
    assert plotted == {str(day(28)): 100, str(day(29)): 41, str(day(30)): 100}
    reasons = [
        event.materialization.metadata.get("reason") for event in result.get_asset_materialization_events()
    ]
    assert (reasons[0], reasons[2]) == (None, None)
    assert reasons[1].value == "41 rows; the rule is at least 50"

    # A failed check shows the metric, its range and a chart.
    rule, anomaly = (each for each in result.get_asset_check_evaluations() if not each.passed)
    assert (rule.severity.name, anomaly.severity.name) == ("ERROR", "WARN")
    assert rule.description == "41 rows; the rule is at least 50"
    row = anomaly.metadata["findings"].records[0].data
    assert (row["metric"], row["value"], row["history"][-2:]) == ("row_count", "41", "█▁")
    assert re.fullmatch(r"\d+ to \d+", row["expected"])
    encoded = re.search(r"base64,([^)]+)", anomaly.metadata["chart"].value)[1]
    colours = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB").getcolors()
    assert any(red > 180 and green < 80 for _, (red, green, _) in colours)


def test_running_one_partition_leaves_the_others_and_a_repair_turns_it_green(shop, instance):
    for offset in (29, 30):
        execute(stand_in_definitions(shop), instance, dq_selection(), day(offset))
    assert grid(instance, "metrics") == {str(day(29)): "FAILED", str(day(30)): "SUCCEEDED"}

    shop.sql(f"""delete from t where "at"::date = '{day(29)}'""")
    shop.daily("t", [100], first=29)
    execute(stand_in_definitions(shop), instance, dq_selection(), day(29))
    assert (
        set(grid(instance, "metrics").values()) == set(grid(instance, "anomalies").values()) == {"SUCCEEDED"}
    )


def test_a_check_of_a_backfill_can_be_executed_again_by_itself(duck, instance):
    duck.daily("t", [5, 5, 5])
    duck.monitor("t", time_filter="at")
    defs = stand_in_definitions(duck)
    execute(defs, instance, dq_selection(), day(0), day(2))
    again = execute(
        defs, instance, dg.AssetSelection.checks(dg.AssetCheckKey(DQ_T, "metrics")), day(0), day(2)
    )

    assert again.success
    assert list(grid(instance, "metrics").values()) == ["SUCCEEDED"] * 3
    assert len(outcomes(again, "metrics")) == 3
    assert [item.value for item in duck.metrics() if item.metric == "row_count"] == [5, 5, 5]


def test_learning_and_skipped_windows_are_not_shown_as_passed(duck, instance):
    duck.daily("t", [5, 5])
    duck.daily("whole", [5])
    duck.monitor("t", time_filter="at")
    duck.monitor("whole")
    defs = stand_in_definitions(duck)
    learning = execute(defs, instance, [DQ_T], day(0), day(1))
    skipped = execute(defs, instance, [dg.AssetKey(["dq", "whole"])], day(0), day(1))

    assert (learning.success, skipped.success) == (True, True)
    assert (
        outcomes(learning, "anomalies")
        == outcomes(skipped, "anomalies")
        == outcomes(skipped, "metrics")
        == {}
    )
    assert set(grid(instance, "anomalies").values()) == {"SKIPPED"}
    assert skipped.get_asset_materialization_events()[0].materialization.metadata["status"].value == "skipped"


def test_a_backfill_keeps_the_results_of_a_table_that_is_measured_whole(duck, instance):
    duck.monitor("t", rules=[{"metric": "row_count", "min": 5}])
    defs = stand_in_definitions(duck)
    for today, rows in ((1, 3), (2, 9)):
        duck.table("t", "id int", [(number,) for number in range(rows)])
        with freeze_time(evening(today)):
            execute(defs, instance, dq_selection(), day(today))
    with freeze_time(evening(3)):
        again = execute(defs, instance, dq_selection(), day(0), day(3))

    assert [status for _, status in sorted(grid(instance, "metrics").items())] == [
        *("SKIPPED", "FAILED", "SUCCEEDED", "SUCCEEDED")
    ]
    assert outcomes(again, "anomalies") == {}
    plotted = [
        event.materialization.metadata.get("row_count") for event in again.get_asset_materialization_events()
    ]
    assert [number and number.value for number in plotted] == [None, 3, 9, 9]


def test_the_newest_partition_also_shows_missed_and_restated_days_on_theirs(shop, instance):
    defs = stand_in_definitions(shop)
    with freeze_time(evening(28)):
        execute(defs, instance, dq_selection(), day(27))
    shop.sql(f"""delete from t where "at"::date = '{day(20)}' and id < 20""")
    with freeze_time(evening(31)):
        result = execute(defs, instance, dq_selection(), day(30))

    assert result.success
    assert grid(instance, "anomalies") == {
        **{str(day(at)): "SUCCEEDED" for at in (27, 28, 30)},
        **{str(day(at)): "FAILED" for at in (20, 29)},
    }
    restated = next(each for each in result.get_asset_check_evaluations() if not each.passed)
    assert restated.description.startswith("Restated: 25 Jan had 100 rows, and has 60")
    row = restated.metadata["findings"].records[0].data
    assert (row["metric"], row["value"], row["expected"]) == ("row_count (restated)", "60", "100")


def test_a_broken_table_fails_its_check_and_the_others_are_measured(shop, instance):
    shop.monitor("dropped", time_filter="at")
    shop.monitor("misspelt", time_fliter="at")
    result = execute(stand_in_definitions(shop), instance, dq_selection(), day(28))

    assert result.success
    assert {table: passed for (table, _), passed in outcomes(result, "metrics").items()} == {
        "dropped": False,
        "misspelt": False,
        "t": True,
    }
    assert "Did you mean 'dq_time_filter'?" in result.get_asset_check_evaluations()[1].description


def test_a_run_without_a_partition_takes_the_periods_settings(shop, instance):
    result = execute(stand_in_definitions(shop), instance, dq_selection())
    newest = (
        stand_in_definitions(shop).resolve_job_def("dq_monitor_day").partitions_def.get_last_partition_key()
    )

    assert result.success
    assert grid(instance, "metrics") == {newest: "FAILED"}


def test_names_and_partitions_follow_the_settings(duck):
    duck.monitor("a", time_filter="at")
    duck.monitor("b", time_filter="at", time_zone="America/New_York")
    duck.monitor("c")
    for gradient in ("hour", "week", "month", "quarter", "year"):
        duck.monitor(gradient, time_filter="at", time_gradient=gradient)
    defs = stand_in_definitions(duck, start_date="2024-05-15")
    dg.Definitions.validate_loadable(defs)
    partitions = {
        job.name: defs.resolve_job_def(job.name).partitions_def for job in defs.jobs if "monitor" in job.name
    }

    assert {name: found.get_first_partition_key() for name, found in partitions.items()} == {
        **dict.fromkeys(
            ["dq_monitor_day", "dq_monitor_day_america_new_york", "dq_monitor_day_open"], "2024-05-15"
        ),
        "dq_monitor_hour": "2024-05-15-00:00",
        "dq_monitor_week": "2024-05-13",
        "dq_monitor_month": "2024-05-01",
        "dq_monitor_quarter": "2024-04-01",
        "dq_monitor_year": "2024-01-01",
    }
    assert (
        partitions["dq_monitor_day_open"].get_num_partitions()
        == partitions["dq_monitor_day"].get_num_partitions() + 1
    )
    assert defs.resolve_job_def("dq_diff")
    assert {sensor.name for sensor in defs.sensors} == {"dq_monitor", "dq_alerts", "dq_diff_on_build"}
    graph = defs.resolve_asset_graph()
    assert (dg.AssetSelection.all() - dq_selection()).resolve(graph) == {
        dg.AssetKey(n["name"]) for n in duck.nodes.values()
    }
    assert graph.get(dg.AssetKey(["dq", "a"])).group_name == "dq"


def test_tables_beyond_the_most_in_a_step_are_measured_in_further_steps(shop, instance, monkeypatch):
    monkeypatch.setattr(lookup, "MOST_TABLES_IN_A_STEP", 2)
    for name in "ab":
        shop.monitor(name, node={"relation_name": shop.relation("t")}, time_filter="at")
    defs = stand_in_definitions(shop)
    job = defs.resolve_job_def("dq_monitor_day")
    result = job.execute_in_process(QUIET, instance=instance, partition_key=str(day(28)))

    assert {
        definition.op.name: len(definition.check_keys)
        for definition in (*defs.assets[1:], *defs.asset_checks)
    } == {"dq_measure_day": 4, "dq_measure_day_part_2": 2, "dq_check_build": 2, "dq_check_build_part_2": 1}
    assert outcomes(result, "metrics") == {(name, str(day(28))): True for name in "abt"}


def test_hourly_partitions_across_the_night_that_clocks_go_back(duck, instance):
    duck.table("t", "ts timestamptz", [(f"2026-11-01 0{hour}:30+00",) for hour in (4, 5, 6, 6, 7)])
    duck.monitor("t", time_filter="ts", time_gradient="hour", time_zone="America/New_York")
    defs = stand_in_definitions(duck, start_date="2026-11-01")
    result = execute(defs, instance, dq_selection(), "2026-11-01-00:00", "2026-11-01-02:00")

    counts = {
        e.partition: e.materialization.metadata["row_count"].value
        for e in result.get_asset_materialization_events()
    }
    assert [counts[key] for key in sorted(counts)] == [1, 1, 2, 1]


def test_users_text_stays_text_in_a_description(duck, instance):
    duck.table("t", "ts timestamp, label text", [(day(0), "![x](http://example.com/a) <b>")])
    duck.monitor(
        "t",
        time_filter="ts",
        dimensions="label",
        rules=[{"metric": "row_count", "min": 2, "per_dimension": True}],
    )
    [evaluation] = execute(
        stand_in_definitions(duck), instance, dq_selection(), day(0)
    ).get_asset_check_evaluations()

    assert r"!\[x\](http\://example.com/a) \<b\>" in evaluation.description


def test_a_failure_of_ours_fails_the_users_run_only_if_the_table_blocks(shop, instance):
    def built_without_a_store():
        resource = DqResource(manifest=str(shop.folder / "manifest.json"), store="nonsense")
        return execute(
            stand_in_definitions(shop, resource=resource), instance, dg.AssetSelection.all() - dq_selection()
        )

    result = built_without_a_store()
    assert (result.success, outcomes(result, "data_quality")) == (True, {("t", None): False})

    shop.monitor("t", time_filter="at", blocking=True)
    assert not built_without_a_store().success


def test_the_model_check_can_be_left_out_and_the_store_may_be_an_environment_variable(
    shop, instance, monkeypatch, tmp_path
):
    resource = DqResource(manifest=str(shop.folder / "manifest.json"), store=dg.EnvVar("MY_STORE"))
    defs = stand_in_definitions(shop, model_checks=False, resource=resource)
    [failure] = execute(defs, instance, dq_selection(), day(28)).get_step_failure_events()
    assert "MY_STORE, which is not set" in failure.event_specific_data.error.message
    monkeypatch.setenv("MY_STORE", f"sqlite:///{tmp_path / 'mine.db'}")

    assert {check.name for check in defs.resolve_asset_graph().asset_check_keys} == {"metrics", "anomalies"}
    assert execute(defs, instance, dq_selection(), day(28)).success
    assert shop.metrics(store=f"sqlite:///{tmp_path / 'mine.db'}")


def test_the_model_check_of_a_partitioned_table_judges_the_partition_that_was_built(shop, instance):
    defs = stand_in_definitions(shop, partitions_def=dg.DailyPartitionsDefinition(str(day(0))))
    results = [execute(defs, instance, dg.AssetSelection.all() - dq_selection(), day(at)) for at in (28, 29)]

    assert [outcomes(result, "data_quality") for result in results] == [
        {("t", None): True},
        {("t", None): False},
    ]


def test_a_schema_change_that_a_partition_sees_first_shows_there(shop, instance):
    execute(stand_in_definitions(shop), instance, dq_selection(), day(27))
    shop.sql("alter table t drop column country")
    check, _ = execute(
        stand_in_definitions(shop), instance, dq_selection(), day(28)
    ).get_asset_check_evaluations()

    assert (check.passed, check.severity.name) == (False, "WARN")
    assert check.description == "column country was removed (VARCHAR)"


def test_wrong_settings_neither_stop_loading_nor_change_the_partitions(duck):
    duck.monitor("t", time_filter="at", time_gradient="hour", colums=[])
    duck.configure(vars={"dq:time_zon": "UTC"})

    with pytest.warns(UserWarning, match="Did you mean 'dq:time_zone'"):
        assert stand_in_definitions(duck).resolve_job_def("dq_monitor_hour")
