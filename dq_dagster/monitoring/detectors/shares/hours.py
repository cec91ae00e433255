"""Saying what has happened to a day whose hours are odd: a gap, or a shifted clock."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dq_dagster.model.profile import HOURS_IN_A_DAY
from dq_dagster.monitoring.detectors.shares.band import deviance
from dq_dagster.monitoring.detectors.shares.look_back import LookBack, OddShare
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS
from dq_dagster.monitoring.detectors.timeline import Floats


def describe_hours(look_back: LookBack, column: int, found: Sequence[OddShare]) -> list[OddShare]:
    """The odd stretches of the day, with the shift that explains them, or with each gap at its whole length."""
    hours = look_back.tallies.hours[look_back.span]
    usual = hours[look_back.teaches[:, column]].sum(axis=0) + PARAMETERS.prior_rows
    today, usual = hours[-1], usual / usual.sum()
    if shift := _find_clock_shift(today, usual):
        return [replace(odd, clock_shift=shift) for odd in found]
    return [odd if odd.rows else _widen_gap(odd, today, usual) for odd in found]


def _find_clock_shift(today: Floats, usual: Floats) -> int:
    """By how many hours the usual day must be moved to explain most of this one, or 0."""
    shifts = np.arange(HOURS_IN_A_DAY)
    moved = usual[shifts - shifts[:, None]]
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
