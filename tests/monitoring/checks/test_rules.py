import numpy as np
import pytest

from tests.support.measured import Measured
from tests.support.site import H, Site, day

Z_SCORE = {"name": "z_score"}


def judged(site, counts, rules, **settings):
    site.daily("t", counts)
    site.monitor("t", time_filter="at", rules=rules, **settings)
    return site.run_day(len(counts) - 1)


def test_a_rule_needs_no_history(site):
    site.table("t", "ts timestamp, amount int", [(day(0), 2), (day(0), 3)])
    revenue = {"table": [{"revenue": {"sql": "sum(amount)"}}]}
    site.monitor("t", time_filter="ts", metrics=revenue, rules=[{"metric": "revenue", "min": 10}])
    table = site.run_day(0)
    [finding] = table.findings

    assert (table.status, table.windows[0].anomalies.status) == ("fail", "learning")
    assert (finding.kind, finding.severity, finding.value, finding.expected_low) == ("rule", "error", 5, 10)
    assert finding.message == "revenue is 5; the rule is at least 10"


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ({"metric": "row_count", "min": 100, "max": 100}, "pass"),
        ({"metric": "row_count", "max": 99, "severity": "warn"}, "warn"),
        ({"metric": "sum", "column": "AMOUNT", "min": 1201}, "fail"),
        ({"metric": "nulls_percent", "max": 0}, "pass"),
        ({"metric": "max", "max": 14}, "fail"),
    ],
)
def test_bounds_are_inclusive_and_their_metric_is_measured(duck, rule, status):
    assert judged(duck, [100], [rule], metrics_groups=[]).windows[0].rules.status == status


def test_nothing_is_rounded_before_it_is_compared(duck):
    duck.table("t", "ts timestamp, n float8", [(day(0), 5.0000001)])
    duck.monitor("t", time_filter="ts", rules=[{"metric": "avg", "column": "n", "max": 5}])

    assert duck.run_day(0).findings[0].message == "n averages 5.0000001; the rule is at most 5"


def test_zero_is_a_value_and_no_value_is_skipped(duck):
    own = {"table": [{"large": {"sql": "count(case when amount > 99 then 1 end)"}}]}
    table = judged(
        duck,
        [5, 0],
        [{"metric": "large", "min": 1}, {"metric": "avg", "column": "amount", "min": 1}],
        metrics=own,
    )

    assert [(finding.metric, finding.value) for finding in table.findings] == [("large", 0)]
    assert table.windows[0].notes == ("The rule on avg of amount was skipped: it has no value.",)


@pytest.mark.parametrize(
    ("earlier", "now", "message"),
    [
        (100, 120, None),
        (100, 80, None),
        (100, 121, "121 rows, up 21% from 100 (7 days earlier); the rule allows a change of 20%"),
        (100, 79, "79 rows, down 21% from 100 (7 days earlier); the rule allows a change of 20%"),
        (0, 0, None),
        (0, 3, "3 rows, up from 0 (7 days earlier); the rule allows a change of 20%"),
    ],
)
def test_change_against_an_earlier_window(earlier, now, message):
    rules = [{"metric": "row_count", "max_change_percent": 20, "periods_ago": 7}]
    [table] = Measured([1, earlier, *[5] * 6, now], {"rules": rules}).judge(8)

    assert [finding.message for finding in table.findings if finding.kind == "rule"] == (
        [message] if message else []
    )


def test_a_change_rule_reaches_past_the_detectors_look_back_and_says_when_it_cannot(duck):
    rules = [{"metric": "row_count", "max_change_percent": 20, "periods_ago": 40}]
    assert judged(duck, [10, *[100] * 40], rules, anomaly_detector=Z_SCORE).status == "fail"

    assert "it has no value 40 days earlier" in duck.run_day(39).windows[0].notes[0]


def test_a_rule_tunes_the_detector_for_its_metric_alone(duck):
    duck.daily("t", [*H, 500])
    duck.sql(f"""update t set amount = amount * 100, id = id + 9000 where "at" >= '{day(28)}'""")
    rules = [
        {"metric": "row_count", "anomaly": {"direction": "down"}},
        {"column": "id", "anomaly": False},
        {"metric": "avg", "column": "amount", "anomaly": {"name": "boxplot", "severity": "error"}},
    ]
    duck.monitor("t", time_filter="at", rules=rules, anomaly_detector=Z_SCORE)
    flagged = {(finding.column, finding.metric): finding.severity for finding in duck.run_day(28).findings}

    assert {column for column, _ in flagged} == {"amount"}
    assert (flagged["amount", "avg"], flagged["amount", "max"]) == ("error", "warn")
    assert duck.values(28)["id", "min"] == 9000


def test_ceilings_of_a_blocking_table_cover_the_open_window(duck):
    duck.daily("t", [5, 50])
    duck.monitor("t", time_filter="at", blocking=True, rules=[{"metric": "row_count", "min": 1, "max": 10}])
    [table] = duck.run(as_of=f"{day(1)}T13:00").tables

    assert [window.status for window in table.windows] == ["learning", "fail"]


def test_a_window_whose_only_rule_could_not_be_checked_has_not_passed(duck):
    duck.daily("t", [*H, 100])
    duck.sql("update t set amount = null")
    duck.monitor("t", time_filter="at", rules=[{"metric": "avg", "column": "amount", "min": 1}])
    table = duck.run_day(28)

    assert (table.status, table.reason) == (
        "skipped",
        "The rule on avg of amount was skipped: it has no value.",
    )


def test_a_window_has_not_passed_if_one_rule_was_skipped_while_another_held():
    rules = [{"metric": "row_count", "min": 1}, {"metric": "avg", "column": "x", "min": 1}]
    windows = Measured([*H, 100], {"rules": rules}, avg=np.nan).judge(0)

    assert {(window.status, window.reason) for window in windows} == {
        ("skipped", "The rule on avg of x was skipped: it has no value.")
    }


@pytest.mark.parametrize("values", [["Infinity", 5], ["-Infinity", 5], ["NaN", 5], ["Infinity"]])
def test_a_number_that_is_not_finite_breaks_a_bound_but_no_count(site, values):
    site.table("t", "ts timestamp, n float8", [(day(0), value) for value in values])
    rules = [
        {"metric": "max", "column": "n", "max": 1000},
        {"metric": "nulls_count", "column": "n", "max": 0},
    ]
    site.monitor("t", time_filter="ts", rules=rules, metrics_groups=[])
    table = site.run_day(0)

    assert table.status == "fail"
    assert [finding.message for finding in table.findings] == [
        "n is NaN or infinite in 1 row, so its max cannot keep to the rule"
    ]


def test_nan_in_most_rows_of_a_postgres_numeric_is_found(postgres, tmp_path):
    site = Site(tmp_path, postgres)
    site.daily("t", [*H, 100])
    site.sql(f"""alter table t alter amount type numeric;
                 update t set amount = 'NaN' where "at" >= '{day(28)}' and id >= 10""")
    site.monitor("t", time_filter="at")

    assert [(f.metric, f.value) for f in site.run_day(28).findings] == [("non_finite_count", 80)]


def test_each_broken_rule_is_a_finding_of_its_own_with_its_exact_bound():
    rules = [
        {"metric": "row_count", "min": 1000.5, "max_change_percent": 2.25},
        {"metric": "row_count", "min": 950},
    ]
    [window] = Measured([1001, 900], {"rules": rules}).judge(1)

    assert [finding.message for finding in window.findings] == [
        "900 rows; the rule is at least 1,000.5",
        "900 rows, down 10.1% from 1,001 (1 day earlier); the rule allows a change of 2.25%",
        "900 rows; the rule is at least 950",
    ]
    assert len({finding.id for finding in window.findings}) == 3


def test_a_broken_rule_that_was_called_expected_is_excused_in_those_windows_only():
    table = Measured([5, 5, 5], {"rules": [{"metric": "row_count", "min": 10}]})
    table.expect(0, 2, kind="rule", is_new_level=True)

    assert table.found() == [2]


def test_a_rule_covers_every_use_of_its_metric(duck):
    patterns = {"column": {"country": [{"match_regex": {"regex": "US"}}, {"match_regex": {"regex": "NZ"}}]}}
    table = judged(duck, [5], [{"metric": "match_regex", "column": "country", "min": 1}], metrics=patterns)

    assert [finding.metric for finding in table.findings] == ["match_regex_2"]


def test_between_explicit_windows_a_period_is_their_length(duck):
    duck.daily("t", [10] * 8 + [50] * 4)
    duck.monitor("t", time_filter="at", rules=[{"metric": "row_count", "max_change_percent": 5}])

    def rules_from(offset):
        window = {"dq:time_window_start": day(offset), "dq:time_window_end": day(offset + 2)}
        return duck.run(vars=window).tables[0].windows[0].rules.status

    assert [rules_from(offset) for offset in (0, 8, 10)] == ["skipped", "skipped", "pass"]


def test_a_value_that_is_exactly_at_its_bound_keeps_the_rule_whatever_its_type(site):
    site.table(
        "t", "ts timestamp, single real, money decimal(10, 2)", [(day(0), 0.1, n) for n in (0.1, 0.2, 0.3)]
    )
    rules = [
        {"metric": "max", "column": "single", "max": 0.1},
        {"metric": "avg", "column": "money", "min": 0.2, "max": 0.2},
    ]
    site.monitor("t", time_filter="ts", rules=rules)

    assert site.run_day(0).windows[0].rules.status == "pass"
