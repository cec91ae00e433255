"""An explicit `min_change` replaces the default detector's own smallest change, whether lower or higher."""

import numpy as np
import pytest

from tests.support.measured import Measured
from tests.support.site import day


@pytest.mark.parametrize(
    ("metric", "usual", "small", "large"),
    [
        ("row_count", 10_000, -600, -4000),
        ("row_count", 10_000, 600, 9000),
        ("avg", 50, 3, 40),
        ("max", 900, 60, 5000),
        ("nulls_percent", 40, 4, 30),
        ("freshness", 7200, 900, 20_000),
        ("revenue", 9000, -500, -5000),
    ],
)
def test_min_change_is_the_smallest_change_that_is_reported(metric, usual, small, large):
    def is_found(change, min_change=None):
        values = np.append(usual * np.random.default_rng(0).normal(1, 0.002, 40), usual + change)
        rules = [{"metric": metric, "anomaly": {"min_change": min_change}}] if min_change else []
        metrics = {"rows": values} if metric == "row_count" else {"rows": [10_000] * 41, metric: values}
        return Measured(settings={"rules": rules}, **metrics).found(40) == [40]

    assert (is_found(small), is_found(small, min_change=abs(small) * 0.8)) == (False, True)
    assert (is_found(large), is_found(large, min_change=abs(large) * 1.2)) == (True, False)


def test_a_count_that_was_given_a_min_change_is_judged_beside_its_percentage():
    nulls = np.array([0] * 30 + [40])
    rules = [{"metric": "nulls_count", "anomaly": {"min_change": 20}}]
    table = Measured([100_000] * 31, {"rules": rules}, nulls_count=nulls, nulls_percent=nulls / 1000)

    assert [finding.metric for finding in table.judge(30)[0].findings] == ["nulls_count"]


def test_nulls_that_a_min_change_lets_pass_are_not_reported_as_missing_values(duck):
    duck.daily("t", [100] * 30)
    duck.sql(f"""update t set country = null where "at"::date = '{day(28)}' and id < 10""")
    duck.sql(f"""update t set country = '' where "at"::date = '{day(29)}' and id < 30""")
    duck.monitor("t", time_filter="at", rules=[{"metric": "nulls_percent", "anomaly": {"min_change": 30}}])

    assert [window.status for window in duck.run_day(28, days=2).windows] == ["pass", "warn"]
