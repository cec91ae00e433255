"""Running a profile scan, and keeping of its values only what is safe to keep."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from sys import intern

import numpy as np

from dq_dagster.errors import WarehouseError
from dq_dagster.model.profile import HOURS_IN_A_DAY, NO_PROFILE, POOLED, TRAITS, Profile, code_of
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.detectors.timeline import Floats
from dq_dagster.monitoring.metrics.profiling import DATE_CLASSES, OF_DATES, classes_of
from dq_dagster.monitoring.scan.profile_queries import COUNTED, ProfileScan, read_list
from dq_dagster.privacy.categories import find_categories
from dq_dagster.privacy.personal import find_personal_values
from dq_dagster.warehouse.connection import Row, Warehouse
from dq_dagster.warehouse.execution import Cancelled

_ADVICE = (
    "To do without the profile, set dq_profiling: false, or name columns in dq_profiling_exclude_columns."
)


def add_profiles(
    scan: ProfileScan, warehouse: Warehouse, records: Sequence[WindowRecord]
) -> list[WindowRecord]:
    """The scan's records, each with its profile or with the reason why it has none.

    A profile that nobody asked for must not cost a table its other checks, so only one that the settings ask for
    raises when its query fails.
    """
    send = warehouse.query if scan.is_stacked else warehouse.query_large_groups
    try:
        rows = [row for sql in scan.queries() for row in send(sql).rows]
    except Cancelled:
        raise
    except WarehouseError as error:
        problem = f"The table could not be profiled: {str(error).rstrip('.')}. {_ADVICE}"
        if scan.scan.plan.table.settings.profiling:
            raise WarehouseError(problem) from None
        return [
            replace(record, profile=NO_PROFILE, profile_problem=problem if record.rows else None)
            for record in records
        ]
    return [
        replace(record, profile=_make_profile(scan, counts, lists) if record.begun else NO_PROFILE)
        for record, (counts, lists) in zip(records, _split_by_window(scan, rows), strict=True)
    ]


def _split_by_window(scan: ProfileScan, rows: Sequence[Row]) -> Iterator[tuple[Floats, dict[int, str]]]:
    """For each window, the [value, trait] counts, and the lists of values by their place."""
    windows = len(scan.scan.windows)
    numbers = np.array([row[:-1] for row in rows], dtype=float).reshape(len(rows), 2 + len(COUNTED))
    counts = np.zeros((windows, len(scan.values), len(TRAITS)))
    at_window, at_value = numbers[:, :2].astype(int).T[..., None]
    counts[at_window, at_value, [TRAITS.index(trait) for trait in COUNTED]] = numbers[:, 2:]
    counts[:, [[trait not in value.traits for trait in TRAITS] for value in scan.values]] = np.nan

    lists: list[dict[int, str]] = [{} for _ in range(windows)]
    for row in rows:
        if row[-1]:
            lists[row[0]][row[1]] = row[-1]
    return zip(counts, lists, strict=True)


def _make_profile(scan: ProfileScan, counts: Floats, lists: Mapping[int, str]) -> Profile:
    hours, names = np.zeros(HOURS_IN_A_DAY), {}
    places: list[int] = []
    codes: list[int] = []
    rows: list[int] = []
    for place in sorted(lists):
        value, rows_by_value = scan.values[place], read_list(lists[place])
        if place == 0:
            hours[list(map(int, rows_by_value))] = list(rows_by_value.values())
        elif value.traits == OF_DATES:
            for trait in DATE_CLASSES[1:]:
                counts[place, TRAITS.index(trait)] = sum(
                    rows_by_value.get(str(at), 0) for at in classes_of(trait)
                )
        elif len(personal := find_personal_values(value.name, rows_by_value)) < len(rows_by_value):
            places += [place - 1] * len(rows_by_value)
            codes += [POOLED if text in personal else code_of(text) for text in rows_by_value]
            rows += rows_by_value.values()
            if categories := find_categories(scan.plan.policy, value.name, rows_by_value):
                names[value.name] = {code_of(text): intern(text) for text in sorted(categories)}
    values = np.array([places, codes, rows], dtype=np.int64)
    # Engines list values in any order. In a fixed one, equal windows have equal profiles.
    values = values[:, np.lexsort(values[::-1])]
    return Profile(
        int(counts[0, 0]), scan.plan.columns, counts[1:], values, names, hours if scan.has_hours else None
    )
