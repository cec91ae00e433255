"""The whole diff of a branch: every affected model, several at a time, and then the checklist."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from typing import Any

from dq_dagster.diffing.checklist.checks import run_check
from dq_dagster.diffing.checklist.file import BrokenCheck, Check
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.newer_rows import with_newer_rows
from dq_dagster.diffing.options import DiffRequest, Scope
from dq_dagster.diffing.results import BuildLabel, DiffResult, ModelDiff
from dq_dagster.errors import SettingsError
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.warehouse.execution import DEFAULT_THREADS, on_behalf_of

logger = logging.getLogger(__name__)

#: Takes how many are done, and how many there are.
DiffProgress = Callable[[int, int], None]


@dataclass(frozen=True)
class Selection:
    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    packages: Sequence[str] = ()
    everything: bool = False


def run_diff(
    comparison: Comparison,
    selection: Selection,
    request: DiffRequest,
    checks: Sequence[Check | BrokenCheck] = (),
    *,
    threads: int = DEFAULT_THREADS,
    progress: DiffProgress | None = None,
    on_model: Callable[[ModelDiff], None] = lambda _: None,
) -> DiffResult:
    """Compare the selected models, and run the checklist.

    `on_model` is given each model as soon as it is compared, which is before its impact is known.
    """
    # sqlglot is slow to import, and the review page imports this module before it needs any SQL read.
    from dq_dagster.diffing.determinism import Determinism

    lineage = comparison.lineage
    chosen = chosen_tables(comparison, selection)
    if chosen:
        # One error for a warehouse that cannot be reached, rather than one for each model.
        _ = comparison.connections
    named = set(" ".join(selection.select).split())

    def scope_of(key: str) -> Scope:
        return Scope(max_rows=math.inf if named & {key, lineage.nodes[key].name} else None)

    def one(key: str) -> ModelDiff:
        model = comparison.model(key, request, scope_of(key))
        on_model(model)
        return model

    determinism = Determinism(comparison)
    seeks_causes = request.diffs is None and comparison.context.project.settings.explain

    def explain(model: ModelDiff) -> ModelDiff:
        model = comparison.monitors.add_to(model, scope_of(model.id), is_wanted=request.checks_monitors)
        if model.verdict != "different":
            return model
        try:
            with on_behalf_of(model.id):
                pair = comparison.table(model.id, scope_of(model.id))
                model = determinism.explain(with_newer_rows(model, pair, comparison.settings(model.id)))
                if seeks_causes and model.values and pair.is_on_both_sides:
                    # It imports numpy, which a diff without differences never needs.
                    from dq_dagster.diffing.causes.segments import find_causes

                    model = replace(model, causes=find_causes(pair, names_rare_values=request.samples > 0))
        except Exception:
            # Any SQL at all is read here, and a fault in explaining a result must not cost the result.
            logger.exception("Could not look for the cause of the difference in %s", model.name)
        return model

    with ThreadPoolExecutor(threads, thread_name_prefix="dq") as pool:
        try:
            compared = [pool.submit(one, key) for key in sorted(chosen)]
            # The SQL is read while the warehouse works.
            impacts = {key: comparison.impacts.of(key) for key in chosen & lineage.affected}
            _wait(compared, 0, len(chosen) + len(checks), progress)
            results = (future.result() for future in compared)
            models = list(
                pool.map(explain, (replace(model, impact=impacts.get(model.id)) for model in results))
            )
            # By now most of what the checks ask has been answered.
            checked = [pool.submit(run_check, comparison, check, request) for check in checks]
            _wait(checked, len(chosen), len(chosen) + len(checks), progress)
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            comparison.cancel()
            raise
    is_narrowed = selection.select or selection.everything
    shown = (
        chosen
        if is_narrowed
        else lineage.select((), selection.exclude, selection.packages, lineage.changed_view())
    )
    return DiffResult(
        models=tuple(sorted(models, key=lambda model: model.rank)),
        checks=tuple(future.result() for future in checked),
        lineage=lineage.graph(shown),
        builds=lineage.manifests.map(build_label),
        diffs=request.everywhere,
        shows_values=request.samples > 0,
        project=lineage.manifests.current.project_name,
        until=str(comparison.until) if comparison.until else None,
    )


def chosen_tables(comparison: Comparison, selection: Selection) -> set[str]:
    lineage = comparison.lineage
    built = {key for key in lineage.tables if lineage.nodes[key].type != "source"}
    otherwise = lineage.affected | built if selection.everything else lineage.affected
    chosen = lineage.select(selection.select, selection.exclude, selection.packages, otherwise)
    if selection.select and not chosen and "state:" not in " ".join(selection.select):
        raise SettingsError(f"--select {' '.join(selection.select)} leaves no table to compare.")
    return chosen


def _wait(futures: Sequence[Future[Any]], done: int, total: int, progress: DiffProgress | None) -> None:
    for count, _ in enumerate(as_completed(futures), done + 1):
        if progress:
            progress(count, total)


def build_label(manifest: Manifest) -> BuildLabel:
    models = [
        node for node in manifest.tables.values() if node["resource_type"] != "source" and node.get("schema")
    ]
    places = Counter(".".join(filter(None, (node.get("database"), node["schema"]))) for node in models)
    return BuildLabel(
        max(places, key=places.__getitem__, default=None),
        manifest.raw.get("metadata", {}).get("generated_at"),
    )
