"""What dbt said of a table itself: whether it was built, or whether a source is fresh."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

#: The kind under which a table's latest outcomes are in `Transaction.table_values`.
DBT_OUTCOMES = "dbt_outcome"


@dataclass(frozen=True, kw_only=True)
class DbtOutcome:
    #: The kind of the finding that it gives unless it passed.
    kind: Literal["build", "stale_source"]
    table_id: str
    table_name: str
    invocation_id: str
    run_at: datetime
    #: `partial` is a microbatch model of which some batches failed. `error` is a source that could not be read.
    status: Literal["pass", "warn", "fail", "partial", "error"]
    #: How old a source's newest row is.
    age_seconds: float | None = None
