"""The summary that `dq diff` prints."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dq_dagster.diffing.results import DiffResult, ModelDiff
from dq_dagster.rendering.diff.effects import TRIPS
from dq_dagster.rendering.diff.sentences import (
    SYMBOLS,
    change_label,
    check_outcome,
    context,
    facts,
    headline,
    short_name,
)
from dq_dagster.rendering.diff.tables import TextTable, column_table, sample_table
from dq_dagster.rendering.text import printable
from dq_dagster.wording import counted, listed

_STYLES = {"error": "red", "failed": "red", "different": "yellow", "not_compared": "cyan", "skipped": "dim"}
_MOST_COLUMNS = 20


def diff_summary(result: DiffResult, *, with_code: bool = False) -> RenderableType:
    parts: list[RenderableType] = []
    alike: dict[tuple[str, str], list[str]] = {}
    for model in result.models:
        has_more_to_say = model.monitors or (model.verdict == "same" and _warnings(model))
        if model.verdict in ("error", "different") or has_more_to_say or (with_code and model.code_diff):
            parts += [*_model(model, with_code), ""]
        else:
            detail = f"not compared: {model.reason}" if model.reason else "same"
            alike.setdefault((model.verdict, detail), []).append(short_name(model))
    parts += [_line(verdict, listed(names, 12), detail) for (verdict, detail), names in alike.items()]
    parts += [""] if alike else []
    if result.checks:
        parts += [Text("Checklist", "bold"), *_checks(result), ""]
    if about := context(result):
        parts.append(Text(printable(about), "dim"))
    return Group(*parts, Text(printable(headline(result)), "bold"))


def _warnings(model: ModelDiff) -> list[str]:
    """A model's notes that are worth printing. That it has no key is not, if all its rows match."""
    return [note for note in model.notes if not note.startswith("No key")]


def _model(model: ModelDiff, with_code: bool) -> Iterator[RenderableType]:
    labels = (change_label(model), model.caveat and "possibly stale")
    yield _line(model.verdict, model.name, ", ".join(filter(None, labels)))
    lines = Table.grid(padding=(0, 2))
    lines.add_column(style="dim", no_wrap=True, min_width=7)
    lines.add_column(overflow="fold")
    for label, text in facts(model, names_values=True):
        lines.add_row(label, Text(printable(text), "red" if label == TRIPS else ""))
    yield _indented(lines)
    yield from _details(model)
    if with_code and model.code_diff:
        styles = {"+": "green", "-": "red", "@": "cyan"}
        code = (
            Text(printable(line.expandtabs(4)), styles.get(line[:1], ""))
            for line in model.code_diff.splitlines()
        )
        yield _indented(Group(*code), above=1)


def _details(model: ModelDiff, above: int = 1) -> Iterator[RenderableType]:
    columns = column_table(model, names_values=True)
    if columns.rows:
        yield _indented(_table(columns, _MOST_COLUMNS), above)
    if len(columns.rows) > _MOST_COLUMNS:
        more = counted(len(columns.rows) - _MOST_COLUMNS, "more column")
        yield _indented(Text(f"and {more}; --json has them all", "dim"))
    if model.values and model.values.samples:
        samples = sample_table(model.values)
        yield _indented(_table(samples, None), above)
        if samples.unlisted:
            yield _indented(Text(f"and {counted(samples.unlisted, 'more row')}", "dim"))


def _checks(result: DiffResult) -> Iterator[RenderableType]:
    for check in result.checks_worst_first:
        yield _line(check.status, check.name, check_outcome(check))
        if check.description and check.status == "failed":
            yield _indented(Text(printable(check.description), "dim"))
        if len(check.models) == 1 and not result.repeats(check.models[0]):
            yield from _details(check.models[0], above=0)


def _table(content: TextTable, most: int | None) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in content.headings:
        is_number = heading in ("mismatched", "matched")
        table.add_column(
            heading, justify="right" if is_number else "left", overflow="fold", no_wrap=is_number
        )
    for row in content.rows[:most]:
        # The two sides' bars are easier to compare one above the other.
        cells = (
            printable(cell).replace(" → ", "\n") if heading == "histogram" else printable(cell)
            for heading, cell in zip(content.headings, row, strict=True)
        )
        table.add_row(*map(Text, cells))
    return table


def _line(status: str, name: str, detail: str) -> Text:
    symbol = (f"{SYMBOLS[status]} ", _STYLES.get(status, "green"))
    return Text.assemble(symbol, (printable(name), "bold"), (f"  {printable(detail)}", "dim"))


def _indented(content: RenderableType, above: int = 0) -> RenderableType:
    return Padding(content, (above, 0, 0, 2), expand=False)
