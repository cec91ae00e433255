"""The `holidays` setting: country codes and dates."""

import re
from collections.abc import Iterable, Sequence
from datetime import date

from dq_dagster.errors import SettingsError, unknown


def holiday_dates(entries: Sequence[str], years: Iterable[int]) -> set[date]:
    found: set[date] = set()
    years = set(years)
    for entry in map(str.strip, entries):
        if re.match(r"\d", entry):
            try:
                found.add(date.fromisoformat(entry))
            except ValueError:
                raise SettingsError(f"holidays: '{entry}' is not a date. Write it like 2026-12-24.") from None
        else:
            found.update(_of_country(entry, years))
    return found


def _of_country(code: str, years: set[int]) -> Iterable[date]:
    import holidays

    country, _, subdivision = code.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=subdivision or None, years=years)
    except NotImplementedError:
        countries = holidays.list_supported_countries()
        known = [f"{country}-{name}" for name in countries[country]] if country in countries else countries
        raise SettingsError(f"holidays: {unknown('country or region code', code, known)}") from None
