"""The one rule for values that nobody asked us to look at: only a true category may be stored or named.

A true category belongs to a small vocabulary, is on many rows, is not private, and does not look personal.
"""

from collections.abc import Mapping

from dq_dagster.privacy.personal import find_personal_values, is_personal_name, may_name_people
from dq_dagster.privacy.policy import TablePolicy

#: A column with more values than this is no vocabulary.
MOST_VALUES = 200
#: A value on fewer rows is never named.
FEWEST_ROWS = 10
#: Where a larger share of the rows has a value of its own, the column is free text or a key.
_MOST_UNIQUE_SHARE = 0.25


def may_hold_categories(policy: TablePolicy, column: str) -> bool:
    """Whether each of the column's values may be counted under a code, as far as the settings and its name tell."""
    return not (policy.hides(column) or is_personal_name(column))


def may_name_values(policy: TablePolicy, column: str) -> bool:
    """Whether its values may also be named."""
    return may_hold_categories(policy, column) and not may_name_people(column)


def find_categories(policy: TablePolicy, column: str, rows_by_value: Mapping[str, int]) -> set[str]:
    """The values of a column that may be stored and named without having been asked for.

    Args:
        policy: The policy of the column's table.
        column: The column's name.
        rows_by_value: The rows of each of its values, as text and without NULL. Give all the values, or
            more than `MOST_VALUES` of them.

    Returns:
        The true categories among them.

    Example:
        >>> find_categories(TablePolicy(), "status", {"paid": 900, "void": 75, "test": 2}) == {"paid", "void"}
        True
    """
    if len(rows_by_value) > MOST_VALUES or not may_name_values(policy, column):
        return set()
    counts = list(rows_by_value.values())
    if counts.count(1) > _MOST_UNIQUE_SHARE * sum(counts):
        return set()
    common = {value for value, rows in rows_by_value.items() if rows >= FEWEST_ROWS}
    return common and common - find_personal_values(column, rows_by_value)
