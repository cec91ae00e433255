"""What may explain a finding, as fields. Each sentence is made from them when it is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Discriminator, computed_field

from dq_dagster.model.sentences.causes import word_code, word_hours, word_segment, word_upstream
from dq_dagster.model.serializing import IsoDatetime
from dq_dagster.wording.numbers import Unit

#: What a cause has a share of. The first two are for row counts, and the last three are for diffs.
Deviation = Literal[
    "missing_rows",
    "extra_rows",
    "outlying_rows",
    "offending_rows",
    "repeated_rows",
    "rise",
    "fall",
    "changed_rows",
    "added_rows",
    "removed_rows",
]


@dataclass(frozen=True, kw_only=True)
class ValueRange:
    """A stretch of numbers or times, which holds both its ends. An end that is open is None."""

    low: str | None = None
    high: str | None = None
    is_time: bool = False

    @property
    def text(self) -> str:
        """Such as ">= 3"."""
        return " and ".join(f"{sign} {end}" for sign, end in ((">=", self.low), ("<=", self.high)) if end)


@dataclass(frozen=True, kw_only=True)
class SegmentCause:
    """The deviation lies in the rows that have certain values."""

    kind: Literal["segment"] = "segment"
    #: The segment's value in each column, as text. None is NULL.
    where: Mapping[str, str | None] = field(hash=False)
    #: In a diff, the columns of `where` that hold a range and not one value.
    ranges: Mapping[str, ValueRange] = field(default_factory=dict, hash=False)
    #: The part of the deviation that the segment accounts for, from 0 to 1.
    share: float
    deviation: Deviation
    #: Selects the segment's rows in the window.
    sql: str
    #: The metric within the segment, and what the earlier windows led one to expect of it there.
    value: float | None = None
    expected: float | None = None
    unit: Unit = Unit.VALUE

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        return word_segment(self)


@dataclass(frozen=True, kw_only=True)
class HoursCause:
    """The deviation lies in one stretch of the window. Both ends are in the table's time zone."""

    kind: Literal["hours"] = "hours"
    start: IsoDatetime
    end: IsoDatetime
    share: float
    deviation: Deviation
    #: The stretch has no rows at all.
    is_empty: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        return word_hours(self)


@dataclass(frozen=True, kw_only=True)
class CodeCause:
    """The code of the table, or of an ancestor, has changed in a way that can reach the finding."""

    kind: Literal["code"] = "code"
    #: The name of the model that changed.
    table: str
    table_id: str
    #: The short hash and the subject of the commit that made the change. None where that is not known.
    commit: str | None = None
    subject: str | None = None
    #: What changed, if it is not the model's own file, such as "macro cents" or "var rate".
    through: tuple[str, ...] = ()
    #: The finding's column, which the change can alter. None if it can alter the table's rows.
    column: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        return word_code(self)


@dataclass(frozen=True, kw_only=True)
class UpstreamCause:
    """The furthest ancestor that has the same trouble."""

    kind: Literal["upstream"] = "upstream"
    table: str
    table_id: str
    #: The ancestor's column that has the trouble. None if it is in the table's rows.
    column: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        return word_upstream(self)


Cause = Annotated[SegmentCause | HoursCause | CodeCause | UpstreamCause, Discriminator("kind")]
