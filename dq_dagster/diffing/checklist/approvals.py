"""An approval is of one result, which the checklist knows by its fingerprint."""

import json
from typing import Any

from pydantic_core import to_jsonable_python

from dq_dagster.diffing.checklist.file import Check
from dq_dagster.diffing.options import DiffRequest
from dq_dagster.diffing.results import CheckResult
from dq_dagster.model.digests import digest_text

#: Rows of each kind that the review page shows. They are part of every fingerprint, so changing these lapses all.
FEW_ROWS, MANY_ROWS = 10, 100
_FINDINGS = ("verdict", "rows", "schema", "values", "profiles", "histograms", "top_k")


def request_for(check: Check) -> DiffRequest:
    is_single = len(check.params.names) == 1 or check.params.sql_template
    return DiffRequest(samples=MANY_ROWS if is_single else FEW_ROWS)


def fingerprint(result: CheckResult) -> str:
    """A digest of what a check found, for its approval.

    Names of checks and relations are left out, as CI has its own.
    """
    models = {
        model.name: [to_jsonable_python(getattr(model, finding)) for finding in _FINDINGS]
        for model in result.models
    }
    found = [result.type, result.status == "failed", models, to_jsonable_python(result.lineage)]
    # The same figures from tables that may be stale are not what was approved.
    is_doubtful = any(model.caveat or (model.build_command and model.rows) for model in result.models)
    return digest(_rounded(found + ["doubtful"] * is_doubtful))


def digest(value: Any) -> str:
    """A digest of a JSON value. It starts with a letter, so that YAML never reads it as a number."""
    text = json.dumps(value, sort_keys=True, default=str)
    return "r" + digest_text(text, 15)


def _rounded(value: Any) -> Any:
    """The value with its floats rounded. A sum's last digits depend on the order in which threads finish."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return f"{value:.9g}" if isinstance(value, float) else value
