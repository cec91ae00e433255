"""The summaries that `dq run` and `dq backtest` print."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dq_dagster.model.results import MonitorResult, TableResult, WindowResult
from dq_dagster.rendering.stories import Story, stories
from dq_dagster.rendering.text import STATUS_SYMBOLS, printable
from dq_dagster.wording import counted, listed
from dq_dagster.wording.windows import window_label

_STYLES = {
    "pass": "green",
    "warn": "yellow",
    "fail": "red",
    "error": "red",
    "learning": "cyan",
    "skipped": "dim",
}
_WORDS = {
    "error": "could not be measured",
    "fail": "failed",
    "warn": "with warnings",
    "pass": "passed",
    "learning": "learning",
    "skipped": "skipped",
}
_MOST_EPISODES, _MOST_STORIES, _MOST_NOTES = 12, 4, 4


@dataclass(frozen=True)
class Episode:
    """Consecutive windows with findings: one alert's worth."""

    windows: list[WindowResult]

    @property
    def label(self) -> str:
        first, more = self.windows[0], len(self.windows) - 1
        return window_label(first.start, first.end) + (f" +{more}" if more else "")

    @property
    def stories(self) -> list[Story]:
        """Each subject once, as it first appeared."""
        told: dict[tuple[object, ...], Story] = {}
        for story in stories(finding for window in self.windows for finding in window.findings):
            told.setdefault((story.lead.kind, story.lead.column, story.lead.metric, story.severity), story)
        return sorted(told.values(), key=lambda story: story.severity != "error")


def episodes(table: TableResult) -> list[Episode]:
    found: list[Episode] = []
    for window in (window for window in table.windows if window.findings):
        if found and found[-1].windows[-1].end.timestamp() == window.start.timestamp():
            found[-1].windows.append(window)
        else:
            found.append(Episode([window]))
    return found


def run_summary(result: MonitorResult) -> RenderableType:
    tables = sorted(result.tables, key=lambda table: list(_WORDS).index(table.status))
    troubled = [table for table in tables if table.findings]
    parts: list[RenderableType] = []
    shared = Counter(table.reason for table in troubled if table.status == "error")
    for reason, count in shared.items():
        if count > 1:
            names = listed([table.name for table in troubled if table.reason == reason])
            parts += [_heading("error", names, _WORDS["error"]), _indented(Text(printable(str(reason)))), ""]
    for table in troubled:
        if shared[table.reason] < 2:
            parts += [*_troubled(table), ""]
    parts += _quiet([table for table in tables if not table.findings])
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
    return (
        f"scans {spans} {scan.ranges[0][0].tzinfo} in {queries}: {counted(scan.windows, 'window')}{look_back}"
    )


def as_plain_text(summary: RenderableType) -> str:
    """For a log, which has neither colours nor a width."""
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
        counts = (len(episodes(table)), flagged, judged)
        was_tried = bool(judged or flagged)
        cells = (f"{count:,}" if was_tried else "-" for count in counts)
        grid.add_row(Text(printable(table.name)), *cells, "" if was_tried else _WORDS[table.status])
    note = Text("An alert is a run of consecutive windows with findings. Nothing was stored or sent.", "dim")
    return Group(run_summary(result), "", grid, note)


def _troubled(table: TableResult) -> Iterator[RenderableType]:
    flagged = sum(bool(window.findings) for window in table.windows)
    detail = (
        f"{flagged} of {counted(len(table.windows), 'window')}" if flagged and len(table.windows) > 1 else ""
    )
    yield _heading(table.status, table.name, _WORDS["error"] if table.status == "error" else detail)
    lines = Table.grid(padding=(0, 2))
    lines.add_column(style="dim", no_wrap=True)
    lines.add_column(overflow="fold")
    if table.status == "error":
        yield _indented(Text(printable(str(table.reason).removeprefix(f"{table.name}: "))))
    for label, kind in (("schema", "schema_change"), ("tests", "test")):
        told = [Story(finding) for finding in table.table_findings if finding.kind == kind]
        _add_stories(lines, label, told, 2 * _MOST_STORIES)
    found = episodes(table)
    if len(found) > _MOST_EPISODES:
        lines.add_row("earlier", Text(f"{len(found) - _MOST_EPISODES} more; --json has them all", "dim"))
    for episode in found[-_MOST_EPISODES:]:
        _add_stories(lines, episode.label, episode.stories, _MOST_STORIES)
    if lines.row_count:
        yield _indented(lines)
    yield from _notes(table)


def _add_stories(lines: Table, label: str, told: Sequence[Story], most: int) -> None:
    for at, story in enumerate(told[:most]):
        text = Text(printable(story.lead.message), "red" if story.severity == "error" else "")
        lines.add_row(
            "" if at else label, text.append(f" ({printable(story.also)})" if story.also else "", "dim")
        )
    if len(told) > most:
        lines.add_row("", Text(f"and {len(told) - most} more", "dim"))


def _quiet(tables: Sequence[TableResult]) -> Iterator[RenderableType]:
    """Tables without findings, those with the same outcome on one line."""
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
    newest = next((window.notes for window in reversed(table.windows) if window.record), ())
    notes = [*newest, *table.notes]
    for note in notes[:_MOST_NOTES]:
        yield _indented(Text(printable(note), "dim"))
    if len(notes) > _MOST_NOTES:
        yield _indented(
            Text(f"and {counted(len(notes) - _MOST_NOTES, 'more note')}; --json has them all", "dim")
        )


def _heading(status: str, name: str, detail: str) -> Text:
    symbol = (f"{STATUS_SYMBOLS[status]} ", _STYLES[status])
    return Text.assemble(
        symbol, (printable(name), "bold"), (f"  {printable(detail)}" if detail else "", "dim")
    )


def _indented(content: RenderableType) -> RenderableType:
    return Padding(content, (0, 0, 0, 2), expand=False)
