"""A table's numbers and findings, laid out for its charts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from dq_dagster.model.finding import Finding, Restated, Withheld
from dq_dagster.model.share import Share
from dq_dagster.model.story import group_into_stories
from dq_dagster.model.window import WindowRecord
from dq_dagster.monitoring.metrics.builtin import unit_of
from dq_dagster.monitoring.traces import read_share
from dq_dagster.rendering.recurrences import special_kind
from dq_dagster.web.report.packing import packed_numbers
from dq_dagster.wording import counted
from dq_dagster.wording.numbers import Unit
from dq_dagster.wording.series import segment_label

#: The total is (), and a dimension value its columns with their values.
PartKey = tuple[tuple[str, str | None], ...]


class MetricCharts:
    """The charts of one table's metrics. `records` has one entry for each window of the timeline."""

    def __init__(self, records: Sequence[WindowRecord | None], most_segments: int) -> None:
        self._length = len(records)
        self._records = {at: record for at, record in enumerate(records) if record}
        self._findings = {at: record.findings for at, record in self._records.items() if record.findings}
        self._series: dict[tuple[str | None, str], int] = {}
        self._definitions: dict[tuple[str | None, str], str] = {}
        #: For each layout, where its series are in it and in the charts.
        self._moves: dict[int, tuple[list[int], list[int]]] = {}
        #: The (window, row of its record) of each part.
        self._places: dict[PartKey, list[tuple[int, int]]] = defaultdict(list)
        self._sizes: Counter[PartKey] = Counter()
        for at, record in reversed(self._records.items()):
            self._take(at, record)
        #: The shares that have been odd, each with the title of its chart. Their charts follow those of the series.
        self._shares: dict[Share, str] = {}
        for finding in (finding for findings in self._findings.values() for finding in findings):
            if finding.share:
                self._shares.setdefault(finding.share, finding.series_title)
        flagged = {_part(finding) for findings in self._findings.values() for finding in findings}
        ranked = [part for part, _ in self._sizes.most_common()]
        shown = [part for rank, part in enumerate(ranked) if rank < most_segments or part in flagged]
        self._parts = {part: at for at, part in enumerate([(), *shown] if self._records else [])}

    def blocks(self) -> list[str]:
        """The numbers of each part."""
        return [self._block(part) for part in self._parts]

    def page_data(self) -> dict[str, Any]:
        return {
            "series": [
                *(
                    [*subject, unit_of(subject[1], self._definitions[subject]).value]
                    for subject in self._series
                ),
                *([*share[:2], Unit.PERCENT.value, title] for share, title in self._shares.items()),
            ],
            "parts": [segment_label(dict(part)) for part in self._parts],
            "stories": {
                at: [
                    {
                        **self._mark(story.lead),
                        "severity": story.severity,
                        "text": story.text,
                        "explanations": story.lead.explanations,
                        "label": special_kind(story.lead),
                    }
                    for story in told
                ]
                for at, findings in self._findings.items()
                if (told := group_into_stories(findings))
            },
            "marks": [
                {
                    "window": at,
                    **self._mark(finding),
                    "severity": finding.severity,
                    "text": finding.message,
                    "before": _value_before(finding),
                }
                for at, findings in self._findings.items()
                for finding in findings
                if self._mark(finding)
            ],
        }

    def _take(self, at: int, record: WindowRecord) -> None:
        layout = record.layout
        if id(layout) not in self._moves:
            # A metric whose SQL has changed is there twice, and the later one is today's.
            own = {series[:2]: place for place, series in enumerate(layout.series)}
            targets = [self._series.setdefault(subject, len(self._series)) for subject in own]
            for subject, place in own.items():
                self._definitions.setdefault(subject, layout.series[place].definition)
            self._moves[id(layout)] = list(own.values()), targets
        self._places[()].append((at, 0))
        for row, segment in enumerate(record.segments, start=1):
            part = tuple(zip(layout.dimensions, segment, strict=True))
            self._places[part].append((at, row))
            self._sizes[part] += int(np.nan_to_num(record.values[row, 0]))

    def _block(self, part: PartKey) -> str:
        by_layout = defaultdict(list)
        for at, row in self._places[part]:
            by_layout[id(self._records[at].layout)].append((at, row))
        numbers = np.full((3, len(self._series) + len(self._shares), self._length), np.nan)
        for layout, places in by_layout.items():
            sources, targets = self._moves[layout]
            stored = np.full((3, len(places), len(self._records[places[0][0]].layout.series)), np.nan)
            for line, (at, row) in enumerate(places):
                record = self._records[at]
                stored[0, line] = record.values[row]
                if record.bands is not None:
                    stored[1:, line] = record.bands[:, row]
            windows = [at for at, _ in places]
            numbers[np.ix_(range(3), targets, windows)] = stored[:, :, sources].transpose(0, 2, 1)
        for place, share in enumerate(() if part else self._shares, len(self._series)):
            for at, record in self._records.items():
                numbers[:, place, at] = read_share(share, record)
        return packed_numbers(numbers)

    def _mark(self, finding: Finding) -> dict[str, int]:
        """Which chart shows a finding, if any does."""
        if finding.share:
            return {"series": len(self._series) + list(self._shares).index(finding.share), "part": 0}
        series, part = (
            self._series.get((finding.column, str(finding.metric))),
            self._parts.get(_part(finding)),
        )
        is_withheld = isinstance(finding.detail, Withheld)
        return {} if series is None or part is None or is_withheld else {"series": series, "part": part}

    def notes(self) -> list[str]:
        notes = []
        if left_out := len(self._places) - len(self._parts):
            notes.append(
                f"The charts leave out {counted(left_out, 'small dimension value')} with no finding."
            )
        if most := max((record.left_out for record in self._records.values()), default=0):
            notes.append(
                f"Up to {counted(most, 'dimension value')} in a window lay beyond max_dimension_values, "
                "and count in the total only."
            )
        return notes


def _value_before(finding: Finding) -> float | None:
    return finding.detail.before if isinstance(finding.detail, Restated) else None


def _part(finding: Finding) -> PartKey:
    return tuple((finding.dimension or {}).items())
