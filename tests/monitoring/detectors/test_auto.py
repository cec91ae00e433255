"""The default detector, given timelines directly."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.detection.steady import DISTRIBUTIONS, steady_table
from dq_dagster.monitoring.detectors.auto import (
    DEFAULT_THRESHOLD,
    bands,
    bands_of_segments,
    default_look_back,
)
from dq_dagster.monitoring.detectors.timeline import Rhythm, Timeline

pytestmark = pytest.mark.filterwarnings("error")

H = [100, 101, 99, 100, 102, 98, 100] * 4
WEEK = [100, 103, 98, 101, 97, 10, 11]
MONDAY = np.datetime64("2026-01-05T00:00:00")
SECONDS = {"hour": 3600, "day": 86_400, "week": 604_800, None: 7200}
NAN = np.nan


def timeline(rows, grain="day", start=MONDAY, **metrics):
    """Further metrics belong to one column."""
    count = len(rows)
    if grain in SECONDS:
        edges = start + np.arange(count + 1) * np.timedelta64(SECONDS[grain], "s")
    else:
        months = {"month": 1, "quarter": 3, "year": 12}[grain]
        edges = (start.astype("datetime64[M]") + np.timedelta64(months, "M") * np.arange(count + 1)).astype(
            "datetime64[s]"
        )
    of_table = ("freshness", "repeated_rows_percent")
    return Timeline(
        grain=grain,
        starts=edges[:-1],
        seconds=np.diff(edges).astype(float),
        holidays=np.zeros(count, dtype=bool),
        segment_counts=np.ones(count, dtype=np.int64),
        series=((None, "row_count"), *((None if name in of_table else "x", name) for name in metrics)),
        values=np.column_stack([np.broadcast_to(v, count) for v in (rows, *metrics.values())]).astype(float),
    )


def of_amounts(amounts, **metrics):
    """`amounts` is [window, row]."""
    days, rows = amounts.shape
    statistics = {"min": np.nanmin, "max": np.nanmax, "avg": np.nanmean, "stddev": np.nanstd}
    measured = {name: statistic(amounts, axis=1) for name, statistic in statistics.items()}
    return timeline([rows] * days, **measured, **metrics)


def judge(table, first=0, look_back=None, threshold=DEFAULT_THRESHOLD):
    thresholds = np.broadcast_to(threshold, len(table.series)).astype(float)
    return bands(table, first, look_back or default_look_back(table.grain), thresholds)


def outside(table, **options):
    found = judge(table, **options)
    return ((table.values < found.low) | (table.values > found.high)) & ~found.excused


def alerts(table, **options):
    return np.flatnonzero(outside(table, **options).any(axis=1)).tolist()


def odd_at_end(table, **options):
    return {table.series[index][1] for index in np.flatnonzero(outside(table, **options)[-1])}


def one_series(metric, values):
    return timeline(values) if metric == "row_count" else timeline([100] * len(values), **{metric: values})


@pytest.mark.parametrize("metric", ["row_count", "avg", "sum", "custom", "distinct_values"])
class TestOneSeries:
    @pytest.mark.parametrize("value", [500, 41, 10])
    def test_a_break_is_flagged(self, metric, value):
        assert alerts(one_series(metric, [*H, value])) == [28]

    def test_two_weeks_of_history_are_enough(self, metric):
        assert alerts(one_series(metric, [*H[:14], 41])) == [14]

    @pytest.mark.parametrize("level", [40, 300])
    def test_left_to_itself_it_follows_a_new_level_after_three_windows(self, metric, level):
        assert alerts(one_series(metric, H + [value * level / 100 for value in H * 3])) == [28, 29, 30]

    @pytest.mark.parametrize("days", [1, 3, 5, 10])
    @pytest.mark.parametrize("level", [10, 500])
    def test_the_return_to_normal_is_quiet(self, metric, days, level):
        assert alerts(one_series(metric, H + [level] * days + H)) == [28, 29, 30][:days]

    @pytest.mark.parametrize("days", [1, 4])
    @pytest.mark.parametrize("level", [10, 500])
    def test_a_past_incident_does_not_hide_the_next(self, metric, days, level):
        assert odd_at_end(one_series(metric, H + [level] * days + H[: 14 - days] + [level])) == {metric}

    def test_growth_is_followed(self, metric):
        values = np.random.default_rng(0).poisson(200 * 1.03 ** np.arange(150)).astype(float)
        values[-1] /= 2
        assert alerts(one_series(metric, values)) == [149]

    def test_a_higher_threshold_is_quieter(self, metric):
        table = one_series(metric, [*H, 82])
        assert (alerts(table), alerts(table, threshold=6)) == ([28], [])


class TestRhythms:
    @pytest.mark.parametrize("weeks", [2, 8])
    @pytest.mark.parametrize("metric", ["row_count", "custom"])
    def test_a_quiet_saturday_passes_and_a_quiet_tuesday_fails(self, weeks, metric):
        assert alerts(one_series(metric, WEEK * (weeks + 1))) == []
        tuesday = one_series(metric, [*WEEK * weeks, 100, 10])
        assert odd_at_end(tuesday) == {metric}
        assert judge(tuesday).rhythm[-1, -1] == Rhythm.WEEKDAY

    @pytest.mark.parametrize("look_back", [14, 30])
    def test_a_short_look_back_still_knows_the_week(self, look_back):
        assert alerts(timeline([*WEEK * 6, 100, 10]), look_back=look_back) == [43]

    def test_hours_of_the_day(self):
        day = np.interp(np.arange(24), [0, 4, 20, 23], [60, 5, 500, 150])
        rows = np.random.default_rng(0).poisson(np.tile(day, 29))[: 28 * 24 + 21]
        rows[-1] = 5
        assert alerts(timeline(rows, "hour")) == [len(rows) - 1]

    def test_hours_of_an_office_week(self):
        hour = np.arange(24 * 30 + 11)
        working = (hour // 24 % 7 < 5) & (hour % 24 >= 8) & (hour % 24 < 18)
        rows = np.random.default_rng(0).poisson(np.where(working, 80, 0.3))
        rows[-1] = 0
        assert alerts(timeline(rows, "hour")) == [len(rows) - 1]

    @pytest.mark.parametrize("shift", [-1, 1])
    def test_hours_follow_the_wall_clock_through_daylight_saving(self, shift):
        hours = np.arange(24 * 40)
        hours[24 * 27 + 2 :] += shift
        table = timeline(np.where(hours % 24 == 9, 900, 50), "hour")
        assert alerts(replace(table, starts=MONDAY + hours * np.timedelta64(3600, "s"))) == []

    @pytest.mark.parametrize("offset", [0, 14, -1])
    def test_a_monthly_spike_is_usual_on_its_day_only(self, offset):
        table = timeline(H * 8)
        dates = table.starts.astype("datetime64[D]") - np.timedelta64(offset, "D")
        spikes = np.flatnonzero(dates == dates.astype("datetime64[M]"))
        table.values[[*spikes, spikes[-1] - 9], 0] = 500
        assert [day for day in alerts(table) if day > spikes[1]] == [spikes[-1] - 9]
        assert judge(table).rhythm[spikes[-1], 0] == Rhythm.DAY_OF_MONTH

    def test_a_monthly_spike_that_fails_to_come_is_flagged(self):
        table = timeline((H * 7)[:178])
        dates = table.starts.astype("datetime64[D]")
        table.values[np.flatnonzero(dates == dates.astype("datetime64[M]"))[:-1], 0] = 500
        assert odd_at_end(table) == {"row_count"}

    def test_month_lengths_are_not_anomalies(self):
        days = timeline([0] * 40, "month").seconds / 86_400
        assert alerts(timeline(1e6 * days, "month", custom=5e6 * days), threshold=1) == []

    def test_a_holiday_may_be_quiet_and_teaches_nothing(self):
        table = timeline([*H, 0, 12, 9, 11, 100, 10], custom=[*H, NAN, 12, 9, 11, 100, 100])
        table.holidays[28:32] = True
        assert alerts(table) == [33]
        assert judge(table).rhythm[29, 0] == Rhythm.HOLIDAY


class TestEmptyWindows:
    def test_empty_weekends_are_usual_and_an_empty_tuesday_is_not(self):
        rows = np.array([100, 103, 98, 101, 97, 0, 0] * 5 + [100, 0, 99])
        weekday = np.arange(len(rows)) % 7
        freshness = 86_400 * np.where(rows > 0, 0.25, 0.25 + np.maximum(weekday - 4, 1))
        assert alerts(timeline(rows, freshness=freshness, avg=np.where(rows > 0, 5, NAN))) == [36]

    @pytest.mark.parametrize("seed", range(3))
    def test_a_table_that_is_empty_at_random_may_be(self, seed):
        rng = np.random.default_rng(seed)
        for rows in (rng.poisson(1.5, 250), rng.poisson(80, 250) * (rng.random(250) > 0.2)):
            assert [day for day in alerts(timeline(rows)) if day >= 60] == []

    @pytest.mark.parametrize("usual", [H, [1] * 28])
    def test_a_dead_table_is_reported_every_day(self, usual):
        assert alerts(timeline(usual + [0] * 160)) == list(range(28, 188))

    def test_a_sparse_table_is_reported_once_its_silence_is_too_long(self):
        rows = [*np.random.default_rng(0).poisson(1.5, 120), *[0] * 40]
        assert set(alerts(timeline(rows))) >= set(range(140, 160))

    def test_a_table_that_has_been_silent_for_weeks_twice_may_be_again(self):
        assert alerts(timeline((H + [0] * 9) * 2 + H * 2 + [0] * 30))[-1] < 74

    def test_a_repaired_outage_is_quiet_and_does_not_excuse_the_next(self):
        assert alerts(timeline(H + [0] * 16 + H + [0])) == [*range(28, 44), 72]

    @pytest.mark.parametrize("segment_counts", [2, 100])
    def test_a_small_dimension_value_that_vanishes_is_flagged(self, segment_counts):
        table = timeline([*[10, 12, 7, 9, 14, 10, 8, 11, 6, 13] * 3, 0])
        assert alerts(replace(table, segment_counts=table.segment_counts * segment_counts)) == [30]

    def test_a_hundred_dimension_values_stay_quiet(self):
        rng = np.random.default_rng(0)
        tables = [timeline(rng.poisson(1000 / rank**1.3, 120)) for rank in range(1, 101)]
        assert sum(outside(replace(t, segment_counts=t.segment_counts * 100))[60:].sum() for t in tables) <= 1


class TestColumns:
    @pytest.mark.parametrize(
        ("metric", "usual", "broken"),
        [
            ("nulls_percent", 0, 15),
            ("nulls_count", 2, 40),
            ("non_finite_count", 0, 20),
            ("repeated_rows_percent", 0, 33),
            ("count_true", 50, 2),
            ("match_regex_percent", 100, 70),
            ("avg_length", 20, 9),
            ("max", 50, 5000),
            ("variance", 4, 40_000),
            ("custom", 0, 50),
            ("avg", 1e18, 1e16),
            ("avg", 1e-9, 1e-7),
            ("avg", -40, 40),
        ],
    )
    def test_a_break_in_a_constant_series_is_flagged(self, metric, usual, broken):
        assert alerts(one_series(metric, [usual] * 28 + [broken])) == [28]

    @pytest.mark.parametrize(("metric", "broken"), [("nulls_percent", 100), ("repeated_rows_percent", 50)])
    def test_total_breakage_is_reported_for_two_weeks(self, metric, broken):
        assert alerts(one_series(metric, [1] * 40 + [broken] * 30)) == list(range(40, 54))
        assert alerts(one_series(metric, [1] * 40 + [broken] * 6 + [1] * 9)) == list(range(40, 46))

    def test_two_bad_days_do_not_blow_up_the_band_of_a_rate(self):
        rng = np.random.default_rng(0)
        for _ in range(10):
            nulls = rng.binomial(400, [0.02] * 15 + [0.1, 0.1, 0.1, 0.02, 0.02]) / 4
            assert judge(timeline([400] * 20, nulls_percent=nulls)).high[-1, 1] < 35

    @pytest.mark.parametrize(("repeated", "odd"), [(0, True), (60, False)])
    def test_copies_of_one_row_are_not_a_burst_of_nulls(self, repeated, odd):
        table = timeline([10] * 41, nulls_percent=[0] * 40 + [30], repeated_rows_percent=repeated)
        assert alerts(table) == [40] * odd

    def test_a_change_of_unit_does_not_widen_its_own_band(self):
        usual, broken = (
            judge(timeline([400] * 29, avg=[43] * 28 + [43 * unit], stddev=[25] * 28 + [25 * unit]))
            for unit in (1, 100)
        )
        assert usual.high[-1, 1] == broken.high[-1, 1] < 60

    def test_a_never_zero_column_has_a_round_bound(self):
        table = timeline([80] * 62, min=[3.92] * 60 + [0, 0.02], avg=43, stddev=25)
        assert alerts(table) == [60]
        assert judge(table).low[60, 1] == 0.01

    def test_a_small_count_may_reach_zero(self):
        assert alerts(timeline([200] * 61, min=[*[3, 3, 3, 2, 3, 4] * 10, 0], avg=11, stddev=3.3)) == []

    @pytest.mark.parametrize("lowest", [0, -1, -5])
    def test_a_minimum_that_is_far_above_zero_may_not_reach_it(self, lowest):
        rows = np.random.default_rng(0).normal(30, 6, (81, 100))
        rows[-1, 0] = lowest
        table = timeline([100] * 81, min=rows.min(1), avg=rows.mean(1), stddev=rows.std(1), max=rows.max(1))
        assert alerts(table) == [80]
        assert odd_at_end(table) == {"min"}

    def test_a_mean_that_one_wild_row_has_moved_is_left_to_the_maximum(self):
        wild = {"avg": [50] * 40 + [1050], "stddev": [10] * 40 + [10_000], "max": [80] * 40 + [100_000]}
        assert odd_at_end(timeline([100] * 41, **wild)) == {"max", "stddev"}

    def test_a_maximum_that_often_spikes_may_spike_further(self):
        highs = np.full(101, 100.0)
        highs[[20, 45, 70, 100]] = 900, 700, 800, 5000
        assert odd_at_end(timeline([900] * 101, max=highs, avg=20, stddev=15)) == set()

    @pytest.mark.parametrize(("value", "odd"), [(700, []), (1e6, [28])])
    def test_the_numbers_of_an_id_column_may_wander(self, value, odd):
        table = timeline([100] * 29, max=[*H, value])
        table = replace(table, series=((None, "row_count"), ("store_id", "max")))
        assert alerts(table) == odd

    @pytest.mark.parametrize("seed", [101, 141])
    def test_the_mean_of_a_rare_flag_may_always_be_zero(self, seed):
        rng = np.random.default_rng(seed)
        rows = rng.poisson(np.resize([80] * 5 + [4] * 2, 200)) + 1
        means = rng.binomial(rows, 0.008) / rows
        table = timeline(rows, min=0, avg=means, stddev=np.sqrt(means * (1 - means)))
        assert (judge(table, 30).high[:, 2] >= 0).all()

    def test_a_rhythm_that_wins_by_luck_does_not_make_familiar_values_odd(self):
        rng = np.random.default_rng(0)
        tables = [timeline([50] * 300, custom=rng.random(300) * (rng.random(300) < 0.5)) for _ in range(20)]
        assert sum(outside(table)[60:].sum() for table in tables) <= 1

    def test_one_stray_null_is_not_worth_an_alert(self):
        assert alerts(one_series("nulls_percent", [0] * 28 + [1])) == []

    @pytest.mark.parametrize(("rows", "nulls"), [(200, 15), (1500, 15), (1500, 135), (100_000, 1000)])
    def test_the_first_nulls_in_a_column_are_flagged(self, rows, nulls):
        assert alerts(timeline([rows] * 21, nulls_percent=[0] * 20 + [100 * nulls / rows])) == [20]

    @pytest.mark.parametrize("share", [0.04, 0.1, 0.25])
    @pytest.mark.parametrize(("factor", "metric"), [(NAN, "nulls_percent"), (100, "avg")])
    def test_a_fault_in_one_segment_is_flagged(self, share, factor, metric):
        rng = np.random.default_rng(0)
        amounts = np.where(rng.random((60, 800)) < 0.005, NAN, rng.lognormal(3, 0.8, (60, 800)))
        amounts[-1, : int(800 * share)] *= factor
        table = of_amounts(amounts, nulls_percent=100 * np.isnan(amounts).mean(axis=1))
        assert alerts(table) == [59]
        assert metric in odd_at_end(table)

    @pytest.mark.parametrize(("factor", "odd"), [(0.7, [60]), (0.9, []), (1.3, [60])])
    def test_a_steady_mean_of_scattered_rows_may_not_move_by_much(self, factor, odd):
        rng = np.random.default_rng(0)
        means = rng.normal(41, 0.5, 61) * np.repeat([1, factor], [60, 1])
        assert alerts(timeline(rng.poisson(700, 61), avg=means, stddev=40)) == odd

    def test_zeros_in_a_column_that_is_never_zero(self):
        assert odd_at_end(timeline([80] * 61, min=[1] * 60 + [0], avg=2.4, stddev=2, max=12)) == {"min"}

    @pytest.mark.parametrize(("lowest", "odd"), [(-3, set()), (-60, {"min"})])
    def test_a_temperature_may_dip_below_zero_but_not_flip(self, lowest, odd):
        lows = [*np.resize([30, 12, 25, 3, 18], 60), lowest]
        assert odd_at_end(timeline([5] * 61, min=lows, avg=45, stddev=25)) == odd

    def test_rows_in_clumps_of_like_ones_are_not_taken_for_cut_text(self):
        kinds = np.random.default_rng(0).choice([6, 12, 18, 27], (2, 200))
        lengths = {"min_length": kinds.min(0), "avg_length": kinds.mean(0), "max_length": kinds.max(0)}
        assert alerts(timeline([12] * 200, **lengths)) == []

    @pytest.mark.parametrize(("mean", "odd"), [(7, [35]), (8.02, []), (8.5, [35])])
    def test_codes_of_one_length_may_not_change_it(self, mean, odd):
        now = {"min_length": np.floor(mean), "avg_length": mean, "max_length": np.ceil(mean)}
        assert (
            alerts(timeline([300] * 36, **{name: [8] * 35 + [value] for name, value in now.items()})) == odd
        )

    def test_text_cut_to_half_its_length_is_flagged_in_a_small_table(self):
        lengths = {"min_length": [9] * 40 + [8], "avg_length": [17] * 40 + [8], "max_length": [30] * 40 + [8]}
        assert "max_length" in odd_at_end(timeline([8] * 41, **lengths))

    def test_counts_that_follow_the_rows_leave_a_partial_load_to_the_row_count(self):
        rows = np.array([*H, 30]) * 10
        shares = {"count_true": 0.4, "nulls_count": 0.2, "sum": 7, "distinct_values": 0.9, "unique_rows": 0.8}
        assert odd_at_end(timeline(rows, **{name: rows * share for name, share in shares.items()})) == {
            "row_count"
        }

    def test_a_series_that_repeats_another_is_not_judged(self):
        found = judge(timeline(H, stddev=2, variance=4, nulls_percent=0, nulls_count=0))
        assert np.isnan(found.expected[-1]).tolist() == [False, False, True, False, True]

    @pytest.mark.parametrize("origin", [0, 1.7e9, 1e18])
    def test_ids_and_clocks_may_climb_even_across_a_gap(self, origin):
        ids = origin + 1000 * np.arange(150.0)
        table = timeline([1000] * 150, min=ids, avg=ids + 500, max=ids + 999, stddev=289)
        table.values[20:70] = NAN
        assert alerts(table) == []

    def test_late_data_is_flagged_and_early_data_is_not(self):
        assert alerts(timeline([100] * 30, freshness=[30_000] * 28 + [60, 60_000])) == [29]

    def test_a_threshold_moves_only_its_own_series(self):
        table = steady_table(np.random.default_rng(0), "lognormal", 50, 60)
        tuned = np.array([metric == "avg" for _, metric in table.series])
        before, after = judge(table, 59), judge(table, 59, threshold=np.where(tuned, 6, 3))
        assert (after.high[:, tuned] > before.high[:, tuned]).all()
        np.testing.assert_array_equal(after.low[:, ~tuned], before.low[:, ~tuned])
        np.testing.assert_array_equal(after.high[:, ~tuned], before.high[:, ~tuned])

    @pytest.mark.parametrize("distribution", DISTRIBUTIONS)
    @pytest.mark.parametrize("rows_a_day", [20, 200])
    def test_twenty_steady_tables_raise_at_most_one_alert_in_sixty_days(self, distribution, rows_a_day):
        rng = np.random.default_rng(rows_a_day)
        assert sum(len(alerts(steady_table(rng, distribution, rows_a_day, 74))) for _ in range(20)) <= 1


class TestTotals:
    @staticmethod
    def revenue(stores):
        """[day, store] Stores of very different sizes, which are quieter at weekends."""
        rng = np.random.default_rng(stores)
        days = np.resize([1, 1, 1, 1.05, 1.2, 0.9, 0.7], 59) * rng.normal(1, 0.03, 59)
        return days[:, None] * rng.lognormal(7, 0.8, stores) * rng.normal(1, 0.02, (59, stores))

    @pytest.mark.parametrize("stores", [1, 3, 12, 400])
    @pytest.mark.parametrize(("kept", "odd"), [(0.9, []), (0.67, [58]), (0.3, [58])])
    def test_a_mart_that_loses_a_third_of_its_revenue_is_flagged(self, stores, kept, odd):
        revenue = self.revenue(stores)
        revenue[-1] *= kept
        assert alerts(of_amounts(revenue)) == odd

    @pytest.mark.parametrize("stores", [3, 6])
    def test_so_is_one_that_lacks_a_row_that_it_has_always_had(self, stores):
        assert alerts(timeline([stores] * 35 + [stores - 1])) == [35]

    def test_so_is_one_whose_largest_stores_have_sent_next_to_nothing(self):
        revenue = np.sort(self.revenue(12))
        revenue[-1, -2:] *= 0.1
        assert "avg" in odd_at_end(of_amounts(revenue))


class TestWholeTables:
    @pytest.mark.parametrize("growth", [0, 10, 60])
    @pytest.mark.parametrize(("factor", "odd"), [(0.8, True), (2, True), (0, True), (1.01, False)])
    def test_only_a_real_change_is_flagged(self, growth, factor, odd):
        rows = 1000.0 + growth * np.arange(40)
        rows[-2] *= factor
        assert alerts(replace(timeline(rows), whole_table=True)) == [38] * odd

    @pytest.mark.parametrize("every", [1, 7])
    def test_stopped_loads_are_never_accepted(self, every):
        days = [*np.arange(8 * 7) % every, *range(every, every + 60)]
        table = timeline([500] * len(days), freshness=3600 + 86_400 * np.array(days))
        found = [day for day in alerts(replace(table, whole_table=True)) if day >= 21]
        assert found[0] >= 56
        assert set(found) >= set(range(56 + 2 * every, len(days)))

    def test_a_table_that_was_never_reloaded_may_age(self):
        table = timeline([500] * 60, freshness=1e7 + 86_400 * np.arange(60))
        assert alerts(replace(table, whole_table=True)) == []

    def test_a_small_lookup_table_may_gain_a_few_rows(self):
        assert alerts(replace(timeline([8] * 30 + [11]), whole_table=True)) == []


@pytest.mark.parametrize("grain", ["day", "week", "month", "quarter", "year", None])
def test_every_longer_grain_learns_for_7_to_14_windows_then_judges(grain):
    table = timeline([*H, 10], grain)
    assert 7 <= judge(table).ready.argmax() <= 14
    assert alerts(table) == [28]


def test_an_hour_is_ready_only_once_its_row_count_has_a_bound():
    found = judge(timeline(np.resize([5] * 8 + [90] * 16, 24 * 9), "hour"))
    assert found.ready[[14, 46, 47, 24 * 5, 24 * 7]].tolist() == [False, False, True, False, True]
    assert np.isfinite(found.high[found.ready, 0]).all()


@st.composite
def untidy_tables(draw):
    """A table with gaps, empty windows, holidays and wild values, and a look-back."""
    grain = draw(st.sampled_from(["hour", "day", "day", "week", "month", None]))
    look_back = draw(st.sampled_from([7, 30, default_look_back(grain), default_look_back(grain) + 9]))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = look_back + draw(st.integers(3, 25))
    rows = rng.poisson(draw(st.sampled_from([0.5, 8, 5000])) * np.resize(rng.lognormal(0, 1, 7), count))
    nulls = rng.binomial(rows, draw(st.sampled_from([0, 0.1, 1])))
    mean = draw(st.sampled_from([0, 1e-9, -3, 1e18, 1e300])) * rng.lognormal(0, 1, count)
    scatter = np.abs(mean) * rng.random(count)
    table = timeline(
        rows,
        grain,
        freshness=rng.exponential(900, count),
        nulls_percent=100 * nulls / np.maximum(rows, 1),
        nulls_count=nulls,
        count_true=rng.binomial(rows, 0.5),
        avg=mean,
        min=mean - scatter,
        stddev=scatter,
        variance=rng.random(count),
        max_length=rng.poisson(9, count),
        distinct_values=np.minimum(rows, 5),
        custom=rng.standard_cauchy(count),
    )
    table.values[:, 1:][rng.random((count, 11)) < draw(st.sampled_from([0, 0.3]))] = NAN
    gap = rng.integers(count)
    table.values[gap : gap + draw(st.sampled_from([0, 3, 60]))] = NAN
    table.holidays[:] = rng.random(count) < 0.05
    return replace(table, whole_table=draw(st.booleans())), look_back


def assert_same(left, right, windows=slice(None), series=slice(None)):
    np.testing.assert_array_equal(left.ready[windows], right.ready)
    for name in ("expected", "low", "high", "rhythm", "excused"):
        np.testing.assert_array_equal(getattr(left, name)[windows, series], getattr(right, name))


class TestContract:
    examples = settings(max_examples=30, deadline=None, derandomize=True, database=None)

    @examples
    @given(untidy_tables(), st.integers(1, 25))
    def test_a_band_depends_on_its_look_back_alone(self, case, from_end):
        table, look_back = case
        window = max(len(table.values) - from_end, 0)
        oldest, first = max(window - look_back, 0), max(window - 5, 0)
        alone = judge(table.between(oldest, window + 1), window - oldest, look_back)
        assert_same(judge(table, first, look_back), alone, slice(window - first, window - first + 1))

    @examples
    @given(untidy_tables(), st.integers(1, 40))
    def test_a_late_start_equals_unmeasured_windows(self, case, late):
        table, look_back = case
        late, first = min(late, len(table.values) - 3), len(table.values) - 3
        table.values[:late] = NAN
        shorter = table.between(late, len(table.values))
        assert_same(judge(table, first, look_back), judge(shorter, first - late, look_back))

    @examples
    @given(untidy_tables(), st.integers(2, 11))
    def test_a_band_depends_on_no_other_column(self, case, split):
        table, look_back = case
        series = (*table.series[:split], *(("y", metric) for _, metric in table.series[split:]))
        table, first = replace(table, series=series), len(table.values) - 3
        for kept in ([0], [0, 1, *range(split, 12)]):
            assert_same(
                judge(table, first, look_back), judge(table.only(kept), first, look_back), series=kept
            )

    @examples
    @given(untidy_tables())
    def test_segments_that_are_judged_together_get_the_bands_that_they_would_alone(self, case):
        table, look_back = case
        segments = [table, replace(table, values=table.values[::-1]), replace(table, values=table.values * 3)]
        first, thresholds = len(table.values) - 3, np.full(12, DEFAULT_THRESHOLD)
        together = bands_of_segments(segments, first, look_back, thresholds, np.zeros(12, bool))
        for segment, found in zip(segments, together, strict=True):
            assert_same(judge(segment, first, look_back), found)

    @examples
    @given(untidy_tables())
    def test_bands_are_ordered_and_possible(self, case):
        table, look_back = case
        found = judge(table, len(table.values) - 3, look_back)
        judged = ~np.isnan(found.expected)
        assert ((found.low <= found.expected) & (found.expected <= found.high) == judged).all()
        assert (np.isnan(found.low) == ~judged).all()
        assert not judged[~found.ready].any()
        assert not (found.low[:, [0, 2, 3, 4, 7, 8, 9, 10]] < 0).any()
        assert not (found.high[:, 2] > 100).any()

    @examples
    @given(untidy_tables(), st.integers(0, 11), st.sampled_from([0, -1, -5, 1e-6, 1, 60, 1e9]))
    def test_a_band_does_not_depend_on_the_value_that_it_judges(self, case, series, value):
        table, look_back = case
        last = len(table.values) - 1
        table.values[last] = np.nan_to_num(table.values[last], nan=1)
        before = judge(table, last, look_back)
        # Counts, percentages and variances are never negative.
        table.values[last, series] = value if series in (1, 5, 6, 11) else abs(value)
        after = judge(table, last, look_back)
        for name in ("expected", "low", "high"):
            np.testing.assert_array_equal(getattr(before, name)[:, series], getattr(after, name)[:, series])

    @pytest.mark.parametrize("distribution", DISTRIBUTIONS)
    @pytest.mark.parametrize("value", [0, -1, 1e-6, 1e6])
    def test_no_band_of_a_column_depends_on_the_values_in_its_window(self, distribution, value):
        table = steady_table(np.random.default_rng(1), distribution, 200, 81)
        before = judge(table, 80)
        table.values[80, [metric in ("min", "avg", "max") for _, metric in table.series]] = value
        after = judge(table, 80)
        np.testing.assert_array_equal([before.low, before.high], [after.low, after.high])

    def test_a_value_is_no_part_of_its_own_baseline(self):
        usual, broken = (judge(timeline([*H, value], avg=[*H, value]), 28) for value in (100, 1000))
        np.testing.assert_array_equal(usual.expected, broken.expected)
        assert usual.high[0, 0] == broken.high[0, 0]
