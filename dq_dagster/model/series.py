"""What is measured in a window: its series, and the segments by which they are split."""

from typing import NamedTuple

#: One value of each dimension column, as text.
Segment = tuple[str | None, ...]

#: The built-in metrics that count the rows without a value, the plainest first.
ABSENCE_METRICS = ("nulls_percent", "missing_percent", "nulls_count", "missing_count")
#: The definition of a series whose values are times: seconds since 1970 on the clocks of the table's time zone.
OF_TIMES = "times"
#: The built-in metrics that tell of how many rows there are.
VOLUME_METRICS = ("row_count", "repeated_rows_percent", "freshness", "distinct_table_rows")
#: The share of rows whose foreign key has no parent. A column's second key is called orphans_percent_2.
ORPHANS = "orphans_percent"


class Series(NamedTuple):
    column: str | None
    metric: str
    #: A digest of the metric's parameters or SQL; empty if it has neither.
    definition: str = ""


def orphans_definition(parent: str, digest: str) -> str:
    """The definition of a series of orphans. It holds the parent's name, for the sentences."""
    return f"{parent} {digest}"


def parent_in(definition: str | None) -> str:
    return (definition or "").rpartition(" ")[0] or "its parent"


class SeriesLayout(NamedTuple):
    """What a window's numbers mean. Many windows share one, so it is stored once."""

    series: tuple[Series, ...]
    dimensions: tuple[str, ...]
