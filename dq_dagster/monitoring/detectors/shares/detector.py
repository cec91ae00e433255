"""Finding the odd shares of one window."""

from collections.abc import Iterator

import numpy as np

from dq_dagster.model.profile import SEPARATORS
from dq_dagster.model.share import COMMONEST, FORMATS, HOURS, OF_VALUES, REPEATS, VALUE, WHOLE, Share
from dq_dagster.monitoring.detectors.shares.band import deviance
from dq_dagster.monitoring.detectors.shares.forecast import keep_possible
from dq_dagster.monitoring.detectors.shares.hours import describe_hours, find_shifted_clock
from dq_dagster.monitoring.detectors.shares.look_back import LookBack, OddShare
from dq_dagster.monitoring.detectors.shares.parameters import PARAMETERS
from dq_dagster.monitoring.detectors.shares.tallies import Question
from dq_dagster.monitoring.detectors.shares.vocabulary import comes_and_goes, judge_vocabulary

#: A measure that is mostly 0, such as rainfall, has more decimals and more values whenever it is not. And a date
#: that is set later, such as that of a load, lies less far after the newest rows than after the others.
_ONLY_RISES = (WHOLE, "after_percent", "long_after_percent")


def find_odd_shares(look_back: LookBack) -> list[OddShare]:
    """The shares of the look-back's last window that lie outside their bands."""
    tallies = look_back.tallies
    # NaN stands for "unknown" throughout, so numpy need not warn of it. The setting is per thread.
    with np.errstate(all="ignore"):
        found = [
            *filter(None, (judge_vocabulary(look_back, column) for column in tallies.sightings)),
            *filter(
                None, (_judge_roll(look_back, each) for each in tallies.questions if each.metric == VALUE)
            ),
            *(odd for question in _find_suspects(look_back) for odd in _judge_question(look_back, question)),
        ]
        if all(odd.share.metric != HOURS for odd in found):
            of_hours = (question for question in tallies.questions if question.metric == HOURS)
            found += filter(None, (find_shifted_clock(look_back, question) for question in of_hours))
    return [
        odd
        for odd in found
        if odd.share.metric not in OF_VALUES
        or not comes_and_goes(look_back, tallies.place_of[odd.share.column], odd.share.codes)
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
    # Only a key is watched for repeats, and only a code for its separators: they have none, or all have one.
    usual = past.pooled_share[0]
    if metric == REPEATS and not usual < PARAMETERS.exceptions:
        return []
    if FORMATS.get(metric) in SEPARATORS and not min(usual, 1 - usual) < PARAMETERS.exceptions:
        return []
    places = np.arange(shares.start, shares.stop)
    if metric == VALUE:
        is_regular = np.count_nonzero(past.rows, axis=0) >= PARAMETERS.least_windows
        places, past = places[is_regular], past._replace(rows=past.rows[:, is_regular])
    codes = [tallies.codes[at] for at in places.tolist()]
    found = list(look_back.judge(column, metric, past, tallies.rows[look_back.window, places], codes))
    if metric in _ONLY_RISES or (metric == COMMONEST and not tallies.is_text[column]):
        return [odd for odd in found if odd.is_rise]
    return describe_hours(look_back, column, found) if found and metric == HOURS else found


def _judge_roll(look_back: LookBack, question: Question) -> OddShare | None:
    """The values that are absent, where each has had the very same rows in every window, as stores in a mart do.

    No chance is at work in such a table, so one missing row is evidence enough.
    """
    tallies, window, (column, metric, shares) = look_back.tallies, look_back.window, question
    totals = tallies.totals[look_back.span, shares.start]
    recent = np.flatnonzero(totals * look_back.teaches[:, column])[-2 * look_back.memory.level :]
    if (
        len(recent) < look_back.memory.level
        or np.ptp(totals[recent])
        or not 0 < totals[-1] < totals[recent[0]]
    ):
        return None
    rows = tallies.rows[look_back.span.start + recent, shares]
    absent = np.flatnonzero((rows[0] > 0) & (tallies.rows[window, shares] == 0))
    if not len(absent) or np.ptp(rows, axis=0).any() or not look_back.tuning(column, metric).watches_falls:
        return None
    codes = tuple(code for at in absent.tolist() for code in tallies.codes[shares.start + at])
    usual = float(rows[0, absent].sum() / totals[recent[0]])
    return OddShare(Share(tallies.columns[column], metric, codes), 0, float(totals[-1]), usual, usual, usual)
