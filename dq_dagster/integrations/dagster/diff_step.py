"""A diff from inside a Dagster step: its events and its comment."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from dq_dagster.api.diffs import BaseOptions, DiffOptions, diff_build, selection_of
from dq_dagster.diffing.options import DiffRequest, diff_names
from dq_dagster.diffing.results import DiffResult, ModelDiff
from dq_dagster.errors import DqError, ProjectError
from dq_dagster.integrations.dagster.diff_build import deployed_build
from dq_dagster.integrations.dagster.diff_config import DiffConfig
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.integrations.github import PullRequest, token_in_environment
from dq_dagster.project.files import replace_file
from dq_dagster.rendering.diff.markdown import diff_markdown, model_markdown
from dq_dagster.rendering.diff.sentences import headline


def run_diff_step(context: dg.OpExecutionContext, setup: Setup, config: DiffConfig) -> Iterator[Any]:
    fail_on = config.fail_on or "never"
    try:
        # A misspelt value should not cost a whole diff.
        DiffResult(()).exit_code(fail_on)
        result = _diff(context, setup, config)
    except DqError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    for model in result.models:
        if model.id in setup.specs:
            yield dg.AssetObservation(setup.specs[model.id][0].key, metadata=_model_metadata(model, result))
    context.log.info(headline(result))
    metadata: dict[str, Any] = {
        "verdict": result.verdict,
        "summary": dg.MetadataValue.md(diff_markdown(result, for_github=False)),
    }
    try:
        metadata |= _written_page(context, setup, config, str(result.page))
        if pull_request := _pull_request(context, config):
            metadata["comment"] = dg.MetadataValue.url(
                pull_request.keep_comment(diff_markdown(result), result.project)
            )
    except DqError as error:
        raise dg.Failure(f"{error} {headline(result)}.", metadata) from None
    if result.exit_code(fail_on):
        raise dg.Failure(f"{headline(result)}.", metadata, allow_retries=False)
    yield dg.Output(result.verdict, metadata=metadata)


def _diff(context: dg.OpExecutionContext, setup: Setup, config: DiffConfig) -> DiffResult:
    options = DiffOptions(
        BaseOptions(_base_manifest(setup, config), config.base_target, None, bool(config.allow_download)),
        selection_of(config.select, config.exclude, None, bool(config.all)),
        DiffRequest(diff_names(config.diffs), config.samples or 0, monitors=config.monitors),
        until=config.until,
        checklist=config.checklist or True,
        with_page=True,
    )
    run = setup.run_context()
    return diff_build(run, deployed_build(context.instance, setup, run.project), options)


def _written_page(
    context: dg.OpExecutionContext, setup: Setup, config: DiffConfig, page: str
) -> dict[str, Any]:
    usual = Path(context.instance.storage_directory(), context.run_id, "dq_diff.html")
    file = setup.dbt_project.project_dir / config.html if config.html else usual
    try:
        replace_file(file, page)
    except DqError as error:
        if config.html:
            raise
        # Nobody asked for the file, so a read-only disk should not fail the run.
        context.log.warning(f"{error} Set `html` in the config of dq_diff_op.")
        return {}
    return {"page": dg.MetadataValue.path(file)}


def _base_manifest(setup: Setup, config: DiffConfig) -> Path:
    project = setup.dbt_project
    given = config.base or project.state_path
    place = project.project_dir / given if given else None
    if place and (place.is_file() or (place / "manifest.json").is_file()):
        return place
    raise ProjectError(
        f"There is no base manifest{f' at {place}' if place else ''}. Give the DbtProject a `state_path` folder that "
        "holds production's manifest.json (on Dagster+, `dagster-cloud ci dagster-dbt project manage-state` puts it "
        "there), or set `base` in the run config of dq_diff_op."
    )


def _pull_request(context: dg.OpExecutionContext, config: DiffConfig) -> PullRequest | None:
    if config.comment is False or not (config.comment or token_in_environment()):
        return None
    try:
        return PullRequest.from_environment(config.repository, config.pull_request)
    except DqError as error:
        if config.comment or config.pull_request:
            raise
        context.log.info(f"No comment was posted. {error}")
        return None


def _model_metadata(model: ModelDiff, result: DiffResult) -> dict[str, Any]:
    metadata: dict[str, Any] = {"dq_diff/verdict": model.verdict, "dq_diff/change": model.change}
    for name in ("reason", "caveat", "build_command", "base_name"):
        if text := getattr(model, name):
            metadata[f"dq_diff/{name}"] = text
    if model.rows:
        metadata |= {"dq_diff/base_rows": model.rows.base, "dq_diff/current_rows": model.rows.current}
    if model.values:
        metadata |= {
            f"dq_diff/{name}_rows": getattr(model.values, name)
            for name in ("added", "removed", "changed", "unchanged")
        }
    if model.monitor_check:
        metadata["dq_diff/monitors"] = model.monitor_check.status
    metadata["dq_diff/details"] = dg.MetadataValue.md(model_markdown(model, names_values=result.shows_values))
    return metadata
