"""A diff in plain words, which the terminal, markdown and Dagster each dress in their own way."""

from collections import Counter
from collections.abc import Iterator, Mapping

from dq_dagster.diffing.measures import ColumnChange, ValueDiff
from dq_dagster.diffing.options import TABLE_DIFFS
from dq_dagster.diffing.results import BuildLabel, CheckResult, DiffResult, Impact, ModelDiff
from dq_dagster.wording import counted, listed, percent

SYMBOLS = {
    "error": "✗",
    "failed": "✗",
    "different": "≠",
    "not_compared": "?",
    "passed": "✓",
    "same": "=",
    "skipped": "-",
}
_WAYS = {"sql": "SQL", "compiled_sql": "compiled SQL", "data": "seed file"}
_APPROVALS = {None: "", "approved": "approved", "lapsed": "approval lapsed, as the result has changed"}
_MOST_NAMES = 6


def headline(result: DiffResult) -> str:
    """The verdict, with how many models it rests on."""
    counts, total = Counter(model.verdict for model in result.models), len(result.models)
    failed = sum(check.status == "failed" for check in result.checks)
    broken = sum(check.status == "error" for check in result.checks)
    lapsed = sum(check.approval == "lapsed" for check in result.checks)
    subject = result.models[0].name if total == 1 else ""
    if not total:
        lead = "No changed model to compare"
    elif counts["different"]:
        verb = "differs" if counts["different"] == 1 else "differ"
        subject = subject or f"{counts['different']:,} of {total:,} models"
        lead = f"{subject} {verb}"
    elif counts["same"] == total:
        lead = f"No difference in {subject or counted(total, 'model')}"
    elif counts["same"]:
        lead = f"No difference in {counts['same']:,} of {total:,} models"
    else:
        lead = "Nothing could be compared"
    parts = [
        lead,
        counts["error"] and f"{counts['error']:,} could not be queried",
        counts["not_compared"] and f"{counts['not_compared']:,} not compared",
        failed and f"{counted(failed, 'expectation')} failed",
        broken and f"{counted(broken, 'check')} could not be run",
        lapsed and f"{counted(lapsed, 'approval')} lapsed",
    ]
    return "; ".join(part for part in parts if part)


def context(result: DiffResult) -> str:
    """What was compared with what, and in what respects if not in all."""

    def label(build: BuildLabel) -> str:
        moment = f"manifest of {build.generated_at[:16].replace('T', ' ')} UTC" if build.generated_at else ""
        return f"{build.schema} ({moment})" if build.schema and moment else build.schema or moment

    parts = []
    if result.builds and all(labels := result.builds.map(label)):
        parts.append(f"Base: {labels.base}. Branch: {labels.current}.")
    if not set(TABLE_DIFFS) <= set(result.diffs):
        parts.append(f"Compared by {listed([name.replace('_', ' ') for name in result.diffs], 6)} only.")
    return " ".join(parts)


def change_label(model: ModelDiff) -> str:
    ways = ", ".join(_WAYS.get(way, way) for way in model.modified)
    return "" if model.id.startswith("query") else f"{model.change} ({ways})" if ways else model.change


def row_counts(model: ModelDiff) -> str:
    if model.rows is None:
        return ""
    base, current = model.rows
    if base == current or model.change in ("added", "removed"):
        return f"{max(base, current):,}"
    step = current - base
    amount = percent(abs(step) / base) if base and abs(step) >= base / 1000 else f"{abs(step):,}"
    return f"{base:,} → {current:,} ({'+' if step > 0 else '-'}{amount})"


def facts(model: ModelDiff) -> Iterator[tuple[str, str]]:
    """Labelled lines about a model, none of which holds a value from a row."""
    if model.reason:
        yield "error" if model.verdict == "error" else "reason", model.reason
    if model.rows:
        yield "rows", row_counts(model)
    if model.change in ("added", "removed"):
        if model.schema:
            yield "columns", listed([change.column for change in model.schema], 12)
    else:
        if model.values and (model.values.differing or model.verdict == "different"):
            yield "values", _value_counts(model.values)
        if model.schema:
            yield "schema", "; ".join(_some([schema_change(change) for change in model.schema], 20))
    if model.impact:
        yield from _explanation(model, model.impact)
    for note in (*(() if model.verdict == "not_compared" else model.gaps), *model.notes):
        yield "note", note[0].upper() + note[1:] + "." if note.startswith("values ") else note


def schema_change(change: ColumnChange) -> str:
    return {
        "added": f"added {change.column}",
        "removed": f"removed {change.column}",
        "renamed": f"renamed {change.base_column} → {change.column}",
        "retyped": f"{change.column} {change.base_type} → {change.type}",
    }[change.kind]


def check_outcome(check: CheckResult) -> str:
    found = check.reason
    if not found and check.models:
        differing = [model for model in check.models if model.verdict == "different"]
        parts = [
            f"{model.name} differs"
            + (
                f" in {counted(model.differing_rows, 'row')} ({percent(model.differing_share)})"
                if model.differing_rows
                else ""
            )
            for model in differing
        ]
        found = listed(parts) if parts else "no difference"
    expected = f"expected {check.expectation}" if check.expectation and check.status != "skipped" else ""
    return "; ".join(filter(None, (found or "no change", expected, _APPROVALS[check.approval])))


def _value_counts(values: ValueDiff) -> str:
    counts = {"changed": values.changed, "added": values.added, "removed": values.removed}
    parts = [f"{count:,} {word}" for word, count in counts.items() if count]
    key = f", by {' + '.join(values.key)}" if values.key else ""
    return ", ".join([*parts, f"{values.unchanged:,} unchanged"]) + key


def _explanation(model: ModelDiff, impact: Impact) -> Iterator[tuple[str, str]]:
    causes = listed(impact.causes) if impact.causes else ""
    origin = " and ".join(
        filter(None, ("its own change" * (model.change == "modified"), causes and f"the change to {causes}"))
    )
    columns = listed(impact.columns, _MOST_NAMES) if impact.columns else ""
    effects = {
        "rows": f"which rows it has{f', and {columns}' if columns else ''}",
        "unknown": "anything; its effect cannot be told from the SQL",
        "columns": columns,
    }
    if model.change in ("modified", "downstream"):
        if impact.kind in effects:
            yield "why", f"{origin} can alter {effects[impact.kind]}"
        elif impact.kind == "additive":
            yield "why", f"{origin} only adds {listed(impact.added_columns, _MOST_NAMES)}"
        if _is_unexplained(model, impact):
            yield "why", "the SQL does not explain all of this; the sides may have been built from other data"
    reached = [*_reached(impact.reaches), *(f"exposure {name}" for name in impact.exposures)]
    if reached:
        yield "reaches", ", ".join(_some(reached, 2 * _MOST_NAMES))


def _is_unexplained(model: ModelDiff, impact: Impact) -> bool:
    if impact.kind in ("rows", "unknown") or not model.differing_rows:
        return False
    expected, values = {*impact.columns, *impact.added_columns}, model.values
    if values is None:
        return True
    if not values.key or expected & {name.lower() for name in values.key}:
        return not impact.columns or bool(model.rows and model.rows.differ)
    return bool(values.added or values.removed) or any(
        name.lower() not in expected for name in values.mismatched_columns
    )


def _reached(reaches: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    for name, columns in reaches.items():
        yield f"{name} ({listed(columns)})" if columns else name


def _some(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most:,} more"]
