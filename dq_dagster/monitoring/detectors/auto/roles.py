"""How each metric is judged, by its name."""

from dataclasses import dataclass
from enum import Enum, auto


class Family(Enum):
    """Metrics whose bands are made in the same way."""

    ROWS = auto()
    FRESHNESS = auto()
    REPEATS = auto()
    #: Shares of rows that lack something, where a fall is seldom bad news.
    GAPS = auto()
    SHARES = auto()
    MEASURES = auto()


class Scale(Enum):
    """How a metric relates to the quantity that is judged in its place."""

    PLAIN = auto()
    PERCENT = auto()
    PER_ROW = auto()
    SQUARED = auto()
    #: It may or may not follow the number of rows.
    ELASTIC = auto()


@dataclass(frozen=True)
class Role:
    family: Family
    scale: Scale = Scale.PLAIN
    #: Metrics of the same column that say the same thing, and are judged instead.
    repeats: tuple[str, ...] = ()
    #: Whether the metric can be negative.
    signed: bool = False

    @property
    def is_share(self) -> bool:
        """Whether it counts some of a window's rows, as a number or as a percentage."""
        return self.family in (Family.REPEATS, Family.GAPS, Family.SHARES)


_SIGNED = Role(Family.MEASURES, signed=True)
_ROLES = {
    "row_count": Role(Family.ROWS),
    "freshness": Role(Family.FRESHNESS, signed=True),
    "repeated_rows_percent": Role(Family.REPEATS, Scale.PERCENT),
    "distinct_table_rows": Role(Family.SHARES, Scale.PER_ROW),
    "nulls_percent": Role(Family.GAPS, Scale.PERCENT),
    "nulls_count": Role(Family.GAPS, Scale.PER_ROW, ("nulls_percent",)),
    "missing_percent": Role(Family.GAPS, Scale.PERCENT),
    "missing_count": Role(Family.GAPS, Scale.PER_ROW, ("missing_percent",)),
    "non_finite_count": Role(Family.GAPS, Scale.PER_ROW),
    "zero_percent": Role(Family.SHARES, Scale.PERCENT),
    "zero_count": Role(Family.SHARES, Scale.PER_ROW, ("zero_percent",)),
    "count_true": Role(Family.SHARES, Scale.PER_ROW),
    "count_false": Role(Family.SHARES, Scale.PER_ROW),
    # Two of these on one column may hold different patterns, so none stands in for another.
    "match_regex": Role(Family.SHARES, Scale.PER_ROW),
    "not_match_regex": Role(Family.SHARES, Scale.PER_ROW),
    "match_regex_percent": Role(Family.SHARES, Scale.PERCENT),
    "not_match_regex_percent": Role(Family.SHARES, Scale.PERCENT),
    "min": _SIGNED,
    "max": _SIGNED,
    "avg": _SIGNED,
    "sum": Role(Family.MEASURES, Scale.PER_ROW, signed=True),
    "stddev": Role(Family.MEASURES),
    "variance": Role(Family.MEASURES, Scale.SQUARED, ("stddev",)),
    "min_length": Role(Family.MEASURES),
    "max_length": Role(Family.MEASURES),
    "avg_length": Role(Family.MEASURES),
    "distinct_values": Role(Family.MEASURES, Scale.ELASTIC),
    "approx_distinct_values": Role(Family.MEASURES, Scale.ELASTIC, ("distinct_values",)),
    "duplicate_values": Role(Family.MEASURES, Scale.ELASTIC),
    "duplicate_rows": Role(Family.SHARES, Scale.PER_ROW),
    "unique_rows": Role(Family.SHARES, Scale.PER_ROW),
}
_CUSTOM = Role(Family.MEASURES, Scale.ELASTIC, signed=True)


def role_of(metric: str) -> Role:
    return _ROLES.get(metric, _CUSTOM)
