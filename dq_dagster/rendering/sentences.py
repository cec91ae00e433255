"""Findings in words, with numbers in their metric's own units."""

import math
from collections.abc import Mapping, Sequence

from dq_dagster.monitoring.metrics.builtin import METRICS, Unit

_DURATIONS = (("days", 86400, 2), ("hours", 3600, 2), ("minutes", 60, 2), ("seconds", 1, 0))


def number(value: float, unit: Unit = Unit.VALUE, digits: int = 3) -> str:
    """At least `digits` significant digits, and never fewer than the whole part has."""
    suffix = "%" if unit is Unit.PERCENT else ""
    if unit is Unit.SECONDS:
        name, size = next((name, size) for name, size, least in _DURATIONS if abs(value) >= size * least)
        value, suffix = value / size, f" {name}"
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}{suffix}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0) if value else 0
    text = f"{value + 0.0:,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text) + suffix


def numbers_told_apart(values: Sequence[float], unit: Unit) -> list[str]:
    """Written with as many digits as it takes for unequal values not to look equal."""
    attempts = ([number(value, unit, digits) for value in values] for digits in range(3, 18))
    return next((texts for texts in attempts if len(set(texts)) == len(set(values))), list(map(repr, values)))


def unit_of(metric: str | None) -> Unit:
    return METRICS[metric].unit if metric in METRICS else Unit.VALUE


def series_label(column: str | None, metric: str | None) -> str:
    return f"{metric} of {column}" if column else str(metric)


def dimension_label(dimension: Mapping[str, str | None]) -> str:
    def shown(value: str | None) -> str:
        return "NULL" if value is None else "''" if value == "" else value[:80] + "…" * (len(value) > 80)

    return ", ".join(f"{name} = {shown(value)}" for name, value in dimension.items())


def value_and_range(
    value: float | None, low: float | None, high: float | None, unit: Unit
) -> tuple[str, str]:
    """Such as ("41", "88 to 113"). None stands for no value, and for a side with no bound."""
    if unit in (Unit.COUNT, Unit.LENGTH) and (low is None or high is None or high - low >= 1):
        low, high = low and math.ceil(low), high and math.floor(high)
    texts = iter(numbers_told_apart([item for item in (value, low, high) if item is not None], unit))
    shown, least, most = (None if item is None else next(texts) for item in (value, low, high))
    if least and most:
        return shown or "no value", least if low == high else f"{least} to {most}"
    return shown or "no value", f"at least {least}" if least else f"up to {most}"
