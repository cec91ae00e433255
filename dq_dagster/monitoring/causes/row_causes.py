"""Giving findings the segments and the hours in which their deviations lie."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dq_dagster.explaining.answers import Answer, answer
from dq_dagster.explaining.budget import Fetch
from dq_dagster.explaining.question import MonitoredRows, Question
from dq_dagster.model.finding import Finding
from dq_dagster.model.story import group_into_stories
from dq_dagster.monitoring.causes.questions import Asker, window_of

ROW_CAUSES = ("segment", "hours")


def answer_findings(
    rows: MonitoredRows, asker: Asker, findings: Sequence[Finding], fetch: Fetch
) -> Iterator[tuple[int, Answer]]:
    """The place of each finding that can be explained, with its answer. The newest and gravest come first."""
    leads = {id(story.lead) for story in group_into_stories(findings)}

    def urgency(at: int) -> tuple[bool, float, bool, bool]:
        finding = findings[at]
        start = window_of(finding).start.timestamp() if finding.window_start else 0
        return finding.is_repeat, -start, finding.severity != "error", id(finding) not in leads

    places: dict[Question, list[int]] = {}
    for at in sorted(range(len(findings)), key=urgency):
        if question := asker.ask(findings[at]):
            places.setdefault(question, []).append(at)
    for alike, found in zip(places.values(), answer(rows, list(places), fetch), strict=True):
        yield from ((at, found) for at in alike)


def with_answer(finding: Finding, found: Answer) -> Finding:
    """The finding with these causes in place of the segments and hours that it had."""
    others = [cause for cause in finding.causes if cause.kind not in ROW_CAUSES]
    return replace(finding, causes=(*found.causes, *others), spread_evenly_over=found.spread_evenly_over)
