"""Finding a shifted clock, and saying what has happened to a day whose hours are odd."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dq_dagster.model.profile import HOURS_IN_A_DAY
from dq_dagster.monitoring.detectors.shares.band import deviance, record_of
from dq_dagster.monitoring.detectors.shares.look_back import LookBack, OddShare
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS
from dq_dagster.monitoring.detectors.shares.tallies import Question
from dq_dagster.monitoring.detectors.timeline import Floats

_HOURS = np.arange(HOURS_IN_A_DAY)
#: [shift, hour] The hour of the usual day that a shift moves to each hour.
_MOVED_FROM = _HOURS - _HOURS[:, None]
#: Daylight saving and the seasons move a day by up to an hour.
_IS_SLIGHT = np.minimum(_HOURS, HOURS_IN_A_DAY - _HOURS) <= 1


def find_shifted_clock(look_back: LookBack, question: Question) -> OddShare | None:
    """The stretch that gained most, if the whole day fits the usual one far better once that is moved.

    In a table with rows around the clock, no single stretch need be odd after a shift.
    """
    tallies, (column, metric, shares) = look_back.tallies, question
    hours, demands = tallies.hours[look_back.span], look_back.demands(column, metric)
    today, past = hours[-1], hours[look_back.teaches[:, column] & hours.any(axis=1)]
    if len(past) < 2 * look_back.memory.level or not look_back.tuning(column, metric).watches_rises:
        return None
    moved = _shares_of_the_day(past)[_MOVED_FROM]
    gain, limit = _gain_by_shifting(today, moved), (demands.chance * demands.strictness) ** 2
    if not gain > limit:
        return None
    # Rows that come in clusters make every day fit worse than chance would.
    misfits = (deviance(past, past.sum(axis=1, keepdims=True), moved[0]) ** 2).sum(axis=1)
    spread = max(misfits.mean() / (HOURS_IN_A_DAY - 1), 1) * max(today.sum() / past.sum(axis=1).mean(), 1)
    record = record_of(_gain_by_shifting(past, moved)[:, None])
    shift = _find_clock_shift(today, moved[0])
    if abs(shift) < PARAMETERS.least_shift or not gain > max(limit * spread, PARAMETERS.move_margin * record):
        return None
    stretches = tallies.codes[shares]
    before, after = (np.array([day[list(each)].sum() for each in stretches]) for day in moved[[0, shift]])
    rows, total, halfway = tallies.rows[look_back.window, shares], today.sum(), (before + after) / 2
    has_moved = (
        (after > before) & (rows > halfway * total) & (rows / total - before > (demands.least_change or 0))
    )
    if not has_moved.any():
        return None
    at = int(np.argmax(deviance(after, 1.0, before) * has_moved))
    share = tallies.share_at(shares.start + at)
    return OddShare(share, float(rows[at]), float(total), float(before[at]), 0, float(halfway[at]), shift)


def _shares_of_the_day(days: Floats) -> Floats:
    rows: Floats = days.sum(axis=0) + PARAMETERS.prior_rows
    return rows / float(rows.sum())


def _gain_by_shifting(days: Floats, moved: Floats) -> Floats:
    """For each day, twice the log of how much likelier its hours are after the best large shift than without one."""
    fits = 2 * days @ np.log(moved).T
    gains: Floats = fits[..., ~_IS_SLIGHT].max(axis=-1) - fits[..., _IS_SLIGHT].max(axis=-1)
    return gains


def describe_hours(look_back: LookBack, column: int, found: Sequence[OddShare]) -> list[OddShare]:
    """The odd stretches of the day, with the shift that explains them, or with each gap at its whole length."""
    hours = look_back.tallies.hours[look_back.span]
    today, usual = hours[-1], _shares_of_the_day(hours[look_back.teaches[:, column]])
    if shift := _find_clock_shift(today, usual):
        return [replace(odd, clock_shift=shift) for odd in found]
    return [odd if odd.rows else _widen_gap(odd, today, usual) for odd in found]


def _find_clock_shift(today: Floats, usual: Floats) -> int:
    """By how many hours the usual day must be moved to explain most of this one, or 0."""
    moved = usual[_MOVED_FROM]
    misfits = (deviance(today, today.sum(), moved) ** 2).sum(axis=1)
    best = int(misfits.argmin())
    overlap = np.minimum(today / today.sum(), moved[best]).sum()
    if 2 * misfits[best] > misfits[0] or 2 * overlap < 1:
        return 0
    return best if best <= HOURS_IN_A_DAY // 2 else best - HOURS_IN_A_DAY


def _widen_gap(gap: OddShare, today: Floats, usual: Floats) -> OddShare:
    """Add the empty hours on both sides that would usually have had a row."""
    is_missing, hours = (today == 0) & (usual * today.sum() >= 1), list(gap.share.codes)
    while hours[0] > 0 and is_missing[hours[0] - 1] and hours[0] - 1 not in hours:
        hours.insert(0, hours[0] - 1)
    while hours[-1] + 1 < HOURS_IN_A_DAY and is_missing[hours[-1] + 1] and hours[-1] + 1 not in hours:
        hours.append(hours[-1] + 1)
    added = float(usual[[hour for hour in hours if hour not in gap.share.codes]].sum())
    share = gap.share._replace(codes=tuple(hours))
    return replace(gap, share=share, expected=min(gap.expected + added, 0.999), high=min(gap.high + added, 1))
