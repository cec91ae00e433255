"""Faults in real tables: those in one segment should be placed there, and those that hit all rows alike nowhere."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from pandas.api.types import is_numeric_dtype

import dq_dagster
from benchmarks.detection import faults, incidents, tables
from benchmarks.detection.incidents import DAY, Incident
from benchmarks.one_table import holding

#: The metric whose move each kind of fault is asked to explain. For text, `avg` stands for `avg_length`.
_METRICS = {
    **dict.fromkeys(
        ("segment_outage", "partial_load", "duplicate_load", "load_gap", "late_data"), "row_count"
    ),
    **dict.fromkeys(("segment_nulls", "null_spike", "few_nulls"), "nulls_percent"),
    **dict.fromkeys(("segment_units", "unit_change", "sign_flip", "default_flood", "truncation"), "avg"),
}
_IN_SOME_HOURS = ("load_gap", "late_data")
#: A named segment is right if it shares this much of its rows with the true one, so that a twin column counts.
_LEAST_OVERLAP = 0.8


def report(names: Sequence[str], seeds: int) -> None:
    total = Counter[str]()
    for name in names:
        clean = tables.with_key(tables.load(name))
        counts = Counter(outcome for seed in range(seeds) for outcome in _try_faults(clean, seed))
        print(f"{name:10} {_summarize(counts)}", flush=True)
        total += counts
    print(f"{'all':10} {_summarize(total)}")
    print(", ".join(f"{kind} {total[f'right {kind}']} of {total[kind]}" for kind in _METRICS if total[kind]))


def _summarize(counts: Mapping[str, int]) -> str:
    def share(part: str, whole: str) -> str:
        return f"{counts[part]}/{counts[whole]} ({counts[part] / max(counts[whole], 1):.0%})"

    return (
        f"right segment first {share('right segment', 'segment')}; "
        f"even faults that blame one {share('blamed', 'even')}, "
        f"and are called even {share('called even', 'even')}; right hours {share('right hours', 'hours')}"
    )


def _try_faults(clean: pd.DataFrame, seed: int) -> Iterator[str]:
    """What became of each fault, as names to be counted."""
    for rows, seeded in (faults.inject(clean, seed), incidents.inject(clean, seed)):
        with holding(rows) as options:
            for fault in (fault for fault in seeded if fault.kind in _METRICS):
                metric = _METRICS[fault.kind]
                if metric == "avg" and not is_numeric_dtype(rows[fault.column]):
                    metric = "avg_length"
                column = None if metric == "row_count" else fault.column
                result = dq_dagster.why("events", window=fault.start, metric=metric, column=column, **options)
                yield from _score(result.findings[0], fault, _day_of(clean, fault), _day_of(rows, fault))


def _score(
    finding: dq_dagster.Finding, fault: Incident, clean: pd.DataFrame, dirty: pd.DataFrame
) -> Iterator[str]:
    segments = [cause.where for cause in finding.causes if cause.kind == "segment"]
    if fault.segment:
        family, is_right = "segment", bool(segments) and _is_same_segment(segments[0], fault.segment, clean)
    elif fault.kind in _IN_SOME_HOURS:
        lost = clean.ts[~clean[tables.KEY].isin(dirty[tables.KEY])]
        spans = [
            (c.start.replace(tzinfo=None), c.end.replace(tzinfo=None))
            for c in finding.causes
            if c.kind == "hours"
        ]
        family, is_right = "hours", any(lost.between(*span).any() for span in spans[:1])
    else:
        family, is_right = "even", not segments
        yield from ["blamed"] * bool(segments) + ["called even"] * bool(finding.spread_evenly_over)
    yield from (family, fault.kind, *([f"right {family}", f"right {fault.kind}"] if is_right else ()))


def _day_of(rows: pd.DataFrame, fault: Incident) -> pd.DataFrame:
    return rows[(rows.ts >= fault.start) & (rows.ts < fault.start + DAY)]


def _is_same_segment(where: Mapping[str, str | None], true: tuple[str, str], day: pd.DataFrame) -> bool:
    def having(column: str, value: str | None) -> pd.Series:
        if value is None:
            return day[column].isna()
        return day[column].isin([float(value) if is_numeric_dtype(day[column]) else value])

    named, hit = pd.concat([having(*pair) for pair in where.items()], axis=1).all(axis=1), having(*true)
    return bool((named & hit).sum() >= _LEAST_OVERLAP * (named | hit).sum())
