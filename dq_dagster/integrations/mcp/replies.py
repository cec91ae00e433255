"""What the tools return: the commands' own JSON, with a schema and within a size that an agent can read."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from dq_dagster.wording import counted, listed

#: The most characters of JSON for one list in a reply, which is about 10,000 tokens.
MOST_CHARACTERS = 40_000

Entry = dict[str, Any]


class _Open(BaseModel):
    """The schema names the main fields. The command's other fields are passed on as they are."""

    model_config = ConfigDict(extra="allow")


class CauseEntry(_Open):
    """A segment has `where`, `share` and `sql`; hours have `start` and `end`; code has `table` and `commit`."""

    kind: Literal["segment", "hours", "code", "upstream"]
    message: str


class FindingEntry(_Open):
    id: str
    table: str
    kind: str
    severity: str
    window_start: str | None
    window_end: str | None
    column: str | None
    metric: str | None
    value: float | None
    expected_low: float | None
    expected_high: float | None
    message: str
    causes: list[CauseEntry] = Field(description="Best first. Empty where nothing stands out.")


class IncidentEntry(_Open):
    id: int
    table: str
    status: str = Field(description="open, acknowledged, muted or resolved")
    severity: str
    opened_at: str
    ended_as: str | None = Field(description="Only `mended` is a recovery.")
    owners: list[str]
    findings: list[FindingEntry]


class MetricEntry(_Open):
    table: str
    column: str | None
    metric: str
    dimension: dict[str, str | None] | None
    window_start: str
    window_end: str
    value: float | None


class StateEntry(_Open):
    table: str
    table_id: str
    is_monitored: bool
    status: str = Field(description="Only `pass` says that the table was checked and is sound.")
    reasons: list[str]
    findings: list[FindingEntry]


class ModelEntry(_Open):
    name: str
    change: str
    verdict: str = Field(description="same, different, not_compared or error")
    reason: str | None
    rows: dict[str, int] | None
    values: dict[str, Any] | None = Field(
        description="Rows added, removed and changed, and in which columns."
    )
    causes: list[CauseEntry]
    monitors: list[FindingEntry] = Field(description="What production's monitors would find on the branch.")


class CheckEntry(_Open):
    name: str
    status: str
    reason: str | None


class _Reply(BaseModel):
    cut: str | None = Field(description="What was left out, and how to get it. Null if the reply is whole.")


class IncidentsReply(_Reply):
    incidents: list[IncidentEntry]


class WhyReply(_Reply):
    table: str
    findings: list[FindingEntry]
    notes: list[str]


class MetricsReply(_Reply):
    metrics: list[MetricEntry]


class StateReply(_Reply):
    tables: list[StateEntry]


class DiffReply(_Reply):
    verdict: str = Field(description="The worst of all the models', also of those that were left out.")
    models: list[ModelEntry]
    checks: list[CheckEntry]


class Cutter:
    """Cuts the lists of one reply to size, and remembers what it left out."""

    def __init__(self, advice: str) -> None:
        """`advice` tells how to ask for less."""
        self._advice = advice
        self._left_out: list[str] = []

    def fit(self, entries: Iterable[Entry], total: int, noun: str) -> list[Entry]:
        """As many of the entries as fit, and at least one. `total` counts those that there are."""
        kept: list[Entry] = []
        room = MOST_CHARACTERS
        for entry in entries:
            room -= _size(entry)
            if room < 0:
                kept = kept or [self._shrink(entry)]
                break
            kept.append(entry)
        if total > len(kept):
            self._left_out.append(f"the last {total - len(kept):,} of {counted(total, noun)}")
        return kept

    @property
    def cut(self) -> str | None:
        return f"Left out: {listed(self._left_out, 10)}. {self._advice}" if self._left_out else None

    def _shrink(self, entry: Entry) -> Entry:
        """Halve an entry's largest field until the entry fits."""
        entry, halved = dict(entry), []
        while _size(entry) > MOST_CHARACTERS:
            name = max(entry, key=lambda key: _size(entry[key]))
            entry[name] = _halve(entry[name])
            halved.append(name)
        self._left_out += (f"part of `{name}`" for name in dict.fromkeys(halved))
        return entry


def _halve(value: str | Sequence[Any] | Mapping[str, Any]) -> Any:
    if not isinstance(value, Mapping):
        return value[: len(value) // 2]
    largest = max(value, key=lambda key: _size(value[key]))
    if isinstance(value[largest], str | list | dict) and _size(value[largest]) > _size(value) / 2:
        return {**value, largest: _halve(value[largest])}
    return dict(list(value.items())[: len(value) // 2])


def _size(value: Any) -> int:
    return len(json.dumps(value))
