"""The model of shares, on tables that are given by their counts."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.profiled import MIX, Profiled, draw
from tests.support.site import day

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

STORES = {f"store {number}": 1 + number % 3 for number in range(70)}
WITHOUT_SENT = {**MIX, "sent": 0}
WITH_VOID = {**MIX, "void": 0.2}
OPENING_HOURS = np.array([0] * 8 + [2, 3, 5, 6, 9, 8, 5, 4, 5, 7, 9, 6, 3] + [0] * 3) / 72


def hours_of(days, rows=400):
    return np.random.default_rng(0).multinomial(rows, OPENING_HOURS, days)


@pytest.mark.parametrize(
    ("today", "sentence"),
    [
        ({"paid": 200, "open": 80, "sent": 30, "held": 15, "void": 75}, "status = 'void' is new: 75 rows"),
        (
            {"paid": 240, "open": 100, "sent": 40, "held": 17, "?": 3},
            "status has a value that is new: 3 rows",
        ),
        ({"paid": 255, "open": 104, "sent": 41}, "status = 'held' has no rows; about 5% is usual"),
        (
            {"paid": 240, "OPEN": 100, "sent": 40, "held": 20},
            "status = 'OPEN' is new: 100 rows, and 'open' has none",
        ),
        ({"held": 400}, "status is 'held' in every row; about 93% is usual for 'paid', 'open' and 'sent'"),
        (
            {"paid": 190, "open": 80, "sent": 30, "held": 100},
            "status = 'held' has 25% of the rows; about 5% is usual",
        ),
    ],
)
def test_each_change_of_a_category_is_one_sentence(today, sentence):
    assert Profiled([*draw(60), today]).messages() == {60: [sentence]}


@pytest.mark.parametrize(
    ("rows", "mix"), [(15, MIX), (400, MIX), (50_000, MIX), (150, STORES), (1000, STORES)]
)
def test_chance_alone_stays_within_the_budget(rows, mix):
    assert sum(len(Profiled(draw(214, rows, mix, seed)).found()) for seed in range(2)) <= 2


def test_a_move_that_is_certain_but_small_is_not_reported_unless_asked_for():
    windows = [*draw(40, 10**6), *draw(1, 10**6, {**MIX, "paid": 0.55, "open": 0.3})]

    assert Profiled(windows).found() == []
    assert Profiled(windows, {"rules": [{"anomaly": {"min_change": 2}}]}).found() == [40]


def test_rows_that_come_in_clusters_are_fewer_draws():
    orders = draw(150, 20)
    assert sum(not window["held"] for window in orders) > 30
    lines = [{value: 50 * count for value, count in window.items()} for window in orders]

    assert Profiled([*lines, {"open": 750, "sent": 250}]).found() == [150]


def test_categories_teach_each_other_that_one_may_close():
    steady, closing = draw(100, 4000, STORES), draw(100, 4000, STORES)
    for at in range(5, 99, 4):
        closing[at][f"store {at // 2}"] = 0
    for windows in (steady, closing):
        windows[99]["store 69"] = 0

    assert Profiled(steady).found() == [99]
    assert Profiled(closing).found(30) == []


class TestAWeekendWithItsOwnMix:
    @staticmethod
    def weeks():
        workdays, weekends = draw(73), draw(73, 150, WITHOUT_SENT)
        return [(weekends if at % 7 > 4 else workdays)[at] for at in range(73)]

    def test_it_is_ordinary_only_at_the_weekend(self):
        assert Profiled([*self.weeks(), *draw(1, 360, WITHOUT_SENT)]).found() == [73]

    def test_a_quiet_workday_may_have_it(self):
        assert Profiled([*self.weeks(), *draw(1, 150, WITHOUT_SENT)]).found() == []

    def test_a_holiday_may_have_any_mix_but_no_new_value(self):
        holiday = {"holidays": [day(73)]}

        assert Profiled([*self.weeks(), {"held": 400}], holiday).found() == []
        assert Profiled([*self.weeks(), *draw(1, 400, WITH_VOID)], holiday).found() == [73]


def test_a_small_segment_that_stops_is_found_within_days():
    found = Profiled([*draw(60, 45), *draw(20, 41, WITHOUT_SENT)]).found()

    assert 60 < found[0] <= 63
    assert found == list(range(found[0], 80))


@pytest.mark.parametrize("grain", ["day", "week"])
def test_a_few_strays_in_small_batches_are_found_every_time(grain):
    rng = np.random.default_rng(0)
    windows = draw(53, rng.integers(12, 77, 53), {"article": 0.8, "video": 0.2})
    dirty = [*range(14, 53, 5), 50]
    for at in dirty:
        windows[at]["nan"] = 3

    messages = Profiled(windows, {"time_gradient": grain}).messages()

    assert [at for at, [message] in messages.items() if "that is new" in message] == sorted(dirty)


def test_a_stray_that_was_let_pass_does_not_hide_the_next():
    windows = draw(60)
    windows[20]["nan"], windows[59]["nan"] = 1, 30

    assert Profiled(windows).messages() == {59: ["status = 'nan' has 7% of the rows; next to none is usual"]}


def test_the_end_of_a_fault_that_was_never_judged_is_no_finding():
    windows = [*draw(50), *draw(10, mix=WITH_VOID), *draw(10)]

    assert Profiled(windows).found(60) == []


def test_a_new_value_is_no_evidence_in_an_open_vocabulary():
    windows = [{**window, f"promotion {at // 3}": 40} for at, window in enumerate(draw(100))]

    assert Profiled(windows).found() == []


@pytest.mark.parametrize(("apart", "at_once"), [(3, 4), (10, 1)], ids=["campaigns", "versions"])
def test_values_that_come_and_go_are_no_news(apart, at_once):
    rng = np.random.default_rng(0)
    ages = rng.integers(0, apart * at_once, (70, 400))
    windows = [Counter(f"v{number}" for number in (at - ages[at]) // apart) for at in range(70)]

    assert Profiled(windows).found() == []


def test_many_small_values_that_each_have_their_day_are_no_news():
    lead_times = np.random.default_rng(0).geometric(1 / 30, (120, 200))
    windows = [Counter(f"arrival {number}" for number in at + lead_times[at]) for at in range(120)]

    assert Profiled(windows).found(30) == []


def test_a_column_of_months_follows_the_calendar():
    assert Profiled([{f"{day(at):%Y-%m}": 400} for at in range(70)]).found() == []


def test_one_missing_row_is_enough_where_every_window_has_one_for_each_store():
    stores = dict.fromkeys(list(STORES)[:12], 1)
    found = Profiled([*[stores] * 30, {**stores, "store 3": 0}]).messages()

    assert found == {30: ["a value of status has no rows; about 8% is usual"]}


class TestTheHoursOfTheDay:
    @staticmethod
    def messages(change, days=1):
        hours = hours_of(60 + days)
        hours[60:] = change(hours[60:])
        return Profiled(draw(60 + days), hours=hours).messages()

    def test_a_gap(self):
        [message] = self.messages(lambda hours: hours * ~np.isin(np.arange(24), (13, 14)))[60]

        assert message == "at has no rows from 13:00 to 15:00; about 17% is usual"

    @pytest.mark.parametrize(("shift", "words"), [(5, "5 hours later"), (-8, "8 hours earlier")])
    def test_a_shifted_clock(self, shift, words):
        found = self.messages(lambda hours: np.roll(hours, shift, axis=1))

        assert found == {60: [f"the times in at are {words} than usual"]}

    @pytest.mark.parametrize(("shift", "words"), [(8, "8 hours later"), (-6, "6 hours earlier")])
    def test_a_shifted_clock_in_a_table_that_is_busy_all_night(self, shift, words):
        around_the_clock = (
            np.array([6, 3, 3, 2, 1, 1, 2, 3, 4, 3, 4, 4, 5, 4, 4, 5, 5, 6, 6, 6, 6, 6, 6, 5]) / 100
        )
        hours = np.random.default_rng(0).multinomial(350, around_the_clock, 61)
        hours[-1] = np.roll(hours[-1], shift)

        assert Profiled(draw(61, 350), hours=hours).messages() == {
            60: [f"the times in at are {words} than usual"]
        }

    @pytest.mark.parametrize("shift", [1, -1])
    def test_daylight_saving_in_march_is_no_shift(self, shift):
        assert self.messages(lambda hours: np.roll(hours, shift, axis=1), days=20) == {}

    def test_a_long_gap_is_told_whole(self):
        [message] = self.messages(lambda hours: hours * ~np.isin(np.arange(24), range(9, 20)))[60]

        assert message.startswith("at has no rows from 09:00 to 20:00")


@pytest.mark.parametrize(
    "changed", [WITH_VOID, WITHOUT_SENT, {**MIX, "held": 0.6}], ids=["new", "gone", "shifted"]
)
class TestALastingChange:
    def test_it_outlasts_the_look_back_and_ends_when_the_share_is_back(self, changed):
        table = Profiled([*draw(30), *draw(200, mix=changed), *draw(10)])
        results = [*table.judge(0, 226), *table.judge_one_by_one(226)]
        findings = [finding for result in results for finding in result.findings]

        assert [finding.window_start for finding in findings] == [
            each.start for each in table.windows[30:230]
        ]
        assert [finding.is_repeat for finding in findings] == [False] * 3 + [True] * 197
        assert {finding.lasting_since for finding in findings[2:]} == {table.windows[30].start}

    def test_it_teaches_nothing_once_it_is_over(self, changed):
        table = Profiled([*draw(30), *draw(20, mix=changed), *draw(5), *draw(1, mix=changed)])

        assert table.found() == [*range(30, 50), 55]

    def test_a_further_fault_is_a_second_finding(self, changed):
        table = Profiled([*draw(30), *draw(10, mix=changed), *draw(1, mix={**changed, "open": 0})])
        repeat, further = table.judge(0)[40].findings

        assert (repeat.is_repeat, further.is_repeat, further.variant) == (True, False, "at a new level")
        assert further.message.startswith("status = 'open' has no rows")

    @pytest.mark.parametrize("seen", [1, 2, 9])
    def test_once_it_is_expected_only_other_faults_are_found(self, changed, seen):
        windows = [*draw(30), *draw(60, mix=changed)]
        windows[41]["other"] = 60
        table = Profiled(windows)
        table.expect(30, 30 + seen, is_new_level=True)

        assert table.found() == [41]

    def test_a_one_off_is_found_again(self, changed):
        table = Profiled([*draw(30), *draw(2, mix=changed), *draw(5), *draw(1, mix=changed)])
        table.expect(30, 32, is_new_level=False)

        assert table.found() == [37]


@settings(max_examples=5, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from([MIX, WITH_VOID, WITHOUT_SENT, STORES]), st.integers(1, 6)), max_size=8
    )
)
def test_a_backfill_equals_daily_runs(stretches):
    windows = [*draw(180), *(window for mix, days in stretches for window in draw(days, mix=mix)), *draw(2)]
    at_once, one_by_one = Profiled(windows).judge(178), Profiled(windows).judge_one_by_one(178)

    assert [result.findings for result in at_once] == [result.findings for result in one_by_one]


def test_a_band_does_not_depend_on_the_rows_that_it_judges():
    todays = ({"paid": 400 - 150 - held, "open": 110, "sent": 40, "held": held} for held in (100, 140))
    [first], [second] = (Profiled([*draw(60), today]).judge(60)[0].findings for today in todays)

    assert (first.expected_low, first.expected_high) == (second.expected_low, second.expected_high)
    assert first.expected_low < 5 < first.expected_high < first.value


@pytest.mark.parametrize(
    ("rule", "severities"),
    [
        ({"column": "status", "anomaly": False}, []),
        ({"column": "other", "anomaly": False}, ["warn"]),
        ({"metric": "value_percent", "anomaly": False}, []),
        ({"metric": "new_values_percent", "anomaly": False}, ["warn"]),
        ({"anomaly": {"threshold": 9}}, []),
        ({"anomaly": {"direction": "up"}}, []),
        ({"anomaly": {"min_change": 20}}, []),
        ({"anomaly": {"severity": "error"}}, ["error"]),
    ],
)
def test_rules_tune_it(rule, severities):
    [result] = Profiled([*draw(40), *draw(1, mix=WITHOUT_SENT)], {"rules": [rule]}).judge(40)

    assert [finding.severity for finding in result.findings] == severities
