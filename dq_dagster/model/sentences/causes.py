"""A cause's sentence. It is made from the cause's fields alone, so it says nothing that they do not."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from dq_dagster.wording import counted, listed
from dq_dagster.wording.numbers import numbers_told_apart
from dq_dagster.wording.series import segment_label

if TYPE_CHECKING:
    from dq_dagster.model.cause import (
        Cause,
        CodeCause,
        Deviation,
        HoursCause,
        SegmentCause,
        UpstreamCause,
        ValueRange,
    )

_LONGEST_SUBJECT = 72
_MOST_IN_A_LINE = 3


def word_causes(causes: Sequence[Cause], spread_evenly_over: Sequence[str]) -> tuple[str, ...]:
    """A line for the rows in which a deviation lies, and one for what brought it about. Either may be missing."""
    lines = {
        "Where": [cause.message for cause in causes if cause.kind in ("segment", "hours")],
        "Why": [cause.message for cause in causes if cause.kind in ("code", "upstream")],
    }
    if spread_evenly_over:
        lines["Where"].append(f"it is spread evenly over {listed(spread_evenly_over)}")
    for clauses in lines.values():
        if rest := clauses[_MOST_IN_A_LINE:]:
            clauses[_MOST_IN_A_LINE:] = [f"and {counted(len(rest), 'more cause')}"]
    return tuple(f"{label}: {'; '.join(clauses)}" for label, clauses in lines.items() if clauses)


def word_segment(cause: SegmentCause) -> str:
    values = " and ".join(
        _word_range(name, cause.ranges[name]) if name in cause.ranges else segment_label({name: value})
        for name, value in cause.where.items()
    )
    verb = "have" if cause.deviation.endswith("_rows") else "is in rows with"
    text = f"{_word_share(cause.share, cause.deviation)} {verb} {values}"
    if cause.value is None or cause.expected is None:
        return text
    value, expected = numbers_told_apart([cause.value, cause.expected], cause.unit)
    return f"{text} ({value} against a usual {expected})"


def word_segment_without_values(cause: SegmentCause) -> str:
    """Such as "all of the changed rows lie in one value of country"."""
    places = (f"one {'range' if name in cause.ranges else 'value'} of {name}" for name in cause.where)
    return f"{_word_share(cause.share, cause.deviation)} lie in {' and '.join(places)}"


def _word_range(column: str, found: ValueRange) -> str:
    if found.low and found.high:
        return f"{column} from {found.low} to {found.high}"
    above, below = ("later", "earlier") if found.is_time else ("more", "less")
    return f"{column} of {found.low} or {above}" if found.low else f"{column} of {found.high} or {below}"


def word_hours(cause: HoursCause) -> str:
    is_within_a_day = cause.end - cause.start < timedelta(days=1)
    start, end = (
        f"{edge:%H:%M}" if is_within_a_day else f"{edge.day} {edge:%b %H:%M}"
        for edge in (cause.start, cause.end)
    )
    if cause.is_empty:
        return f"no rows from {start} to {end}"
    verb = "are" if cause.deviation.endswith("_rows") else "is in rows"
    return f"{_word_share(cause.share, cause.deviation)} {verb} from {start} to {end}"


def word_code(cause: CodeCause) -> str:
    what = f"{listed(cause.through)}, which {cause.table} uses," if cause.through else cause.table
    commit = ""
    if cause.commit:
        subject = cause.subject or ""
        subject = subject[:_LONGEST_SUBJECT] + "…" * (len(subject) > _LONGEST_SUBJECT)
        commit = f" ({cause.commit}, '{subject}')" if subject else f" ({cause.commit})"
    altered = cause.column or "the table's rows"
    return f"{what} changed since the last good window{commit}, and that can alter {altered}"


def word_upstream(cause: UpstreamCause) -> str:
    place = f"{cause.table}.{cause.column}" if cause.column else cause.table
    return f"the trouble starts upstream, in {place}"


def _word_share(share: float, deviation: Deviation) -> str:
    """Such as "93% of the missing rows". Only the whole is called all."""
    amount = "all" if share >= 1 else f"{min(round(share * 100), 99)}%"
    return f"{amount} of the {deviation.replace('_', ' ')}"
