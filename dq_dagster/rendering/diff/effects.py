"""In plain words, where a model's differing rows lie and which monitors it would trip."""

from collections.abc import Iterator
from dataclasses import replace

from dq_dagster.diffing.results import ModelDiff, MonitorCheck
from dq_dagster.model.finding import UnusualShare
from dq_dagster.model.sentences.causes import word_segment_without_values
from dq_dagster.model.share import SHARE_METRICS
from dq_dagster.model.story import Story, group_into_stories
from dq_dagster.privacy.policy import COUNTS_AND_RATES, STATISTICS
from dq_dagster.wording import counted, listed
from dq_dagster.wording.series import series_label
from dq_dagster.wording.windows import window_label

#: The label of a line about a monitor that would trip.
TRIPS = "trips"
_MOST_STORIES = 6
#: A finding about any other metric may show a row's value, as a maximum does.
_AGGREGATES = {*COUNTS_AND_RATES, *SHARE_METRICS, *STATISTICS} - {"min", "max"}


def cause_lines(model: ModelDiff, *, names_values: bool) -> Iterator[str]:
    """Where the model's changed, added and removed rows lie."""
    for cause in model.causes:
        yield cause.message if names_values else word_segment_without_values(cause)


def monitor_lines(model: ModelDiff, *, names_values: bool) -> Iterator[tuple[str, str]]:
    """Labelled lines: one for each monitor that would trip, and one that says what was checked."""
    check = model.monitor_check
    if check is None or (model.reason and check.status == "not_checked"):
        return
    stories = group_into_stories(model.monitors)
    for story in stories[:_MOST_STORIES]:
        yield TRIPS, _word_story(story, check, names_values)
    if len(stories) > _MOST_STORIES:
        yield TRIPS, f"and {len(stories) - _MOST_STORIES:,} more; --json has them all"
    yield "monitors", _word_check(check)


def _word_story(story: Story, check: MonitorCheck, names_values: bool) -> str:
    lead = story.lead
    text = story.text if names_values else _word_without_values(story)
    if check.grain and lead.window_start and lead.window_end:
        return f"{window_label(lead.window_start, lead.window_end)}: {text}"
    return text


def _word_without_values(story: Story) -> str:
    lead = story.lead
    if isinstance(lead.detail, UnusualShare):
        lead = replace(lead, detail=replace(lead.detail, names=(), counterparts=()))
    if not lead.dimension and lead.metric in (None, *_AGGREGATES):
        return Story(lead, tuple(other for other in story.others if not other.dimension)).text
    segment = f", for one value of {listed(list(lead.dimension))}" if lead.dimension else ""
    fault = "breaks a rule" if lead.kind == "rule" else "is unusual"
    return f"{series_label(lead.column, lead.metric)} {fault}{segment}"


def _word_check(check: MonitorCheck) -> str:
    if check.reason:
        return f"{'not all were checked' if check.status == 'tripped' else 'not checked'}: {check.reason}"
    if not check.windows:
        return "none would trip, as the rows are the same"
    extent = f"the newest {counted(check.windows, check.grain)}" if check.grain else "the whole table"
    if not check.tripped_windows:
        outcome = f"{'no other' if check.status == 'tripped' else 'none'} would trip in {extent}"
    else:
        amount = "each" if check.tripped_windows == check.windows else f"{check.tripped_windows:,}"
        outcome = (
            f"they would trip in {amount} of {extent}"
            if check.windows > 1
            else f"they would trip in {extent}"
        )
    source = "production's history" if check.has_history else "the base's own past"
    known = (
        f", apart from {counted(check.known_findings, 'finding')} that the base raises too"
        if check.known_findings
        else ""
    )
    return f"{outcome}, by production's rules and {source}{known}"
