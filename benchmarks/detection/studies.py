"""Each study prints one table of figures."""

import timeit
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.detection import faults
from benchmarks.detection.incidents import DAY, KINDS, WARMUP, inject, recall, score, tally, window_starts
from benchmarks.detection.metrics import measure
from benchmarks.detection.peers import PEERS, peer_alerts
from benchmarks.detection.product import findings
from benchmarks.detection.steady import DISTRIBUTIONS, steady_table
from benchmarks.detection.tables import calendar, load, with_key
from dq_dagster.monitoring.detectors.auto import DEFAULT_THRESHOLD, bands, default_look_back
from dq_dagster.monitoring.detectors.timeline import Flags, Timeline

_HOUR = pd.Timedelta(hours=1)
_DRIFT_DAYS = 60


def incidents(tables: Sequence[str], seeds: int, scale: float = 1.0) -> None:
    """Both families of seeded incidents, through the product and the peers' formulas."""
    tallies: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    young = Counter[str]()
    for table in tables:
        rows = with_key(load(table))
        days = calendar(rows)
        for seed, seed_incidents in product(range(seeds), (inject, faults.inject)):
            damaged, seeded = seed_incidents(rows, seed, scale=scale)
            alerts = findings(damaged, days).window
            tallies["auto"][table] += tally(alerts, seeded, days[WARMUP:])
            young += tally(alerts, seeded, days[14:WARMUP])
            metrics = measure(damaged, days)
            for peer in PEERS:
                tallies[peer][table] += tally(peer_alerts(peer, metrics), seeded, days[WARMUP:])
    total = sum(tallies["auto"].values(), Counter[str]())
    print(f"{total['incidents']} incidents, {total['clean']} clean table-days")
    _show({name: score_by_family(by_table.values()) for name, by_table in tallies.items()})
    _show({table: score_by_family([counts]) for table, counts in tallies["auto"].items()})
    kinds = [kind for kind in (*KINDS, *faults.KINDS) if total[kind]]
    _show({kind: {"incidents": total[kind], "recall": recall(total, [kind])} for kind in kinds})
    _show({f"days 15 to {WARMUP} ({young['incidents']} incidents)": score_by_family([young])})


def score_by_family(tallies: Iterable[Counter[str]]) -> dict[str, float]:
    total = sum(tallies, Counter[str]())
    return {
        "first_kinds": recall(total, KINDS),
        "further_kinds": recall(total, faults.KINDS),
        **score([total]),
    }


def hourly(tables: Sequence[str], seeds: int) -> None:
    """Twelve weeks in hourly windows, through the product. Incidents come every 1 to 5 days and last hours."""
    scores = {}
    for table in tables:
        rows = load(table)
        rows = rows[rows.ts < rows.ts.min().normalize() + 84 * DAY]
        if (rows.ts == rows.ts.dt.normalize()).all():
            continue
        hours, counts = window_starts(rows, _HOUR), Counter[str]()
        for seed in range(seeds):
            damaged, seeded = inject(rows, seed, gap=(24, 120), step=_HOUR)
            counts += tally(findings(damaged, hours).window, seeded, hours[28 * 24 :])
        scores[table] = {
            "rows_an_hour": len(rows) / len(hours),
            "incidents": counts["incidents"],
            **score([counts]),
        }
    _show(scores)


def drift(tables: Sequence[str], seeds: int) -> None:
    """A loss of rows, or of one column's values, that grows to half over 60 days, through the product."""
    noticed: dict[str, list[bool]] = defaultdict(list)
    for table in tables:
        rows = load(table)
        days = calendar(rows)
        columns = [column for column in rows.columns.drop("ts") if rows[column].notna().mean() > 0.9]
        for seed in range(seeds):
            rng = np.random.default_rng([seed, len(rows)])
            span = days[rng.integers(WARMUP, len(days) - _DRIFT_DAYS) :][:_DRIFT_DAYS]
            hit = rng.random(len(rows)) < 0.5 * (rows.ts - span[0]) / (_DRIFT_DAYS * DAY)
            column = str(rng.choice(columns))
            anyway = set(findings(rows, span).window)
            drifts = {"rows": rows[~hit], "values": rows.assign(**{column: rows[column].mask(hit)})}
            for name, drifting in drifts.items():
                noticed[name].append(bool(set(findings(drifting, span).window) - anyway))
    _show({f"loss of {name}": {"drifts": len(seen), "noticed": sum(seen)} for name, seen in noticed.items()})


def steady(seeds: int) -> None:
    """Alerts from 20 tables of random data in 60 days: the mean and the worst over seeds and distributions."""
    found = {}
    for rows_a_day in (15, 200):
        for history in (14, 180):
            rng, raised = np.random.default_rng([rows_a_day, history]), []
            for distribution in list(DISTRIBUTIONS) * seeds:
                tables = (steady_table(rng, distribution, rows_a_day, history + 60) for _ in range(20))
                raised.append(sum(int(_alerts(table, history).sum()) for table in tables))
            found[f"{rows_a_day} rows a day, from day {history + 1}"] = {
                "trials": len(raised),
                "mean": float(np.mean(raised)),
                "worst": max(raised),
                "over_one": sum(count > 1 for count in raised),
            }
    _show(found)


def speed() -> None:
    """The best of 30 calls of the detector, on a table of 129 series with a full history."""
    history, timings = default_look_back("day"), {}
    for windows in (1, 90):
        table = steady_table(np.random.default_rng(0), "normal", 200, history + windows)
        best = min(timeit.repeat(partial(_alerts, table, history), number=1, repeat=30))
        timings[f"{windows} judged"] = {"milliseconds": 1000 * best}
    _show(timings)


def _alerts(timeline: Timeline, first: int) -> Flags:
    thresholds = np.full(len(timeline.series), DEFAULT_THRESHOLD)
    found = bands(timeline, first, default_look_back(timeline.grain), thresholds)
    values = timeline.values[first:]
    return np.asarray((((values < found.low) | (values > found.high)) & ~found.excused).any(axis=1))


def _show(rows: Mapping[str, Mapping[str, float]]) -> None:
    print(
        pd.DataFrame.from_dict(dict(rows), orient="index").to_string(float_format="%.3f"),
        end="\n\n",
        flush=True,
    )
