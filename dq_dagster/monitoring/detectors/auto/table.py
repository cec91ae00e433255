"""Judges all the series of a table together."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dq_dagster.monitoring.detectors.auto.columns import SizedValues, batch_series
from dq_dagster.monitoring.detectors.auto.forecast import learn_forecast
from dq_dagster.monitoring.detectors.auto.frame import Frame
from dq_dagster.monitoring.detectors.auto.freshness import freshness_bands, freshness_noise_factor
from dq_dagster.monitoring.detectors.auto.measures import measure_bands
from dq_dagster.monitoring.detectors.auto.rates import angles, hold_total_breakage, rate_bands
from dq_dagster.monitoring.detectors.auto.roles import Family, Role, Scale, role_of
from dq_dagster.monitoring.detectors.auto.tolerances import DEFAULT_THRESHOLD, LearntBands, Widening
from dq_dagster.monitoring.detectors.auto.volume import steadied_rows, volume_bands
from dq_dagster.monitoring.detectors.rolling import Array, Indices, Ranked, filled, total
from dq_dagster.monitoring.detectors.timeline import Bands, Flags, Floats

_FEWEST_WINDOWS = 7
#: A series is judged once it has this many earlier values. A new column lacks them.
_FEWEST_VALUES = 9
#: The tolerances are for this many column series, and grow with this power of their number.
_ORDINARY_WIDTH, _CROWDING = 50, 0.07
#: A holiday's rows come from other people, so its column metrics get this much more room.
_HOLIDAY_ROOM = 1.5
_RATE_TOLERANCES: dict[Family, tuple[str, str | None]] = {
    Family.REPEATS: ("repeats", None),
    Family.GAPS: ("rate", "fewer gaps"),
    Family.SHARES: ("rate", "rate"),
}
#: The shares at which every value is missing, or every row has a copy.
_BROKEN = {Family.GAPS: 0.99, Family.REPEATS: 0.49}
_TABLE_WIDE = (Family.ROWS, Family.FRESHNESS, Family.REPEATS)


def learn_table(frame: Frame, thresholds: Floats) -> Bands:
    roles = [role_of(metric) for _, metric in frame.timeline.series]
    scale = {kind: np.array([role.scale is kind for role in roles]) for kind in Scale}
    values = _judged_quantities(frame.timeline.history, roles, scale)
    now = _judged_quantities(frame.timeline.values[frame.first :], roles, scale)
    ready = _ready(frame)
    judged = _find_judgeable(frame, roles, values) & ready
    widening = _widening(frame, roles, judged, thresholds)
    judged[1:] &= np.isfinite(now[1:]) | (frame.judged_rows > 0)

    expected, low, high = (np.full(judged.shape, np.nan) for _ in range(3))
    rhythm, excused = np.zeros(judged.shape, dtype=np.int8), np.zeros(judged.shape, dtype=bool)
    for rows, bands in _bands_by_family(frame, _families(roles, judged), values, now, widening):
        expected[rows], low[rows], high[rows] = bands.expected, bands.low, bands.high
        rhythm[rows], excused[rows] = bands.rhythm, bands.excused

    low[np.isnan(low)] = -np.inf
    high[np.isnan(high)] = np.inf
    unsigned = np.array([not role.signed for role in roles])
    expected[unsigned], low[unsigned] = np.maximum(expected[unsigned], 0), np.maximum(low[unsigned], 0)
    rates = np.array([role.is_share for role in roles])
    high[rates] = np.minimum(high[rates], 1)
    _restore_units(frame, roles, scale, expected, low, high)
    expected = np.clip(expected, low, high)
    judged &= ~np.isnan(expected)
    expected, low, high = (np.where(judged, part, np.nan).T for part in (expected, low, high))
    return Bands(expected, low, high, np.where(judged, rhythm, np.int8(0)).T, (excused & judged).T, ready)


def _families(roles: list[Role], judged: Flags) -> dict[Family, Indices]:
    """The series to learn. One that is not judged may still inform others, unless it repeats one."""
    members = defaultdict(list)
    for row, (role, needed) in enumerate(zip(roles, np.asarray(judged.any(axis=1)), strict=True)):
        if needed or not role.repeats:
            members[role.family].append(row)
    return {family: np.array(rows) for family, rows in members.items()}


def _windows_needed(frame: Frame) -> int:
    """How many earlier windows a verdict needs.

    A short look-back needs fewer, so that one gap does not send the table back to learning.
    """
    return min(frame.memory.ready, max(frame.look_back * 3 // 4, _FEWEST_WINDOWS))


def _ready(frame: Frame) -> Flags:
    measured = total(~np.isnan(frame.rows), frame.look_back, frame.first)
    return (measured >= _windows_needed(frame)) & ~_lacks_like_days(frame)


def _lacks_like_days(frame: Frame) -> Flags:
    """[judged window] An hour is not judged until two days of its kind, working or weekend, have been seen.

    One day is enough for a table that is about as busy at every hour.
    """
    first, look_back = frame.first, frame.look_back
    if frame.timeline.grain != "hour" or frame.timeline.whole_table:
        return np.zeros(len(frame.rows) - first, dtype=bool)
    working = np.is_busday(frame.timeline.starts.astype("datetime64[D]"))
    by_kind = total(~np.isnan(frame.rows) & np.stack([working, ~working]), look_back, first)
    seen = np.where(working[first:], by_kind[0], by_kind[1])
    quietest, busiest = Ranked.of_earlier(frame.rows, min(24, look_back), first).ends()
    # A day that loses an hour to daylight saving still counts.
    lacking: Flags = seen < np.minimum(np.where(busiest < 2 * quietest, 24, 47), look_back // 4)
    return lacking


def _judged_quantities(measured: Floats, roles: list[Role], scale: dict[Scale, Flags]) -> Array:
    """[series, window] Percents and counts as shares of the rows, sums per row, variances as deviations."""
    values, rows = measured.T.copy(), measured[:, 0]
    values[scale[Scale.PERCENT]] /= 100
    values[scale[Scale.PER_ROW]] /= rows
    values[scale[Scale.SQUARED]] **= 0.5
    rates = np.array([role.is_share for role in roles])
    values[rates] = np.clip(values[rates], 0, 1)
    about_rows = np.array([role.family not in (Family.ROWS, Family.FRESHNESS) for role in roles])
    values[about_rows[:, None] & ~(rows > 0)] = np.nan
    return values


def _find_judgeable(frame: Frame, roles: list[Role], values: Array) -> Flags:
    """[series, judged window] Which series have a past to be judged by, and no other that says the same."""
    series = frame.timeline.series
    known = total(frame.teaches(values), frame.memory.errors, frame.first) >= min(
        _FEWEST_VALUES, _windows_needed(frame) - 1
    )
    known[0] = True
    judged = known.copy()
    rows = {key: row for row, key in enumerate(series)}
    pairs = [
        (row, rows[column, metric])
        for row, ((column, _), role) in enumerate(zip(series, roles, strict=True))
        for metric in role.repeats
        if (column, metric) in rows
    ]
    if pairs:
        copies, originals = np.array(pairs).T
        judged[copies] &= ~known[originals]
    return judged


def _widening(frame: Frame, roles: list[Role], judged: Flags, thresholds: Floats) -> Widening:
    table_wide = np.array([[role.family in _TABLE_WIDE] for role in roles])
    width = np.maximum((judged & ~table_wide).sum(axis=0), 10) / _ORDINARY_WIDTH
    room = np.where(frame.holidays[frame.first :] & ~table_wide, _HOLIDAY_ROOM, 1)
    threshold = thresholds[:, None] / DEFAULT_THRESHOLD * room
    return Widening(threshold, threshold * (np.where(table_wide, 1, width) * frame.chances) ** _CROWDING)


def _bands_by_family(
    frame: Frame, families: dict[Family, Indices], values: Array, now: Array, widening: Widening
) -> Iterator[tuple[Indices, LearntBands]]:
    if (measures := families.get(Family.MEASURES)) is not None:
        series = [frame.timeline.series[row] for row in measures]
        past, judged = (
            _with_sizes(frame, measures, values, frame.rows),
            _with_sizes(frame, measures, now, frame.judged_rows),
        )
        yield measures, measure_bands(batch_series(frame, series, past, judged), widening.of(measures))
    others = {family: rows for family, rows in families.items() if family is not Family.MEASURES}
    # One pass learns them all, as each pass has a fixed cost of about a millisecond.
    scaled = [_on_learning_scale(frame, family, values[rows]) for family, rows in others.items()]
    learnt = learn_forecast(frame, *(np.concatenate(part) for part in zip(*scaled, strict=True)))
    done = 0
    for family, rows in others.items():
        forecast, done = learnt.of(done + np.arange(len(rows))), done + len(rows)
        if family is Family.ROWS:
            yield rows, volume_bands(frame, forecast, widening.of(rows))
        elif family is Family.FRESHNESS:
            yield rows, freshness_bands(frame, values[rows], forecast, widening.of(rows))
        else:
            bands = rate_bands(frame, values[rows], forecast, *_RATE_TOLERANCES[family], widening.of(rows))
            if family in _BROKEN:
                bands = hold_total_breakage(frame, values[rows], bands, _BROKEN[family], widening.of(rows))
            yield rows, bands


def _on_learning_scale(frame: Frame, family: Family, values: Array) -> tuple[Array, Array]:
    """[series, window] The values on the scale on which they are learnt, and their noise factors."""
    if family is Family.ROWS:
        values, noise_factor = steadied_rows(frame)[None], np.ones_like(frame.noise_factor)
    elif family is Family.FRESHNESS:
        noise_factor = freshness_noise_factor(frame.noise_factor)
    else:
        values, noise_factor = angles(values), frame.noise_factor
    return values, np.broadcast_to(noise_factor, values.shape)


def _with_sizes(frame: Frame, rows: Indices, values: Array, row_counts: Array) -> SizedValues:
    series = frame.timeline.series
    where = {key: row for row, key in enumerate(series)}
    # Row 0 stands for a null rate that is not measured.
    null_rows = np.array([where.get((series[row][0], "nulls_percent"), 0) for row in rows])
    nulls = np.where(null_rows[:, None] > 0, filled(values[null_rows], 0.0), 0)
    return SizedValues(values[rows], row_counts * (1 - nulls))


def _restore_units(
    frame: Frame, roles: list[Role], scale: dict[Scale, Flags], expected: Array, low: Array, high: Array
) -> None:
    rows = frame.judged_rows
    for part in (expected, low, high):
        part[scale[Scale.PERCENT]] *= 100
        part[scale[Scale.PER_ROW]] *= rows
        part[scale[Scale.SQUARED]] **= 2
    for row in np.flatnonzero(scale[Scale.ELASTIC]):
        # The band stretches with the row count. A custom metric's does so only while that count is normal,
        # because the metric may be the user's own measure of volume.
        excused = np.clip(rows, low[0], high[0]) if roles[row].signed else rows
        wobble = filled(np.where(expected[0] > 0, excused / expected[0], 1), 1.0)
        low[row], high[row] = np.fmin(low[row], low[row] * wobble), np.fmax(high[row], high[row] * wobble)
