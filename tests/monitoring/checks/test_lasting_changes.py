"""A lasting change is held against the old normal until it ends or a person calls it expected."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dq_dagster
from tests.support.measured import Measured
from tests.support.orders import DAYS, Orders
from tests.support.site import H, day

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WEEK = np.array([1, 1.05, 1, 1, 0.9, 0.3, 0.25])
#: A metric, its usual value, and its value after a change.
CHANGES = [
    ("row_count", 400, 800),
    ("row_count", 400, 150),
    ("avg", 50, 5000),
    ("avg", 50, 0.5),
    ("avg", 50, -50),
    ("avg", 50, 0),
    ("nulls_percent", 0, 40),
    ("nulls_percent", 1, 95),
    ("repeated_rows_percent", 0, 30),
    ("count_true", 200, 20),
    ("freshness", 600, 30_000),
    ("revenue", 9000, 3000),
]


def at_levels(metric, *stretches, **options):
    """Each stretch is (level, windows), with 2% of noise."""
    levels = np.repeat(*map(np.array, zip(*stretches, strict=True)))
    values = levels * np.random.default_rng(0).normal(1, 0.02, len(levels))
    if metric == "row_count":
        return Measured(np.rint(values), **options)
    return Measured([400] * len(values), **options, **{metric: values})


def further_faults(results):
    return [at for at, result in enumerate(results) if any(f.variant for f in result.findings)]


@pytest.mark.parametrize(("metric", "usual", "changed"), CHANGES)
class TestEachKindOfChange:
    def test_it_is_reported_until_it_ends_and_again_if_it_comes_back(self, metric, usual, changed):
        table = at_levels(metric, (usual, 30), (changed, 40), (usual, 5), (changed, 4))
        results = table.judge(0)

        assert [at for at, r in enumerate(results) if r.findings] == [*range(30, 70), *range(75, 79)]
        assert further_faults(results) == []
        since = [results[at].findings[0].lasting_since for at in (31, 32, 69, 78)]
        assert since == [None, *(table.windows[at].start for at in (30, 30, 75))]

    @pytest.mark.parametrize("seen", [1, 2, 9])
    def test_once_it_is_expected_a_fall_back_is_found_and_that_can_be_undone(
        self, metric, usual, changed, seen
    ):
        table = at_levels(metric, (usual, 30), (changed, 9), (usual, 5))
        table.expect(30, 30 + seen, metric=metric, is_new_level=True)
        # Only staleness and more copies are watched, so their fall is no finding.
        is_watched = metric not in ("freshness", "repeated_rows_percent")
        assert table.found() == (list(range(39, 44)) if is_watched else [])

        table.expectations.clear()
        assert table.found(30) == list(range(30, 39))


@pytest.mark.parametrize("detector", ["auto", "z_score", "modified_z_score", "boxplot"])
def test_a_change_outlasts_the_look_back(detector):
    table = at_levels("avg", (50, 30), (5000, 200), (50, 1), settings={"anomaly_detector": detector})
    table.judge(30, 227)

    assert [bool(result.findings) for result in table.judge_one_by_one(227)] == [True, True, True, False]
    assert all(table.records[window].findings for window in table.windows[30:230])


@pytest.mark.parametrize(("changed", "is_held"), [(440, False), (800, True)])
def test_a_classic_detector_holds_a_large_change_and_follows_a_small_one(changed, is_held):
    found = at_levels("row_count", (400, 30), (changed, 40), settings={"anomaly_detector": "z_score"}).found(
        30
    )

    assert (found[0], 69 in found) == (30, is_held)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("size", "factor"), [(400, 2), (60, 3), (400, 0.5)])
def test_quiet_weekends_do_not_end_a_change(size, factor, seed):
    means = size * np.tile(WEEK, 16) * np.repeat([1, factor], 56)
    table = Measured(np.random.default_rng(seed).poisson(means))
    results = table.judge(56)

    assert sum(bool(result.findings) for result in results) >= 50
    assert {f.lasting_since for result in results[7:] for f in result.findings} == {table.windows[56].start}


def test_quiet_nights_do_not_end_a_change():
    hours = np.interp(np.arange(24), [0, 4, 12, 23], [10, 2, 400, 60])
    means = np.tile(hours, 35) * np.repeat([1, 3], [28 * 24 + 10, 7 * 24 - 10])
    table = Measured(np.random.default_rng(0).poisson(means), {"time_gradient": "hour"})

    assert table.judge(28 * 24)[-10].findings[0].lasting_since == table.windows[28 * 24 + 10].start


@pytest.mark.parametrize(("grain", "before"), [("week", 20), ("month", 14)])
def test_longer_windows_are_held_too(grain, before):
    table = at_levels("avg", (50, before), (5000, 60), settings={"time_gradient": grain})

    assert table.found() == list(range(before, before + 60))


def test_a_change_that_began_just_before_the_first_run_is_held_and_an_older_one_is_the_norm():
    assert at_levels("avg", (50, 30), (5000, 10)).found(32) == list(range(32, 40))
    assert at_levels("avg", (50, 30), (5000, 30)).found(50) == []


@pytest.mark.parametrize(
    ("metric", "usual", "changed", "worse"),
    [
        ("avg", 50, 5000, 500),
        ("avg", 50, 5000, 9000),
        ("row_count", 400, 1600, 900),
        ("row_count", 400, 800, 80),
        ("nulls_percent", 0, 30, 80),
    ],
)
def test_a_further_fault_at_the_new_level_is_a_finding_of_its_own(metric, usual, changed, worse):
    results = at_levels(metric, (usual, 30), (changed, 6), (worse, 1), (changed, 9)).judge(0)
    lasting, further = results[36].findings

    assert further_faults(results) == [36]
    assert lasting.id != further.id
    assert further.expected_low < changed < further.expected_high
    assert further.message.endswith("since the change of 4 Feb")


@pytest.mark.parametrize(("rows", "is_found"), [(400, False), (40, True)])
def test_one_window_at_or_below_the_old_level_does_not_end_a_doubling(rows, is_found):
    table = at_levels("row_count", (400, 30), (800, 6), (rows, 1), (800, 9))
    assert table.found() == [at for at in range(30, 46) if at != 36 or is_found]

    table.expect(30, 36, is_new_level=True)
    table.expect(37, 46, is_new_level=True)
    assert table.found(30) == [36]


@pytest.mark.parametrize("is_new_level", [True, False])
def test_spikes_that_were_expected_teach_nothing(is_new_level):
    spikes = [40, 49, 60, 68, 79, 90]
    rows = np.resize(H, 91)
    rows[spikes] = 300
    table = Measured(rows)
    assert 90 not in table.found()

    for at in spikes[:-1]:
        table.expect(at, at + 1, is_new_level=is_new_level)
    assert table.found() == [90]


def test_after_a_promotion_that_was_a_one_off_the_old_level_is_the_normal_one():
    table = at_levels("row_count", (400, 30), (1200, 5), (400, 1), (1200, 1))
    table.expect(30, 35, is_new_level=False)

    assert table.found() == [36]


def test_one_expected_window_does_not_excuse_a_larger_change_after_it():
    table = at_levels("avg", (50, 30), (100, 1), (5000, 4))
    table.expect(30, 31, metric="avg", is_new_level=True)

    assert table.found() == [31, 32, 33, 34]


@pytest.mark.parametrize("seed", range(3))
def test_growth_seasons_and_drift_are_no_changes(seed):
    random, days = np.random.default_rng(seed), np.arange(500)
    rows = random.poisson(200 * 1.008**days * np.resize(WEEK, 500) * (1 + 0.4 * np.sin(days / 58)))
    walk = 100 * np.exp(np.cumsum(random.normal(0, 0.015, 500)))
    table = Measured(rows, avg=15 + 12 * np.sin(days / 58) + random.normal(0, 2, 500), stddev=4, price=walk)

    assert not any(f.lasting_since for result in table.judge(0) for f in result.findings)


@pytest.mark.parametrize(("daily", "settings"), [(1.03, {}), (1.01, {"time_filter": None})])
def test_a_growing_table_comes_back_to_where_it_would_have_been(daily, settings):
    rows = 1000 * daily ** np.arange(90) * np.repeat([1, 3, 1], [50, 14, 26])

    assert Measured(np.rint(rows), settings).found() == list(range(50, 64))


def test_a_whole_table_that_was_expected_to_stop_loading_may_age():
    ages = 3600 + 86_400 * np.maximum(np.arange(260) - 30, 0)
    table = Measured([500] * 260, {"time_series_mode": "current_time"}, freshness=ages)
    assert table.found() == list(range(31, 260))

    table.expect(31, 35, metric="freshness", is_new_level=True)
    assert table.found() == []


def test_a_metric_that_has_lost_its_value_is_reported_until_that_is_expected():
    table = Measured([400] * 220, revenue=[9000] * 30 + [np.nan] * 190)
    table.judge(0, 218)
    assert [result.findings[0].lasting_since for result in table.judge_one_by_one(218)] == [
        table.windows[30].start
    ] * 2

    table.expect(30, 33, metric="revenue", is_new_level=True)
    assert table.found() == []


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    detector=st.sampled_from(["auto", "auto", "z_score", "modified_z_score", "boxplot"]),
    look_back=st.sampled_from([None, None, 15]),
    is_new_level=st.sampled_from([None, True, False]),
)
def test_a_backfill_equals_its_windows_run_one_by_one(seed, detector, look_back, is_new_level):
    def make_table():
        random = np.random.default_rng(seed)

        def levels(*choices):
            later = np.repeat(random.choice([1, *choices], 30), random.choice([1, 1, 2, 4, 9], 30))
            return np.concatenate([np.ones(40), later[:30]])

        rows = random.poisson(200 * np.resize(WEEK, 70) * levels(1, 0, 0.3, 3))
        mean = np.where(rows > 0, random.normal(50, 1, 70) * levels(100, -1, np.nan), np.nan)
        flags = random.binomial(rows, 0.1 * levels(6))
        table = Measured(rows, {"anomaly_detector": detector}, look_back, avg=mean, count_true=flags)
        if is_new_level is not None:
            for metric in ("row_count", "avg"):
                table.expect(42, 50, metric=metric, is_new_level=is_new_level)
        return table

    backfilled, one_by_one = make_table().judge(38), make_table().judge_one_by_one(38)

    assert backfilled == one_by_one
    for left, right in zip(backfilled, one_by_one, strict=True):
        np.testing.assert_array_equal(left.record.bands, right.record.bands)
        assert left.record.departures == right.record.departures


def test_a_price_that_is_100_times_too_large_blocks_until_it_is_called_expected(duck):
    orders, large = Orders(duck, blocking=True), "2000 + n * 7919 % 6007"
    assert orders.run().status == "pass"

    def load_large(days):
        orders.load(days, amount=large)
        return orders.run()

    assert [load_large(days).status for days in (1, 3, 1, 20)] == ["fail"] * 4
    [incident] = dq_dagster.read_incidents(**duck.options(), resolved=True)
    assert incident.ended_as is None

    dq_dagster.expect_incidents("orders", **duck.options())
    assert load_large(1).status == "pass"

    dq_dagster.reopen_incidents(incident.id, **duck.options())
    assert load_large(1).status == "fail"

    dq_dagster.expect_incidents("orders", **duck.options())
    fallen_back = orders.next_day()
    assert fallen_back.status == "fail"
    assert {finding.window_start.date() for finding in fallen_back.findings} == {day(orders.today - 1)}


@pytest.mark.parametrize("is_expected_first", [True, False])
def test_once_a_doubling_is_called_expected_the_loss_of_half_is_found(duck, is_expected_first):
    orders = Orders(duck)
    orders.run()
    orders.add({DAYS + later: 800 + later for later in range(6)})
    orders.today += 6
    assert orders.run().status == "warn"

    if not is_expected_first:
        orders.next_day()
    dq_dagster.expect_incidents("orders", **duck.options())
    [loss] = (orders.next_day() if is_expected_first else orders.run()).findings

    assert (loss.metric, loss.window_start.date()) == ("row_count", day(DAYS + 6))
    incidents = dq_dagster.read_incidents(**duck.options(), resolved=True)
    assert {incident.ended_as for incident in incidents} == {"expected", None}


def test_a_lasting_change_is_news_for_three_windows_and_fails_in_all(duck):
    orders = Orders(duck, blocking=True)
    orders.load(6, amount="2000 + n * 7919 % 6007")
    result = duck.run(start=day(DAYS), end=day(DAYS + 6))

    days_of = {
        name: {f["window_start"][:10] for f in result.to_dict()[name]} for name in ("findings", "repeats")
    }
    assert days_of == {
        "findings": {str(day(DAYS + later)) for later in (0, 1, 2)},
        "repeats": {str(day(DAYS + later)) for later in (3, 4, 5)},
    }
    assert {window.status for window in result.tables[0].windows} == {"fail"}
    newest = duck.run(as_of=f"{day(DAYS + 6)}T06:00", start=day(DAYS + 5), end=day(DAYS + 6))
    assert (newest.findings, newest.exit_code()) == ((), 1)
