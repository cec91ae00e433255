"""A model's columns and sample rows as tables of plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from dq_dagster.diffing.measures import Both, Cell, HistogramDiff, ProfileDiff, TopKDiff, ValueDiff
from dq_dagster.diffing.results import ModelDiff
from dq_dagster.rendering.text import BARS
from dq_dagster.wording import counted, percent

_MOST_BARS, _MOST_VALUES, _MOST_SAMPLE_COLUMNS, _LONGEST_CELL = 17, 3, 12, 60
_LEAD_IN = 10
#: A minimum, a maximum or a median is some row's value.
ROW_VALUES = ("min", "max", "median")
STATISTICS = {
    "avg": "mean",
    "median": "median",
    "min": "min",
    "max": "max",
    "nulls": "nulls",
    "distinct": "distinct",
    "non_finite": "not finite",
}


@dataclass(frozen=True)
class TextTable:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: How many rows there are in all, where `rows` holds only some of them.
    total: int | None = None

    @property
    def unlisted(self) -> int:
        return max((self.total or 0) - len(self.rows), 0)


def column_table(model: ModelDiff, *, names_values: bool) -> TextTable:
    """The columns that differ or are new, worst first. Without `names_values` it holds nothing from any row."""
    matches = model.values.columns if model.values else {}
    rows = []
    for name in dict.fromkeys([*matches, *model.profiles, *model.histograms, *model.top_k]):
        match = matches.get(name)
        details = [
            *(_statistics(model.profiles[name], names_values) if name in model.profiles else ()),
            *(_frequent(model.top_k[name], names_values) if name in model.top_k else ()),
        ]
        shape = _shapes(model.histograms[name]) if name in model.histograms else ""
        if match and match.mismatched:
            share = percent(match.matched / (match.matched + match.mismatched))
            rows.append((name, f"{match.mismatched:,}", share, ", ".join(details), shape))
        elif details or shape:
            rows.append((name, "", "", ", ".join(details), shape))
    return _without_empty_columns(("column", "mismatched", "matched", "profile", "histogram"), rows)


def sample_table(values: ValueDiff) -> TextTable:
    rows = []
    for sample in values.samples:
        key = ", ".join(f"{name}={cell_text(value)}" for name, value in sample.key.items())
        if sample.base is not None and sample.current is not None:
            cells = [f"{name}: {_change(value, sample.current[name])}" for name, value in sample.base.items()]
        else:
            cells = [
                f"{name}={cell_text(value)}" for name, value in (sample.base or sample.current or {}).items()
            ]
        if len(cells) > _MOST_SAMPLE_COLUMNS:
            cells[_MOST_SAMPLE_COLUMNS:] = [f"and {len(cells) - _MOST_SAMPLE_COLUMNS} more"]
        rows.append(
            (
                sample.kind + (f" ({sample.copies:,} times)" if sample.copies > 1 else ""),
                key,
                ", ".join(cells),
            )
        )
    # One line stands for all the copies of a row.
    copies = sum(sample.copies - 1 for sample in values.samples)
    total = values.changed + values.added + values.removed - copies
    return replace(_without_empty_columns(("row", "key", "values"), rows), total=total)


def _change(before: Cell, after: Cell) -> str:
    """Long texts are given from just before their first difference."""
    if isinstance(before, str) and isinstance(after, str) and before != after:
        shared = len(list(takewhile(bool, map(str.__eq__, before, after))))
        if shared >= _LONGEST_CELL:
            before, after = (f"…{text[shared - _LEAD_IN :]}" for text in (before, after))
    return f"{cell_text(before)} → {cell_text(after)}"


def cell_text(value: Cell) -> str:
    """A value as text, in quotes where it could otherwise be misread."""
    if not isinstance(value, str):
        return "NULL" if value is None else str(value).lower()
    visible = (letter if letter.isprintable() else repr(letter)[1:-1] for letter in value[:_LONGEST_CELL])
    text = "".join(visible) + "…" * (len(value) > _LONGEST_CELL)
    return f"'{text}'" if value in ("", "NULL") or value != value.strip() or "," in value else text


def _without_empty_columns(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> TextTable:
    kept = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    return TextTable([headings[at] for at in kept], [[row[at] for at in kept] for row in rows])


def _statistics(profile: ProfileDiff, names_values: bool) -> Iterator[str]:
    for name, word in STATISTICS.items():
        if name in ROW_VALUES and not names_values:
            continue
        if any(name in side.approximate for side in (profile.base, profile.current) if side):
            word = f"approx. {word}"
        before, after = (getattr(side, name, None) for side in (profile.base, profile.current))
        if name in profile.changed:
            yield "{} {} → {}".format(word, *told_apart(before, after))
        elif profile.base is None and after is not None and (after or name not in ("nulls", "non_finite")):
            yield f"{word} {figure(after)}"


def told_apart(before: Cell, after: Cell) -> Both[str]:
    attempts = (Both(figure(before, digits), figure(after, digits)) for digits in range(4, 18))
    return next((texts for texts in attempts if texts.differ), Both(cell_text(before), cell_text(after)))


def figure(value: Cell, digits: int = 4) -> str:
    if isinstance(value, float) and abs(value) < 1e15:
        return f"{value:,.{max(digits, len(str(int(abs(value)))))}g}"
    return f"{value:,}" if isinstance(value, int) else cell_text(value)


def _frequent(top: TopKDiff, names_values: bool) -> Iterator[str]:
    is_new = not (top.nulls.base or top.others.base or any(item.base for item in top.values))
    moved = [item for item in top.values if item.base != item.current]
    moved.sort(key=lambda item: -abs(item.current - item.base))
    named = [item for item in moved if item.value is not None and names_values][:_MOST_VALUES]
    for item in named:
        yield f"'{cell_text(item.value).strip(chr(39))}' {'' if is_new else f'{item.base:,} → '}{item.current:,}"
    if moved and not named and not is_new:
        yield f"the row count changed for {counted(len(moved), 'frequent value')}"


def _shapes(histogram: HistogramDiff) -> str:
    """Both sides' bars on one scale, if they look different."""
    if not histogram.counts.differ:
        return ""
    step = -(-len(histogram.counts.base) // _MOST_BARS)
    merged = histogram.counts.map(
        lambda counts: [sum(counts[at : at + step]) for at in range(0, len(counts), step)]
    )
    tallest = max(max(counts) for counts in merged)
    bars = [
        "".join(BARS[(count * len(BARS) - 1) // tallest] if count else "·" for count in counts)
        for counts in merged
        if any(counts)
    ]
    return " → ".join(bars) if len(set(bars)) == len(bars) else ""
