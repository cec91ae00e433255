"""Daily windows and their records, made without a warehouse."""

from datetime import datetime, time, timezone
from zoneinfo import ZoneInfo

import numpy as np

from dq_dagster.model.series import Series, SeriesLayout
from dq_dagster.model.window import Window, WindowRecord
from dq_dagster.monitoring.windows.calendar import Calendar
from dq_dagster.monitoring.windows.schedule import Schedule
from tests.support.site import day

ROWS_AND_PRICE = SeriesLayout((Series(None, "row_count"), Series("price", "avg")), ())


def midnight(offset):
    return datetime.combine(day(offset), time(), timezone.utc)


def window(offset):
    return Window(midnight(offset), midnight(offset + 1))


def offsets(windows):
    return [(each.start - midnight(0)).days for each in windows]


def record(offset, *values, layout=ROWS_AND_PRICE, **fields):
    return WindowRecord(window(offset), layout, np.array([values or (9, 1)], float), **fields)


def by_window(*records):
    return {each.window: each for each in records}


def daily_schedule(*asked):
    return Schedule(Calendar("day", ZoneInfo("UTC")), list(map(window, asked)))
