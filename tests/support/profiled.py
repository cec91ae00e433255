"""A table given by the rows of each value of its one column, `status`. It needs no warehouse and no store."""

from dataclasses import replace

import numpy as np

from dq_dagster.model.level import Expectation
from dq_dagster.model.profile import TRAITS, Profile, code_of
from dq_dagster.monitoring.metrics.profiling import ProfilePlan
from dq_dagster.privacy.policy import TablePolicy
from tests.support.measured import Measured

MIX = {"paid": 0.6, "open": 0.25, "sent": 0.1, "held": 0.05}


def draw(windows, rows=400, mix=MIX, seed=0):
    """For each window, {value: rows} of independent rows. `rows` is one number, or one for each window."""
    rng = np.random.default_rng([seed, windows])
    shares = np.array(list(mix.values())) / sum(mix.values())
    sizes = np.broadcast_to(rows, windows)
    return [dict(zip(mix, rng.multinomial(size, shares).tolist(), strict=True)) for size in sizes]


def profile_of(values, hours=None):
    values = {value: rows for value, rows in values.items() if rows}
    counts = {
        "filled": sum(values.values()),
        "has_upper": 0,
        "distinct": len(values),
        "commonest": max(values.values(), default=0),
    }
    return Profile(
        rows=counts["filled"],
        columns=("status",),
        counts=np.array([[counts.get(trait, np.nan) for trait in TRAITS]]),
        values=np.array([[0] * len(values), list(map(code_of, values)), list(values.values())], np.int64),
        names={"status": {code_of(value): value for value, rows in values.items() if rows >= 10}},
        hours=None if hours is None else np.array(hours, float),
    )


class Profiled(Measured):
    """The row count is steady unless `rows` says otherwise, so that every finding is one about a share."""

    def __init__(self, windows, settings=None, hours=None, rows=None):
        super().__init__([400] * len(windows) if rows is None else rows, settings)
        self.plan = replace(self.plan, profile=ProfilePlan((), (), TablePolicy()))
        profiles = map(profile_of, windows, [None] * len(windows) if hours is None else hours)
        for window, profile in zip(self.windows, profiles, strict=True):
            self.records[window] = replace(self.records[window], profile=profile)

    def messages(self, first=0):
        """{window: its findings' sentences}, for the windows that have any."""
        results = enumerate(self.judge(first), first)
        return {at: [each.message for each in result.findings] for at, result in results if result.findings}

    def expect(self, first, stop, *, is_new_level):
        stretch = (self.windows[first].start, self.windows[stop - 1].end)
        self.expectations.append(
            Expectation(
                kind="anomaly", series=(("status", None),), stretches=(stretch,), is_new_level=is_new_level
            )
        )
