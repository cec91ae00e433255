"""The inputs: one kind of project, stretched in one direction at a time."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date, timedelta

FIRST_DAY = date(2026, 1, 1)
#: Every shape has this model, and its last day has a finding.
FIRST_MODEL = "area0_step0_00"


@dataclass(frozen=True)
class Shape:
    models: int = 1
    #: The first so many models are monitored, and the first so many are changed by the branch.
    monitored: int = 1
    changed: int = 1
    columns: int = 20
    #: Of rows, and of history. The last one is left for the daily run.
    days: int = 30
    rows_a_day: int = 48
    gradient: str = "day"
    dimension_values: int = 0

    @property
    def today(self) -> date:
        return FIRST_DAY + timedelta(days=self.days)

    @property
    def yesterday(self) -> date:
        return self.today - timedelta(days=1)


@dataclass(frozen=True)
class Stretch:
    #: What is counted, and how many there are at the usual size.
    unit: str
    usual: int
    shape: Callable[[int], Shape]
    largest: int = 1_000_000
    #: Where timing every door would take too long, those that are timed unless others are named.
    doors: Collection[str] | None = None

    def size(self, times: float) -> int:
        return min(max(round(self.usual * times), 1), self.largest)


STRETCHES = {
    "tiny": Stretch("table", 1, lambda _: Shape(columns=4, rows_a_day=10), largest=1),
    "models": Stretch("models", 2000, lambda size: Shape(size, size // 10, size // 10, columns=6)),
    "monitored": Stretch(
        "monitored models",
        2000,
        lambda size: Shape(size, size, columns=4),
        doors=("dagster-dbt", "dagster-idle", "dagster"),
    ),
    "columns": Stretch("columns", 2000, lambda size: Shape(columns=size)),
    # A run covers at most 50,000 windows.
    "hourly": Stretch(
        "days by the hour", 365, lambda size: Shape(days=size, rows_a_day=480, gradient="hour"), largest=2000
    ),
    "history": Stretch("days of history", 1095, lambda size: Shape(3, 3, days=size)),
    "dimensions": Stretch(
        "dimension values", 100, lambda size: Shape(rows_a_day=20 * size, dimension_values=size)
    ),
}
