"""A diff in plain words, which the terminal, markdown and Dagster each dress in their own way."""

from collections import Counter
from collections.abc import Iterator, Mapping

from dq_dagster.diffing.changes import UNKNOWN
from dq_dagster.diffing.measures import ColumnChange, ValueDiff
from dq_dagster.diffing.newer_rows import AUTO, Until
from dq_dagster.diffing.options import TABLE_DIFFS
from dq_dagster.diffing.results import BuildLabel, CheckResult, DiffResult, Impact, ModelDiff
from dq_dagster.rendering.diff.effects import cause_lines, monitor_lines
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
_NONDETERMINISM = {
    "order": "leaves the order of some rows undetermined",
    "clock": "reads the clock",
    "random": "gives random values",
}
_MOST_NAMES = 6


def headline(result: DiffResult) -> str:
    """The verdict, with how many models it rests on."""
    counts, total = Counter(model.verdict for model in result.models), len(result.models)
    failed = sum(check.status == "failed" for check in result.checks)
    broken = sum(check.status == "error" for check in result.checks)
    lapsed = sum(check.approval == "lapsed" for check in result.checks)
    broken_keys = [model.name for model in result.models if model.breaks_key]
    tripped = [model.name for model in result.models if model.monitors]
    unchecked = [
        model.name
        for model in result.models
        if model.verdict == "different"
        and model.monitor_check
        and model.monitor_check.status == "not_checked"
    ]
    stale = sum(bool(model.caveat) for model in result.models)
    newer = sum(model.only_newer_rows for model in result.models)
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
        broken_keys and f"the key is no longer unique in {listed(broken_keys)}",
        tripped and f"monitors would trip in {listed(tripped)}",
        unchecked and f"the monitors of {listed(unchecked)} were not checked",
        stale and f"{stale:,} possibly stale",
        newer and f"in {newer:,} the only rows that differ are newer than the base",
        counts["error"] and f"{counts['error']:,} could not be queried",
        counts["not_compared"] and f"{counts['not_compared']:,} not compared",
        failed and f"{counted(failed, 'expectation')} failed",
        broken and f"{counted(broken, 'check')} could not be run",
        lapsed and f"{counted(lapsed, 'approval')} lapsed",
    ]
    return "; ".join(part for part in parts if part)


def context(result: DiffResult) -> str:
    """What was compared with what, and in what respects if not in all."""
    parts = []
    if result.builds and all(labels := result.builds.map(build_in_words)):
        parts.append(f"Base: {labels.base}. Branch: {labels.current}.")
    if not set(TABLE_DIFFS) <= set(result.diffs):
        parts.append(f"Compared by {listed([name.replace('_', ' ') for name in result.diffs], 6)} only.")
    return " ".join(filter(None, (*parts, until_in_words(result.until))))


def build_in_words(build: BuildLabel) -> str:
    moment = f"manifest of {build.generated_at[:16].replace('T', ' ')} UTC" if build.generated_at else ""
    return f"{build.schema} ({moment})" if build.schema and moment else build.schema or moment


def until_in_words(until: Until | None) -> str:
    limit = "up to the base's newest" if until == AUTO else f"before {until}"
    return f"Models with a time filter were compared only in rows {limit}." if until else ""


def short_name(model: ModelDiff) -> str:
    """A model's name for a list, with its old name if it was renamed."""
    return (
        f"{model.name} (was {model.base_name})" if model.base_name not in (None, model.name) else model.name
    )


def change_label(model: ModelDiff) -> str:
    if model.id.startswith("query"):
        return ""
    change = f"renamed from {model.base_name}" if model.base_name else model.change
    ways = ", ".join(_WAYS.get(way, way) for way in model.modified if way != UNKNOWN)
    return f"{change} ({ways})" if ways else "possibly modified" if change == "modified" else change


def row_counts(model: ModelDiff) -> str:
    if model.rows is None:
        return ""
    base, current = model.rows
    if base == current or model.change in ("added", "removed"):
        return f"{max(base, current):,}"
    step = current - base
    amount = percent(abs(step) / base) if base and abs(step) >= base / 1000 else f"{abs(step):,}"
    return f"{base:,} → {current:,} ({'+' if step > 0 else '-'}{amount})"


def leading_facts(model: ModelDiff) -> Iterator[tuple[str, str]]:
    """What a reader has to know before any figure, the gravest first."""
    if model.values and model.breaks_key:
        base, current = model.values.duplicate_keys
        before = f", up from {base:,}" if base else ""
        repeated = f"{counted(current, 'value')} of {' + '.join(model.values.key)} repeated{before}"
        yield "key", f"the key is no longer unique, with {repeated}"
    if model.caveat:
        yield "caveat", model.caveat
    if model.only_newer_rows:
        yield "newer", "the rows that differ are all newer than the base; --until auto leaves them out"
    for found in model.nondeterministic:
        place = "" if found.model == model.name else f" in {found.model}"
        yield "why", f"it is not deterministic: {found.expression}{place} {_NONDETERMINISM[found.kind]}"


def facts(model: ModelDiff, *, names_values: bool = False) -> Iterator[tuple[str, str]]:
    """Labelled lines about a model. Without `names_values`, none of them holds a value from a row."""
    if model.reason:
        yield "error" if model.verdict == "error" else "reason", model.reason
    yield from leading_facts(model)
    if model.rows:
        yield "rows", row_counts(model)
    if model.change in ("added", "removed"):
        if model.schema:
            yield "columns", listed([change.column for change in model.schema], 12)
    else:
        if model.values and (model.values.differing or model.verdict == "different"):
            yield "values", _value_counts(model.values)
        if model.schema:
            yield "schema", "; ".join(_cut_list([schema_change(change) for change in model.schema], 20))
    yield from (("where", line) for line in cause_lines(model, names_values=names_values))
    yield from monitor_lines(model, names_values=names_values)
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
    caveat = None if check.caveat and check.caveat in (found or "") else check.caveat
    expected = f"expected {check.expectation}" if check.expectation and check.status != "skipped" else ""
    return "; ".join(filter(None, (found or "no change", expected, _APPROVALS[check.approval], caveat)))


def _value_counts(values: ValueDiff) -> str:
    counts = {"changed": values.changed, "added": values.added, "removed": values.removed}
    parts = [f"{count:,} {word}" for word, count in counts.items() if count]
    key = f", by {' + '.join(values.key)}" if values.key else ""
    return ", ".join([*parts, f"{values.unchanged:,} unchanged"]) + key


def _explanation(model: ModelDiff, impact: Impact) -> Iterator[tuple[str, str]]:
    causes = listed(impact.causes) if impact.causes else ""
    origin = " and ".join(
        filter(None, ("its own change" * bool(model.modified), causes and f"the change to {causes}"))
    )
    columns = listed(impact.columns, _MOST_NAMES) if impact.columns else ""
    effects = {
        "rows": f"which rows it has{f', and {columns}' if columns else ''}",
        "unknown": "anything; its effect cannot be told from the SQL",
        "columns": columns,
    }
    if model.change in ("modified", "renamed", "downstream"):
        if impact.kind in effects:
            yield "why", f"{origin} can alter {effects[impact.kind]}"
        elif impact.kind == "additive":
            yield "why", f"{origin} only adds {listed(impact.added_columns, _MOST_NAMES)}"
        if model.is_unexplained and not (model.only_newer_rows or model.nondeterministic or model.caveat):
            yield "why", "the SQL does not explain all of this; the sides may have been built from other data"
    reached = [*_reached(impact.reaches), *(f"exposure {name}" for name in impact.exposures)]
    if reached:
        yield "reaches", ", ".join(_cut_list(reached, 2 * _MOST_NAMES))


def _reached(reaches: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    for name, columns in reaches.items():
        yield f"{name} ({listed(columns)})" if columns else name


def _cut_list(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most:,} more"]
