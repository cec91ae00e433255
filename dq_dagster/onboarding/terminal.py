"""What `dq init` and `dq debug` print."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dq_dagster.rendering.text import STATUS_STYLES, STATUS_SYMBOLS, printable
from dq_dagster.wording import counted, listed

if TYPE_CHECKING:
    from dq_dagster.onboarding.checkup import DebugResult
    from dq_dagster.onboarding.survey import InitResult


def init_summary(result: "InitResult") -> RenderableType:
    return Group(*_proposals(result), *(_next_steps(result) if result.proposed else ()))


def debug_summary(result: "DebugResult") -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for check in result.checks:
        lines = "\n".join(map(printable, check.message.splitlines()))
        table.add_row(
            Text(f"{STATUS_SYMBOLS[check.status]} {check.part}", STATUS_STYLES[check.status]), Text(lines)
        )
    counts = Counter(check.status for check in result.checks)
    parts = (
        f"{counted(counts['error'], 'problem')} to fix" if counts["error"] else "No problem was found",
        counts["warn"] and counted(counts["warn"], "warning"),
        counts["skipped"] and f"{counted(counts['skipped'], 'part')} not checked",
    )
    return Group(table, Text(f"\n{'; '.join(part for part in parts if part)}."))


def _proposals(result: "InitResult") -> Iterator[RenderableType]:
    if result.proposed:
        yield Text(f"{counted(len(result.proposed), 'table')} to monitor", "bold")
        table = Table("Table", "Dated by", "Why", box=None, padding=(0, 0, 0, 2), header_style="dim")
        for item in result.proposed:
            cells = (item.name, item.settings.get("dq_time_filter") or "-", item.reason)
            table.add_row(*(Text(printable(cell)) for cell in cells))
        yield table
    else:
        yield Text("There is no further table to propose. Name one with --select.", "bold")
    left_out: dict[tuple[bool, str], list[str]] = {}
    for item in result.tables:
        if not item.settings:
            left_out.setdefault((item.failed, item.reason), []).append(item.name)
    if left_out:
        yield Text("\nLeft out", "bold")
    for (failed, reason), names in sorted(left_out.items()):
        yield Text(printable(f"  {listed(names)}: {reason}"), "red" if failed else "")


def _next_steps(result: "InitResult") -> Iterator[RenderableType]:
    yield Text()
    for change in result.changes:
        if result.written and change.text is not None:
            yield Text(printable(f"Wrote {change.path}"), "green")
            continue
        by_hand = " (by hand: it is in a package, or an entry is templated, shared or repeated)" * (
            change.text is None
        )
        yield Text(printable(f"# {change.path}{by_hand}"), "bold")
        yield Text(change.snippet, no_wrap=True, overflow="ignore")
    yield Text("\n" * result.written + "# In Dagster", "bold")
    yield Text(result.dagster_snippet, no_wrap=True, overflow="ignore")
    if result.end_of_data < result.today:
        yield Text(f"The data ends before {result.end_of_data}, so a run for today would find rows missing.")
    first = "" if result.written else "add the settings with `dq init --write`, then "
    yield Text(f"Next: {first}see the first findings with `{result.first_command}`.", "bold")
