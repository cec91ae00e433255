"""The explain stage: fetching what helps a reader to understand a verdict. It never changes the verdict."""

from dataclasses import replace

from dq_dagster.errors import WarehouseError
from dq_dagster.model.sample import Sample
from dq_dagster.monitoring.scan.samples import fetch_newest_rows
from dq_dagster.monitoring.stages.values import Judgement, Run


def explain_table(run: Run, judgement: Judgement) -> Judgement:
    """Add a sample of the table's rows, if the project keeps samples."""
    plan, result = judgement.plan, judgement.result
    if plan is None or not run.context.project.settings.store_table_samples:
        return judgement
    try:
        rows = fetch_newest_rows(run.warehouse, plan.metrics, plan.policy)
        result = replace(result, sample=Sample(result.id, result.name, run.context.clock, rows))
    except WarehouseError as error:
        result = replace(result, notes=(*result.notes, f"No sample was taken: {error}"))
    return replace(judgement, result=result)
