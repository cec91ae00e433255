"""Rerunning a saved diff, and holding it to its expectation."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from dq_dagster.diffing.changes import UNKNOWN
from dq_dagster.diffing.checklist.approvals import fingerprint, request_for
from dq_dagster.diffing.checklist.file import QUERY_TYPES, BrokenCheck, Check, CheckExpectation
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.options import TABLE_DIFFS, DiffRequest, Scope
from dq_dagster.diffing.results import VERDICTS, CheckResult, ModelDiff
from dq_dagster.errors import DqError
from dq_dagster.wording import counted, listed, percent

#: Applies a function to some models' ids, as `map` does.
Each = Callable[[Callable[[str], ModelDiff], Collection[str]], Iterable[ModelDiff]]

DIFFS = {
    "diff": TABLE_DIFFS,
    "schema_diff": ("schema",),
    "row_count_diff": ("row_count",),
    "value_diff": ("value",),
    "value_diff_detail": ("value",),
    "profile_diff": ("profile",),
    "histogram_diff": ("histogram",),
    "top_k_diff": ("top_k",),
    **dict.fromkeys(QUERY_TYPES, TABLE_DIFFS),
}


def run_check(comparison: Comparison, check: Check | BrokenCheck, request: DiffRequest) -> CheckResult:
    if isinstance(check, BrokenCheck):
        return CheckResult(check.name, "", "unknown", "error", check.reason)
    result = check_result(comparison, check, request)
    if not check.approved or result.status == "error":
        return result
    # The approver saw rows that this run may not show. Only their fingerprint is kept.
    seen = check_result(comparison, check, request_for(check))
    return replace(result, approval="approved" if fingerprint(seen) == check.approved else "lapsed")


def check_result(comparison: Comparison, check: Check, request: DiffRequest, each: Each = map) -> CheckResult:
    heading = CheckResult(check.name, check.description, check.type, "skipped", None, _in_words(check.expect))
    try:
        if check.type == "simple":
            return replace(heading, reason="it is a note, with nothing to run")
        if check.type == "lineage_diff":
            return _on_lineage(comparison, check, heading)
        params = check.params
        request = DiffRequest(
            DIFFS[check.type], request.samples, params.k or request.top_k, params.num_bins or request.bins
        )
        scope = Scope(
            key=params.primary_key or params.primary_keys or None,
            columns=params.columns or params.column_name or None,
            exclude_columns=params.exclude_columns,
            where=params.where,
            tolerance=params.tolerance,
            max_rows=math.inf if params.names else None,
        )
        if check.type in QUERY_TYPES:
            return _on_query(comparison, check, request, scope, heading)
        return _on_models(comparison, check, request, scope, heading, each)
    except DqError as error:
        return replace(heading, status="error", reason=str(error))


def _selected(comparison: Comparison, check: Check, otherwise: set[str]) -> set[str]:
    lineage, params = comparison.lineage, check.params
    if params.names:
        return set(map(lineage.find, params.names))
    chosen = lineage.select(
        params.select, params.exclude, params.packages, None if params.view_mode == "all" else otherwise
    )
    return chosen & lineage.changed_view() if params.view_mode == "changed_models" else chosen


def _on_lineage(comparison: Comparison, check: Check, heading: CheckResult) -> CheckResult:
    lineage = comparison.lineage
    chosen = _selected(comparison, check, lineage.changed_view())
    heading = replace(heading, lineage=lineage.graph(chosen))
    changed = [
        f"{node.name} {'may be' if node.modified == (UNKNOWN,) else 'is'} {node.change}"
        for key in sorted(chosen & lineage.changed)
        for node in [lineage.nodes[key]]
    ]
    if changed:
        return replace(heading, status="failed" if check.expect else "different", reason=listed(changed))
    return replace(heading, status="passed" if check.expect else "same")


def _on_models(
    comparison: Comparison, check: Check, request: DiffRequest, scope: Scope, heading: CheckResult, each: Each
) -> CheckResult:
    lineage = comparison.lineage
    chosen = _selected(comparison, check, lineage.affected)
    if not check.params.names:
        nodes = (lineage.nodes[key] for key in chosen)
        chosen = {node.id for node in nodes if node.materialized != "ephemeral" and node.type != "source"}
    expects_monitors = bool(check.expect and check.expect.no_monitor_trips)

    def compare(key: str) -> ModelDiff:
        model = comparison.model(key, request, scope)
        return comparison.monitors.add_to(model, scope) if expects_monitors else model

    models = sorted(each(compare, chosen), key=lambda model: model.rank)
    # A slim build leaves out what the branch cannot have changed, and that is no failure.
    judged = [
        model for model in models if model.change != "unchanged" or not comparison.why_not_built(model.id)
    ]
    if not judged:
        reason = "the branch neither affects nor builds it" if models else "it selects no model"
        return replace(heading, reason=reason, models=tuple(models))
    result = _judged(replace(heading, models=tuple(models)), judged, check.expect)
    if not (expects_monitors and result.status == "passed"):
        return result
    if monitored := [model.name for model in judged if model.monitor_check]:
        return replace(result, reason=f"no monitor of {listed(monitored)} would trip")
    # A model that was named should have monitors. A branch may well affect none that has.
    reason = f"production does not monitor {listed([model.name for model in judged])}"
    return replace(result, status="failed" if check.params.names else "skipped", reason=reason)


def _on_query(
    comparison: Comparison, check: Check, request: DiffRequest, scope: Scope, heading: CheckResult
) -> CheckResult:
    from dq_dagster.diffing.compare.queries import UNTOUCHED, compare_query, run_on_one_side

    params, sql = check.params, str(check.params.sql_template)
    title = ModelDiff(f"query.{check.name}", "the query", "unchanged", "error")
    if check.type == "query_diff":
        own_base = {"base_sql": params.base_sql_template, "current_model": params.current_model}
        model = compare_query(comparison, sql, request, title, scope, **own_base)
        if model.reason == UNTOUCHED:
            return replace(heading, reason=model.reason)
    else:
        model = run_on_one_side(comparison, sql, request, title, is_base=check.type == "query_base")
    return _judged(replace(heading, models=(model,)), [model], check.expect)


def _judged(result: CheckResult, models: Sequence[ModelDiff], expect: CheckExpectation | None) -> CheckResult:
    worst = min(models, key=lambda model: VERDICTS.index(model.verdict))
    if worst.verdict == "error" or expect is None:
        reason = worst.reason and (worst.reason if len(models) == 1 else f"{worst.name}: {worst.reason}")
        return replace(result, status=worst.verdict, reason=reason)
    breaches = [breach for model in models for breach in _breaches(model, expect)]
    return replace(
        result, status="failed" if breaches else "passed", reason=listed(breaches) if breaches else None
    )


def _breaches(model: ModelDiff, expect: CheckExpectation) -> Iterator[str]:
    """The ways in which a result breaks an expectation. Something that could not be compared is one of them."""
    if expect.no_monitor_trips and model.monitors:
        yield f"{model.name} would trip {counted(model.tripped_monitors, 'monitor')}"
    elif expect.no_monitor_trips and model.monitor_check and model.monitor_check.status != "passed":
        yield f"the monitors of {model.name} could not be checked: {model.monitor_check.reason}"
    if expect.is_same or expect.limits_rows:
        yield from _breaches_in_rows(model, expect)


def _breaches_in_rows(model: ModelDiff, expect: CheckExpectation) -> Iterator[str]:
    amount = f"{counted(model.differing_rows, 'row')} ({percent(model.differing_share)})"
    over = (expect.max_changed_rows is not None and model.differing_rows > expect.max_changed_rows) or (
        expect.max_changed_percent is not None
        and round(model.differing_share * 100, 10) > expect.max_changed_percent
    )
    if over or (expect.is_same and model.verdict == "different"):
        yield f"{model.name} differs in {amount}" if model.differing_rows else f"{model.name} differs"
    elif model.verdict == "not_compared" or model.gaps or model.caveat:
        yield f"{model.name} could not be checked: {model.reason or model.caveat or model.gaps[0]}"
    elif lost := [
        name for name, why in (model.values.left_out if model.values else {}).items() if why == "removed"
    ]:
        yield f"{model.name} lost {listed(lost)}"


def _in_words(expect: CheckExpectation | None) -> str | None:
    if expect is None or expect.is_same:
        return "same" if expect else None
    limits = [
        counted(expect.max_changed_rows, "row") if expect.max_changed_rows is not None else "",
        f"{expect.max_changed_percent:g}% of rows" if expect.max_changed_percent is not None else "",
    ]
    of_rows = f"at most {' and '.join(filter(None, limits))} changed" if expect.limits_rows else ""
    return " and ".join(filter(None, (of_rows, expect.no_monitor_trips and "no monitor to trip")))
