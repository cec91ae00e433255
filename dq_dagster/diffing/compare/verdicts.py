"""Running the requested diffs on one table, and saying what they amount to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from dq_dagster.diffing.compare.table_pair import NOT_DOWNLOADED, TablePair
from dq_dagster.diffing.measures import Both, ValueDiff
from dq_dagster.diffing.options import COLUMN_DIFFS, DiffRequest
from dq_dagster.diffing.results import ModelDiff, NotCompared
from dq_dagster.errors import DqError
from dq_dagster.warehouse.types import NUMBERS, TIMES, Column, Kind
from dq_dagster.wording import counted, listed

#: Unless they are asked for by name, the column diffs stop here.
_MOST_COLUMNS = 30
MORE_TO_PROFILE = "could be profiled with --diffs profile."
#: An integer with no more distinct values than this is also taken as a category.
_MOST_CATEGORIES = 50
_FIELDS = {"profile": "profiles", "histogram": "histograms", "top_k": "top_k"}


def compare(pair: TablePair, request: DiffRequest, heading: ModelDiff) -> ModelDiff:
    """Run the requested diffs, and fill them into `heading`. After a failed query it keeps those that were made."""
    model = replace(heading, notes=(*heading.notes, *pair.notes))
    try:
        if "schema" in request.everywhere:
            model = replace(model, schema=pair.schema())
        if "row_count" in request.everywhere:
            model = replace(model, rows=pair.row_counts())
        if "value" in request.everywhere:
            model = _with_values(model, pair, request)
        model = _with_column_diffs(model, pair, request)
    except DqError as error:
        return replace(model, verdict="error", reason=str(error))
    doubt = pair.doubt
    if _differs(model, pair):
        if doubt is None:
            return replace(model, verdict="different")
        caveat = f"This may be stale: {doubt.text}"
        return replace(model, verdict="different", caveat=caveat, build_command=doubt.command)
    if (pair.scope.where or pair.is_restricted) and not any(pair.row_counts()):
        cause = "--until leaves" if pair.is_restricted else "diff_where matches"
        model = replace(model, gaps=(*model.gaps, f"{cause} no row on either side"))
    if doubt and doubt.forbids_same:
        model = replace(model, gaps=(*model.gaps, doubt.text), build_command=doubt.command)
    if model.gaps:
        return replace(model, verdict="not_compared", reason="; ".join(model.gaps))
    return replace(model, verdict="same")


def _differs(model: ModelDiff, pair: TablePair) -> bool:
    if not pair.is_on_both_sides or model.schema or model.differing_rows:
        return True
    if any(None in (profile.base, profile.current) for profile in model.profiles.values()):
        return True
    # The value diff knows the tolerance and has seen every row, so it has the last word on its columns.
    return any(
        found.differs
        for by_column in (model.profiles, model.histograms, model.top_k)
        for name, found in by_column.items()
        if not model.values or name in model.values.left_out
    )


def _with_values(model: ModelDiff, pair: TablePair, request: DiffRequest) -> ModelDiff:
    try:
        values = pair.values(request.samples)
    except NotCompared as reason:
        return replace(model, gaps=(*model.gaps, f"values were not compared: {reason}"))
    common = values.changed + values.unchanged
    withheld = [name for name, why in values.left_out.items() if why == NOT_DOWNLOADED]
    gaps = (
        [f"{listed(withheld)} could not be compared: private columns are never downloaded"]
        if withheld
        else []
    )
    return replace(
        model,
        values=values,
        rows=Both(values.removed + common, values.added + common),
        gaps=(*model.gaps, *gaps),
        notes=(*model.notes, *(_notes_on(values, pair, request) if pair.is_on_both_sides else ())),
    )


def _notes_on(values: ValueDiff, pair: TablePair, request: DiffRequest) -> Iterator[str]:
    if not values.key:
        advice = " Set dq_diff_key to see which columns changed." if values.added and values.removed else ""
        yield f"No key is declared for both sides, so whole rows were compared.{advice}"
    faults = [
        f"{words} {counts.base:,} in the base and {counts.current:,} now"
        for words, counts in (
            ("repeated keys:", values.duplicate_keys),
            ("rows with a NULL key:", values.null_keys),
        )
        if any(counts)
    ]
    if faults:
        yield f"The key is not unique ({'; '.join(faults)}), so those rows were compared whole."
    if "schema" in request.everywhere:
        return
    if one_sided := [name for name, why in values.left_out.items() if why in ("added", "removed")]:
        yield f"On one side only, and so not compared: {listed(one_sided, 8)}."
    if altered := [f"{item.column} ({item.kind})" for item in pair.schema() if item.base_column]:
        yield f"Compared in spite of a schema change: {listed(altered, 8)}."


def _with_column_diffs(model: ModelDiff, pair: TablePair, request: DiffRequest) -> ModelDiff:
    named = [kind for kind in COLUMN_DIFFS if kind in (request.diffs or ())]
    columns = pair.columns() if named else _of_interest(model, pair) if request.diffs is None else []
    if not named and len(columns) > _MOST_COLUMNS:
        note = f"{counted(len(columns) - _MOST_COLUMNS, 'more column')} {MORE_TO_PROFILE}"
        model, columns = replace(model, notes=(*model.notes, note)), columns[:_MOST_COLUMNS]
    shows_values = request.samples > 0
    runs: dict[str, Callable[[str], Any]] = {
        "profile": lambda name: pair.profile(name, shows_values=shows_values),
        "histogram": lambda name: pair.histogram(name, request.bins),
        "top_k": lambda name: pair.top_k(name, request.top_k, shows_values=shows_values),
    }
    for kind in named or COLUMN_DIFFS:
        # A column that was asked for by name gets an explanation rather than silence.
        names = [
            c.name for c in columns if (named and pair.scope.columns) or _suits(kind, c, model, bool(named))
        ]
        found, refused = _on_each(runs[kind], names)
        model = replace(model, **{_FIELDS[kind]: found})  # type: ignore[arg-type]
        if named and (refused or not names):
            gaps = [f"no {kind} of {listed(which)}: {why}" for why, which in refused.items()]
            gaps = gaps or ([f"no column has a {kind}"] if len(request.everywhere) == 1 else [])
            is_covered = model.values is not None or (
                found and not pair.scope.columns and _all_private(refused)
            )
            model = (
                replace(model, notes=(*model.notes, *gaps))
                if is_covered
                else replace(model, gaps=(*model.gaps, *gaps))
            )
    return model


def _all_private(refused: dict[str, list[str]]) -> bool:
    return all("private" in reason for reason in refused)


def _of_interest(model: ModelDiff, pair: TablePair) -> list[Column]:
    """The columns that differ or are new. Where the value diff cannot say which differ, that is any of them."""
    columns, values = pair.columns(), model.values
    if values is None or (values.added and values.removed and not values.key):
        return columns
    wanted = [
        *values.mismatched_columns,
        *(change.column for change in model.schema if change.kind == "added"),
    ]
    by_name = {column.name: column for column in columns}
    return [by_name[name] for name in wanted if name in by_name]


def _suits(kind: str, column: Column, model: ModelDiff, is_named: bool) -> bool:
    is_measure = column.kind in NUMBERS | TIMES
    if kind == "histogram":
        return is_measure
    if kind == "top_k":
        profile = model.profiles[column.name].current if column.name in model.profiles else None
        is_category = column.kind is Kind.INTEGER and bool(
            profile and (profile.distinct or 0) <= _MOST_CATEGORIES
        )
        return column.kind is not Kind.COMPLEX and (is_named or not is_measure or is_category)
    return True


def _on_each(run: Callable[[str], Any], names: Sequence[str]) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Results by column, and the columns that have none by the reason."""
    found, refused = {}, dict[str, list[str]]()
    for name in names:
        try:
            found[name] = run(name)
        except NotCompared as reason:
            refused.setdefault(str(reason), []).append(name)
    return found, refused
