"""python -m benchmarks.detection.ablation [GROUP...]: what each rule of the default detector buys.

Each rule is taken out in turn. The detector is called directly, on metrics that are measured once.
"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.detection.incidents import WARMUP, Incident, inject, score, tally
from benchmarks.detection.metrics import as_timeline, measure
from benchmarks.detection.tables import GROUPS, calendar, load, with_key
from dq_dagster.monitoring.detectors import auto
from dq_dagster.monitoring.detectors.auto.parameters import DEFAULTS, Parameters
from dq_dagster.monitoring.detectors.timeline import Timeline

#: For each rule, the parameters that turn it off.
_BY_PARAMETER: dict[str, dict[str, Any]] = {
    "recurring errors": {"record": 0},
    "doubt about a short history": {"youth": 0},
    "steadier than chance": {"steadiness": 1e9},
    "the range of a share": {"beyond_range": 1e9},
    "the swing of a row count": {"swing": 0},
    "bursts of rows": {"burst": 0},
    "steps of whole numbers": {"steps": 0},
    "means moved by few rows": {"wild_rows": 0},
    "totals": {"total": DEFAULTS.mean._replace(floor=0.5)},
    "the handicap of complex forecasts": {"handicap": 1},
    "doubt about a rhythm": {"clear_win": 1},
    "days of the month": {"monthly": np.inf},
    "climbing series": {"climbing": np.inf},
    "never negative or zero": {"sign_known": 10**9},
    "empty at random": {"outages": 1},
}
#: For each other rule, the function that holds it and one that does nothing.
_BY_FUNCTION: dict[str, tuple[str, Any]] = {
    "rival forecasts": ("forecast._find_rivals", lambda *_: []),
    "chance": ("reach._by_chance", lambda *_: 0.0),
    "the smallest change": ("reach.find_least_change", lambda *_: 0.0),
}


class _Case(NamedTuple):
    timeline: Timeline
    days: pd.DatetimeIndex
    incidents: list[Incident]


def main(groups: Sequence[str]) -> None:
    """Prints the score with every rule, and then without each."""
    cases = [case for group in groups for table in GROUPS[group] for case in _measure_cases(table)]
    scores = {"nothing": _score(cases, DEFAULTS, nullcontext())}
    for rule, changes in _BY_PARAMETER.items():
        scores[rule] = _score(cases, DEFAULTS._replace(**changes), nullcontext())
    for rule, (name, stand_in) in _BY_FUNCTION.items():
        scores[rule] = _score(cases, DEFAULTS, patch(f"{auto.__name__}.{name}", stand_in))
    print(pd.DataFrame(scores).T.rename_axis("taken out").to_string(float_format="%.3f"))


def _measure_cases(table: str) -> Iterator[_Case]:
    """The table with incidents of the usual sizes, and with others of half those sizes."""
    rows = with_key(load(table))
    days = calendar(rows)
    for seed, scale in enumerate((1.0, 0.5)):
        damaged, incidents = inject(rows, seed, scale=scale)
        yield _Case(as_timeline(measure(damaged, days)), days[WARMUP:], incidents)


def _score(
    cases: Sequence[_Case], parameters: Parameters, change: AbstractContextManager[Any]
) -> dict[str, float]:
    tallies: list[Counter[str]] = []
    with change:
        for timeline, days, incidents in cases:
            thresholds = np.full(len(timeline.series), auto.DEFAULT_THRESHOLD)
            bands = auto.bands(timeline, WARMUP, auto.default_look_back("day"), thresholds, parameters)
            values = timeline.values[WARMUP:]
            is_odd = ((values < bands.low) | (values > bands.high)) & ~bands.excused
            tallies.append(tally(days[np.flatnonzero(is_odd.any(axis=1))], incidents, days))
    return score(tallies)


if __name__ == "__main__":
    main(sys.argv[1:] or ["core", "development", "busy", "crowded"])
