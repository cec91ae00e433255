"""A table's windows as Dagster partitions."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, partial
from zoneinfo import ZoneInfo

import dagster as dg

from dq_dagster.model.moments import parse_moment
from dq_dagster.project.config.settings import TableSettings

_CRON = {
    "hour": "0 * * * *",
    "day": "0 0 * * *",
    "week": "0 0 * * 1",
    "month": "0 0 1 * *",
    "quarter": "0 0 1 1,4,7,10 *",
    "year": "0 0 1 1 *",
}


@dataclass(frozen=True, order=True)
class Partitioning:
    grain: str
    time_zone: str
    #: The period that holds the clock is the last partition.
    has_open_period: bool

    @classmethod
    def of(cls, settings: TableSettings) -> "Partitioning":
        return cls(settings.time_gradient, settings.time_zone, settings.measures_open_period)

    @property
    def name(self) -> str:
        """The name in jobs and steps, such as day, day_america_new_york or day_open."""
        zone = "" if self.time_zone == "UTC" else self.time_zone.lower().replace("+", "_plus_")
        return "_".join(filter(None, (self.grain, re.sub(r"\W", "_", zone), "open" * self.has_open_period)))

    @property
    def job_name(self) -> str:
        return f"dq_monitor_{self.name}"


@cache
def partitions_for(
    partitioning: Partitioning, start_date: str | date | datetime
) -> dg.TimeWindowPartitionsDefinition:
    """The partitions of a partitioning. The first is the window that holds `start_date`."""
    zone = ZoneInfo(partitioning.time_zone)
    moment = parse_moment(start_date, zone, "start_date").astimezone(zone)
    starting_at = partial(
        dg.TimeWindowPartitionsDefinition,
        fmt="%Y-%m-%d-%H:%M" if partitioning.grain == "hour" else "%Y-%m-%d",
        cron_schedule=_CRON[partitioning.grain],
        timezone=partitioning.time_zone,
        end_offset=int(partitioning.has_open_period),
    )
    # Given a moment inside a window, Dagster would start with the next one.
    return starting_at(start=starting_at(start=moment).get_partition_key_for_timestamp(moment.timestamp()))
