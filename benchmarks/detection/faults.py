"""Twelve further kinds of incident, which leave a table's totals and averages nearly as they were."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from benchmarks.detection.incidents import DAY, Incident
from benchmarks.detection.tables import KEY, calendar

IN_A_SEGMENT = ("segment_outage", "segment_nulls", "segment_units")
KINDS = (
    *IN_A_SEGMENT,
    "few_nulls",
    "value_renamed",
    "format_change",
    "column_swap",
    "stuck_value",
    "lost_decimals",
    "fan_out",
    "clock_shift",
    "load_gap",
)
#: A fault that touches fewer rows is nobody's incident.
_LEAST_ROWS = 15
#: A text column with more values holds codes, not categories.
_MOST_CATEGORIES = 150


def inject(
    rows: pd.DataFrame, seed: int, gap: tuple[int, int] = (5, 15), scale: float = 1.0
) -> tuple[pd.DataFrame, list[Incident]]:
    """A one-day fault every `gap` days. A kind that cannot apply to the day is redrawn; hard ones are kept.

    `rows` come from `with_key`. `scale` multiplies the share of a day's rows that is hit.
    """
    rng, days, columns = np.random.default_rng([seed, len(rows), 2]), calendar(rows), _Columns.of(rows)
    edge = rows.ts.searchsorted(days.append(days[-1:] + DAY))
    parts, incidents, done, at = [], [], 0, 28 + int(rng.integers(gap[1]))
    while at < len(days) - 5:
        day = rows.iloc[edge[at] : edge[at + 1]]
        for kind in rng.permutation(KINDS).tolist() if len(day) >= 2 * _LEAST_ROWS else ():
            fault = _Fault(day, columns, rng, scale)
            try:
                broken = getattr(fault, kind)()
            except _DoesNotApply:
                continue
            touched = abs(len(broken) - len(day)) or (broken.astype(str) != day.astype(str)).any(axis=1).sum()
            if touched >= _LEAST_ROWS:
                parts += [rows.iloc[edge[done] : edge[at]], broken]
                incidents.append(Incident(kind, days[at], 1, fault.column, touched / len(day), fault.segment))
                done, at = at + 1, at + int(rng.integers(*gap))
                break
        at += 1
    return pd.concat([*parts, rows.iloc[edge[done] :]], ignore_index=True), incidents


class _DoesNotApply(Exception):
    """The table or the day has nothing that this kind of fault could damage."""


@dataclass(frozen=True)
class _Columns:
    filled: list[str]
    never_null: list[str]
    texts: list[str]
    categories: list[str]
    codes: list[str]
    measures: list[str]
    decimals: list[str]

    @staticmethod
    def of(rows: pd.DataFrame) -> "_Columns":
        filled = [c for c in rows.columns if c not in ("ts", KEY) and rows[c].notna().mean() > 0.5]
        distinct = {c: rows[c].nunique() for c in filled}
        texts = [c for c in filled if not is_numeric_dtype(rows[c]) and distinct[c] > 1]
        numbers = [c for c in filled if is_numeric_dtype(rows[c])]
        measures = [c for c in numbers if not c.endswith("_id") and distinct[c] > 20]
        return _Columns(
            filled=filled,
            never_null=[c for c in filled if rows[c].notna().all()],
            texts=texts,
            categories=[c for c in texts if distinct[c] <= _MOST_CATEGORIES],
            codes=[c for c in texts if distinct[c] > _MOST_CATEGORIES],
            measures=measures,
            decimals=[c for c in measures if (rows[c].dropna() % 1 != 0).mean() > 0.5],
        )


@dataclass
class _Fault:
    """One try at damaging a day. Each kind is a method that gives the damaged rows, and notes what it hit."""

    day: pd.DataFrame
    columns: _Columns
    rng: np.random.Generator
    scale: float
    column: str | None = None
    segment: tuple[str, str] | None = None

    def segment_outage(self) -> pd.DataFrame:
        return self.day[~self._choose_segment()]

    def segment_nulls(self) -> pd.DataFrame:
        hit = self._choose_segment()
        return self._with(self._choose_column(self.columns.filled).mask(hit))

    def segment_units(self) -> pd.DataFrame:
        hit = self._choose_segment()
        values = self._choose_column(self.columns.measures)
        return self._with(values.mask(hit, values * 100))

    def few_nulls(self) -> pd.DataFrame:
        return self._with(self._choose_column(self.columns.never_null).mask(self._some_rows(0.01, 0.08)))

    def value_renamed(self) -> pd.DataFrame:
        values = self._choose_column(self.columns.categories)
        return self._with(values.mask(values.isin([self._pick_value(values, 0.1, 1)]), _respelled(values)))

    def format_change(self) -> pd.DataFrame:
        values = self._choose_column(self.columns.codes)
        return self._with(values.mask(self._some_rows(0.3, 1), _respelled(values)))

    def column_swap(self) -> pd.DataFrame:
        alike = getattr(self.columns, self._pick(["texts", "measures"]))
        values = self._choose_column(alike)
        other = self._pick(name for name in alike if name != self.column)
        return self._with(self.day[other]).assign(**{other: values})

    def stuck_value(self) -> pd.DataFrame:
        """One ordinary value is carried through most of the day."""
        values = self._choose_column(self.columns.measures + self.columns.texts)
        known = values.dropna().sort_values()
        if known.empty or known.value_counts(normalize=True).iloc[0] > 0.4:
            raise _DoesNotApply
        return self._with(values.mask(self._some_rows(0.6, 1) & values.notna(), known.iloc[len(known) // 2]))

    def lost_decimals(self) -> pd.DataFrame:
        return self._with(self._choose_column(self.columns.decimals).round())

    def fan_out(self) -> pd.DataFrame:
        """A join finds a second match: the key repeats, and one column differs."""
        values = self._choose_column(self.columns.codes or self.columns.texts)
        copies = self.day[self._some_rows(0.05, 0.25)].copy()
        copies[self.column] = values.sample(len(copies), random_state=self.rng.integers(2**31)).to_numpy()
        return pd.concat([self.day, copies[(copies[self.column] != values[copies.index]).fillna(False)]])

    def clock_shift(self) -> pd.DataFrame:
        """A wrong time zone. Rows are kept within their day."""
        times = self._clock_times()
        shift, midnight = pd.Timedelta(hours=int(self.rng.choice([-8, -5, 5, 8]))), times.dt.normalize()
        return self.day.assign(ts=midnight + (times - midnight + shift) % DAY)

    def load_gap(self) -> pd.DataFrame:
        times = self._clock_times()
        start = times.quantile(self.rng.uniform(0.2, 0.5))
        length = pd.Timedelta(hours=self.scale * int(self.rng.integers(2, 5)))
        return self.day[~times.between(start, start + length)]

    def _clock_times(self) -> pd.Series:
        if (self.day.ts == self.day.ts.dt.normalize()).all():
            raise _DoesNotApply
        return self.day.ts

    def _choose_segment(self) -> pd.Series:
        """Whether each row is in the segment."""
        by = self._pick(self.columns.categories)
        self.segment = by, self._pick_value(self.day[by], 0.04, 0.25)
        return self.day[by].isin([self.segment[1]])

    def _choose_column(self, names: Iterable[str]) -> pd.Series:
        self.column = self._pick(name for name in names if not (self.segment and name == self.segment[0]))
        return self.day[self.column]

    def _with(self, values: pd.Series) -> pd.DataFrame:
        return self.day.assign(**{str(self.column): values})

    def _pick_value(self, values: pd.Series, least_share: float, most_share: float) -> str:
        counts, rows = values.value_counts(), self.scale * len(values)
        return self._pick(
            counts.index[counts.between(max(_LEAST_ROWS, least_share * rows), most_share * rows)]
        )

    def _pick(self, choices: Iterable[str]) -> str:
        if not (listed := list(choices)):
            raise _DoesNotApply
        return str(self.rng.choice(listed))

    def _some_rows(self, least_share: float, most_share: float) -> pd.Series:
        draws = self.rng.random(len(self.day))
        return pd.Series(draws < self.scale * self.rng.uniform(least_share, most_share), self.day.index)


def _respelled(texts: pd.Series) -> pd.Series:
    """Of the same length: in another case or, where there is no letter, with another first character."""
    other = texts.str.swapcase()
    return other.where(other != texts, "#" + texts.str[1:]).where(texts.str.len() > 0, texts)
