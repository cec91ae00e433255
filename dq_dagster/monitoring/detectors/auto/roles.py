"""How each metric is judged, by its name."""

from dataclasses import dataclass
from enum import Enum, auto


class Family(Enum):
    """Metrics that are learnt on the same scale, and that chance moves in the same way."""

    ROWS = auto()
    FRESHNESS = auto()
    #: Counts of some of a window's rows, as a number or as a percentage.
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
    #: The names of its tolerances in `Parameters`, below and above. None lets it move freely on that side.
    tolerances: tuple[str | None, str | None]
    scale: Scale = Scale.PLAIN
    #: A metric of the same column that says the same thing, and is judged instead.
    repeats: str | None = None
    #: Whether the metric can be negative.
    signed: bool = False

    @property
    def is_share(self) -> bool:
        return self.family is Family.SHARES


# Fewer gaps are seldom bad news.
_GAPS, _SHARE, _OTHER = ("fewer_gaps", "share"), ("share", "share"), ("other", "other")
_GAP_PERCENT, _PERCENT = (Role(Family.SHARES, sides, Scale.PERCENT) for sides in (_GAPS, _SHARE))
_COUNT = Role(Family.SHARES, _SHARE, Scale.PER_ROW)
_EXTREME = Role(Family.MEASURES, ("extreme", "extreme"), signed=True)
_LENGTH = Role(Family.MEASURES, ("length", "scatter"))
_ROLES = {
    "row_count": Role(Family.ROWS, ("fewer_rows", "more_rows")),
    "freshness": Role(Family.FRESHNESS, (None, "staler"), signed=True),
    "repeated_rows_percent": Role(Family.SHARES, (None, "repeats"), Scale.PERCENT),
    "distinct_table_rows": _COUNT,
    "nulls_percent": _GAP_PERCENT,
    "nulls_count": Role(Family.SHARES, _GAPS, Scale.PER_ROW, "nulls_percent"),
    "missing_percent": _GAP_PERCENT,
    "missing_count": Role(Family.SHARES, _GAPS, Scale.PER_ROW, "missing_percent"),
    "non_finite_count": Role(Family.SHARES, _GAPS, Scale.PER_ROW),
    "orphans_percent": Role(Family.SHARES, (None, "share"), Scale.PERCENT),
    "zero_percent": _PERCENT,
    "zero_count": Role(Family.SHARES, _SHARE, Scale.PER_ROW, "zero_percent"),
    "count_true": _COUNT,
    "count_false": _COUNT,
    # Two of these on one column may hold different patterns, so none stands in for another.
    "match_regex": _COUNT,
    "not_match_regex": _COUNT,
    "match_regex_percent": _PERCENT,
    "not_match_regex_percent": _PERCENT,
    "min": _EXTREME,
    "max": _EXTREME,
    "avg": Role(Family.MEASURES, ("mean", "mean"), signed=True),
    "sum": Role(Family.MEASURES, _OTHER, Scale.PER_ROW, signed=True),
    "stddev": Role(Family.MEASURES, (None, "scatter")),
    "variance": Role(Family.MEASURES, (None, "scatter"), Scale.SQUARED, "stddev"),
    "min_length": _LENGTH,
    "max_length": _LENGTH,
    "avg_length": Role(Family.MEASURES, ("mean_length", "length")),
    "distinct_values": Role(Family.MEASURES, _OTHER, Scale.ELASTIC),
    "approx_distinct_values": Role(Family.MEASURES, _OTHER, Scale.ELASTIC, "distinct_values"),
    "duplicate_values": Role(Family.MEASURES, _OTHER, Scale.ELASTIC),
    "duplicate_rows": _COUNT,
    "unique_rows": _COUNT,
}
_CUSTOM = Role(Family.MEASURES, _OTHER, Scale.ELASTIC, signed=True)


def role_of(metric: str) -> Role:
    return _ROLES.get(metric, _CUSTOM)
