"""How series and segments are named, and how a sentence says what was measured."""

from collections.abc import Mapping

_LONGEST_VALUE = 80
_ROW_STATES = {
    ("nulls_count", "nulls_percent"): "is null",
    ("missing_count", "missing_percent"): "is null or empty",
    ("zero_count", "zero_percent"): "is zero",
    ("match_regex", "match_regex_percent"): "matches its pattern",
    ("not_match_regex", "not_match_regex_percent"): "does not match its pattern",
}
#: A metric that is not here is told as "METRIC of COLUMN is VALUE".
_PHRASES = {
    "row_count": "{value} rows",
    "freshness": "the newest row is {value} old",
    "repeated_rows_percent": "{value} of rows repeat another row",
    "distinct_table_rows": "{value} distinct rows",
    "min": "the smallest {column} is {value}",
    "max": "the largest {column} is {value}",
    "avg": "{column} averages {value}",
    "sum": "{column} adds up to {value}",
    "stddev": "the standard deviation of {column} is {value}",
    "variance": "the variance of {column} is {value}",
    "non_finite_count": "{column} is NaN or infinite in {value} rows",
    "min_length": "the shortest {column} has {value} characters",
    "max_length": "the longest {column} has {value} characters",
    "avg_length": "{column} averages {value} characters",
    "count_true": "{column} is true in {value} rows",
    "count_false": "{column} is false in {value} rows",
    "distinct_values": "{column} has {value} distinct values",
    "approx_distinct_values": "{column} has about {value} distinct values",
    "duplicate_values": "{value} values of {column} are repeated",
    "duplicate_rows": "{value} rows share their {column}",
    "unique_rows": "{value} rows have a unique {column}",
    **{count: f"{{column}} {state} in {{value}} rows" for (count, _), state in _ROW_STATES.items()},
    **{share: f"{{column}} {state} in {{value}} of rows" for (_, share), state in _ROW_STATES.items()},
}
_SINGULARS = (
    ("{value} rows", "{value} row"),
    ("row share their", "row shares its"),
    ("row have", "row has"),
    ("{value} characters", "{value} character"),
)


def series_label(column: str | None, metric: str | None) -> str:
    return f"{metric} of {column}" if column else str(metric)


def segment_label(segment: Mapping[str, str | None]) -> str:
    """A segment's name, such as "country = NZ, app = NULL"."""

    def shown(value: str | None) -> str:
        return "NULL" if value is None else shorten_value(value) or "''"

    return ", ".join(f"{name} = {shown(value)}" for name, value in segment.items())


def shorten_value(value: str) -> str:
    return value[:_LONGEST_VALUE] + "…" * (len(value) > _LONGEST_VALUE)


def state_value(column: str | None, metric: str | None, value: str, *, is_custom: bool = False) -> str:
    """What was measured: "41 rows", "amount averages 1,725". A custom metric may have a built-in one's name."""
    if is_custom or metric not in _PHRASES:
        return f"{series_label(column, metric)} is {value}"
    phrase = _PHRASES[metric]
    if value == "1":
        for plural, singular in _SINGULARS:
            phrase = phrase.replace(plural, singular)
    return phrase.format(column=column, value=value)
