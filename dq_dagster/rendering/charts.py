"""The chart of a metric's history: its values, the expected band, and the windows that were flagged.

A PNG, because mail clients show no SVG. It holds only numbers and dates; its title goes beside it, as text.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from itertools import pairwise

from PIL import Image, ImageDraw, ImageFont

from dq_dagster.model.finding import Finding, SeriesDetail
from dq_dagster.model.trace import Point, Trace
from dq_dagster.rendering.text import BARS
from dq_dagster.wording.numbers import Unit, numbers_told_apart

WIDTH, HEIGHT = 640, 190
#: Drawn this many times larger and then reduced, which smooths the lines.
_SCALE = 2
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 24, 14, 26
_INK, _FAINT, _GRID, _BAND, _ALARM = "#3b4fd8", "#5f6675", "#e6e8ee", "#dde5fb", "#d6282e"


@dataclass(frozen=True)
class _Axes:
    count: int
    bottom: float
    top: float

    def x(self, at: float) -> float:
        return _SCALE * (_LEFT + (WIDTH - _LEFT - _RIGHT) * (at + 0.5) / self.count)

    def y(self, value: float) -> float:
        share = min(max((value - self.bottom) / (self.top - self.bottom), 0.0), 1.0)
        return _SCALE * (HEIGHT - _BOTTOM - (HEIGHT - _TOP - _BOTTOM) * share)


def chart_png(trace: Trace) -> bytes:
    points, unit = trace.points, unit_of(trace.finding)
    ticks = _ticks(points, unit)
    axes = _Axes(len(points), ticks[0], ticks[-1])
    picture = Image.new("RGB", (WIDTH * _SCALE, HEIGHT * _SCALE), "white")
    draw = ImageDraw.Draw(picture)

    for at, point in enumerate(points):
        if point.low <= point.high:
            draw.rectangle(
                (axes.x(at - 0.5), axes.y(point.high) - 2, axes.x(at + 0.5), axes.y(point.low) + 2), _BAND
            )
    for tick, label in zip(ticks, numbers_told_apart(ticks, unit), strict=True):
        draw.line((axes.x(-0.5), axes.y(tick), axes.x(len(points) - 0.5), axes.y(tick)), _GRID, _SCALE)
        text = label if len(label) <= 11 or unit is Unit.TIME else f"{tick:.4g}"
        draw.text((axes.x(-0.5) - 8 * _SCALE, axes.y(tick)), text, _FAINT, _font(), anchor="rm")
    for at in range(len(points) - 1, -1, -math.ceil(len(points) / 6)):
        draw.text(
            (axes.x(at), (HEIGHT - _BOTTOM + 8) * _SCALE),
            _date_label(points, at),
            _FAINT,
            _font(),
            anchor="mt",
        )
    _draw_values(draw, axes, points)

    out = io.BytesIO()
    picture.reduce(_SCALE).quantize(64, Image.Quantize.FASTOCTREE).save(out, "PNG")
    return out.getvalue()


def unit_of(finding: Finding) -> Unit:
    return (isinstance(finding.detail, SeriesDetail) and finding.detail.unit) or Unit.VALUE


def sparkline(trace: Trace, length: int = 21) -> str:
    """The newest values as block characters, for places that show only text."""
    values = [point.value for point in trace.points[-length:]]
    known = [value for value in values if not math.isnan(value)] or [0.0]
    low, span = min(known), max(known) - min(known) or 1.0
    return "".join("·" if math.isnan(v) else BARS[round((v - low) / span * (len(BARS) - 1))] for v in values)


def _draw_values(draw: ImageDraw.ImageDraw, axes: _Axes, points: Sequence[Point]) -> None:
    places = [
        None if math.isnan(point.value) else (axes.x(at), axes.y(point.value))
        for at, point in enumerate(points)
    ]
    for earlier, later in pairwise(places):
        if earlier and later:
            draw.line((earlier, later), _INK, 2 * _SCALE)
    for at, (point, place) in enumerate(zip(points, places, strict=True)):
        if place:
            draw.circle(place, _SCALE * (4.5 if point.flagged else 2), _ALARM if point.flagged else _INK)
        elif point.flagged:
            draw.circle((axes.x(at), axes.y(axes.bottom)), _SCALE * 4.5, "white", _ALARM, 2 * _SCALE)


def _ticks(points: Sequence[Point], unit: Unit) -> list[float]:
    """Round numbers that span the values and the newest band. Older bands may run off the chart."""
    shown = [*(point.value for point in points), points[-1].low, points[-1].high]
    finite = [value for value in shown if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    span = max(high - low, 1e-9 * abs(high)) if high > low else abs(high) or 1.0
    size = next((size for size in (86400, 3600, 60) if unit is Unit.SECONDS and span > 2 * size), 1)
    if unit is Unit.TIME:
        # Only a date fits beside the axis, so the ticks are whole days.
        size, span = 86400, max(high - low, 4 * 86400)
    magnitude = size * 10.0 ** math.floor(math.log10(span / size / 4))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor * 4 >= span)
    step = max(step, 1.0) if unit is Unit.COUNT else step
    first = math.floor(low / step)
    return [at * step for at in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _date_label(points: Sequence[Point], at: int) -> str:
    start, length = points[at].start, (points[-1].start - points[0].start) / max(len(points) - 1, 1)
    if timedelta(0) < length < timedelta(hours=20):
        return f"{start:%a %H:%M}"
    return f"{start:%b %Y}" if length > timedelta(days=20) else f"{start.day} {start:%b}"


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(12 * _SCALE)
