"""Which of a table's columns dates its rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.types import Column, Kind

#: A look at this many rows shows a column that is empty or constant.
SAMPLED_ROWS = 100_000
DAY_SECONDS = 86_400
_MOST_CANDIDATES = 20

#: How likely a column with one of these words in its name is to date the row. The first line that matches counts.
_WORDS = (
    (None, r"birth\w*|born|dob|expir\w*|due|until|to|deleted|cancell?ed|next|planned|estimated|expected"),
    (0, r"updated?|modified|changed|edited|last|latest|recent|synced"),
    (1, r"first|ended|end|closed|finished|completed|shipped|delivered|returned|refunded"),
    (2, r"loaded|ingested|inserted|extracted|imported|etl|batch\w*"),
    (4, r"created?|creation|event|occurred|happened"),
)
_PLAIN_NAME, _NAMED_AFTER_TABLE = 3, 5
_TIME_WORDS = frozenset(("at", "date", "datetime", "time", "timestamp", "ts"))


@dataclass(frozen=True)
class TimeColumn:
    column: Column
    #: See `_WORDS`.
    promise: int
    #: The span of its values in seconds since 1970, known only if the sample was the whole table.
    oldest: float | None
    newest: float | None

    @property
    def moves(self) -> bool:
        """Whether a row's value changes, which would take the row from one window to another."""
        return self.promise == 0


def declared_time(node: Node) -> tuple[str, str] | None:
    """The column or expression that dbt has been told of, and the setting that tells it."""
    config = node.get("config") or {}
    partition = config.get("partition_by")
    is_by_time = isinstance(partition, dict) and partition.get("data_type", "date") != "int64"
    places = {
        "event_time": config.get("event_time"),
        "partition_by": partition.get("field") if isinstance(partition, dict) and is_by_time else None,
        # It is often stamped anew by each update, which suits dbt's freshness but not windows.
        "loaded_at_field": loaded
        if (loaded := node.get("loaded_at_field")) and _promise(loaded, node) != 0
        else None,
    }
    if node["resource_type"] == "snapshot":
        renamed = (config.get("snapshot_meta_column_names") or {}).get("dbt_valid_from")
        places["snapshot's start of validity"] = renamed or "dbt_valid_from"
    return next(((str(value), place) for place, value in places.items() if value), None)


def sample_times(
    warehouse: Warehouse, node: Node, columns: Sequence[Column], clock: datetime
) -> tuple[int, list[TimeColumn]]:
    """The number of rows sampled, and the columns that could date them, best first."""
    named = [(promise, column) for column in columns if (promise := _promise(column.name, node)) is not None]
    named = sorted(named, key=lambda item: -item[0])[:_MOST_CANDIDATES]
    dialect = warehouse.dialect
    quoted = [dialect.quote(column.name) for _, column in named]
    measures = [
        f"count({name}), {dialect.epoch(f'min({name})')}, {dialect.epoch(f'max({name})')}" for name in quoted
    ]
    source = dialect.source(node["relation_name"])
    sample = f"select {', '.join(quoted) or '1 as one'} from {source} limit {SAMPLED_ROWS}"
    [(rows, *numbers)] = warehouse.query(
        f"select {', '.join(['count(*)', *measures])} from ({sample}) as sampled"
    ).rows
    is_whole, found = rows < SAMPLED_ROWS, []
    for at, (promise, column) in enumerate(named):
        filled, *ends = numbers[3 * at : 3 * at + 3]
        oldest, newest = (math.nan if end is None else float(end) for end in ends)
        # A stamp of the last rebuild has one value. In part of a large table, so may a day.
        is_constant = rows > 1 and oldest == newest and (is_whole or column.kind is not Kind.DATE)
        if filled >= 0.9 * rows and not is_constant and not oldest > clock.timestamp():
            is_known = is_whole and math.isfinite(oldest + newest)
            found.append(TimeColumn(column, promise, *((oldest, newest) if is_known else (None, None))))
    return rows, found


def time_as_text(node: Node, columns: Sequence[Column]) -> Column | None:
    """The text column that, by its name, would date the rows if it were converted."""
    named = [
        column
        for column in columns
        if column.kind is Kind.TEXT
        and _promise(column.name, node)
        and _TIME_WORDS & {*_words(column.name)[-1:]}
    ]
    return max(named, key=lambda column: _promise(column.name, node) or 0, default=None)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _promise(name: str, node: Node) -> int | None:
    words = _words(name)
    for promise, pattern in _WORDS:
        if any(re.fullmatch(pattern, word) for word in words):
            return promise
    # ordered_at or order_date, in orders.
    stems = {word.rstrip("s") for word in re.findall(r"[a-z]{4,}", node["name"].lower())}
    return _NAMED_AFTER_TABLE if any(word.startswith(tuple(stems)) for word in words) else _PLAIN_NAME
