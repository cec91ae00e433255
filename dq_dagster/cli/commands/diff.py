import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dq_dagster.cli import shared
from dq_dagster.errors import DqError

if TYPE_CHECKING:
    from dq_dagster.diffing.results import DiffResult


base_options = shared.options(
    click.option(
        "--base",
        "--target-base-path",
        "base",
        metavar="PATH",
        help="The base's manifest.json, or its folder. [default: target-base]",
    ),
    click.option("--base-target", metavar="NAME", help="Read the base through this dbt target."),
    click.option("--base-warehouse", metavar="URL", help="Read the base through this SQLAlchemy URL."),
    click.option(
        "--allow-download",
        is_flag=True,
        help="If no connection reads both sides, bring their rows here; never private columns.",
    ),
)
comparison_options = shared.options(
    base_options,
    click.option("--all", is_flag=True, help="Compare every model, not only those that the branch affects."),
    click.option("--package", multiple=True, metavar="NAME", help="Take only this dbt package's models."),
    click.option(
        "--checklist", metavar="FILE", help="Saved diffs to rerun. [default: dq_checklist.yml and recce.yml]"
    ),
    click.option(
        "--until",
        metavar="TIME",
        help="Compare only rows before this time, in each model that has a time filter. "
        "`auto` takes the newest time that the base has.",
    ),
    shared.threads_option,
)


@click.command(cls=shared.Command)
@comparison_options
@click.option(
    "--diffs",
    metavar="LIST",
    help="Any of schema,row_count,value,profile,histogram,top_k. [default: the first three, "
    "and the rest on columns that differ or are new]",
)
@click.option(
    "--samples", type=int, default=0, metavar="N", help="Show up to N rows of each kind, and text values."
)
@click.option(
    "--top-k", type=int, default=10, show_default=True, metavar="K", help="Frequent values to compare."
)
@click.option(
    "--monitors/--no-monitors",
    default=None,
    help="Judge the branch's tables by production's monitors. Nothing is stored. [default: unless --diffs is given]",
)
@click.option("--query", metavar="SQL", help="Compare this query instead; it may use {{ ref('...') }}.")
@click.option("--key", multiple=True, metavar="COLUMNS", help="The key of --query.")
@click.option("--no-checklist", is_flag=True, help="Rerun no saved diffs.")
@click.option("--code", is_flag=True, help="Print each modified model's code diff too.")
@click.option("--markdown", metavar="FILE", help="Write a pull-request summary here.")
@click.option("--html", metavar="FILE", help="Write the review page here, as one file that opens offline.")
@click.option(
    "--comment",
    is_flag=True,
    help="Keep one comment on the GitHub pull request up to date. [env: GITHUB_TOKEN]",
)
@click.option(
    "--fail-on",
    type=click.Choice(["different", "never"]),
    default="never",
    show_default=True,
    help="Exit with 1 on a difference, and 2 if a model was not compared. A failed expectation always gives 1.",
)
@shared.project_options
def diff(
    as_json: bool,
    fail_on: str,
    markdown: str | None,
    html: str | None,
    comment: bool,
    code: bool,
    no_checklist: bool,
    **options: Any,
) -> None:
    """Show what the last dbt build does to the data, beside the base deployment.

    By default the changed models, and everything downstream of them, are compared.
    """
    options["checklist"] = not no_checklist and (options["checklist"] or True)
    with shared.progress_bar() as progress:
        from dq_dagster.api import diffs as api

        result = api.diff(progress=progress, with_page=bool(html), **options)
    if as_json:
        shared.print_json(result.to_dict())
    else:
        from dq_dagster.rendering.diff.terminal import diff_summary

        shared.print_summary(diff_summary(result, with_code=code))
    exit_code = result.exit_code(fail_on)
    for publish in (partial(_write, html, str(result.page)), partial(_publish, result, markdown, comment)):
        try:
            publish()
        except DqError as error:
            # The result is printed already, and standard output takes one document only.
            click.echo(f"Error: {error}", err=True)
            exit_code = 2
    sys.exit(exit_code)


def _write(file: str | None, text: str) -> None:
    if file:
        from dq_dagster.project.files import replace_file

        replace_file(Path(file), text)


def _publish(result: "DiffResult", file: str | None, comment: bool) -> None:
    if not file and not comment:
        return
    from dq_dagster.rendering.diff.markdown import diff_markdown

    text = diff_markdown(result)
    _write(file, text)
    if comment:
        from dq_dagster.integrations.github import PullRequest

        click.echo(
            f"Commented at {PullRequest.from_environment().keep_comment(text, result.project)}", err=True
        )
