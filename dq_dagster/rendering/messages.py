"""What a message says, whichever way it travels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from dq_dagster.model.incident import IncidentTable, Notice, Problem, worst
from dq_dagster.rendering.text import printable
from dq_dagster.wording import counted, listed
from dq_dagster.wording.windows import window_label

MOST_LINES = 10
_LONGEST_LINE, _LONGEST_NAME = 400, 120


@dataclass(frozen=True)
class Section:
    """All that a message has to say of one table's trouble, or of its recovery."""

    notices: Sequence[Notice]
    dagster_url: str | None
    #: Its likely origin is in the same message, just above.
    is_beneath: bool = False

    @property
    def subject(self) -> IncidentTable:
        return self.notices[-1].subject

    @property
    def name(self) -> str:
        return shortened(self.subject.name, _LONGEST_NAME)

    @property
    def is_recovery(self) -> bool:
        return self.notices[0].event == "resolved"

    @property
    def is_over(self) -> bool:
        return all(notice.event in ("past", "resolved") for notice in self.notices)

    @cached_property
    def problems(self) -> list[tuple[Problem, bool]]:
        """Each with whether it is over. What is wrong now comes first, worst first; then the rest, newest first."""
        found = [(problem, notice.event == "past") for notice in self.notices for problem in notice.problems]

        def rank(item: tuple[Problem, bool]) -> tuple[bool, float, bool]:
            problem, is_over = item
            start = problem.finding.window_start
            return is_over, -start.timestamp() if start and is_over else 0, problem.severity != "error"

        return sorted(found, key=rank)

    @property
    def severity(self) -> str:
        return worst(problem for problem, is_over in self.problems if self.is_over or not is_over)

    @property
    def state(self) -> str:
        events = {notice.event for notice in self.notices}
        if self.notices[-1].settled:
            return "settled at a new level"
        if self.is_over:
            return "recovered" if self.is_recovery else "found in earlier windows"
        level = "error" if self.severity == "error" else "warning"
        if events == {"worsened"}:
            return f"new {level}"
        return f"{level}, still open" if "ongoing" in events else level

    def lines(self, most: int = MOST_LINES) -> list[str]:
        zone = ZoneInfo(self.subject.time_zone)
        most = min(most, 2) if self.is_recovery else most
        before, after = "Was: " * self.is_recovery, "" if self.is_over else " (over)"
        lines = [
            before + describe(problem, zone) + after * is_over for problem, is_over in self.problems[:most]
        ]
        if left_out := len(self.problems[most:]):
            lines.append(f"and {counted(left_out, 'more problem')}")
        resolution = shortened(self.notices[-1].resolution or "", _LONGEST_LINE)
        return [f"Resolved: {resolution}.", *lines] if self.is_recovery else lines

    @property
    def remarks(self) -> list[str]:
        origin, exposures = self.notices[0].origin, self.subject.exposures
        remarks = [f"Probably follows from {shortened(origin[1], _LONGEST_NAME)}."] if origin else []
        if exposures and not self.is_over:
            remarks.append(f"At risk: {listed([shortened(name, _LONGEST_NAME) for name in exposures], 5)}.")
        return remarks

    @property
    def reference(self) -> str:
        numbers = sorted({notice.incident_id for notice in self.notices})
        return f"incident{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)))}"

    @property
    def check_label(self) -> str | None:
        check = next((problem.check for problem, _ in self.problems if problem.check), None)
        if check is None:
            return None
        asset = shortened("/".join(check.asset_key), _LONGEST_NAME)
        return f"check {shortened(check.name, _LONGEST_NAME)} on {asset}" if check.name else f"asset {asset}"

    @property
    def link(self) -> str | None:
        check = next((problem.check for problem, _ in self.problems if problem.check), None)
        if check is None or not self.dagster_url:
            return None
        view = {"view": "checks", "checkDetail": check.name} if check.name else {"view": "events"}
        path = "/".join(quote(part, safe="") for part in check.asset_key)
        return f"{self.dagster_url.rstrip('/')}/assets/{path}?{urlencode(view)}"


@dataclass(frozen=True)
class Message:
    #: The same in every attempt to send it.
    key: str
    environment: str
    notices: Sequence[Notice]
    dagster_url: str | None = None

    @cached_property
    def sections(self) -> list[Section]:
        groups: dict[tuple[str, bool], list[Notice]] = {}
        for notice in self.notices:
            groups.setdefault((notice.subject.id, notice.event == "resolved"), []).append(notice)
        return [
            Section(group, self.dagster_url, bool(group[0].origin and (group[0].origin[0], False) in groups))
            for group in groups.values()
        ]

    @property
    def title(self) -> str:
        if not self.notices:
            return f"[{shortened(self.environment, 40)}] This is a test of data-quality alerts"
        current = [section.name for section in self.sections if not section.is_over]
        past = [s.name for s in self.sections if s.is_over and not s.is_recovery]
        # A table can end one incident and begin another in the same run, and is not well then.
        ended = [s for s in self.sections if s.is_recovery and s.name not in current]
        recovered, settled = (
            [s.name for s in ended if s.notices[-1].settled is flag] for flag in (False, True)
        )
        parts = [
            f"{_some(current)} {'needs' if len(current) == 1 else 'need'} attention" if current else "",
            f"{_some(past)} had trouble in earlier windows" if past else "",
            f"{_some(recovered)} recovered" if recovered else "",
            f"{_some(settled)} settled at a new level" if settled else "",
        ]
        return f"[{shortened(self.environment, 40)}] {'; '.join(filter(None, parts))}"

    @property
    def text(self) -> str:
        lines = [self.title]
        for section in self.sections:
            owners = ", ".join(member.label for member in section.subject.owners)
            details = [
                *section.lines(),
                *section.remarks,
                printable(f"Owners: {owners}") if owners else None,
                section.link or (section.check_label and f"In Dagster: {section.check_label}"),
            ]
            indent = "    " * section.is_beneath
            lines += ["", f"{indent}{section.name}: {section.state} ({section.reference})"]
            lines += [f"{indent}  {detail}" for detail in details if detail]
        return "\n".join(lines)


def describe(problem: Problem, zone: ZoneInfo) -> str:
    """The window, the value and what was expected, on one line."""
    finding = problem.finding
    text = finding.message.removeprefix(f"{finding.table}: ")
    text = f"could not be measured: {text}" if finding.kind == "error" else text
    text += f" ({problem.also})" if problem.also else ""
    if finding.window_start and finding.window_end and not problem.is_one_off:
        when = window_label(finding.window_start.astimezone(zone), finding.window_end.astimezone(zone))
        when += f" and {counted(problem.windows - 1, 'more window')}" if problem.windows > 1 else ""
        text = f"{when}: {text}"
    if (latest := problem.latest) and latest.window_start and latest.window_end:
        when = window_label(latest.window_start.astimezone(zone), latest.window_end.astimezone(zone))
        text += f". Last, {when}: {latest.message}"
    return shortened(text, _LONGEST_LINE)


def shortened(text: str, length: int) -> str:
    """On one line, and cut in the middle: a finding's numbers come after its names."""
    text = " ".join(printable(text).split())
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def _some(names: Sequence[str]) -> str:
    first = shortened(names[0], 50)
    if len(names) == 2:
        return f"{first} and {shortened(names[1], 50)}"
    return first + (f" and {counted(len(names) - 1, 'more table')}" if len(names) > 1 else "")
