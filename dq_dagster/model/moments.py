"""Times as users write them."""

import re
from datetime import date, datetime, time, timezone, tzinfo

from dq_dagster.errors import SettingsError

UTC = timezone.utc

Moment = datetime | date | str


def parse_moment(given: Moment, zone: tzinfo, name: str) -> datetime:
    """A date or a timestamp in UTC, to the second. One without an offset is read in `zone`."""
    if isinstance(given, str):
        # Python 3.10 reads neither Z nor an offset without a colon.
        text = re.sub(r"\s*(Z|UTC)$", "+00:00", given.strip(), flags=re.IGNORECASE)
        text = re.sub(
            r"(:\d\d)(?:\.\d+)?\s*([+-]\d\d):?(\d\d)?$", lambda m: f"{m[1]}{m[2]}:{m[3] or '00'}", text
        )
        try:
            given = datetime.fromisoformat(text)
        except ValueError:
            raise SettingsError(
                f"{name} '{given}' is not a date or a timestamp. Write it like 2026-01-31 or 2026-01-31T09:00+01:00."
            ) from None
    if not isinstance(given, datetime):
        given = datetime.combine(given, time())
    if not 1900 <= given.year < 3000:
        raise SettingsError(f"{name} '{given}' is not between the years 1900 and 2999.")
    # Made anew, as a subclass has arithmetic of its own: pendulum's loses this zone.
    return datetime.fromtimestamp(given.replace(tzinfo=given.tzinfo or zone, microsecond=0).timestamp(), UTC)
