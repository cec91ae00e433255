"""Only until its importers use project.time_filter."""

from dq_dagster.project.time_filter import TimeFilter as TimeFilter
from dq_dagster.project.time_filter import enclosed as enclosed
from dq_dagster.project.time_filter import joined as joined
