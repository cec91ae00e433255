"""What may be shown of one table."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from dq_dagster.errors import SettingsError
from dq_dagster.model.clearance import Clearance
from dq_dagster.model.series import OF_TIMES, Series
from dq_dagster.model.share import COMMONEST, FORMATS, HOURS, OF_VALUES, REPEATS
from dq_dagster.project.lineage.names import mentioned_in

#: Built-in metrics that only count rows, and so may be taken of a private column.
COUNTS_AND_RATES = frozenset(
    {
        *("row_count", "distinct_table_rows", "repeated_rows_percent", "count_true", "count_false"),
        *("nulls_count", "nulls_percent", "missing_count", "missing_percent", "zero_count", "zero_percent"),
        *("match_regex", "match_regex_percent", "not_match_regex", "not_match_regex_percent"),
        *(REPEATS, COMMONEST, *FORMATS),
        *("distinct_values", "approx_distinct_values", "duplicate_values", "duplicate_rows", "unique_rows"),
        *("non_finite_count", "orphans_percent"),
    }
)
#: Built-in metrics that tell of the values in their own column, and in no other.
STATISTICS = frozenset(
    {"min", "max", "avg", "sum", "stddev", "variance", "min_length", "max_length", "avg_length"}
)
#: The second pattern that is matched on a column is called match_regex_2.
_NUMBERED_PATTERN = re.compile(r"(regex|regex_percent|orphans_percent)_\d+$")


@dataclass(frozen=True)
class TablePolicy:
    """The policy of a table, a dbt test or a query. Column names in it are in lower case."""

    #: Whether a column that it has, or may have, is private.
    has_private: bool = False
    #: The private names. A list that covers many tables may put names here that this table lacks.
    private: frozenset[str] = frozenset()
    #: If it is set, no other column is public: one that has been dropped may have held private values.
    public: frozenset[str] | None = None
    #: Marked `dq_private: false`, which stops a column from inheriting privacy.
    cleared: frozenset[str] = frozenset()
    #: What is wrong with a privacy setting on the table or upstream of it. All is private until that is mended.
    error: str | None = None
    notes: tuple[str, ...] = ()
    #: For a private column that was renamed in the warehouse, its earlier name by its present one.
    renamed: Mapping[str, str] = field(default_factory=dict)
    #: The custom metrics that runs have accepted under today's settings. None if no privacy setting applies.
    vetted: Clearance | None = None
    #: The table's columns, where some name is private. Any other name is a field, an expression, or dropped.
    columns: frozenset[str] = frozenset()
    time_filter: str | None = None
    #: The column or expression by which dbt checks that a source is fresh.
    load_time: str | None = None
    find_exposure: Callable[[str], str | None] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def closed(cls, *, error: str | None = None, note: str | None = None) -> "TablePolicy":
        """A policy under which only counts and rates are shown."""
        return cls(has_private=True, public=frozenset(), error=error, notes=(note,) if note else ())

    @property
    def is_open(self) -> bool:
        """Whether all that was ever stored of the table may be shown."""
        return not (self.has_private or self.private) and self.public is None

    def check(self) -> None:
        """Raise a `SettingsError` if a privacy setting on the table, or upstream of it, is wrong."""
        if self.error:
            raise SettingsError(self.error)

    def hides(self, column: str) -> bool:
        """Whether only counts and rates of a column may be shown. A field or an expression goes by what it reads."""
        name = column.lower()
        if name in self.private or self.is_open or name in (self.public or ()):
            return name in self.private
        if name in self.columns or name.isidentifier():
            return self.public is not None
        if name not in self._hidden_expressions:
            self._hidden_expressions[name] = self._may_read_private(column)
        return self._hidden_expressions[name]

    def shows(self, series: Series) -> bool:
        """Whether a stored series may be shown. Beside private columns, a custom one needs a run to accept it."""
        if self.is_open or _NUMBERED_PATTERN.sub(r"\1", series.metric) in COUNTS_AND_RATES:
            return True
        if series.metric in STATISTICS and series.column and series.definition in ("", OF_TIMES):
            return not self.hides(series.column)
        if series.metric in OF_VALUES and series.column and not series.definition:
            return not self.hides(series.column)
        if series.metric in ("freshness", HOURS):
            return self._shows_time
        return series in self._vetted_series

    @property
    def shows_load_time(self) -> bool:
        """Whether a source's age may be shown, which gives away the newest value of its `loaded_at_field`."""
        return not self.exposed_by(self.load_time or "null")

    def exposed_by(self, sql: str) -> str | None:
        """Why an SQL expression may not be measured, such as "salary is private". None if it only counts or tests."""
        if self.find_exposure:
            return self.find_exposure(sql)
        return "the table's columns may be private" if self.has_private else None

    def private_as(self, column: str) -> str | None:
        """The name under which a column is private, to be stored with it."""
        name = column.lower()
        return self.renamed.get(name, name) if self.hides(name) and not self.error else None

    def clearance(self, planned: Iterable[Series]) -> Clearance:
        """What a run stores once it has checked these series against the policy."""
        earlier = self.vetted or Clearance("")
        series = tuple(dict.fromkeys([*earlier.series, *(each for each in planned if each.definition)]))
        return Clearance(earlier.settings, series, self.has_private, self.private, self.public, self.error)

    def united_with(self, other: "TablePolicy") -> "TablePolicy":
        """The policy for a table's two builds in a diff: what is private in either is private."""
        private = self.private | other.private
        for policy in (other, self):
            if policy.public == frozenset():
                return replace(policy, private=private)
        return replace(other, has_private=self.has_private or other.has_private, private=private, public=None)

    def _may_read_private(self, expression: str) -> bool:
        # Even a test of a private column counts here, since as a dimension it would sort the rows by its values.
        if mentioned_in(expression, self.private):
            return True
        if self.public is None:
            return False
        if re.fullmatch(r"\w+(\.\w+)+", expression):
            return expression.lower().partition(".")[0] not in self.public
        return not mentioned_in(expression, self.public) or self.exposed_by(expression) is not None

    @cached_property
    def _hidden_expressions(self) -> dict[str, bool]:
        return {}

    @cached_property
    def _vetted_series(self) -> frozenset[Series]:
        return frozenset(self.vetted.series if self.vetted else ())

    @cached_property
    def _shows_time(self) -> bool:
        return not self.exposed_by(self.time_filter) if self.time_filter else not self.has_private
