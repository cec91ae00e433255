"""A table's findings for a reader: what consecutive windows have in common is told once."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from dq_dagster.model.finding import Finding, Undated
from dq_dagster.model.series import ABSENCE_METRICS
from dq_dagster.model.story import Story, group_into_stories
from dq_dagster.wording import counted
from dq_dagster.wording.windows import window_label


@dataclass(frozen=True)
class Recurrence:
    """The stories about one subject in consecutive windows, oldest first."""

    stories: list[Story]

    @property
    def story(self) -> Story:
        """The one to tell: the first, or of a lasting change the newest, which says since when it lasts."""
        return self.stories[-1 if self.stories[-1].lead.lasting_since else 0]

    @property
    def window(self) -> str | None:
        return _label_window_of(self.story.lead)

    @property
    def remarks(self) -> str:
        """What else moved and which windows follow, in brackets after a space. It is empty if nothing did."""
        also, more = self.story.also, len(self.stories) - 1
        remarks = [also.text] if also else []
        if more and self.story is self.stories[0]:
            last = _label_window_of(self.stories[-1].lead)
            remarks.append(
                f"likewise {last}" if more == 1 else f"likewise {counted(more, 'more window')}, up to {last}"
            )
        return f" ({'; '.join(remarks)})" if remarks else ""


def group_into_recurrences(findings: Iterable[Finding]) -> list[Recurrence]:
    """Group findings that repeat from window to window. Those without a window come first, and then the oldest."""
    found: list[Recurrence] = []
    newest: dict[Hashable, Recurrence] = {}
    for story in _without_echoes(group_into_stories(sorted(findings, key=_start))):
        lead = story.lead
        subject = (lead.kind, lead.column, lead.metric, lead.variant, story.severity)
        end = newest[subject].stories[-1].lead.window_end if subject in newest else None
        if end and end.timestamp() == _start(lead):
            newest[subject].stories.append(story)
        else:
            newest[subject] = Recurrence([story])
            found.append(newest[subject])
    return sorted(found, key=lambda recurrence: _start(recurrence.story.lead))


def _without_echoes(stories: Sequence[Story]) -> Iterator[Story]:
    """Leave out an anomaly that only says again, and no more gravely, what a broken rule says of its window."""
    rules = {_subject_of(story.lead): story for story in stories if story.lead.kind == "rule"}
    for story in stories:
        rule = rules.get(_subject_of(story.lead)) if story.lead.kind == "anomaly" else None
        is_of_one_column = all(finding.column == story.lead.column for finding in story.findings)
        if not (rule and is_of_one_column and rule.severity in ("error", story.severity)):
            yield story


def _subject_of(finding: Finding) -> Hashable:
    metric = "absence" if finding.metric in ABSENCE_METRICS else finding.metric
    return _start(finding), finding.column, metric, tuple((finding.dimension or {}).items())


def special_kind(finding: Finding) -> str | None:
    """A label for a finding that is about more than one new window's values."""
    if finding.kind == "restated":
        return "restated"
    if isinstance(finding.detail, Undated):
        return "no time"
    return "lasting" if finding.lasting_since else None


def _start(finding: Finding) -> float:
    return finding.window_start.timestamp() if finding.window_start else float("-inf")


def _label_window_of(finding: Finding) -> str | None:
    start, end = finding.window_start, finding.window_end
    return window_label(start, end) if start and end else None
