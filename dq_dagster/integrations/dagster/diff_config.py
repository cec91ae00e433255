"""The run config of the diff op."""

import dagster as dg
from pydantic import Field


class DiffConfig(dg.Config):
    """The options of `dq diff`, for the op. Whatever is not set is as on the command line.

    The arguments are the fields below. Dagster's launchpad shows their descriptions.

    Example:
        .. code-block:: python

            build_dq_diff_job(project=dbt_project, dbt_assets=[my_dbt_assets], config=DiffConfig(base_target="prod"))
    """

    base: str | None = Field(
        default=None,
        description="The base's manifest.json or its folder. Default: the DbtProject's state_path.",
    )
    base_target: str | None = Field(default=None, description="Read the base through this dbt target.")
    allow_download: bool | None = Field(
        default=None, description="If no connection reads both sides, bring their rows to the run's machine."
    )
    select: str | None = Field(default=None, description="Models to compare, in dbt's syntax.")
    exclude: str | None = Field(default=None, description="Models to leave out, in dbt's syntax.")
    all: bool | None = Field(default=None, description="Compare every model, not only the affected ones.")
    until: str | None = Field(
        default=None, description="Compare only rows before this time. `auto` takes the base's newest."
    )
    diffs: str | None = Field(
        default=None, description="Any of schema,row_count,value,profile,histogram,top_k."
    )
    samples: int | None = Field(
        default=None, description="Rows of each kind to show. They enter the event log and the comment."
    )
    monitors: bool | None = Field(
        default=None,
        description="Judge the branch's tables by production's monitors. Default: unless `diffs` is set.",
    )
    checklist: str | None = Field(
        default=None, description="Saved diffs. Default: dq_checklist.yml and recce.yml."
    )
    html: str | None = Field(
        default=None, description="Where to write the review page. Default: the instance's storage, by run."
    )
    fail_on: str | None = Field(default=None, description="`different` fails the run unless all is the same.")
    comment: bool | None = Field(
        default=None,
        description="Keep a pull-request comment. Default: where there are a token and a pull request.",
    )
    repository: str | None = Field(
        default=None, description="owner/name on GitHub. Default: the deployment's."
    )
    pull_request: int | None = Field(default=None, description="Its number. Default: the deployment's.")

    def over(self, defaults: "DiffConfig | None") -> "DiffConfig":
        """This config, with whatever it leaves unset taken from the defaults."""
        return (defaults or self).model_copy(update=self.model_dump(exclude_none=True))
