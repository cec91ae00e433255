"""The JSON of a run, as `dq run --json` prints it. Each field is read from the result's attribute of that name."""

from pydantic import BaseModel, ConfigDict

from dq_dagster.model.finding import Finding
from dq_dagster.model.serializing import IsoDatetime


class _FromResult(BaseModel):
    model_config = ConfigDict(from_attributes=True, defer_build=True)


class WindowJson(_FromResult):
    start: IsoDatetime
    end: IsoDatetime
    status: str
    reason: str | None
    notes: list[str]


class RangeJson(_FromResult):
    start: IsoDatetime
    end: IsoDatetime


class ScanJson(_FromResult):
    whole_table: bool
    ranges: list[RangeJson]
    windows: int
    look_back_windows: int
    watched_windows: int
    counted_ranges: list[RangeJson]
    has_new_code: bool


class TableJson(_FromResult):
    id: str
    name: str
    status: str
    reason: str | None
    still_wrong: list[str]
    notes: list[str]
    windows: list[WindowJson]
    #: These two are filled in a dry run.
    sql: list[str]
    scan: ScanJson | None


class RunJson(_FromResult):
    tables: list[TableJson]
    findings: list[Finding]
    repeats: list[Finding]
