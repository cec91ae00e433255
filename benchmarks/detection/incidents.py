"""Seeded damage to a table's rows, and the score of a detector that looks for it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from benchmarks.detection.tables import calendar

DAY = pd.Timedelta(days=1)
#: Days left unscored: the longest default training window among the peers.
WARMUP = 98
KINDS = (
    "partial_load",
    "duplicate_load",
    "missing_day",
    "late_data",
    "null_spike",
    "unit_change",
    "default_flood",
    "truncation",
    "sign_flip",
)


@dataclass(frozen=True)
class Incident:
    kind: str
    start: pd.Timestamp
    windows: int
    column: str | None
    #: The share of a window's rows that is hit.
    size: float
    #: The (column, value) of the rows that are hit, if the incident lies in one segment.
    segment: tuple[str, str] | None = None


def inject(
    rows: pd.DataFrame,
    seed: int,
    gap: tuple[int, int] = (7, 35),
    step: pd.Timedelta = DAY,
    scale: float = 1.0,
) -> tuple[pd.DataFrame, list[Incident]]:
    """One incident every `gap` windows; 30% last 2 to 5. No-ops are redrawn, hard ones are kept.

    `scale` multiplies the share of a window's rows that is hit, for the kinds that need not hit them all.
    """
    rng, starts = np.random.default_rng([seed, len(rows)]), window_starts(rows, step)
    targets = _targets(rows)
    has_clock = (rows.ts != rows.ts.dt.floor(step)).any()
    kinds = [kind for kind in KINDS if targets.get(kind, True) and (kind != "late_data" or has_clock)]
    edge = rows.ts.searchsorted(starts.append(starts[-1:] + step))
    parts, incidents, done, at = [], [], 0, 14 + int(rng.integers(gap[1]))
    while at < len(starts) - 5:
        incident = _draw(rng, kinds, targets, starts[at], scale)
        end = at + incident.windows
        broken = [_damage(rows.iloc[edge[w] : edge[w + 1]], incident, rng) for w in range(at, end)]
        if broken[0].equals(rows.iloc[edge[at] : edge[at + 1]]):
            at += 1
            continue
        parts += [rows.iloc[edge[done] : edge[at]], *broken]
        incidents.append(incident)
        done, at = end, end + int(rng.integers(*gap))
    return pd.concat([*parts, rows.iloc[edge[done] :]], ignore_index=True), incidents


def window_starts(rows: pd.DataFrame, step: pd.Timedelta) -> pd.DatetimeIndex:
    if step == DAY:
        return calendar(rows)
    return pd.date_range(rows.ts.min().floor(step), rows.ts.max().floor(step), freq=step)


def _targets(rows: pd.DataFrame) -> dict[str, list[str]]:
    filled = [c for c in rows.columns if c != "ts" and rows[c].notna().mean() > 0.5]
    numbers = [c for c in filled if is_numeric_dtype(rows[c])]
    measures = [c for c in numbers if not c.endswith("_id") and (rows[c] != 0).mean() > 0.3]
    texts = [c for c in filled if not is_numeric_dtype(rows[c])]
    return {
        "null_spike": filled,
        "default_flood": measures + texts,
        "unit_change": measures,
        "sign_flip": measures,
        "truncation": [c for c in texts if rows[c].str.len().mean() >= 3],
    }


def _draw(
    rng: np.random.Generator,
    kinds: list[str],
    targets: dict[str, list[str]],
    start: pd.Timestamp,
    scale: float,
) -> Incident:
    kind = str(rng.choice(kinds))
    sizes = {
        "partial_load": rng.uniform(0.3, 0.9),
        "late_data": rng.uniform(0.15, 0.6),
        "null_spike": rng.uniform(0.1, 0.9),
        "default_flood": rng.uniform(0.2, 0.9),
        "duplicate_load": rng.choice([0.5, 1.0, 1.0]),
        "unit_change": rng.choice([0.3, 1.0, 1.0]),
        "sign_flip": rng.choice([0.3, 1.0, 1.0]),
    }
    windows = 1 if rng.random() < 0.7 else int(rng.integers(2, 6))
    column = str(rng.choice(targets[kind])) if kind in targets else None
    return Incident(kind, start, windows, column, float(scale * sizes[kind]) if kind in sizes else 1.0)


def _damage(rows: pd.DataFrame, incident: Incident, rng: np.random.Generator) -> pd.DataFrame:
    rows, kind = rows.copy(), incident.kind
    hit = rng.random(len(rows)) < incident.size
    if kind in ("partial_load", "missing_day"):
        return rows[~hit]
    if kind == "duplicate_load":
        return pd.concat([rows, rows[hit]])
    if kind == "late_data":
        return rows[rows.ts < rows.ts.quantile(1 - incident.size)] if len(rows) else rows
    values = rows[incident.column]
    if kind == "truncation":
        mean_length = values.dropna().str.len().to_numpy(float).sum() / max(values.count(), 1)
        rows[incident.column] = values.str[: max(1, int(mean_length) // 2)]
    elif kind == "null_spike":
        rows[incident.column] = values.mask(hit)
    elif kind == "default_flood":
        rows[incident.column] = values.mask(hit, 0.0 if is_numeric_dtype(values) else "")
    else:
        rows[incident.column] = values.mask(hit, values * {"unit_change": 100, "sign_flip": -1}[kind])
    return rows


def tally(
    alerts: Iterable[pd.Timestamp], incidents: list[Incident], scored: pd.DatetimeIndex
) -> Counter[str]:
    """An incident is caught if its first window alerts. Its later ones are neither hits nor false."""
    alerted, clean, counts = set(alerts), set(scored), Counter[str]()
    step = scored[1] - scored[0]
    for incident in incidents:
        clean -= {incident.start + later * step for later in range(incident.windows)}
        if scored[0] <= incident.start <= scored[-1]:
            caught = int(incident.start in alerted)
            counts.update(
                {"incidents": 1, "caught": caught, incident.kind: 1, f"caught {incident.kind}": caught}
            )
    counts.update(clean=len(clean), false=len(clean & alerted))
    return counts


def recall(counts: Counter[str], kinds: Sequence[str]) -> float:
    return sum(counts[f"caught {kind}"] for kind in kinds) / max(sum(counts[kind] for kind in kinds), 1)


def score(tallies: Iterable[Counter[str]]) -> dict[str, float]:
    total = sum(tallies, Counter[str]())
    return {
        "recall": total["caught"] / max(total["incidents"], 1),
        "false_per_100": 100 * total["false"] / max(total["clean"], 1),
        "f1": 2 * total["caught"] / max(total["caught"] + total["false"] + total["incidents"], 1),
    }
