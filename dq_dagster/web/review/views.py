"""Results as the page's script reads them.

The page keeps a board of named entries, which a file holds complete and a server fills in:

    model/ID    a model's default diffs        run/ID     a check's result
    table/ID    its columns and code diff      job/ID     how far some work is
    origins/ID  where its columns come from    checklist, summary
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from dq_dagster.diffing.checklist.approvals import digest
from dq_dagster.diffing.checklist.checks import DIFFS
from dq_dagster.diffing.checklist.file import BrokenCheck, Check
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.results import CheckResult, DiffResult, ModelDiff
from dq_dagster.diffing.run import Selection, build_label
from dq_dagster.rendering.diff.markdown import diff_markdown, markdown_text
from dq_dagster.rendering.diff.parts import check_heading, check_markdown, code_markdown, model_parts
from dq_dagster.rendering.diff.sentences import (
    build_in_words,
    check_outcome,
    facts,
    headline,
    leading_facts,
    until_in_words,
)
from dq_dagster.warehouse.types import NUMBERS, TIMES, Kind
from dq_dagster.web.page import document

View = dict[str, Any]

#: Parameters that only choose models. A check with any other parameter says nothing of a model's own result.
_CHOOSING = frozenset(
    {"model", "node_names", "node_ids", "node_id", "select", "exclude", "packages", "view_mode"}
)


def review_page(
    comparison: Comparison,
    selection: Selection,
    compared: Iterable[str],
    board: Mapping[str, Any],
    *,
    session: str | None = None,
    shows_values: bool = True,
) -> str:
    lineage = comparison.lineage
    places = {key: at for at, key in enumerate(sorted(lineage.nodes))}
    project = lineage.manifests.current.project_name
    builds = lineage.manifests.map(build_label)
    base, branch = (build_in_words(replace(build, schema=build.schema or "unnamed")) for build in builds)
    limit = until_in_words(comparison.until)
    origin = f"{project}: the base is {base}, and the branch is {branch}. {limit}".strip()
    data = {
        "project": project,
        "builds": to_jsonable_python(builds),
        "origin": {"text": origin, "markdown": f"<sub>{markdown_text(origin)}</sub>\n"},
        "limit": limit,
        "nodes": [vars(lineage.nodes[key]) for key in places],
        "parents": [sorted(places[parent] for parent in lineage.parents[key]) for key in places],
        "changed": sorted(places[key] for key in lineage.changed_view()),
        "compared": sorted(places[key] for key in compared),
        "is_narrowed": selection != Selection(),
        "shows_values": shows_values,
        "session": session,
        "board": board,
    }
    styles = ["review/page.css", "review/graph.css", "review/results.css"]
    return document(f"{project}: data review", "review/main.js", styles, data, is_served=bool(session))


def summary_view(result: DiffResult) -> View:
    order = [model.id for model in result.models]
    return {"headline": headline(result), "order": order, "markdown": diff_markdown(result)}


def model_view(model: ModelDiff, diffs: Iterable[str], *, names_values: bool = True) -> View:
    warnings = list(leading_facts(model))
    return {
        **_exact(model.to_dict()),
        "code_diff": None,
        "diffs": list(diffs),
        "differing_share": model.differing_share,
        "tripped_monitors": model.tripped_monitors,
        "facts": [fact for fact in facts(model, names_values=True) if fact not in warnings],
        "warnings": [text for _, text in warnings],
        "markdown": model_parts(model, names_values=names_values),
    }


def table_view(comparison: Comparison, key: str) -> View:
    node = comparison.lineage.nodes[key]
    policy = comparison.privacy.of(key)
    is_changed = key in comparison.lineage.changed
    code = comparison.lineage.changes.code_diff(key) if is_changed else ""
    columns = comparison.columns(key).map(
        lambda side: [
            {
                "name": column.name,
                "type": column.type,
                "is_private": policy.hides(column.name),
                "is_measure": column.kind in NUMBERS | TIMES,
                "is_ranked": column.kind is not Kind.COMPLEX,
            }
            for column in side.all
        ]
    )
    return {**vars(columns), "code": code, "markdown": code_markdown(node.name, code) if code else ""}


def origins_view(comparison: Comparison, key: str) -> View:
    return {"columns": comparison.impacts.origins(key)}


def spec_of(check: Check) -> View:
    """What a check runs, whatever it is called."""
    return {"type": check.type, "params": check.params.model_dump(mode="json", exclude_defaults=True)}


def run_id(check: Check) -> str:
    return digest([spec_of(check), check.expect and check.expect.model_dump()])


def run_view(spec: View, result: CheckResult, *, names_values: bool = True) -> View:
    diffs = DIFFS.get(result.type, ())
    return {
        "spec": spec,
        "is_trial": not _CHOOSING.issuperset(spec["params"]),
        "status": result.status,
        "caveat": result.caveat,
        "expectation": result.expectation,
        "outcome": check_outcome(result),
        "models": [model_view(model, diffs, names_values=names_values) for model in result.models],
        "lineage": to_jsonable_python(result.lineage),
        "markdown": check_markdown(result, spec["params"], names_values=names_values),
    }


def entry_ids(checks: Iterable[Check | BrokenCheck]) -> Iterator[str]:
    """An id for each check. It stays when the check is renamed or approved, and when others come and go."""
    seen = Counter[str]()
    for check in checks:
        run = run_id(check) if isinstance(check, Check) else digest(check.reason)
        seen[run] += 1
        yield f"{run}-{seen[run]}"


def entry_view(key: str, check: Check | BrokenCheck) -> View:
    if isinstance(check, BrokenCheck):
        return {"id": key, "name": check.name, "problem": check.reason}
    return {
        "id": key,
        "run": run_id(check),
        "spec": spec_of(check),
        "name": check.name,
        "description": check.description,
        "approved": check.approved,
        "markdown": check_heading(check),
    }


def _exact(value: Any) -> Any:
    """The value with long integers as text, since JavaScript would round one such as a hashed key."""
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value
