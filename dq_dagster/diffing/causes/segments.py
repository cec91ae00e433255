"""Finding the segments in which a model's differing rows lie. Only counts leave the warehouse."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dq_dagster.diffing.causes.bounds import Bound
from dq_dagster.diffing.causes.rows import SIDE_OF, Difference, DifferingRows
from dq_dagster.diffing.causes.survey import Leads, Survey
from dq_dagster.diffing.compare.sides import Compared, Side
from dq_dagster.diffing.compare.table_pair import TablePair
from dq_dagster.model.cause import Deviation, SegmentCause, ValueRange
from dq_dagster.privacy.categories import FEWEST_ROWS
from dq_dagster.privacy.personal import find_personal_values
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.warehouse.types import Kind

#: Fewer rows than this lie in some small segment by chance.
_FEWEST_DIFFERING = 3
#: A segment with a larger share of the table says nothing about where to look.
_LARGEST_SEGMENT = 0.85
#: Each kind of difference costs a join. In a table of so many rows, only a kind with this share of them is worth it.
_LARGE_TABLE, _LEAST_SHARE_OF_DIFFERING = 1_000_000, 0.2
_DEVIATIONS: dict[Difference, Deviation] = {
    "changed": "changed_rows",
    "removed": "removed_rows",
    "added": "added_rows",
}


@dataclass(frozen=True)
class _Condition:
    column: Compared
    #: A value as text, None for NULL, or a threshold.
    wanted: str | Bound | None

    def sql(self, value: str, dialect: Dialect) -> str:
        if isinstance(self.wanted, Bound):
            return self.wanted.condition(value, dialect)
        if self.wanted is None:
            return f"{value} is null"
        text = value if self.column.kind is Kind.TEXT else dialect.text_of(value, self.column.kind)
        return f"{text} = {dialect.string(self.wanted)}"

    def in_comparison(self) -> str:
        return self.sql(self.column.alias, self.column.dialect)


def find_causes(pair: TablePair, *, names_rare_values: bool) -> tuple[SegmentCause, ...]:
    """The segments that hold a pair's changed, removed and added rows, the most rows first.

    There is none for rows that are spread evenly. With `names_rare_values`, as with samples, a segment may be named
    by any value that is not private.
    """
    rows = DifferingRows(pair.matcher(), pair.values())
    is_large = rows.count("base") >= _LARGE_TABLE
    fewest = max(_FEWEST_DIFFERING, is_large * _LEAST_SHARE_OF_DIFFERING * rows.found.differing)
    differences = [
        difference
        for difference, side in SIDE_OF.items()
        if fewest <= rows.count(difference) <= _LARGEST_SEGMENT * rows.count(side)
    ]
    if not differences:
        return ()
    survey, causes = Survey(rows, pair.policy, differences), []
    for difference in sorted(differences, key=rows.count, reverse=True):
        leads = survey.leads(difference, names_rare_values=names_rare_values)
        for conditions, share in _search(rows, difference, leads, 0 if names_rare_values else FEWEST_ROWS):
            cause = _as_cause(pair, difference, conditions, share)
            if names_rare_values or not _names_a_personal_value(cause):
                causes.append(cause)
    return tuple(causes if rows.found.key or rows.count("added") != rows.count("removed") else _merge(causes))


def _search(
    rows: DifferingRows, difference: Difference, leads: Leads, fewest_rows: int
) -> Iterator[tuple[list[_Condition], float]]:
    """Each segment's conditions, with its share of the differing rows."""
    # Each entry is one label of a cell. Its conditions exclude each other.
    choices = [
        *([_Condition(column, value) for value in values] for column, values in leads.values),
        *([_Condition(column, bound)] for column, bound in leads.bounds),
    ]
    if not choices:
        return
    # The search loads numpy, which a diff with nothing to combine does without.
    from dq_dagster.explaining.cells import OTHER
    from dq_dagster.explaining.search import find_concentrations

    marked, whole = _count_cells(rows, difference, choices)
    scale = rows.thinning(SIDE_OF[difference]) / rows.thinning(difference)
    sizes = {cell: max(round(whole[cell] * scale), marked[cell]) for cell in sorted(marked | whole)}
    suspects = find_concentrations(
        [str(at) for at in range(len(choices))],
        [[OTHER if choice < 0 else str(choice) for choice in cell] for cell in sizes],
        list(sizes.values()),
        [marked[cell] for cell in sizes],
    )
    for suspect in suspects:
        chosen = {int(at): int(str(choice)) for at, choice in suspect.where.items()}
        size = sum(n for cell, n in sizes.items() if all(cell[at] == choice for at, choice in chosen.items()))
        if fewest_rows <= size <= _LARGEST_SEGMENT * sum(sizes.values()):
            conditions = [choices[at][choice] for at, choice in chosen.items()]
            is_exact = rows.thinning(difference) == 1
            yield conditions, suspect.share if is_exact else _measure_share(rows, difference, conditions)


def _count_cells(
    rows: DifferingRows, difference: Difference, choices: Sequence[Sequence[_Condition]]
) -> list[Counter[tuple[int, ...]]]:
    """The sampled differing rows, and those of their side, by which condition of each label they meet, or -1."""
    labels = [
        f"case {' '.join(f'when {each.in_comparison()} then {at}' for at, each in enumerate(conditions))} else -1 end"
        for conditions in choices
    ]
    names = ", ".join(f"l{at}" for at in range(len(labels)))
    columns = list(dict.fromkeys(conditions[0].column for conditions in choices))
    found = rows.matcher.warehouse.query_whole_tables(f"""
        select dq_set, sum(dq_rows), {names}
        from (
            select dq_set, dq_rows, {", ".join(f"{label} as l{at}" for at, label in enumerate(labels))}
            from ({rows.samples([difference, SIDE_OF[difference]], columns)}) as sampled
        ) as labelled
        group by dq_set, {names}""")
    counts: list[Counter[tuple[int, ...]]] = [Counter(), Counter()]
    for at, count, *cell in found.rows:
        counts[at][tuple(cell)] = int(count)
    return counts


def _measure_share(rows: DifferingRows, difference: Difference, conditions: Sequence[_Condition]) -> float:
    """A sample cannot show that a segment holds all the differing rows, so they are counted."""
    columns = list(dict.fromkeys(each.column for each in conditions))
    [inside] = rows.matcher.numbers(f"""
        select sum(dq_rows) from ({rows.select(difference, columns)}) as differing
        where {" and ".join(each.in_comparison() for each in conditions)}""")
    return inside / rows.count(difference)


def _as_cause(
    pair: TablePair, difference: Difference, conditions: Sequence[_Condition], share: float
) -> SegmentCause:
    side: Side = getattr(pair.sides, SIDE_OF[difference])
    dialect = side.warehouse.dialect
    tests = [
        each.sql(dialect.quote(name if difference == "added" else pair.name_in_base(name)), dialect)
        for each in conditions
        for name in [each.column.name]
    ]
    values = {each.column.name: each.wanted for each in conditions if not isinstance(each.wanted, Bound)}
    ranges = {name: found for name, found in _ranges_of(conditions).items() if name not in values}
    points = {name: found.low for name, found in ranges.items() if found.low == found.high}
    return SegmentCause(
        where={**values, **{name: found.text for name, found in ranges.items()}, **points},
        ranges={name: found for name, found in ranges.items() if name not in points},
        share=share,
        deviation=_DEVIATIONS[difference],
        sql=f"select * from {side.source} as dq_side where {' and '.join(tests)}",
    )


def _names_a_personal_value(cause: SegmentCause) -> bool:
    """Two thresholds can close in on one number, such as a number to call."""
    values = {name: value for name, value in cause.where.items() if value and name not in cause.ranges}
    return any(find_personal_values(name, {value: 1}) for name, value in values.items() if value.isdigit())


def _ranges_of(conditions: Sequence[_Condition]) -> Mapping[str, ValueRange]:
    ranges: dict[str, ValueRange] = {}
    for condition in conditions:
        if isinstance(bound := condition.wanted, Bound):
            known = ranges.get(condition.column.name) or ValueRange(is_time=bound.is_time)
            ranges[condition.column.name] = (
                replace(known, low=bound.text) if bound.is_floor else replace(known, high=bound.text)
            )
    return ranges


def _merge(causes: Sequence[SegmentCause]) -> Iterator[SegmentCause]:
    """Without a key a changed row is both removed and added, and its segment is told once."""
    for cause in causes:
        if sum((other.where, other.share) == (cause.where, cause.share) for other in causes) == 1:
            yield cause
        elif cause.deviation == "removed_rows":
            yield replace(cause, deviation="changed_rows")
