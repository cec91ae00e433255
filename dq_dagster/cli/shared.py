"""What the commands have in common: options, progress, and how a failure ends them."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from dq_dagster.errors import DqError
from dq_dagster.project.environment import VARIABLES, exporting, locate_project

if TYPE_CHECKING:
    from rich.console import RenderableType

Function = TypeVar("Function", bound=Callable[..., Any])

INTERRUPTED = "Interrupted. What was finished is stored."
_SELECTOR_OPTIONS = ("--select", "-s", "--exclude")


class Command(click.Command):
    """Takes several selectors after one option, as dbt does, and turns our errors into exit code 2."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        # click would cut it off in the list of commands.
        self.short_help = re.split(r"(?<=\.)\s", self.help or "")[0]
        for parameter in self.params:
            if parameter.metavar in ("FILE", "DIR", "PATH"):
                # So that shells complete it.
                parameter.type = click.Path(readable=False)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        joined: list[str] = []
        for word in args:
            if len(joined) > 1 and joined[-2] in _SELECTOR_OPTIONS and not word.startswith("-"):
                joined[-1] += f" {word}"
            else:
                joined.append(word)
        return super().parse_args(ctx, joined)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                with exporting(locate_project(ctx.params.get("project_dir"))[1]):
                    self._warn_of_unread_variables(ctx)
                    return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # The reader has seen enough, as in `dq metrics | head`.
            pass
        except (DqError, OSError, KeyboardInterrupt) as error:
            message = str(error) or INTERRUPTED
            with suppress(OSError):
                click.echo(f"Error: {message}", err=True)
                if ctx.params.get("as_json"):
                    print_json({"error": message})
        raise click.exceptions.Exit(2)

    def _warn_of_unread_variables(self, ctx: click.Context) -> None:
        """DQ_TARGET and the like may be a script's or a profile's own variables, so they are no error."""
        for option in self.params:
            variable = f"DQ_{option.opts[0].lstrip('-').replace('-', '_').upper()}"
            is_left_out = ctx.get_parameter_source(str(option.name)) is ParameterSource.DEFAULT
            if is_left_out and os.environ.get(variable) and variable not in VARIABLES:
                click.echo(f"Warning: dq does not read {variable}. Use {option.opts[0]} instead.", err=True)


def options(*decorators: Callable[[Function], Function]) -> Callable[[Function], Function]:
    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


_selection_options = options(
    click.option(
        "--select", "-s", multiple=True, metavar="SELECTOR...", help="Tables to take, in dbt's syntax."
    ),
    click.option(
        "--exclude", multiple=True, metavar="SELECTOR...", help="Tables to leave out, in dbt's syntax."
    ),
)
location_options = options(
    click.option("--project-dir", metavar="DIR", help="The dbt project. [env: DBT_PROJECT_DIR]"),
    click.option("--profiles-dir", metavar="DIR", help="The folder of profiles.yml. [env: DBT_PROFILES_DIR]"),
    click.option("--profile", metavar="NAME", help="The dbt profile. [env: DBT_PROFILE]"),
    click.option(
        "--target", "-t", metavar="NAME", help="The dbt target; each has its own history. [env: DBT_TARGET]"
    ),
    click.option(
        "--target-path", metavar="DIR", help="dbt's artifacts; never written to. [env: DBT_TARGET_PATH]"
    ),
    click.option(
        "--vars",
        "--dbt-vars",
        "vars",
        metavar="YAML",
        help="""dbt vars, such as '{"dq:time_gradient": hour}'.""",
    ),
    click.option("--manifest", metavar="FILE", help="Use this manifest.json instead of parsing the project."),
    click.option("--store", metavar="URL", help="The history. [env: DQ_STORE; default: .dq/history.db]"),
    click.option(
        "--warehouse", metavar="URL", help="A SQLAlchemy URL in place of the profile. [env: DQ_WAREHOUSE]"
    ),
)
connection_options = options(
    location_options,
    click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."),
)
project_options = options(_selection_options, connection_options)
_START = "Take windows that start at or after this date or timestamp."
_END = "Take windows that start before this date or timestamp."
range_options = options(
    click.option("--start", "--start-date", "start", metavar="TIME", help=_START),
    click.option("--end", "--end-date", "end", metavar="TIME", help=_END),
)
#: In a run, re_data's names also bring its defaults.
run_range_options = options(
    click.option("--start", metavar="TIME", help=_START),
    click.option("--end", metavar="TIME", help=_END),
    click.option("--start-date", metavar="DATE", help="As --start, with re_data's default end: today."),
    click.option("--end-date", metavar="DATE", help="As --end, with re_data's default start: yesterday."),
    click.option(
        "--interval", metavar="LENGTH", help="Cut the range into windows such as days:1 or hours:6."
    ),
)
threads_option = click.option(
    "--threads", type=click.IntRange(1, 64), default=4, show_default=True, help="The most queries at once."
)
as_of_option = click.option("--as-of", metavar="TIME", help="Set the clock; in UTC unless it has an offset.")
measuring_options = options(as_of_option, threads_option)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """A bar on standard error, if someone is watching it."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading the project", total=None)
        yield lambda done, total: bar.update(
            task, description=f"{done} of {total} tables", completed=done, total=total
        )


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def print_summary(summary: "RenderableType") -> None:
    from rich.console import Console

    # A log file has no width, and wrapping there would only break searches.
    console = Console(width=None if sys.stdout.isatty() else 1000)
    with console.capture() as captured:
        console.print(summary)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), color=True)
