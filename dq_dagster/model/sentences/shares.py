"""The sentence of a finding about a share, such as "status = 'void' is new: 75 rows"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dq_dagster.model.profile import HOURS_IN_A_DAY
from dq_dagster.model.share import COMMONEST, HOURS, NEW_VALUES, OF_VALUES, RARE_VALUES, REPEATS, VALUE
from dq_dagster.wording import counted, listed, percent
from dq_dagster.wording.series import shorten_value

if TYPE_CHECKING:
    from dq_dagster.model.finding import Finding, UnusualShare

#: What the rows that count towards a trait's share have in common.
_TRAITS = {
    COMMONEST: "has one and the same value",
    "whole_percent": "is a whole number",
    "starts_upper_percent": "starts with a capital letter",
    "starts_lower_percent": "starts with a small letter",
    "starts_digit_percent": "starts with a digit",
    "has_upper_percent": "has a capital letter",
    "has_lower_percent": "has a small letter",
    "has_space_percent": "has a space",
    "has_hyphen_percent": "has a hyphen",
    "has_dot_percent": "has a dot",
    "has_slash_percent": "has a slash",
    "placeholder_percent": "is a placeholder date, such as 1970-01-01,",
    "before_percent": "is over a day before the row's time",
    "after_percent": "is over a day after the row's time",
    "long_after_percent": "is over half a year after the row's time",
}
#: A usual share of fewer rows than this is told as none.
_NO_ROWS = 0.1


def word_share(finding: Finding, detail: UnusualShare, since: str | None) -> str:
    """`since` names the first window of the change, if it is a lasting one."""
    if finding.metric == NEW_VALUES:
        text = f"{_state_new(finding.column, detail, since)}{_word_displaced(detail)}"
    elif detail.counterparts and not detail.rows:
        [taker], usual = _quote(detail.counterparts[:1]), _word_usual(detail, since)
        text = f"{finding.column} is {taker} in every row; {usual} for {_name_values(None, detail)}"
    elif detail.clock_shift:
        direction = "later" if detail.clock_shift > 0 else "earlier"
        usual = f"before {since}" if since else "usual"
        text = f"the times in {finding.column} are {counted(abs(detail.clock_shift), 'hour')} {direction} than {usual}"
    else:
        text = f"{_state_share(finding, detail)}; {_word_usual(detail, since)}{_word_displaced(detail)}"
    return f"{text} ({listed(detail.other_columns)} changed with it)" if detail.other_columns else text


def share_label(finding: Finding, detail: UnusualShare) -> str:
    """What a chart of the share shows, such as "share of rows with status = 'void'"."""
    if finding.metric in OF_VALUES:
        return f"share of rows with {_name_values(finding.column, detail)}"
    if finding.metric == HOURS:
        return f"share of rows {_name_hours(detail.codes)}"
    if finding.metric == REPEATS:
        return f"share of rows that repeat another row's {finding.column}"
    return f"share of rows in which {finding.column} {_TRAITS[str(finding.metric)].rstrip(',')}"


def _state_new(column: str | None, detail: UnusualShare, since: str | None) -> str:
    is_new = f"{'is' if len(detail.codes) == 1 else 'are'} new{f' since {since}' if since else ''}"
    subject = _name_values(column, detail) if detail.names else f"{column} has {_count_values(detail)} that"
    return f"{subject} {is_new}: {counted(detail.rows, 'row')}"


def _state_share(finding: Finding, detail: UnusualShare) -> str:
    column, share = finding.column, percent(detail.rows / detail.total)
    if finding.metric == HOURS:
        return f"{column} has {f'{share} of its' if detail.rows else 'no'} rows {_name_hours(detail.codes)}"
    if finding.metric in (VALUE, RARE_VALUES):
        verb = "has" if len(detail.codes) == 1 else "have"
        return f"{_name_values(column, detail)} {verb} {f'{share} of the' if detail.rows else 'no'} rows"
    if finding.metric == REPEATS:
        return f"{column} repeats another row's in {counted(detail.rows, 'row')} ({share})"
    return f"{column} {_TRAITS[str(finding.metric)]} in {share} of rows"


def _word_usual(detail: UnusualShare, since: str | None) -> str:
    share = detail.usual / 100
    if detail.is_rise and share * detail.total < _NO_ROWS:
        usual = "next to none"
    elif not detail.is_rise and (1 - share) * detail.total < _NO_ROWS:
        usual = "100%"
    else:
        usual = f"about {percent(round(share, 2) if 0.005 < share < 0.99 else share)}"
    return f"{usual} was usual before {since}" if since else f"{usual} is usual"


def _word_displaced(detail: UnusualShare) -> str:
    verb = "has" if len(detail.counterparts) == 1 else "have"
    return f", and {listed(_quote(detail.counterparts))} {verb} none" if detail.counterparts else ""


def _name_values(column: str | None, detail: UnusualShare) -> str:
    """Such as "status = 'void' and 2 other values". Without a column, only the values."""
    if not detail.names:
        return f"{_count_values(detail)} of {column}" if column else _count_values(detail)
    unnamed = len(detail.codes) - len(detail.names)
    values = listed([*_quote(detail.names), *([counted(unnamed, "other value")] if unnamed else [])])
    return f"{column} = {values}" if column else values


def _count_values(detail: UnusualShare) -> str:
    return "a value" if len(detail.codes) == 1 else counted(len(detail.codes), "value")


def _quote(names: Sequence[str]) -> list[str]:
    return [f"'{shorten_value(name)}'" for name in names]


def _name_hours(hours: Sequence[int]) -> str:
    return f"from {hours[0]:02}:00 to {(hours[-1] + 1) % HOURS_IN_A_DAY or HOURS_IN_A_DAY:02}:00"
