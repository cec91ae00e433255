"""Telling a renamed column from one removed and another added, by their values."""

from collections.abc import Callable, Iterator, Sequence

from dq_dagster.diffing.compare.sides import ColumnPair, Compared
from dq_dagster.diffing.compare.values import RowMatcher
from dq_dagster.diffing.measures import Both
from dq_dagster.warehouse.types import NUMBERS, TIMES, Column, Kind

LEAST_AGREEMENT = 0.9
_PAIRS_PER_JOIN = 150
#: Without a key each guess costs a comparison of its own.
_MOST_KEYLESS_GUESSES = 16

#: Takes the key and the other columns.
MakeMatcher = Callable[[Sequence[ColumnPair], Sequence[ColumnPair]], RowMatcher]


def renamed_by_values(
    make_matcher: MakeMatcher,
    key: Sequence[ColumnPair],
    shared: Sequence[ColumnPair],
    guesses: Sequence[ColumnPair],
) -> list[ColumnPair]:
    """The guesses that are not constant and agree on nine in ten common rows. No column is used twice."""
    guesses = [guess for guess in guesses if could_be_one(guess.columns)]
    scores = _on_key(make_matcher, key, guesses) if key else _on_whole_rows(make_matcher, shared, guesses)
    accepted: list[ColumnPair] = []
    for agreement, guess in sorted(scores, key=lambda score: -score[0]):
        is_free = all(
            guess.columns.base != pair.columns.base and guess.name != pair.name for pair in accepted
        )
        if agreement >= LEAST_AGREEMENT and is_free:
            accepted.append(guess)
    return accepted


def could_be_one(columns: Both[Column]) -> bool:
    kinds = {column.kind for column in columns}
    return len(kinds) == 1 or kinds <= NUMBERS or kinds <= TIMES or Kind.TEXT in kinds


def _on_key(
    make_matcher: MakeMatcher, key: Sequence[ColumnPair], guesses: Sequence[ColumnPair]
) -> Iterator[tuple[float, ColumnPair]]:
    for start in range(0, len(guesses), _PAIRS_PER_JOIN):
        batch = guesses[start : start + _PAIRS_PER_JOIN]
        matcher = make_matcher(key, batch)
        count_if = matcher.warehouse.dialect.count_if
        items = [
            item
            for column in matcher.others
            for item in (count_if(f"not {column.differs()}"), _varies(column))
        ]
        common, *numbers = matcher.numbers(f"""
            select count(*), {", ".join(items)}
            from {matcher.joined}""")
        for guess, agreeing, varies in zip(batch, numbers[::2], numbers[1::2], strict=True):
            if varies:
                yield agreeing / common, guess


def _on_whole_rows(
    make_matcher: MakeMatcher, shared: Sequence[ColumnPair], guesses: Sequence[ColumnPair]
) -> Iterator[tuple[float, ColumnPair]]:
    """The common rows are those that agree in every shared column. A true rename leaves them common."""
    if not guesses:
        return
    common = make_matcher((), shared).diff().unchanged if shared else None
    for guess in guesses[:_MOST_KEYLESS_GUESSES] if common != 0 else ():
        matcher = make_matcher((), [guess, *shared])
        varies = (
            matcher.numbers(f"select {_varies(matcher.others[0], [alias])} from {table} as {alias}")[0]
            for alias, table in zip("bc", matcher.tables, strict=True)
        )
        if all(varies):
            yield matcher.diff().unchanged / (common or min(side.rows for side in matcher.census)), guess


def _varies(column: Compared, tables: Sequence[str] = ("b", "c")) -> str:
    """1 if the column holds more than one value in each of the tables, NULL being a value."""
    texts = (column.dialect.text_of(f"{table}.{column.alias}", column.kind) for table in tables)
    tests = (f"(min({text}) <> max({text}) or count({text}) between 1 and count(*) - 1)" for text in texts)
    return f"case when {' and '.join(tests)} then 1 else 0 end"
