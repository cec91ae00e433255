"""One table or query on both sides. Each diff is a method, and can be called by itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache

from dq_dagster.diffing.columns.histograms import DEFAULT_BINS, histogram_diff
from dq_dagster.diffing.columns.profiles import profile_diff
from dq_dagster.diffing.columns.renames import could_be_one, renamed_by_values
from dq_dagster.diffing.columns.schema import Pairing
from dq_dagster.diffing.columns.top_k import DEFAULT_K, count_values, top_k_diff
from dq_dagster.diffing.compare.connections import Connections
from dq_dagster.diffing.compare.filters import filter_sides
from dq_dagster.diffing.compare.samples import changed_rows, sample_rows
from dq_dagster.diffing.compare.sides import ColumnPair, Side, SideColumn
from dq_dagster.diffing.compare.values import RowMatcher
from dq_dagster.diffing.measures import (
    Both,
    ColumnChange,
    HistogramDiff,
    ProfileDiff,
    SampleRow,
    TopKDiff,
    ValueDiff,
)
from dq_dagster.diffing.options import Scope
from dq_dagster.diffing.results import Doubt, NotCompared
from dq_dagster.errors import SettingsError, unknown
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.artifacts.keys import Key
from dq_dagster.warehouse.types import Column, Columns

NOT_DOWNLOADED = "private, and so not downloaded"


@dataclass(frozen=True)
class TableDeclarations:
    """What the dbt project says of a table."""

    keys: Sequence[Key] = ()
    policy: TablePolicy = field(default_factory=TablePolicy)
    #: Base name by current name. It is asked only if a column went and another came.
    renames: Callable[[], Mapping[str, str]] = field(default=dict)
    doubt: Doubt | None = None


class TablePair:
    """One table or query, on both sides.

    A side that does not have the table is given as one with no columns and no rows.
    """

    def __init__(
        self, sides: Both[Side], scope: Scope, declared: TableDeclarations, connections: Connections
    ) -> None:
        self.scope = scope
        self._declared = declared
        self._connections = connections
        self._named = Pairing.by_name(sides.map(lambda side: side.columns))
        if self._named.is_open:
            self._named = self._named.renaming(declared.renames(), "sql")
        renamed = {pair.current.name: pair.base.name for pair, why in self._named.pairs if why == "sql"}
        self.sides = filter_sides(sides, scope.where, scope.where_setting, renamed) if scope.where else sides
        #: Why the tables may not hold what their code gives, if there is a reason to think so.
        self.doubt = declared.doubt
        self.policy = declared.policy
        #: Whether some rows were left out by their time.
        self.is_restricted = False
        #: The time from which `--until` has left rows out.
        self.cut_off_at: datetime | None = None
        self.notes: tuple[str, ...] = ()
        self._only = None if scope.columns is None else self._existing(scope.columns, "columns")
        self._excluded = set(filter(None, map(self._spelling, scope.exclude_columns or ())))
        # Not cached_property, which before Python 3.12 lets one instance compute at a time.
        self.row_counts = cache(self._row_counts)
        self.pairing = cache(self._pairing)
        self.matcher = cache(self._make_matcher)
        self._values = cache(self._value_diff)
        self._copies = cache(self._download)
        self._value_counts = cache(lambda column, k: count_values(self._both_sides_of(column)[0], k))
        self._profiles: dict[str, ProfileDiff] = {}

    def restricted(self, conditions: Both[str]) -> "TablePair":
        """The same comparison, of only those rows of each side that meet its condition."""
        sides = Both(*map(Side.where, self.sides, conditions))
        part = TablePair(sides, replace(self.scope, where=None), self._declared, self._connections)
        part.is_restricted = True
        return part

    def noting(self, note: str) -> "TablePair":
        self.notes += (note,)
        return self

    def name_in_base(self, name: str) -> str:
        """What the base calls one of the branch's columns. Anything else comes back as it is."""
        spelling = self._spelling(name)
        return next((pair.base.name for pair, _ in self._named.pairs if pair.current.name == spelling), name)

    def schema(self) -> tuple[ColumnChange, ...]:
        return tuple(self.pairing().changes(one_engine=self._connections.share_an_engine))

    def values(self, samples: int = 0) -> ValueDiff:
        found = self._values()
        return replace(found, samples=sample_rows(self.matcher(), found, samples)) if samples else found

    def mismatches(self, column: str, limit: int) -> tuple[SampleRow, ...]:
        """The rows in which one column differs."""
        return tuple(changed_rows(self.matcher(), list(self._existing([column], "column")), limit))

    def profile(self, column: str, *, shows_values: bool = False) -> ProfileDiff:
        columns, private = self._both_sides_of(column, private_too=True)
        self._profiles[column] = profile_diff(
            columns,
            private=private,
            shows_values=shows_values,
            tolerance=self.scope.tolerance,
            # Two engines' estimates of the same rows would differ.
            approximate=bool(self.scope.approximate) and self._connections.share_an_engine,
            count_values=lambda: self._value_counts(column, DEFAULT_K),
        )
        return self._profiles[column]

    def histogram(self, column: str, bins: int = DEFAULT_BINS) -> HistogramDiff:
        return histogram_diff(self._both_sides_of(column)[0], bins, self._profiles.get(column))

    def top_k(self, column: str, k: int = DEFAULT_K, *, shows_values: bool = False) -> TopKDiff:
        return top_k_diff(self._value_counts(column, k), k, shows_values=shows_values)

    def columns(self) -> list[Column]:
        """The branch's columns that are in scope; of a removed model, the base's."""
        base_names = {pair.current.name: pair.base.name for pair, _ in self.pairing().pairs}
        return [
            column
            for column in self.sides.current.columns.all or self.sides.base.columns.all
            if self._in_scope(column.name, base_names.get(column.name))
        ]

    @property
    def is_too_large(self) -> bool:
        return self.scope.max_rows is not None and max(self.row_counts()) > self.scope.max_rows

    def check_size(self) -> None:
        if self.is_too_large:
            raise NotCompared(
                f"{max(self.row_counts()):,} rows are more than diff_max_rows ({self.scope.max_rows:,.0f}); "
                "select it by name to compare them"
            )

    def _row_counts(self) -> Both[int]:
        return self.sides.map_at_once(lambda side: side.count() if side.columns.all else 0)

    def _pairing(self) -> Pairing:
        pairing = self._named
        if not pairing.is_open:
            return pairing
        guesses = self._readable(
            [self._pair(Both(old, new)) for new in pairing.added for old in pairing.removed]
        )
        # If the key itself was renamed, that is the guess that matters most.
        declared = {name.lower() for key in self._declared.keys for name in key.columns}
        guesses.sort(key=lambda guess: -sum(column.name.lower() in declared for column in guess.columns))
        shared = self._readable([self._pair(pair) for pair, _ in pairing.pairs])
        try:
            self.check_size()
            key = self._key(shared)[0]
            compared = [pair for pair in shared if self._in_scope(pair.name)]
            found = renamed_by_values(self._match, key, compared, guesses)
        except NotCompared:
            return pairing
        return pairing.joining([pair.columns for pair in found], "values")

    def _make_matcher(self) -> RowMatcher:
        self.check_size()
        pairs = self._readable(self._pairs())
        key = self._key(pairs)[0]
        others = [
            pair for pair in pairs if pair not in key and self._in_scope(pair.name, pair.columns.base.name)
        ]
        if not key and not others:
            raise NotCompared("the two sides share no column that could be compared")
        return self._match(key, others)

    def _value_diff(self) -> ValueDiff:
        matcher, pairing, pairs = self.matcher(), self.pairing(), self._pairs()
        compared = {column.name for column in (*matcher.key, *matcher.others)}
        left_out = {
            pair.name: NOT_DOWNLOADED if self._in_scope(pair.name, pair.columns.base.name) else "excluded"
            for pair in pairs
            if pair.name not in compared
        }
        if self.is_on_both_sides:
            left_out |= {column.name: "removed" for column in pairing.removed}
            left_out |= {column.name: "added" for column in pairing.added}
        return replace(matcher.diff(), key_source=self._key(self._readable(pairs))[1], left_out=left_out)

    @property
    def is_on_both_sides(self) -> bool:
        return all(side.columns.all for side in self.sides)

    def _pairs(self) -> list[ColumnPair]:
        if not self.is_on_both_sides:
            return [self._pair(Both(column, column)) for side in self.sides for column in side.columns.all]
        order = {name: at for at, name in enumerate(self.sides.current.columns.names)}
        return sorted(
            (self._pair(pair) for pair, _ in self.pairing().pairs), key=lambda pair: order[pair.name]
        )

    def _pair(self, columns: Both[Column]) -> ColumnPair:
        return ColumnPair(columns.current.name, columns, any(map(self._is_private, columns)))

    def _is_private(self, column: Column) -> bool:
        policy = self.policy
        # A column that comes as a private one goes may be that column under another name.
        replaces_private = column in self._named.added and any(
            policy.hides(gone.name) and could_be_one(Both(gone, column)) for gone in self._named.removed
        )
        return policy.hides(column.name) or (replaces_private and column.name.lower() not in policy.cleared)

    def _key(self, pairs: Sequence[ColumnPair]) -> tuple[list[ColumnPair], str | None]:
        """The first declared key whose columns both sides have."""
        by_name = {
            column.name: pair for at in (0, 1) for pair in pairs for column in [tuple(pair.columns)[at]]
        }
        for declared in self._declared.keys:
            key = declared if all(map(self._spelling, declared.columns)) else declared.taken_apart()
            if key.is_explicit:
                self._existing(key.columns, key.source)
            names = [self._spelling(name) or "" for name in key.columns]
            if set(names) <= by_name.keys() and (key.is_explicit or not self._excluded.intersection(names)):
                return list(dict.fromkeys(by_name[name] for name in names)), key.source
        return [], None

    def _readable(self, pairs: Sequence[ColumnPair]) -> list[ColumnPair]:
        if not self._is_apart:
            return list(pairs)
        return [pair for pair in pairs if all(map(self._may_download, pair.columns))]

    def _may_download(self, column: Column) -> bool:
        is_key = column.name in map(self._spelling, self.scope.key or ())
        return not self._is_private(column) and (is_key or column.name not in self._excluded)

    @property
    def _is_apart(self) -> bool:
        return self.is_on_both_sides and self.sides.base.warehouse is not self.sides.current.warehouse

    def _match(self, key: Sequence[ColumnPair], others: Sequence[ColumnPair]) -> RowMatcher:
        sides = self.sides
        if self._is_apart:
            sides, copied = self._copies()
            key, others = (
                [
                    replace(
                        pair,
                        columns=Both(copied.base[pair.columns.base], copied.current[pair.columns.current]),
                    )
                    for pair in pairs
                ]
                for pairs in (key, others)
            )
        elif not self.is_on_both_sides:
            whole = sides.base if sides.base.columns.all else sides.current
            empty = replace(whole, source=f"(select * from {whole.source} as dq_side where false)")
            sides = sides.map(lambda side: side if side is whole else empty)
        return RowMatcher(
            sides.current.warehouse, sides.map(lambda side: side.source), key, others, self.scope.tolerance
        )

    def _download(self) -> tuple[Both[Side], Both[dict[Column, Column]]]:
        withheld = {
            column
            for pair, _ in self._named.pairs
            if not all(map(self._may_download, pair))
            for column in pair
        }
        wanted = self.sides.map(
            lambda side: [
                column for column in side.columns.all if column not in withheld and self._may_download(column)
            ]
        )
        copies = self._connections.download(self.sides, wanted)
        return copies, Both(
            *(dict(zip(own, copy.columns.all, strict=True)) for own, copy in zip(wanted, copies, strict=True))
        )

    def _both_sides_of(self, name: str, *, private_too: bool = False) -> tuple[Both[SideColumn | None], bool]:
        self.check_size()
        [spelling] = self._existing([name], "column")
        columns: Both[Column | None] = next(
            (pair for pair, _ in self.pairing().pairs if spelling in (pair.current.name, pair.base.name)),
            self.sides.map(lambda side: side.columns.find(spelling)),
        )
        private = any(self._is_private(column) for column in columns if column)
        if private and not private_too:
            raise NotCompared("it is private, so it has only counts and rates")
        return Both(
            *(
                SideColumn(side, column, lambda: max(self.row_counts())) if column else None
                for side, column in zip(self.sides, columns, strict=True)
            )
        ), private

    def _in_scope(self, *names: str | None) -> bool:
        return not self._excluded.intersection(names) and (
            self._only is None or bool(self._only.intersection(names))
        )

    def _spelling(self, name: str) -> str | None:
        column = self.sides.current.columns.find(name) or self.sides.base.columns.find(name)
        return column.name if column else None

    def _existing(self, names: Sequence[str], setting: str) -> set[str]:
        known = [column for side in self.sides for column in side.columns.names]
        for name in names:
            if not self._spelling(name):
                raise SettingsError(f"{setting}: {unknown('column', name, known)}")
        return {str(self._spelling(name)) for name in names}


def absent(like: Side) -> Side:
    return Side(like.warehouse, "", Columns([]))
