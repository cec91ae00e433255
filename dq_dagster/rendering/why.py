"""What `dq why` prints."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dq_dagster.model.story import group_into_stories
from dq_dagster.model.why import Explanation, WhyResult
from dq_dagster.rendering.text import printable
from dq_dagster.wording import listed
from dq_dagster.wording.numbers import number
from dq_dagster.wording.series import segment_label
from dq_dagster.wording.windows import window_label


def why_summary(result: WhyResult) -> RenderableType:
    """Each story of the window with its causes, the segments that have moved most, and SQL for their rows."""
    parts: list[RenderableType] = []
    explanations = {id(each.finding): each for each in result.explanations}
    for story in group_into_stories(result.findings):
        start, end = story.lead.window_start, story.lead.window_end
        if not parts and start and end:
            parts += [Text(printable(f"{result.table}, {window_label(start, end)}"), "bold"), ""]
        told = [explanations[id(finding)] for finding in story.findings]
        best = next((each for each in told if each.finding.causes or each.finding.explanations), told[0])
        parts += [
            Text(printable(story.text), "bold"),
            Padding(Group(*_explain(best)), (0, 0, 1, 2), expand=False),
        ]
    return Group(*parts, *(Text(printable(note)) for note in result.notes))


def _explain(explanation: Explanation) -> Iterator[RenderableType]:
    finding = explanation.finding
    yield from (Text(printable(line)) for line in finding.explanations)
    if not (finding.causes or finding.explanations):
        searched = explanation.searched
        yield Text(
            printable(f"No segment stands out in {listed(searched)}." if searched else "No cause was found.")
        )
    if explanation.segments:
        yield from ("", _compare_segments(explanation))
    for cause in finding.causes:
        if cause.kind == "segment":
            sql = "\n".join(map(printable, cause.sql.splitlines()))
            yield from ("", Text(printable(f"The rows with {segment_label(cause.where)}:")), Text(sql, "dim"))


def _compare_segments(explanation: Explanation) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    counts = explanation.segments[0].counts
    table.add_column(f"most {counts.replace('_', ' ')}" if counts else "moved most")
    for heading in ("before", "now", "of rows" if counts else "rows"):
        table.add_column(heading, justify="right")
    for move in explanation.segments:
        numbers = (
            "-" if value is None else number(value, move.unit) for value in (move.expected, move.value)
        )
        table.add_row(Text(printable(segment_label(move.where))), *numbers, f"{move.rows:,}")
    return table
