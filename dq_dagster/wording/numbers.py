"""Numbers in their metric's own unit."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import Enum

_DURATIONS = (("days", 86400, 2), ("hours", 3600, 2), ("minutes", 60, 2), ("seconds", 1, 0))
_FEWEST_DIGITS, _MOST_DIGITS = 3, 17
#: The start of the year 1 and the end of the year 9999, between which Python can write a time.
_FIRST_TIME, _LAST_TIME = -62135596800, 253402300800


class Unit(Enum):
    COUNT = "count"
    PERCENT = "percent"
    SECONDS = "seconds"
    #: Whole characters.
    LENGTH = "length"
    #: Like VALUE, but never negative.
    SIZE = "size"
    VALUE = "value"
    #: A date or a timestamp, as seconds since 1970 on a local clock.
    TIME = "time"


def number(value: float, unit: Unit = Unit.VALUE, digits: int = _FEWEST_DIGITS) -> str:
    """A number in its unit, with at least `digits` significant digits and all those of its whole part."""
    if math.isinf(value):
        return "infinity" if value > 0 else "-infinity"
    if unit is Unit.TIME and _FIRST_TIME <= value < _LAST_TIME:
        return _time(value, digits)
    value, suffix = _scale(value, unit)
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}{suffix}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0) if value else 0
    text = f"{value + 0.0:,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text) + suffix


def numbers_told_apart(values: Sequence[float], unit: Unit, digits: int = _FEWEST_DIGITS) -> list[str]:
    """Written with as many digits as it takes for unequal values not to look equal."""
    attempts = ([number(value, unit, more) for value in values] for more in range(digits, _MOST_DIGITS + 1))
    return next((texts for texts in attempts if len(set(texts)) == len(set(values))), list(map(repr, values)))


def value_and_bound(value: float, bound: float, unit: Unit) -> tuple[str, str]:
    """A measured value beside a bound that a user wrote, which is never rounded."""
    if unit is Unit.TIME:
        shown, exact = numbers_told_apart([value, _as_written(bound)], unit)
        return shown, exact
    scaled, _ = _scale(bound, unit)
    digits = _digits_of(scaled)
    if unit is Unit.SECONDS and digits > _digits_of(bound):
        # 100,000 seconds is no round number of hours.
        shown, exact = value_and_bound(value, bound, Unit.VALUE)
        return f"{shown} seconds", f"{exact} seconds"
    return numbers_told_apart([value, bound], unit, digits)[0], number(bound, unit, digits)


def value_and_range(
    value: float | None, low: float | None, high: float | None, unit: Unit
) -> tuple[str, str]:
    """A value and a range in words, such as ("41", "88 to 113"). None is no value, or a side with no bound."""
    if unit is Unit.TIME and high is not None:
        high = _as_written(high)
    if unit in (Unit.COUNT, Unit.LENGTH) and (low is None or high is None or high - low >= 1):
        low, high = low and math.ceil(low), high and math.floor(high)
    texts = iter(numbers_told_apart([item for item in (value, low, high) if item is not None], unit))
    shown, least, most = (None if item is None else next(texts) for item in (value, low, high))
    if least and most:
        return shown or "no value", least if low == high else f"{least} to {most}"
    return shown or "no value", f"at least {least}" if least else f"up to {most}" if most else "any value"


def _time(seconds: float, digits: int) -> str:
    """A time without the parts that are zero. A second's fraction is written only for the most digits."""
    shown = seconds if digits == _MOST_DIGITS else math.floor(seconds)
    text = (datetime(1970, 1, 1) + timedelta(seconds=shown)).isoformat(" ")
    return text.removesuffix(":00").removesuffix(" 00:00")


def _as_written(bound: float) -> float:
    """A date as an upper bound is kept as the last moment of its day, and is shown as that date."""
    return bound - bound % 86400 if math.nextafter(bound, math.inf) % 86400 == 0 else bound


def _scale(value: float, unit: Unit) -> tuple[float, str]:
    """The value as it is shown, and what follows it."""
    if unit is Unit.SECONDS:
        name, size = next((name, size) for name, size, least in _DURATIONS if abs(value) >= size * least)
        return value / size, f" {name}"
    return value, "%" if unit is Unit.PERCENT else ""


def _digits_of(value: float) -> int:
    """How many significant digits write the value exactly."""
    counts = range(_FEWEST_DIGITS, _MOST_DIGITS + 1)
    return next(count for count in counts if float(f"{value:.{count}g}") == value)
