"""Answering questions in three queries: which columns have few values, each of those alone, and some together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dq_dagster.explaining.attribution import Culprit, find_culprits
from dq_dagster.explaining.budget import Fetch
from dq_dagster.explaining.cells import OTHER, Label, Segments
from dq_dagster.explaining.columns import (
    Split,
    choose_earlier,
    choose_values,
    is_spread_evenly,
    split_by,
)
from dq_dagster.explaining.hours import Slots, find_hours
from dq_dagster.explaining.queries import Breakdown, Kept, count_values, select_segment
from dq_dagster.explaining.question import MonitoredRows, Question
from dq_dagster.explaining.tallies import Sums
from dq_dagster.model.cause import HoursCause, SegmentCause
from dq_dagster.privacy.categories import MOST_VALUES, may_hold_categories
from dq_dagster.warehouse.types import Column, Kind
from dq_dagster.wording.numbers import Unit

#: Of two twin columns the earlier kind is named, as it reads better.
_KINDS_OF_CATEGORIES = (Kind.TEXT, Kind.SCALAR, Kind.BOOLEAN, Kind.INTEGER)
#: Some engines allow only 64 grouping sets. The columns with the fewest values are taken.
MOST_COLUMNS = 40
#: They are chosen from so many. Counting the values of each takes a hash table, and hundreds take gigabytes.
_MOST_CANDIDATES = 120
#: A column that was asked for may have this many values in a window.
MOST_ASKED_VALUES = 10_000
#: Of a segment and a stretch of hours, the weaker is dropped if it has less than this much of the other's gain.
_LEAST_RELATIVE_GAIN = 1 / 3


@dataclass(frozen=True)
class Answer:
    question: Question
    #: One for each column that was searched.
    splits: Sequence[Split]
    causes: tuple[SegmentCause | HoursCause, ...]
    #: The columns over which the deviation was shown to be even.
    spread_evenly_over: tuple[str, ...]


@dataclass(frozen=True)
class _Survey:
    """What a question's rows show by each column alone."""

    #: It has one group of earlier windows left.
    question: Question
    splits: Sequence[Split]
    hours: Sequence[tuple[HoursCause, float]]


def answer(rows: MonitoredRows, questions: Sequence[Question], fetch: Fetch) -> Iterator[Answer]:
    """Find the segments and the hours in which each question's deviation lies.

    Args:
        rows: The table's rows.
        questions: The most urgent first. They are taken `Dialect.max_unions` at a time.
        fetch: Sends a query. It is called once, and then twice for each batch of questions.

    Returns:
        An answer for each question, in their order. Those of a batch come before the next batch is begun.

    Example:
        [found] = answer(rows, [question], lambda sql: warehouse.query(sql).rows)
    """
    if not questions:
        return
    columns, size = _choose_columns(rows, questions[0], fetch), rows.dialect.max_unions
    for first in range(0, len(questions), size):
        surveys = _survey(rows, questions[first : first + size], columns, fetch)
        for survey, segments in zip(surveys, _search_together(rows, surveys, fetch), strict=True):
            yield _conclude(rows, survey, segments)


def _choose_columns(rows: MonitoredRows, question: Question, fetch: Fetch) -> dict[Column, int]:
    """The columns to search, each with the number of its values in a sample."""
    unasked = [
        column
        for kind in _KINDS_OF_CATEGORIES
        for column in rows.unasked
        if column.kind is kind and column not in rows.asked and may_hold_categories(rows.policy, column.name)
    ]
    if not (columns := [*rows.asked, *unasked[:_MOST_CANDIDATES]]):
        return {}
    [counts] = fetch(count_values(rows, columns, question.windows))
    sizes = {
        c: count for c, count in zip(columns, counts, strict=True) if count <= MOST_VALUES or c in rows.asked
    }
    chosen = sorted(sizes, key=lambda c: (c not in rows.asked, sizes[c] < 2, sizes[c]))[:MOST_COLUMNS]
    # NULL is a value too.
    return {column: size + 1 for column, size in sizes.items() if column in chosen}


def _survey(
    rows: MonitoredRows, questions: Sequence[Question], sizes: Mapping[Column, int], fetch: Fetch
) -> list[_Survey]:
    columns = list(sizes)
    breakdown = Breakdown(rows, questions, columns)
    found: list[dict[int, list[Any]]] = [defaultdict(list) for _ in questions]
    places = [{window: at for at, window in enumerate(question.windows)} for question in questions]
    sql = breakdown.by_each_column(list(sizes.values()), MOST_ASKED_VALUES if rows.asked else MOST_VALUES + 1)
    for number, window, column, value, hour, *sums in fetch(sql):
        place = places[number][breakdown.windows[int(window)]]
        found[number][column].append((place, value if column >= 0 else int(hour), sums))
    return [_read_survey(rows, breakdown, *each, columns) for each in zip(questions, found, strict=True)]


def _read_survey(
    rows: MonitoredRows,
    breakdown: Breakdown,
    question: Question,
    found: Mapping[int, list[Any]],
    columns: Sequence[Column],
) -> _Survey:
    windows, filled = question.windows, {place for place, _, _ in found[-1]}
    splits: list[Split] = []
    for at, column in enumerate(columns):
        # A column that has too many values is missing from some window.
        if {place for place, _, _ in found[at]} == filled:
            values = sorted({value for _, value, _ in found[at]}, key=lambda value: (value is None, value))
            sums = Sums.gather(found[at], len(windows), breakdown.sums, values)
            splits += filter(None, [split_by(rows, question, column, sums)])
    groups = [[at for at in map(windows.index, group) if at in filled] for group in question.earlier]
    earlier = sorted(choose_earlier([group for group in groups if group], splits))
    narrowed = replace(question, earlier=(tuple(windows[at] for at in earlier),))
    splits = [replace(split, sums=split.sums.in_windows([*earlier, -1])) for split in splits]
    if rows.time is None or rows.policy.exposed_by(rows.time.sql):
        return _Survey(narrowed, splits, ())
    slots = Slots(question.window, rows.zone)
    by_slot = [
        (at, slots.number(breakdown.start_of_hour(hour), windows[at]), sums) for at, hour, sums in found[-1]
    ]
    hours = Sums.gather(by_slot, len(windows), breakdown.sums, list(slots.starts)).in_windows([*earlier, -1])
    return _Survey(narrowed, splits, find_hours(narrowed, hours, slots))


def _search_together(
    rows: MonitoredRows, surveys: Sequence[_Survey], fetch: Fetch
) -> list[list[tuple[SegmentCause, float]]]:
    """For each question, the segments in which its deviation lies, each with its gain."""
    kept = [choose_values(survey.question, survey.splits) for survey in surveys]
    if not any(kept):
        return [[] for _ in surveys]
    columns = list(dict.fromkeys(column for each in kept for column in each))
    breakdown = Breakdown(rows, [survey.question for survey in surveys], columns)
    found: list[list[Any]] = [[] for _ in surveys]
    places = [{window: at for at, window in enumerate(survey.question.windows)} for survey in surveys]
    for number, window, *numbers in fetch(breakdown.by_columns_together(kept)):
        place = places[number][breakdown.windows[int(window)]]
        found[number].append((place, tuple(numbers[: len(kept[number])]), numbers[-len(breakdown.sums) :]))
    return [
        _find_segments(rows, survey, values, entries, breakdown.sums) if values and entries else []
        for survey, values, entries in zip(surveys, kept, found, strict=True)
    ]


def _find_segments(
    rows: MonitoredRows, survey: _Survey, kept: Kept, found: Sequence[Any], names: Sequence[str]
) -> list[tuple[SegmentCause, float]]:
    question, columns = survey.question, {column.name: column for column in kept}
    sums = Sums.gather(found, len(question.windows), names, sorted({cell for _, cell, _ in found}))
    labels: list[list[Label]] = [
        [values[at] if at >= 0 else OTHER for values, at in zip(kept.values(), cell, strict=True)]
        for cell in sums.cells
    ]
    vocabularies = {split.column.name: len(split.sums.cells) for split in survey.splits}
    segments = Segments(list(columns), labels, vocabularies=vocabularies)

    def as_cause(culprit: Culprit) -> SegmentCause:
        found = {columns[name]: value for name, value in segments.where(culprit.candidate).items()}
        segment = {**question.within, **found}
        return SegmentCause(
            where={column.name: value for column, value in segment.items()},
            share=culprit.share,
            deviation=culprit.deviation,
            sql=select_segment(rows, question.window, segment),
            value=culprit.value,
            expected=culprit.expected,
            unit=question.quantity.unit or Unit.VALUE,
        )

    return [(as_cause(culprit), culprit.gain) for culprit in find_culprits(question, sums, segments)]


def _conclude(rows: MonitoredRows, survey: _Survey, segments: Sequence[tuple[SegmentCause, float]]) -> Answer:
    question, splits = survey.question, survey.splits
    kinds: list[Sequence[tuple[SegmentCause | HoursCause, float]]] = [segments, survey.hours]
    gains = [max((gain for _, gain in kind), default=0.0) for kind in kinds]
    causes = [
        cause
        for gain, kind in sorted(zip(gains, kinds, strict=True), key=lambda pair: -pair[0])
        if gain >= _LEAST_RELATIVE_GAIN * max(gains)
        for cause, _ in kind
    ]
    # Whole numbers may be quantities or keys, and to call a deviation even over those would puzzle a reader.
    labels = tuple(
        s.column.name for s in splits if s.column.kind is not Kind.INTEGER or s.column in rows.asked
    )
    is_even = not causes and all(is_spread_evenly(question, split) for split in splits)
    return Answer(question, splits, tuple(causes), labels if is_even else ())
