"""How a table stands. Every screen and every exit code takes this from `table_state`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

#: Only a reader of the stored history meets `overdue` and `never`: a run has just measured the table.
WORST_FIRST = ("error", "fail", "warn", "overdue", "never", "learning", "skipped", "pass")
TROUBLE = ("error", "fail", "warn")


@dataclass(frozen=True)
class Evidence:
    """One thing that bears on a table's state, such as an open incident."""

    status: str
    reason: str | None = None
    #: False for a dbt test that failed earlier. Stopping the pipeline would keep it from running again.
    gates: bool = True


@dataclass(frozen=True, kw_only=True)
class WindowVerdict(Evidence):
    #: In the table's time zone.
    start: datetime
    end: datetime
    #: The window was measured after it had ended, or the table was measured whole.
    is_complete: bool
    #: False if the verdict only repeats what an earlier run found.
    is_news: bool = False


@dataclass(frozen=True)
class TableState:
    #: Worst first.
    evidence: tuple[Evidence, ...]
    #: Older windows that are as wrong as they were, although a newer one is sound. They do not set the status.
    still_wrong: tuple[WindowVerdict, ...] = ()

    @property
    def status(self) -> str:
        return self.evidence[0].status if self.evidence else "skipped"

    @property
    def reason(self) -> str | None:
        return next(
            (item.reason for item in self.evidence if item.status == self.status and item.reason), None
        )

    @property
    def gate(self) -> "TableState":
        """The state by which a pipeline stops: exit codes and Dagster's check follow it."""
        return TableState(tuple(item for item in self.evidence if item.gates), self.still_wrong)

    def exit_code(self, fail_on: str) -> int:
        failing = {"warn": ("warn", "fail"), "error": ("fail",), "never": ()}[fail_on]
        return 2 if self.gate.status == "error" else int(self.gate.status in failing)


def table_state(verdicts: Sequence[WindowVerdict], other_evidence: Iterable[Evidence]) -> TableState:
    """The worst of the newest window, of trouble that is new or that no sound window follows, and of the rest.

    `verdicts` are oldest first. A window that has not ended can fail a table, but cannot pass it.
    """
    counted: list[Evidence] = []
    still_wrong: list[WindowVerdict] = []
    newest = next((verdict for verdict in reversed(verdicts) if verdict.is_complete), None)
    newest = newest or next(reversed(verdicts), None)
    is_superseded = False
    for verdict in reversed(verdicts):
        if verdict.status not in TROUBLE:
            is_superseded |= verdict.is_complete
            if verdict is newest:
                counted.append(verdict)
        elif verdict.is_news or not is_superseded:
            counted.append(verdict)
        else:
            still_wrong.insert(0, verdict)
    evidence = sorted([*counted, *other_evidence], key=lambda item: WORST_FIRST.index(item.status))
    return TableState(tuple(evidence), tuple(still_wrong))


def status_of(severity: str) -> str:
    return "fail" if severity == "error" else "warn"
