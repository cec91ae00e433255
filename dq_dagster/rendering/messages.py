"""What a message says, whichever way it travels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from dq_dagster.model.ending import EndedAs
from dq_dagster.model.finding import Finding
from dq_dagster.model.incident import IncidentTable, Problem, worst
from dq_dagster.model.notice import Notice
from dq_dagster.model.sentences.incidents import word_remarks
from dq_dagster.rendering.commands import commands_for, incidents_command
from dq_dagster.rendering.text import printable
from dq_dagster.wording import counted, listed
from dq_dagster.wording.windows import window_label

MOST_LINES = 10
_LONGEST_LINE, _LONGEST_NAME = 400, 120

_ENDED: dict[EndedAs | None, str] = {
    "mended": "recovered",
    "moved_on": "still wrong in earlier windows",
    "expected": "marked expected",
    "closed": "closed",
}
#: By a section's `topic`, in the order of the title: the words for one table, and for several.
_HEADLINES = {
    "alert": ("{} needs attention", "{} need attention"),
    "reminder": ("is the lasting change in {} expected?", "are the lasting changes in {} expected?"),
    "past": ("{} had trouble in earlier windows",) * 2,
    "moved_on": ("new loads of {} are fine, but earlier ones are not",) * 2,
    "settled": ("{} stays at a new level", "{} stay at a new level"),
    "mended": ("{} recovered",) * 2,
    "expected": ("the change in {} is expected", "the changes in {} are expected"),
    "closed": ("the incident of {} is closed", "the incidents of {} are closed"),
}


class MessageLine(NamedTuple):
    """One problem in words, with the lines about its causes that go beneath it."""

    text: str
    explanations: Sequence[str] = ()

    @property
    def indented(self) -> list[str]:
        """The lines as plain text."""
        return [self.text, *(f"  {explanation}" for explanation in self.explanations)]


@dataclass(frozen=True)
class MessageSection:
    """All that a message has to say of one table's trouble, or of how one incident ended."""

    notices: Sequence[Notice]
    message: "Message"
    #: Its likely origin is in the same message, just above.
    is_beneath: bool = False

    @property
    def subject(self) -> IncidentTable:
        return self.notices[-1].subject.told_of(self.problems)

    @property
    def name(self) -> str:
        return shortened(self.subject.name, _LONGEST_NAME)

    @property
    def is_ending(self) -> bool:
        return self.notices[0].event == "resolved"

    @property
    def is_over(self) -> bool:
        return all(notice.event in ("past", "resolved") for notice in self.notices)

    @property
    def topic(self) -> str:
        """A key of `_HEADLINES`."""
        if self.is_ending:
            last = self.notices[-1]
            return str(last.ending if last.ending in _HEADLINES else last.ended_as)
        if self.is_over:
            return "past"
        return "reminder" if all(notice.event == "reminder" for notice in self.notices) else "alert"

    @property
    def tone(self) -> str:
        """`error`, `warn`, `mended` or `over`. Only what is mended may look like good news."""
        if not self.is_over:
            return self.severity
        return {"mended": "mended", "moved_on": "warn", "past": "warn"}.get(self.topic, "over")

    @cached_property
    def problems(self) -> list[Problem]:
        """What goes on comes first, worst first; then what has ended, newest first, and what is mended last."""

        def rank(problem: Problem) -> tuple[bool, bool, float, bool]:
            start, is_over = problem.finding.window_start, problem.ending is not None
            age = -start.timestamp() if start and is_over else 0
            return problem.ended_as == "mended", is_over, age, problem.severity != "error"

        return sorted((problem for notice in self.notices for problem in notice.problems), key=rank)

    @property
    def severity(self) -> str:
        return worst([problem for problem in self.problems if not problem.ending] or self.problems)

    @property
    def state(self) -> str:
        if self.is_over:
            return _ENDED[self.notices[-1].ended_as] if self.is_ending else "found in earlier windows"
        events = {notice.event for notice in self.notices}
        level = "error" if self.severity == "error" else "warning"
        if events == {"worsened"}:
            return f"new {level}"
        if "reopened" in events:
            return f"{level}, reopened"
        return f"{level}, still open" if events & {"ongoing", "reminder"} else level

    def lines(self, most: int = MOST_LINES) -> list[MessageLine]:
        most = min(most, 2) if self.is_ending else most
        # Other faults of the same incident must not look as if they had been called expected too.
        told = [p for p in self.problems if p.ending == "expected" or self.topic != "expected"]
        lines = [describe(problem, self._zone) for problem in told[:most]]
        if left_out := len(told[most:]):
            lines.append(MessageLine(f"and {counted(left_out, 'more problem')}"))
        if self.is_ending:
            return [MessageLine(self._resolution), *(MessageLine(line.text) for line in lines)]
        return lines

    @property
    def remarks(self) -> list[str]:
        origin, exposures = self.notices[0].origin, self.subject.exposures
        ending = self.notices[-1].ending if self.is_ending else None
        remarks = word_remarks(ending, self.problems, self._zone)
        if origin:
            remarks.append(f"Probably follows from {shortened(origin[1], _LONGEST_NAME)}.")
        if exposures and not self.is_over:
            remarks.append(f"At risk: {listed([shortened(name, _LONGEST_NAME) for name in exposures], 5)}.")
        return remarks

    @property
    def commands(self) -> list[tuple[str, str]]:
        """What the reader can do: a purpose, and the command to paste."""
        notices = [notice for notice in self.notices if self.is_over or notice.event != "past"]
        numbers = sorted({notice.incident_id for notice in notices})
        return commands_for(numbers, notices[-1].ending, self.problems, self.message.target)

    @property
    def _zone(self) -> ZoneInfo:
        return ZoneInfo(self.subject.time_zone)

    @property
    def _resolution(self) -> str:
        notice = self.notices[-1]
        text = shortened(notice.resolution or "", _LONGEST_LINE).rstrip(".")
        # A person's login keeps its own spelling.
        return f"{text}." if notice.ended_by else f"{text[:1].upper()}{text[1:]}."

    @property
    def reference(self) -> str:
        numbers = sorted({notice.incident_id for notice in self.notices})
        return f"incident{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)))}"

    @property
    def check_label(self) -> str | None:
        check = next((problem.check for problem in self.problems if problem.check), None)
        if check is None:
            return None
        asset = shortened("/".join(check.asset_key), _LONGEST_NAME)
        return f"check {shortened(check.name, _LONGEST_NAME)} on {asset}" if check.name else f"asset {asset}"

    @property
    def link(self) -> str | None:
        check = next((problem.check for problem in self.problems if problem.check), None)
        if check is None or not self.message.dagster_url:
            return None
        view = {"view": "checks", "checkDetail": check.name} if check.name else {"view": "events"}
        path = "/".join(quote(part, safe="") for part in check.asset_key)
        return f"{self.message.dagster_url.rstrip('/')}/assets/{path}?{urlencode(view)}"


@dataclass(frozen=True)
class Message:
    #: The same in every attempt to send it.
    key: str
    environment: str
    notices: Sequence[Notice]
    #: The dbt target, which the commands name, as the reader's default is seldom production.
    target: str | None = None
    dagster_url: str | None = None

    @cached_property
    def sections(self) -> list[MessageSection]:
        groups: dict[tuple[str, int | None], list[Notice]] = {}
        for notice in self.notices:
            if notice.event == "resolved":
                groups[notice.subject.id, notice.incident_id] = [notice]
            else:
                groups.setdefault((notice.subject.id, None), []).append(notice)
        return [
            MessageSection(group, self, bool(group[0].origin and (group[0].origin[0], None) in groups))
            for group in groups.values()
        ]

    @property
    def title(self) -> str:
        parts: list[str] = []
        named: set[str] = set()
        for topic, forms in _HEADLINES.items():
            # A table is named once, for its worst news: one that ends an incident and begins another is not well.
            names = list({s.name: None for s in self.sections if s.topic == topic and s.name not in named})
            named.update(names)
            parts += [forms[len(names) > 1].format(_name_tables(names))] if names else []
        headline = "; ".join(parts) or "This is a test of data-quality alerts"
        return f"[{shortened(self.environment, 40)}] {headline}"

    @property
    def list_command(self) -> str:
        return incidents_command("", self.target)

    @property
    def text(self) -> str:
        lines = [self.title]
        for section in self.sections:
            owners = ", ".join(member.label for member in section.subject.every_owner)
            details = [
                *(text for line in section.lines() for text in line.indented),
                *section.remarks,
                printable(f"Owners: {owners}") if owners else None,
                section.link or (section.check_label and f"In Dagster: {section.check_label}"),
                *(f"{purpose}: {command}" for purpose, command in section.commands),
            ]
            indent = "    " * section.is_beneath
            lines += ["", f"{indent}{section.name}: {section.state} ({section.reference})"]
            lines += [f"{indent}  {detail}" for detail in details if detail]
        return "\n".join(lines)


def describe(problem: Problem, zone: ZoneInfo) -> MessageLine:
    """The window, the value and what was expected on one line, and the causes unless it is mended."""
    finding, *later = problem.findings
    text = finding.message.removeprefix(f"{finding.table}: ")
    text = f"could not be measured: {text}" if finding.kind == "error" else text
    text += f" ({problem.also.text})" if problem.also and finding is problem.finding else ""
    further = problem.windows - 1 if finding is problem.finding else 0
    if finding.detail.type == "restated":
        # Its sentence names the window.
        text += f". {counted(further, 'more window')} changed too" if further else ""
        later = []
    elif (when := _when(finding, zone)) and not problem.is_schema_change:
        text = f"{when} and {counted(further, 'more window')}: {text}" if further else f"{when}: {text}"
    if problem.test and problem.test.description:
        text += f". {shortened(problem.test.description, _LONGEST_LINE // 2)}"
    for latest in later:
        text += f". Last, {_when(latest, zone)}: {latest.message}"
    if problem.ended_as == "mended":
        return MessageLine(shortened(f"Was: {text}", _LONGEST_LINE))
    explanations = [shortened(explanation, _LONGEST_LINE) for explanation in finding.explanations]
    return MessageLine(shortened(text, _LONGEST_LINE), explanations)


def _when(finding: Finding, zone: ZoneInfo) -> str | None:
    start, end = finding.window_start, finding.window_end
    return window_label(start.astimezone(zone), end.astimezone(zone)) if start and end else None


def shortened(text: str, length: int) -> str:
    """On one line, and cut in the middle: a finding's numbers come after its names."""
    text = " ".join(printable(text).split())
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def _name_tables(names: Sequence[str]) -> str:
    first = shortened(names[0], 50)
    if len(names) == 2:
        return f"{first} and {shortened(names[1], 50)}"
    return first + (f" and {counted(len(names) - 1, 'more table')}" if len(names) > 1 else "")
