"""Giving findings the segments and the hours in which their deviations lie."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dq_dagster.errors import WarehouseError
from dq_dagster.explaining.answers import Answer, answer
from dq_dagster.explaining.budget import Budget, Fetch
from dq_dagster.explaining.question import MonitoredRows, Question
from dq_dagster.model.finding import Finding
from dq_dagster.model.story import group_into_stories
from dq_dagster.monitoring.causes.evident import add_evident_cause
from dq_dagster.monitoring.causes.questions import Asker, describe_rows
from dq_dagster.monitoring.stages.values import Judgement, Run, TablePlan

ROW_CAUSES = ("segment", "hours")


def add_row_causes(
    run: Run, budget: Budget, plan: TablePlan, judgement: Judgement, findings: Sequence[Finding]
) -> tuple[list[Finding], WarehouseError | None]:
    """A table's findings with their segments and hours, and the failure that left some without, if there was one."""
    reported = [window.record for window in judgement.result.windows if window.record]
    stored = plan.windows.stored
    records = {**stored, **{record.window: record for record in (*judgement.unreported, *reported)}}
    # Every run looks at a troubled window again. While it stays as it was, so do its causes.
    known = {
        (finding.id, finding.value): finding
        for window in stored.keys() - plan.schedule.asked
        for finding in stored[window].findings
    }
    explained, unknown = list(findings), []
    for at, finding in enumerate(findings):
        if before := known.get((finding.id, finding.value)):
            explained[at] = replace(
                finding, causes=before.causes, spread_evenly_over=before.spread_evenly_over
            )
        else:
            unknown.append(at)
    rows, asker = describe_rows(run.context.project, plan.metrics, plan.policy), Asker(plan.metrics, records)
    begun = budget.start_clock()
    try:
        for at, found in answer_findings(rows, asker, [findings[at] for at in unknown], budget.fetch):
            explained[unknown[at]] = with_answer(findings[unknown[at]], found)
    except WarehouseError as error:
        return explained, error
    finally:
        budget.stop_clock(begun)
    return explained, None


def answer_findings(
    rows: MonitoredRows, asker: Asker, findings: Sequence[Finding], fetch: Fetch
) -> Iterator[tuple[int, Answer]]:
    """The place of each finding that can be explained, with its answer. The newest and gravest come first."""
    leads = {id(story.lead) for story in group_into_stories(findings)}

    def urgency(at: int) -> tuple[bool, float, bool, bool]:
        finding = findings[at]
        start = finding.window_start.timestamp() if finding.window_start else 0
        return finding.is_repeat, -start, finding.severity != "error", id(finding) not in leads

    places: dict[Question, list[int]] = {}
    for at in sorted(range(len(findings)), key=urgency):
        if question := asker.ask(findings[at]):
            places.setdefault(question, []).append(at)
    for alike, found in zip(places.values(), answer(rows, list(places), fetch), strict=True):
        yield from ((at, add_evident_cause(rows, findings[at], found)) for at in alike)


def with_answer(finding: Finding, found: Answer) -> Finding:
    """The finding with these causes in place of the segments and hours that it had."""
    others = [cause for cause in finding.causes if cause.kind not in ROW_CAUSES]
    return replace(finding, causes=(*found.causes, *others), spread_evenly_over=found.spread_evenly_over)
