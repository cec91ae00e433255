"""The classic detectors, and what the settings do to any detector."""

import statistics

import numpy as np
import pytest

from tests.support.measured import Measured
from tests.support.site import H, Site, day

CLASSIC = ["z_score", "modified_z_score", "boxplot"]
ALL = ["auto", *CLASSIC]


def row_count_findings(counts, **settings):
    [window] = Measured(counts, settings).judge(len(counts) - 1)
    assert window.status != "learning"
    return window.findings


def test_the_judged_window_is_outside_its_own_baseline():
    history = H[:7]
    [finding] = row_count_findings([*history, 1000], anomaly_detector={"name": "z_score"})

    margin = 3 * statistics.stdev(history)
    assert (finding.expected_low, finding.expected_high) == pytest.approx((100 - margin, 100 + margin))
    assert finding.message == "1,000 rows; 97 to 103 are usual"


@pytest.mark.parametrize(
    ("history", "detector", "band"),
    [
        (H, {"name": "modified_z_score", "threshold": 2}, (100 - 2 / 0.6745, 100 + 2 / 0.6745)),
        (
            [100] * 7 + [108],
            {"name": "modified_z_score"},
            (100 - 3 * 1.253314 * 1.75, 100 + 3 * 1.253314 * 1.75),
        ),
        (H, {"name": "boxplot"}, (96, 104)),
        (H, {"name": "boxplot", "whisker_boundary_multiplier": 3}, (93, 107)),
        ([900] * 5 + [99, 101] * 15, {"name": "boxplot"}, (96, 104)),
        *(([100] * 10, {"name": name}, (97, 103)) for name in CLASSIC),
    ],
)
def test_the_formulas_over_thirty_days_and_on_a_flat_history(history, detector, band):
    [finding] = row_count_findings([*history, 50], anomaly_detector=detector)

    assert (finding.expected_low, finding.expected_high) == pytest.approx(band)


def test_a_noisy_table_that_was_never_empty_misses_its_empty_window():
    [finding] = row_count_findings([5, 300] * 7 + [0], anomaly_detector={"name": "z_score"})

    assert finding.kind == "missing_window"


def test_fewer_than_seven_windows_are_learning_and_those_before_the_first_row_do_not_count(duck):
    duck.daily("t", [100] * 6 + [1000, 100])
    duck.monitor("t", time_filter="at", anomaly_detector={"name": "z_score"})

    assert [window.status for window in duck.run_day(-3, days=11).windows] == ["learning"] * 10 + ["pass"]


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    ("tuning", "count", "severities"),
    [
        ({}, 100, []),
        ({}, 500, ["warn"]),
        ({"direction": "down"}, 500, []),
        ({"direction": "DOWN"}, 10, ["warn"]),
        ({"direction": "up"}, 10, []),
        ({"min_change": 450}, 500, []),
        ({"min_change": 350, "severity": "error"}, 500, ["error"]),
    ],
)
def test_direction_least_change_and_severity(name, tuning, count, severities):
    findings = row_count_findings([*H, count], anomaly_detector={"name": name, **tuning})

    assert [finding.severity for finding in findings] == severities


def test_anomalies_of_a_blocking_table_are_errors():
    assert [finding.severity for finding in row_count_findings([*H, 0], blocking=True)] == ["error"]


def test_a_metric_that_turns_null_is_reported(duck):
    duck.daily("t", [*H, 100])
    duck.sql(f"""update t set country = 'NZ' where "at" >= '{day(28)}'""")
    revenue = {"us_revenue": {"sql": "sum(case when country = 'US' then amount end)"}}
    duck.monitor("t", time_filter="at", metrics={"table": [revenue]}, anomaly_detector={"name": "z_score"})
    [finding] = duck.run_day(28).findings

    assert (finding.value, finding.message.split(";")[0]) == (None, "us_revenue has no value")


def test_weekends_are_quiet_without_hiding_a_weekday(duck):
    duck.daily("t", ([*H[:5], 10, 11] * 9) + [100, 10])
    duck.monitor("t", time_filter="at")
    [finding] = [finding for finding in duck.run_day(56, days=9).findings if finding.metric == "row_count"]

    assert finding.window_start.date() == day(64)
    assert finding.message.startswith("10 rows; ")
    assert finding.message.endswith(" are usual for a Tuesday")


@pytest.mark.parametrize(
    ("holidays", "status"), [([], "warn"), (["GB-ENG"], "pass"), (["2026-04-03"], "pass")]
)
def test_a_holiday_may_be_as_quiet_as_a_weekend(holidays, status):
    table = Measured([*H[:5], 10, 11] * 12 + [*H[:4], 10], {"holidays": holidays})

    assert table.judge(88)[0].status == status


def test_a_duplicate_load_is_named(duck):
    duck.daily("t", [*H, 100])
    duck.daily("t", [50], first=28)
    duck.monitor("t", time_filter="at")

    assert "33.3% of rows repeat another row" in " ".join(
        finding.message for finding in duck.run_day(28).findings
    )


@pytest.mark.parametrize(
    ("seed", "detector", "zone", "look_back"),
    [(0, "auto", "America/New_York", None), (1, "boxplot", "UTC", 15)],
)
def test_a_backfill_equals_its_windows_run_one_by_one_before_later_rows_exist(
    tmp_path_factory, seed, detector, zone, look_back
):
    random = np.random.default_rng(seed)
    counts = random.poisson(30, 70) * random.choice([0, 1, 5], 70, p=[0.08, 0.84, 0.08])
    days = [
        [
            (
                f"{day(offset)} {random.integers(6, 23):02d}:00",
                random.normal(50, 9),
                random.choice(["a", "a", "b", "c", None]),
            )
            for _ in range(count)
        ]
        for offset, count in enumerate(counts)
    ]
    rules = [{"metric": "avg", "column": "n", "max_change_percent": 4, "periods_ago": 7}]
    whole, stepwise = (Site(tmp_path_factory.mktemp("site")) for _ in range(2))
    for site, known in ((whole, days), (stepwise, days[:58])):
        site.table("t", "ts timestamp, n float8, kind text", [row for rows in known for row in rows])
        site.configure(vars={"dq:anomaly_detection_look_back_days": look_back})
        tuning = {"anomaly_detector": {"name": detector}, "dimensions": ["kind"], "max_dimension_values": 3}
        site.monitor("t", time_filter="ts", time_zone=zone, rules=rules, **tuning)

    backfilled, one_by_one = whole.run_day(58, days=12).windows, []
    for offset in range(58, 70):
        stepwise.insert("t", days[offset])
        one_by_one += stepwise.run_day(offset).windows

    def verdicts(windows):
        return [
            (w.start, w.status, {(f.kind, f.column, f.metric, str(f.dimension)) for f in w.findings})
            for w in windows
        ]

    def values(site):
        return {
            (v.window_start, v.column, v.metric, str(v.dimension)): v.value
            for v in site.metrics(start=day(58))
        }

    assert verdicts(backfilled) == verdicts(one_by_one)
    assert values(whole) == pytest.approx(values(stepwise))
