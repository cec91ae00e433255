"""A first look at each column by itself, to choose the values and thresholds that are worth combining."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dq_dagster.diffing.causes.bounds import Bound, Spread, propose_bounds
from dq_dagster.diffing.causes.rows import SIDE_OF, Difference, DifferingRows, RowSet
from dq_dagster.diffing.compare.sides import Compared
from dq_dagster.privacy.categories import MOST_VALUES, find_categories, may_name_values
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.warehouse.types import NUMBERS, TIMES, Kind

_CATEGORICAL = (Kind.TEXT, Kind.BOOLEAN, Kind.INTEGER)
_MOST_COLUMNS, _MOST_CATEGORY_COLUMNS, _MOST_BOUNDS, _MOST_VALUES_TRIED = 40, 5, 6, 6
#: So many of a table's first rows tell which columns have few values.
_GLANCE_ROWS = 1000
#: A value is tried if its share of the differing rows is larger by this much than its share of all rows.
_LEAST_EXCESS = 0.1


@dataclass(frozen=True)
class Leads:
    """What may set one kind of differing row apart."""

    values: Sequence[tuple[Compared, Sequence[str | None]]]
    bounds: Sequence[tuple[Compared, Bound]]


class Survey:
    """Each column's counts by value, or its range, in the differing rows and in the whole tables."""

    def __init__(self, rows: DifferingRows, policy: TablePolicy, differences: Sequence[Difference]) -> None:
        self._rows, self._policy, self._dialect = rows, policy, rows.matcher.warehouse.dialect
        columns = _choose_columns(rows, policy)
        self._ordered = [column for column in columns if column.kind in NUMBERS | TIMES]
        self._categorical = self._with_few_values([each for each in columns if each.kind in _CATEGORICAL])
        self._counts: dict[tuple[RowSet, Compared], dict[str | None, int]] = defaultdict(dict)
        self._spreads: dict[tuple[RowSet, Compared], Spread] = {}
        if self._ordered or self._categorical:
            self._read([*differences, *dict.fromkeys(SIDE_OF[each] for each in differences)])

    def leads(self, difference: Difference, *, names_rare_values: bool) -> Leads:
        """The most telling values and thresholds. With `names_rare_values`, as with samples, any value may be one."""
        scored = [
            (sum(excess.values()), column, list(excess))
            for column in self._categorical
            if (excess := self._excess_by_value(difference, column, names_rare_values))
        ]
        best = sorted(scored, key=lambda each: -each[0])[:_MOST_CATEGORY_COLUMNS]
        values = [(column, found) for _, column, found in best]
        return Leads(values, list(self._bounds(difference))[:_MOST_BOUNDS])

    def _excess_by_value(
        self, difference: Difference, column: Compared, names_rare_values: bool
    ) -> dict[str | None, float]:
        marked, whole = self._counts[difference, column], self._counts[SIDE_OF[difference], column]
        # Each count is of a sample, and so the larger is nearer the truth.
        rows = {v: max(whole.get(v, 0), marked.get(v, 0)) for v in whole | marked if v is not None}
        nameable = rows.keys() if names_rare_values else find_categories(self._policy, column.name, rows)
        all_marked, all_rows = sum(marked.values()), sum(whole.values()) or 1
        excess = {
            value: count / all_marked - whole.get(value, 0) / all_rows
            for value, count in marked.items()
            if value is None or value in nameable
        }
        best = sorted(excess, key=lambda value: (-excess[value], value or ""))[:_MOST_VALUES_TRIED]
        return {value: excess[value] for value in best if excess[value] >= _LEAST_EXCESS}

    def _bounds(self, difference: Difference) -> Iterator[tuple[Compared, Bound]]:
        """Those that move the average furthest come first."""
        spreads = [
            (column, marked, whole)
            for column in self._ordered
            if (marked := self._spreads.get((difference, column)))
            if (whole := self._spreads.get((SIDE_OF[difference], column))) and whole.high > whole.low
        ]
        spreads.sort(key=lambda each: -_shift(each[1], each[2]))
        for column, marked, whole in spreads:
            yield from ((column, bound) for bound in propose_bounds(column.kind, marked, whole))

    def _with_few_values(self, columns: Sequence[Compared]) -> list[Compared]:
        if not columns:
            return []
        matcher = self._rows.matcher
        table = matcher.tables.base if matcher.census.base.rows else matcher.tables.current
        counts = matcher.numbers(f"""
            select {", ".join(f"count(distinct {column.alias})" for column in columns)}
            from (select * from {table} as b limit {_GLANCE_ROWS}) as glance""")
        return [column for column, count in zip(columns, counts, strict=True) if count <= MOST_VALUES]

    def _read(self, sets: Sequence[RowSet]) -> None:
        dialect, labels = self._dialect, [f"l{at}" for at in range(len(self._categorical))]
        items = [
            *(f"{dialect.text_of(c.alias, c.kind)} as l{at}" for at, c in enumerate(self._categorical)),
            *(f"{self._as_number(column)} as n{at}" for at, column in enumerate(self._ordered)),
        ]
        results = [
            *(f"grouping({label}), {label}" for label in labels),
            *(f"min(n{at}), max(n{at}), avg(n{at})" for at in range(len(self._ordered))),
        ]
        samples = self._rows.samples(sets, list(dict.fromkeys([*self._categorical, *self._ordered])))
        found = self._rows.matcher.warehouse.query_whole_tables(f"""
            select dq_set, sum(dq_rows), {", ".join(results)}
            from (select dq_set, dq_rows, {", ".join(items)} from ({samples}) as sampled) as labelled
            group by grouping sets ({", ".join(["(dq_set)", *(f"(dq_set, {label})" for label in labels)])})""")
        for at, count, *cells in found.rows:
            is_left_out, numbers = cells[: 2 * len(labels) : 2], cells[2 * len(labels) :]
            if not all(is_left_out):
                place = is_left_out.index(0)
                self._counts[sets[at], self._categorical[place]][cells[2 * place + 1]] = int(count)
                continue
            for place, column in enumerate(self._ordered):
                if None not in (spread := numbers[3 * place : 3 * place + 3]):
                    self._spreads[sets[at], column] = Spread(*map(float, spread))

    def _as_number(self, column: Compared) -> str:
        """NULL for what is not finite, or so large that its average could overflow."""
        dialect = self._dialect
        if column.kind in TIMES:
            seconds = dialect.as_double(dialect.epoch(column.alias))
            return f"case when {dialect.is_finite_time(column.alias)} then {seconds} end"
        number = dialect.as_double(column.alias)
        return f"case when abs({number}) < {dialect.float_literal(1e15)} then {number} end"


def _choose_columns(rows: DifferingRows, policy: TablePolicy) -> list[Compared]:
    """The public columns, with those that did not change first. A key of one column only numbers the rows."""
    matcher, changed = rows.matcher, rows.found.mismatched_columns
    key = [column for column in matcher.key if len(matcher.key) > 1 or column.kind in TIMES]
    usable = [
        column
        for column in (*key, *matcher.others)
        if column.kind is not Kind.COMPLEX and not column.private and may_name_values(policy, column.name)
    ]
    return sorted(usable, key=lambda column: column.name in changed)[:_MOST_COLUMNS]


def _shift(marked: Spread, whole: Spread) -> float:
    """How far the marked rows' average has moved towards an end of the range, plus how much narrower they are."""
    end = whole.high if marked.average > whole.average else whole.low
    moved = (marked.average - whole.average) / (end - whole.average) if end != whole.average else 0.0
    return moved + 1 - (marked.high - marked.low) / (whole.high - whole.low)
