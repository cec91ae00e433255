"""The summaries that `dq run` and `dq backtest` print."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dq_dagster.model.finding import Finding
from dq_dagster.model.results import MonitorResult, TableResult
from dq_dagster.model.state import TROUBLE, WindowVerdict
from dq_dagster.rendering.recurrences import Recurrence, group_into_recurrences
from dq_dagster.rendering.states import word_lasting_change, word_left_behind
from dq_dagster.rendering.text import STATUS_STYLES, STATUS_SYMBOLS, printable
from dq_dagster.wording import counted, listed

_WORDS = {
    "error": "could not be measured",
    "fail": "failed",
    "warn": "with warnings",
    "pass": "passed",
    "learning": "learning",
    "skipped": "skipped",
}
#: Findings of these kinds are listed under a word, and all others under their window.
_KIND_LABELS = {
    "schema_change": "schema",
    "test": "tests",
    "build": "build",
    "stale_source": "source",
    "restated": "restated",
}
_MOST_LABELS, _MOST_UNDER_A_LABEL, _MOST_NOTES = 14, 6, 4


def count_alerts(table: TableResult) -> int:
    """Consecutive windows with findings are one alert."""
    flagged = [window for window in table.windows if window.findings]
    return len(flagged) - sum(a.end.timestamp() == b.start.timestamp() for a, b in pairwise(flagged))


def run_summary(result: MonitorResult) -> RenderableType:
    """What is new is told in full. What earlier runs have told gets one line."""
    tables = sorted(result.tables, key=lambda table: list(_WORDS).index(table.status))
    troubled = [table for table in tables if table.status in TROUBLE]
    parts: list[RenderableType] = []
    shared = Counter(table.reason for table in troubled if table.unmeasured and table.status == "error")
    for reason, count in shared.items():
        if count > 1:
            names = listed([table.name for table in troubled if table.reason == reason])
            parts += [_heading("error", names, _WORDS["error"]), _indented(Text(printable(str(reason)))), ""]
    for table in troubled:
        if shared[table.reason] < 2:
            parts += [*_troubled(table), ""]
    parts += _quiet([table for table in tables if table.status not in TROUBLE])
    counts = Counter(table.status for table in tables)
    totals = ", ".join(f"{count} {_WORDS[status]}" for status, count in counts.items())
    parts.append(
        Text(f"{counted(len(tables), 'table')}: {totals}" if tables else "No table was selected.", "bold")
    )
    return Group(*parts)


def dry_run_script(result: MonitorResult) -> str:
    """SQL that can be run as it is. What each table would read is said first, in comments."""
    extents = [printable(f"-- {table.name}: {_extent(table)}") for table in result.tables]
    queries = [f"-- {printable(table.id)}\n{sql};\n" for table in result.tables for sql in table.sql]
    return "\n".join([*extents, "", *queries])


def _extent(table: TableResult) -> str:
    if (scan := table.scan) is None:
        return f"scans nothing. {table.reason}"
    queries = "1 query" if len(table.sql) == 1 else f"{len(table.sql):,} queries"
    if not scan.ranges:
        return f"scans the whole table in {queries}"
    spans = listed([f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}" for start, end in scan.ranges])
    look_back = f", of which {scan.look_back_windows:,} for the look-back" if scan.look_back_windows else ""
    extent = (
        f"scans {spans} {scan.ranges[0][0].tzinfo} in {queries}: {counted(scan.windows, 'window')}{look_back}"
    )
    if not scan.watched_windows:
        return extent
    watched = counted(scan.watched_windows, "earlier window")
    if scan.counted_ranges:
        return f"{extent}; counts the rows of {watched}"
    return f"{extent}; measures {watched} again{', as its code has changed' if scan.has_new_code else ''}"


def as_plain_text(summary: RenderableType) -> str:
    """A summary as text for a log, which has neither colours nor a width."""
    console = Console(width=1000, color_system=None)
    with console.capture() as captured:
        console.print(summary)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def backtest_summary(result: MonitorResult) -> RenderableType:
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("table", "alerts", "windows flagged", "windows judged", ""):
        grid.add_column(heading, justify="right" if heading.startswith(("alerts", "windows")) else "left")
    for table in result.tables:
        judged = sum(window.anomalies.status in ("pass", "warn", "fail") for window in table.windows)
        flagged = sum(bool(window.findings) for window in table.windows)
        counts = (count_alerts(table), flagged, judged)
        was_tried = bool(judged or flagged)
        cells = (f"{count:,}" if was_tried else "-" for count in counts)
        grid.add_row(Text(printable(table.name)), *cells, "" if was_tried else _WORDS[table.status])
    note = Text("An alert is a run of consecutive windows with findings. Nothing was stored or sent.", "dim")
    return Group(run_summary(result), "", grid, note)


def _troubled(table: TableResult) -> Iterator[RenderableType]:
    state = table.state
    asked = [window for window in table.windows if not window.rechecked]
    flagged = sum(bool(window.findings) for window in asked)
    detail = f"{flagged} of {counted(len(asked), 'window')}" if flagged and len(asked) > 1 else ""
    is_unmeasured = state.exit_code("never") == 2
    yield _heading(table.status, table.name, _WORDS["error"] if is_unmeasured else detail)
    if is_unmeasured:
        yield _indented(Text(printable(str(table.reason).removeprefix(f"{table.name}: "))))
    findings, still_open = _split_off_old_findings(table)
    if findings:
        yield _indented(_finding_lines(group_into_recurrences(findings)))
    if still_open:
        count = counted(len(group_into_recurrences(still_open)), "problem")
        yield _indented(Text(f"Still open from earlier runs: {count}. See `dq incidents`.", "dim"))
    # An incident or a dbt test is named only where the run has found nothing that explains the status.
    reasons = dict.fromkeys(
        item.reason for item in state.evidence if item.source != "measurement" and item.reason
    )
    if reasons and set(state.findings).isdisjoint(table.findings):
        yield _indented(Text(printable(" ".join(reasons)), "dim"))
    if advice := word_lasting_change(state, table.name):
        yield _indented(Text(printable(advice)))
    yield from _notes(table)


def _split_off_old_findings(table: TableResult) -> tuple[list[Finding], list[Finding]]:
    """The findings to tell in full, and those of earlier runs that are still open.

    A run judges troubled windows again, and what it finds there is no news. It is told in full only if nothing
    newer explains the table's status, and not at all once its problem has ended.
    """
    windows = (window for window in table.windows if window.is_newly_restated or not window.rechecked)
    new_ids = {found.id for found in chain(table.table_findings, *(window.findings for window in windows))}
    counting = [finding for finding in table.state.findings if finding.kind != "error"]
    if not (new := [finding for finding in counting if finding.id in new_ids]):
        return counting, []
    going_on = (item for item in table.state.evidence if not isinstance(item, WindowVerdict) or item.is_news)
    old = (finding for item in going_on for finding in item.findings if finding.id not in new_ids)
    return new, [finding for finding in old if finding.kind != "error"]


def _finding_lines(told: Sequence[Recurrence]) -> Table:
    lines = Table.grid(padding=(0, 2))
    lines.add_column(style="dim", no_wrap=True)
    lines.add_column(overflow="fold")
    by_label: dict[str, list[Recurrence]] = {}
    for recurrence in told:
        label = _KIND_LABELS.get(recurrence.story.lead.kind) or recurrence.window or ""
        by_label.setdefault(label, []).append(recurrence)
    dated = [label for label in by_label if label not in _KIND_LABELS.values()]
    if left_out := dated[:-_MOST_LABELS]:
        lines.add_row("earlier", Text(f"{len(left_out)} more; --json has them all", "dim"))
    for label in [*(label for label in by_label if label not in dated), *dated[-_MOST_LABELS:]]:
        own = sorted(by_label[label], key=lambda recurrence: recurrence.story.severity != "error")
        for at, recurrence in enumerate(own[:_MOST_UNDER_A_LABEL]):
            story = recurrence.story
            text = Text(printable(story.lead.message), "red" if story.severity == "error" else "")
            lines.add_row("" if at else label, text.append(printable(recurrence.remarks), "dim"))
            for explanation in story.lead.explanations:
                lines.add_row("", _indented(Text(printable(explanation))))
        if surplus := own[_MOST_UNDER_A_LABEL:]:
            lines.add_row("", Text(f"and {len(surplus)} more", "dim"))
    return lines


def _quiet(tables: Sequence[TableResult]) -> Iterator[RenderableType]:
    """Tables without trouble, those with the same outcome on one line."""
    alike: dict[tuple[str, str], list[str]] = {}
    for table in tables:
        detail = _WORDS[table.status] + (f": {table.reason}" if table.reason else "")
        if notes := list(_notes(table)):
            yield from (_heading(table.status, table.name, detail), *notes)
        else:
            alike.setdefault((table.status, detail), []).append(table.name)
    for (status, detail), names in alike.items():
        yield _heading(status, listed(names, 8), detail)
    if tables:
        yield ""


def _notes(table: TableResult) -> Iterator[RenderableType]:
    if left_behind := word_left_behind(table.state):
        yield _indented(Text(printable(left_behind), "yellow"))
    newest = next((window.notes for window in reversed(table.windows) if window.record), ())
    notes = [*newest, *table.notes]
    if table.status == "pass" and (skipped := [w for w in table.windows[:-1] if w.status == "skipped"]):
        notes.append(f"{counted(len(skipped), 'earlier window')} could not be judged. {skipped[-1].reason}")
    for note in notes[:_MOST_NOTES]:
        yield _indented(Text(printable(note), "dim"))
    if len(notes) > _MOST_NOTES:
        yield _indented(
            Text(f"and {counted(len(notes) - _MOST_NOTES, 'more note')}; --json has them all", "dim")
        )


def _heading(status: str, name: str, detail: str) -> Text:
    symbol = (f"{STATUS_SYMBOLS[status]} ", STATUS_STYLES[status])
    return Text.assemble(
        symbol, (printable(name), "bold"), (f"  {printable(detail)}" if detail else "", "dim")
    )


def _indented(content: RenderableType) -> RenderableType:
    return Padding(content, (0, 0, 0, 2), expand=False)
