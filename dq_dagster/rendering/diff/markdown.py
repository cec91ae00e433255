"""The pull-request summary: the verdict and the figures first, and then as much detail as GitHub takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dq_dagster.diffing.results import CheckResult, DiffResult, Graph, ModelDiff
from dq_dagster.rendering.diff.graph import flowchart
from dq_dagster.rendering.diff.sentences import (
    change_label,
    check_outcome,
    context,
    facts,
    headline,
    leading_facts,
    row_counts,
    schema_change,
    short_name,
)
from dq_dagster.rendering.diff.tables import TextTable, column_table, sample_table
from dq_dagster.rendering.markdown import escape, fenced
from dq_dagster.wording import counted, listed, percent

#: GitHub refuses a comment of more than 65,536 characters.
MOST_BYTES = 60_000
MARKS = {
    "error": "❌ error",
    "failed": "❌ failed",
    "different": "🔶 different",
    "not_compared": "❔ not compared",
    "passed": "✅ passed",
    "same": "✅ same",
    "skipped": "skipped",
}
_RIGHT_ALIGNED = ("changed", "added", "removed", "mismatched", "matched", "base", "branch")
_LONGEST_CELL, _MOST_CODE_LINES = 400, 80
#: The most that each part may take, so that a long one leaves room for the next.
_OVERVIEW_BYTES, _CHECKLIST_BYTES, _TABLE_BYTES = 14_000, 8_000, 5_000


def mark(found: ModelDiff | CheckResult) -> str:
    status = found.verdict if isinstance(found, ModelDiff) else found.status
    return MARKS[status] + ", possibly stale" * bool(found.caveat)


def diff_markdown(result: DiffResult, *, for_github: bool = True) -> str:
    """A diff's summary. Only GitHub gets a Mermaid graph and HTML, since Dagster shows neither."""
    parts = [
        f"## Data diff: {markdown_text(headline(result))}",
        *overview(result.models),
        *_checklist(result),
    ]
    if for_github and result.lineage.nodes:
        parts += ["### Lineage", graph_markdown(result.lineage, result.models)]
    about = markdown_text(context(result))
    footer = [f"<sub>{about}</sub>" if for_github else about] if about else []
    sections = list(_sections(result, are_folded=for_github))
    room = MOST_BYTES - _size([*parts, *footer]) - 200
    for at, section in enumerate(sections):
        room -= _size([section])
        if room < 0:
            parts.append(
                f"There is no room for the details of {len(sections) - at:,} more. `dq diff --json` has them all."
            )
            break
        parts += [section] if at else ["### Details", section]
    return "\n\n".join([*parts, *footer]) + "\n"


def graph_markdown(graph: Graph, models: Sequence[ModelDiff] = ()) -> str:
    chart, left_out = flowchart(graph, {model.id: model for model in models})
    more = f"\n\nThe graph leaves out {counted(left_out, 'more node')}." if left_out else ""
    return fenced(chart, "mermaid") + more


def model_markdown(model: ModelDiff, *, names_values: bool = False) -> str:
    """All that was found in one model."""
    lines = facts(model, names_values=names_values)
    parts = ["\n".join(f"- **{label.capitalize()}:** {markdown_text(text, 1500)}" for label, text in lines)]
    if (columns := column_table(model, names_values=names_values)).rows:
        parts.append(markdown_table(columns, _TABLE_BYTES))
    if names_values and model.values and model.values.samples:
        parts.append(markdown_table(sample_table(model.values), _TABLE_BYTES))
    if model.code_diff:
        code = [line[:200] for line in model.code_diff.splitlines()]
        more = [f"… and {len(code) - _MOST_CODE_LINES:,} more lines"] if len(code) > _MOST_CODE_LINES else []
        parts.append(fenced("\n".join([*code[:_MOST_CODE_LINES], *more]), "diff"))
    return "\n\n".join(filter(None, parts))


def overview(models: Sequence[ModelDiff]) -> Iterator[str]:
    rows = []
    for model in (model for model in models if model.verdict != "same"):
        values = model.values
        counts = (
            [f"{count:,}" for count in (values.changed, values.added, values.removed)]
            if values
            else ["", "", ""]
        )
        if values and not values.key:
            counts[0] = "n/a"
        rows.append(
            (
                model.name,
                change_label(model),
                mark(model),
                row_counts(model),
                *counts,
                _findings(model),
            )
        )
    if rows:
        headings = ("model", "change", "result", "rows", "changed", "added", "removed", "findings")
        yield markdown_table(TextTable(headings, rows))
    if same := [short_name(model) for model in models if model.verdict == "same"]:
        yield f"{MARKS['same']}: {markdown_text(listed(same, 30), 2000)}"


def _findings(model: ModelDiff) -> str:
    if model.reason or model.change in ("added", "removed"):
        return model.reason or model.caveat or ""
    mismatched = model.values.mismatched_columns if model.values else {}
    parts = [
        *map(schema_change, model.schema),
        *(
            f"{name} differs in {percent(match.mismatched / (match.matched + match.mismatched))}"
            for name, match in mismatched.items()
        ),
    ]
    parts[4:] = [f"{len(parts) - 4:,} more"] if len(parts) > 5 else parts[4:]
    if model.values and not model.values.key:
        parts.append("no key, so whole rows were compared")
    trips = [f"it would trip {counted(model.tripped_monitors, 'monitor')}"] if model.monitors else []
    return "; ".join([*(text for _, text in leading_facts(model)), *trips, *parts, *model.gaps])


def _checklist(result: DiffResult) -> Iterator[str]:
    checks = result.checks_worst_first
    if checks:
        rows = [(check.name, mark(check), check_outcome(check), check.description) for check in checks]
        yield "### Checklist"
        yield markdown_table(
            TextTable(("check", "result", "findings", "description"), rows), _CHECKLIST_BYTES
        )


def _sections(result: DiffResult, *, are_folded: bool) -> Iterator[str]:
    titled = [
        (model.name, model)
        for model in result.models
        if model.verdict == "different"
        or model.code_diff
        or model.monitors
        or (model.verdict == "same" and model.notes)
    ]
    titled += [
        (f"Check: {check.name}", replace(model, code_diff=""))
        for check in result.checks
        if len(check.models) == 1
        for model in check.models
        if not result.repeats(model)
        and (model.verdict == "different" or (model.values and model.values.samples))
    ]
    for at, (title, model) in enumerate(titled):
        body = model_markdown(model, names_values=result.shows_values)
        summary = re.sub(r"[^\w .,:()-]", lambda match: f"&#{ord(match[0])};", title[:200])
        folded = (
            f"<details{'' if at else ' open'}><summary><b>{summary}</b></summary>\n\n{body}\n\n</details>"
        )
        yield folded if are_folded else f"#### {markdown_text(title)}\n\n{body}"


def markdown_table(table: TextTable, most_bytes: int = _OVERVIEW_BYTES) -> str:
    lines = [
        _row(heading.capitalize() for heading in table.headings),
        _row("--:" if heading in _RIGHT_ALIGNED else "---" for heading in table.headings),
    ]
    unlisted = table.unlisted
    for at, row in enumerate(table.rows):
        line = _row(map(markdown_text, row))
        most_bytes -= _size([line])
        if most_bytes < 0:
            unlisted += len(table.rows) - at
            break
        lines.append(line)
    if unlisted:
        lines.append(_row([f"and {unlisted:,} more", *[""] * (len(table.headings) - 1)]))
    return "\n".join(lines)


def _row(cells: Iterator[str] | Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def markdown_text(text: str, most: int = _LONGEST_CELL) -> str:
    # GitHub would notify whoever a name after @ belongs to.
    return escape(text[:most] + "…" * (len(text) > most)).replace("@", "@&#8288;")


def _size(parts: Sequence[str]) -> int:
    return sum(len(part.encode(errors="replace")) + 2 for part in parts)
