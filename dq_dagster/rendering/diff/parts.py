"""Markdown for one result at a time, as the review page copies it."""

from dataclasses import replace

from dq_dagster.diffing.checklist.file import Check
from dq_dagster.diffing.measures import Both, HistogramDiff, TopKDiff
from dq_dagster.diffing.results import CheckResult, ModelDiff
from dq_dagster.rendering.diff.markdown import (
    MARKS,
    graph_markdown,
    markdown_table,
    markdown_text,
    model_markdown,
    overview,
)
from dq_dagster.rendering.diff.sentences import check_outcome
from dq_dagster.rendering.diff.tables import ROW_VALUES, STATISTICS, TextTable, cell_text, figure, told_apart


def model_parts(model: ModelDiff, *, names_values: bool) -> dict[str, str]:
    """By the kind of diff, or for a distribution by "kind:column". Without `names_values` they name no value."""
    bare = ModelDiff(model.id, model.name, model.change, model.verdict, model.reason)
    whole = replace(model, code_diff="", profiles={}, histograms={}, top_k={})
    bodies = {"diff": model_markdown(whole, names_values=names_values)}
    if model.values:
        values = replace(bare, rows=model.rows, values=model.values, notes=model.notes, gaps=model.gaps)
        bodies["value"] = model_markdown(values, names_values=names_values)
    if model.rows:
        bodies["row_count"] = model_markdown(replace(bare, rows=model.rows))
    if model.profiles:
        bodies["profile"] = markdown_table(_profiles(model, names_values))
    for name, histogram in model.histograms.items():
        bodies[f"histogram:{name}"] = markdown_table(_histogram(histogram))
    for name, top in model.top_k.items():
        bodies[f"top_k:{name}"] = markdown_table(_top_k(top, names_values))

    def title(part: str) -> str:
        return markdown_text(".".join(filter(None, (model.name, part.partition(":")[2]))))

    return {part: f"**{title(part)}**\n\n{body or MARKS[model.verdict]}\n" for part, body in bodies.items()}


def code_markdown(name: str, code_diff: str) -> str:
    code = model_markdown(ModelDiff(name, name, "modified", "different", code_diff=code_diff))
    return f"**{markdown_text(name)}**\n\n{code}\n"


def check_heading(check: Check) -> str:
    return "\n\n".join(
        filter(None, (f"### {markdown_text(check.name)}", markdown_text(check.description, 5000)))
    )


def check_markdown(result: CheckResult, *, names_values: bool) -> str:
    parts = [f"{MARKS[result.status]}: {markdown_text(check_outcome(result))}"]
    if result.lineage:
        parts.append(graph_markdown(result.lineage))
    if len(result.models) == 1:
        found = model_parts(result.models[0], names_values=names_values)
        by_column = [text for part, text in found.items() if part not in ("diff", "value", "row_count")]
        parts += by_column or [found["diff"]]
    else:
        parts += overview(result.models)
    return "\n\n".join(part.rstrip() for part in parts) + "\n"


def _profiles(model: ModelDiff, names_values: bool) -> TextTable:
    shown = {name: word for name, word in STATISTICS.items() if names_values or name not in ROW_VALUES}
    rows = []
    for column, profile in model.profiles.items():
        cells = []
        for name in shown:
            before, after = (getattr(side, name, None) for side in (profile.base, profile.current))
            value = after if profile.current else before
            if name in profile.changed:
                cells.append(" → ".join(told_apart(before, after)))
            else:
                cells.append("" if value is None else figure(value))
        rows.append((column, *cells))
    return TextTable(("column", *shown.values()), rows)


def _histogram(histogram: HistogramDiff) -> TextTable:
    bins = zip(histogram.edges, histogram.counts.base, histogram.counts.current, strict=False)
    counts = [(str(edge), Both(base, current)) for edge, base, current in bins]
    return _counts("from", [*counts, ("NULL", histogram.nulls), ("not finite", histogram.non_finite)])


def _top_k(top: TopKDiff, names_values: bool) -> TextTable:
    counts = [
        (cell_text(item.value) if names_values else f"value {at}", Both(item.base, item.current))
        for at, item in enumerate(top.values, 1)
    ]
    return _counts("value", [*counts, ("NULL", top.nulls), ("all others", top.others)])


def _counts(heading: str, counts: list[tuple[str, Both[int]]]) -> TextTable:
    return TextTable(
        (heading, "base", "branch"),
        [(label, f"{base:,}", f"{current:,}") for label, (base, current) in counts if base or current],
    )
