"""A table's state. Every screen and every exit code takes it from `table_state`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Literal

from dq_dagster.model.finding import Finding
from dq_dagster.model.window import Window

#: Only a reader of the stored history meets `overdue` and `never`, since a run has just measured the table.
WORST_FIRST = ("error", "fail", "warn", "overdue", "never", "learning", "skipped", "pass")
TROUBLE = ("error", "fail", "warn")


@dataclass(frozen=True)
class Evidence:
    """One thing that bears on a table's state, such as a window's verdict or an open incident."""

    status: str
    reason: str | None = None
    findings: tuple[Finding, ...] = ()
    source: Literal["measurement", "incident", "dbt_tests"] = "measurement"
    #: False for what is shown but stops no pipeline. A dbt test that failed earlier must be able to run again.
    blocks: bool = True


@dataclass(frozen=True, kw_only=True)
class WindowVerdict(Evidence):
    #: In the table's time zone.
    start: datetime
    end: datetime
    #: The window was measured after it had ended, or the table was measured whole.
    is_complete: bool
    #: Its trouble counts even if a newer window is sound, because it was only just found or still goes on.
    is_news: bool = False

    @property
    def window(self) -> Window:
        return Window(self.start.astimezone(timezone.utc), self.end.astimezone(timezone.utc))


@dataclass(frozen=True)
class TableState:
    """How a table stands.

    Attributes:
        status: The worst status among the evidence.
        evidence: What the status rests on, worst first.
        still_wrong: Clauses such as "1 Dec is still short", for older windows that no longer set the status.
    """

    evidence: tuple[Evidence, ...]
    still_wrong: tuple[str, ...] = ()

    @property
    def status(self) -> str:
        return self.evidence[0].status if self.evidence else "skipped"

    @property
    def reason(self) -> str | None:
        """Why the status is what it is, if no finding says so."""
        return self.evidence[0].reason if self.evidence else None

    @property
    def findings(self) -> list[Finding]:
        """Those that count now. A run also finds old trouble again, which is not among them."""
        return [finding for item in self.evidence for finding in item.findings]

    @property
    def without_dbt_tests(self) -> "TableState":
        return replace(self, evidence=tuple(item for item in self.evidence if item.source != "dbt_tests"))

    def exit_code(self, fail_on: str) -> int:
        """2 if the table could not be measured, 1 for trouble of severity `fail_on` or worse, and otherwise 0."""
        statuses = {item.status for item in self.evidence if item.blocks}
        failing = {"warn": {"warn", "fail"}, "error": {"fail"}, "never": set()}[fail_on]
        return 2 if "error" in statuses else int(bool(statuses & failing))


@dataclass(frozen=True)
class LastRun:
    """What a table's stored windows do not tell of the runs that tried to measure them."""

    #: The last run could not measure the table.
    failed: bool = False
    #: The windows whose last measurement failed, oldest first. A verdict from before that may still be stored.
    unmeasured: tuple[Window, ...] = ()
    #: The windows in which the last ordinary run found trouble, although a newer one may be sound.
    news: tuple[Window, ...] = ()


def table_state(verdicts: Sequence[WindowVerdict], other_evidence: Iterable[Evidence]) -> TableState:
    """Weigh a table's windows, given oldest first, together with whatever else is known of it.

    The newest complete window counts. Trouble in any other counts if it is news, or if no complete window
    without trouble follows it. So a window that has not ended can fail a table, but cannot pass it.
    """
    newest = next((verdict for verdict in reversed(verdicts) if verdict.is_complete), None)
    newest = newest or next(reversed(verdicts), None)
    counted: list[Evidence] = []
    is_superseded = False
    for verdict in reversed(verdicts):
        is_trouble = verdict.status in TROUBLE
        if verdict is newest or (is_trouble and (verdict.is_news or not is_superseded)):
            counted.append(verdict)
        is_superseded |= verdict.is_complete and not is_trouble
    return TableState(tuple(sorted([*counted, *other_evidence], key=lambda e: WORST_FIRST.index(e.status))))


def status_of(severity: str) -> str:
    return "fail" if severity == "error" else "warn"
