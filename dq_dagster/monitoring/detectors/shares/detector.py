"""Finding the odd shares of one window."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dq_dagster.model.profile import HOURS_IN_A_DAY
from dq_dagster.model.share import COMMONEST, HOURS, REPEATS, VALUE, WHOLE
from dq_dagster.monitoring.detectors.shares.band import deviance
from dq_dagster.monitoring.detectors.shares.forecast import keep_possible
from dq_dagster.monitoring.detectors.shares.look_back import LookBack, OddShare
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS
from dq_dagster.monitoring.detectors.shares.tallies import Question
from dq_dagster.monitoring.detectors.shares.vocabulary import judge_vocabulary


def find_odd_shares(look_back: LookBack) -> list[OddShare]:
    """The shares of the look-back's last window that lie outside their bands."""
    # NaN stands for "unknown" throughout, so numpy need not warn of it. The setting is per thread.
    with np.errstate(all="ignore"):
        return [
            *filter(None, (judge_vocabulary(look_back, column) for column in look_back.tallies.sightings)),
            *(odd for question in _find_suspects(look_back) for odd in _judge_question(look_back, question)),
        ]


def _find_suspects(look_back: LookBack) -> Iterator[Question]:
    """The questions with a share that would be odd if rows were independent. Only those are worth a band."""
    tallies, memory, window, start = (
        look_back.tallies,
        look_back.memory,
        look_back.window,
        look_back.span.start,
    )
    step, count = (memory.cycles[0], PARAMETERS.turns) if memory.cycles else (1, memory.level)
    alike = np.arange(window - step, start - 1, -step)[:count]
    teaches = look_back.teaches[alike - start][:, tallies.column_of]
    rows_seen, totals_seen = (
        (counts[alike] * teaches).sum(axis=0) for counts in (tallies.rows, tallies.totals)
    )
    expected = keep_possible(rows_seen / totals_seen, totals_seen * memory.look_back)
    rows, totals = tallies.rows[window], tallies.totals[window]
    # An absence is weighed over all of its windows.
    windows_absent = (tallies.rows[look_back.span][::-1][: 2 * memory.level] > 0).argmax(axis=0)
    errors = abs(deviance(rows, totals, expected)) * np.sqrt(np.maximum(windows_absent, 1))
    has_no_forecast = (totals > 0) & (totals_seen == 0)
    for at in np.unique(tallies.question_of[has_no_forecast | (errors > PARAMETERS.least_error)]).tolist():
        column, metric, shares = question = tallies.questions[at]
        demands = look_back.demands(column, metric)
        is_odd = errors[shares] > demands.chance * demands.strictness
        if is_odd.any():
            is_odd &= demands.is_large_change(rows[shares], totals[shares], expected[shares])
        if (is_odd | has_no_forecast[shares]).any():
            yield question


def _judge_question(look_back: LookBack, question: Question) -> list[OddShare]:
    tallies, span, (column, metric, shares) = look_back.tallies, look_back.span, question
    past = look_back.past(column, tallies.rows[span, shares], tallies.totals[span, shares.start])
    if metric == REPEATS and not past.pooled_share < PARAMETERS.key_repeats:
        return []
    places = np.arange(shares.start, shares.stop)
    if metric == VALUE:
        is_regular = np.count_nonzero(past.rows, axis=0) >= PARAMETERS.least_windows
        places, past = places[is_regular], past._replace(rows=past.rows[:, is_regular])
    codes = [tallies.codes[at] for at in places.tolist()]
    found = list(look_back.judge(column, metric, past, tallies.rows[look_back.window, places], codes))
    if metric == WHOLE or (metric == COMMONEST and not tallies.is_text[column]):
        # A measure that is mostly 0, such as rainfall, has more decimals and more values whenever it is not.
        return [odd for odd in found if odd.is_rise]
    if not (found and metric == HOURS):
        return found
    shift = _find_clock_shift(look_back, column)
    # Daylight saving moves people's day by an hour against a table that is kept in UTC.
    return [] if abs(shift) == 1 else [replace(odd, clock_shift=shift) for odd in found]


def _find_clock_shift(look_back: LookBack, column: int) -> int:
    """By how many hours the usual day must be moved to explain most of what is odd in this one, or 0."""
    hours = look_back.tallies.hours[look_back.span]
    usual = hours[look_back.teaches[:, column]].sum(axis=0) + PARAMETERS.prior_rows
    shifts = np.arange(HOURS_IN_A_DAY)
    moved = (usual / usual.sum())[shifts - shifts[:, None]]
    misfits = (deviance(hours[-1], hours[-1].sum(), moved) ** 2).sum(axis=1)
    best = int(misfits.argmin()) if misfits.min() < misfits[0] / 2 else 0
    return best if best <= HOURS_IN_A_DAY // 2 else best - HOURS_IN_A_DAY
