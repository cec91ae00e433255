"""What to look for in a table, and how."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dq_dagster.diffing.columns.histograms import DEFAULT_BINS
from dq_dagster.diffing.columns.top_k import DEFAULT_K
from dq_dagster.errors import SettingsError, unknown

TABLE_DIFFS = ("schema", "row_count", "value")
COLUMN_DIFFS = ("profile", "histogram", "top_k")
MOST_SAMPLES = 100_000


@dataclass(frozen=True)
class Scope:
    """Which rows and columns are compared, and on what key. None leaves it to the table's settings."""

    key: tuple[str, ...] | None = None
    #: Compare only these, and the key.
    columns: tuple[str, ...] | None = None
    exclude_columns: tuple[str, ...] | None = None
    where: str | None = None
    #: The name under which the user wrote `where`, for messages.
    where_setting: str = field(default="where", compare=False)
    tolerance: float | None = None
    max_rows: float | None = None
    #: Whether profiles may estimate distinct counts and medians.
    approximate: bool | None = None


@dataclass(frozen=True)
class DiffRequest:
    #: None runs the table diffs, and the column diffs on the columns that differ or are new, and seeks causes.
    diffs: tuple[str, ...] | None = None
    #: Rows to show of each kind. Any at all also lets text and rare values be named.
    samples: int = 0
    top_k: int = DEFAULT_K
    bins: int = DEFAULT_BINS
    #: Whether the branch's tables are held to production's monitors. None leaves it to `diffs`.
    monitors: bool | None = None

    def __post_init__(self) -> None:
        for name in self.diffs or ():
            if name not in (*TABLE_DIFFS, *COLUMN_DIFFS):
                raise SettingsError(f"--diffs: {unknown('diff', name, (*TABLE_DIFFS, *COLUMN_DIFFS))}")
        if self.diffs == ():
            raise SettingsError(f"--diffs is empty. Name any of {','.join((*TABLE_DIFFS, *COLUMN_DIFFS))}.")
        limits = {"samples": (0, MOST_SAMPLES), "top_k": (1, 1000), "bins": (1, 1000)}
        for name, (least, most) in limits.items():
            if not isinstance(value := getattr(self, name), int) or not least <= value <= most:
                raise SettingsError(
                    f"--{name.replace('_', '-')} must be from {least} to {most:,}, not {value!r}."
                )

    @property
    def everywhere(self) -> tuple[str, ...]:
        return self.diffs or TABLE_DIFFS

    @property
    def checks_monitors(self) -> bool:
        """A request that names its diffs gets only those, unless it asks for the monitors too."""
        return self.diffs is None if self.monitors is None else self.monitors


def diff_names(given: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    words = ",".join([given] if isinstance(given, str) else given).replace(",", " ").split()
    return tuple(dict.fromkeys(word.lower().replace("-", "_") for word in words))
