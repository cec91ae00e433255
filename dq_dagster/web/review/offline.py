"""The review page as one file. It holds what the diff's result holds, and no other value from the warehouse."""

from collections.abc import Sequence
from typing import Any

from dq_dagster.diffing.checklist.file import BrokenCheck, Check
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.results import CheckResult, DiffResult
from dq_dagster.diffing.run import Selection
from dq_dagster.web.review import views


def offline_page(
    comparison: Comparison,
    result: DiffResult,
    selection: Selection,
    checks: Sequence[Check | BrokenCheck],
    query: str | None = None,
) -> str:
    names_values = result.shows_values
    board: dict[str, Any] = {"summary": views.summary_view(result)}
    models = () if query else result.models
    for model in models:
        board[f"model/{model.id}"] = views.model_view(model, result.diffs, names_values=names_values)
        board[f"table/{model.id}"] = views.table_view(comparison, model.id)
        board[f"origins/{model.id}"] = views.origins_view(comparison, model.id)
    if query:
        found = CheckResult(
            "query", "", "query_diff", result.verdict, result.models[0].reason, None, result.models
        )
        spec = {"type": "query_diff", "params": {"sql_template": query}}
        board["run/query"] = views.run_view(spec, found, names_values=names_values)
    entries = []
    for key, check, found in zip(views.entry_ids(checks), checks, result.checks, strict=True):
        entries.append({**views.entry_view(key, check), "run": key, "approval": found.approval})
        if isinstance(check, Check):
            board[f"run/{key}"] = views.run_view(views.spec_of(check), found, names_values=names_values)
    board["checklist"] = {"entries": entries}
    compared = [model.id for model in models]
    return views.review_page(comparison, selection, compared, board, shows_values=names_values)
