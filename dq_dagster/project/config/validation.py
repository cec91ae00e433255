"""Reading settings as loosely as people write them, and saying plainly what is wrong with one."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from dq_dagster.errors import SettingsError, unknown

_DURATION_UNITS = {
    "milliseconds": "ms|msecs?|millis|milliseconds?",
    "seconds": "s|secs?|seconds?",
    "minutes": "m|mins?|minutes?",
    "hours": "|h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "w|wks?|weeks?",
}


def as_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(unknown("time zone", name, available_timezones())) from None
    return name


def duration(value: Any) -> Any:
    """A number and a unit, such as `90 minutes` or `2h`. A bare number is hours."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", str(value).strip().lower()):
        for unit, spellings in _DURATION_UNITS.items():
            if re.fullmatch(spellings, match[2]):
                with suppress(OverflowError):
                    return timedelta(**{unit: float(match[1])})
    raise ValueError(f"'{value}' is not a duration. Write it like '90 minutes', '12 hours' or '2 days'.")


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Number = Annotated[float, Field(allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", str(key), cls.model_fields))
        return given


Model = TypeVar("Model", bound=Strict)


def validate(model: type[Model], values: Mapping[str, Any], written_as: Callable[[str], str]) -> Model:
    """Build the settings, a null meaning the default. An error names the key as the user wrote it."""
    try:
        return model.model_validate({key: value for key, value in values.items() if value is not None})
    except ValidationError as failure:
        error = failure.errors()[0]
        # Pydantic adds the branch of a union that it tried to the path.
        steps = [step for step in error["loc"] if not re.search(r"\[.*\]$", str(step))]
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps[1:])
        if error["type"] == "value_error":
            problem = str(error["ctx"]["error"])
        elif error["type"] == "literal_error":
            what = "detector" if steps[-1] == "name" else "value"
            problem = unknown(what, str(error["input"]), re.findall(r"'(\w+)'", error["ctx"]["expected"]))
        else:
            expected = re.sub(r" or instance of \w+", "", error["msg"].removeprefix("Input "))
            problem = f"{expected}, not {error['input']!r}."
        raise SettingsError(f"{written_as(str(steps[0]))}{path}: {problem}" if steps else problem) from None
