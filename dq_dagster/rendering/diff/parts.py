"""Markdown for one result at a time, as the review page copies it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from dq_dagster.diffing.checklist.file import Check
from dq_dagster.diffing.measures import Both, HistogramDiff, TopKDiff, ValueDiff
from dq_dagster.diffing.results import CheckResult, ModelDiff
from dq_dagster.rendering.diff.markdown import (
    graph_markdown,
    mark,
    markdown_table,
    markdown_text,
    model_markdown,
    overview,
)
from dq_dagster.rendering.diff.sentences import check_outcome, short_name
from dq_dagster.rendering.diff.tables import ROW_VALUES, STATISTICS, TextTable, cell_text, figure, told_apart
from dq_dagster.rendering.markdown import fenced

_MOST_COPIES = 100


def model_parts(model: ModelDiff, *, names_values: bool) -> dict[str, str]:
    """A model's markdown in parts, by the kind of diff, or for a distribution by "kind:column".

    Without `names_values` no part shows a value.
    """
    bare = ModelDiff(model.id, model.name, model.change, model.verdict, model.reason, caveat=model.caveat)
    whole = replace(model, code_diff="", profiles={}, histograms={}, top_k={})
    bodies = {"diff": model_markdown(whole, names_values=names_values)}
    if model.values:
        bodies["value"] = model_markdown(
            replace(whole, schema=(), impact=None, monitors=(), monitor_check=None), names_values=names_values
        )
    if model.rows:
        bodies["row_count"] = model_markdown(replace(bare, rows=model.rows))
    for part, table in _column_tables(model, names_values):
        bodies[part] = "\n\n".join(filter(None, (model_markdown(bare), markdown_table(table))))

    def title(part: str) -> str:
        column = part.partition(":")[2]
        return markdown_text(f"{model.name}.{column}" if column else short_name(model))

    return {part: f"**{title(part)}**\n\n{body or mark(model)}\n" for part, body in bodies.items()}


def code_markdown(name: str, code_diff: str) -> str:
    code = model_markdown(ModelDiff(name, name, "modified", "different", code_diff=code_diff))
    return f"**{markdown_text(name)}**\n\n{code}\n"


def check_heading(check: Check) -> str:
    return "\n\n".join(
        filter(None, (f"### {markdown_text(check.name)}", markdown_text(check.description, 5000)))
    )


def check_markdown(result: CheckResult, params: Mapping[str, Any], *, names_values: bool) -> str:
    """A check's result after what it asked, so that it can be read without the page."""
    parts = [f"{mark(result)}: {markdown_text(check_outcome(result), 1500)}", *_question(params)]
    if result.lineage:
        parts.append(graph_markdown(result.lineage))
    if result.type in ("query", "query_base"):
        answers = (model.values for model in result.models if model.values and model.values.samples)
        parts += (markdown_table(_answer(values)) for values in answers if names_values)
    elif len(result.models) == 1:
        found = model_parts(result.models[0], names_values=names_values)
        by_column = [text for part, text in found.items() if part not in ("diff", "value", "row_count")]
        parts += by_column or [found["diff"]]
    else:
        parts += overview(result.models)
    return "\n\n".join(part.rstrip() for part in parts) + "\n"


def _question(params: Mapping[str, Any]) -> Iterator[str]:
    settings = [
        f"{name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in params.items()
        if not name.endswith("sql_template")
    ]
    if settings:
        yield markdown_text(" · ".join(settings), 1500)
    if base_sql := params.get("base_sql_template"):
        yield from ("On the base:", fenced(base_sql, "sql"), "On the branch:")
    if sql := params.get("sql_template"):
        yield fenced(sql, "sql")


def _answer(values: ValueDiff) -> TextTable:
    """The rows of a query that ran on one side."""
    rows = [sample.current or sample.base or {} for sample in values.samples]
    lines = [
        tuple(map(cell_text, row.values()))
        for row, sample in zip(rows, values.samples, strict=True)
        for _ in range(min(sample.copies, _MOST_COPIES))
    ]
    return TextTable(tuple(map(markdown_text, rows[0])), lines, total=values.added + values.removed)


def _column_tables(model: ModelDiff, names_values: bool) -> Iterator[tuple[str, TextTable]]:
    if model.profiles:
        yield "profile", _profiles(model, names_values)
    for name, histogram in model.histograms.items():
        yield f"histogram:{name}", _histogram(histogram)
    for name, top in model.top_k.items():
        yield f"top_k:{name}", _top_k(top, names_values)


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
