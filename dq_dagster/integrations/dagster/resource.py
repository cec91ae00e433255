"""The options of the command line, as a Dagster resource."""

import dagster as dg
from pydantic import Field

from dq_dagster.warehouse.execution import DEFAULT_THREADS, MOST_THREADS


class DqResource(dg.ConfigurableResource["DqResource"]):
    """The command line's options, for Dagster. Give it to a `build_*` function as `resource`.

    Whatever is not set comes from the same environment variables as on the command line. Any text may be a
    `dagster.EnvVar`, which is read when a run starts.

    Args:
        store: The history, as a SQLAlchemy URL. By default it is `DQ_STORE`, or a file in the dbt project.
        warehouse: A SQLAlchemy URL to use in place of the dbt profile.
        target: The dbt target, if it is not the `DbtProject`'s.
        vars: dbt vars as YAML or JSON.
        manifest: A manifest to use as it is, instead of parsing the project in each run.
        threads: The most queries that a step runs at once.
        slack_webhook_url: A Slack incoming webhook.
        slack_token: A Slack bot's token.
        slack_channel: The bot's channel, for tables whose owners name none.
        slack_api_url: Slack's Web API, if it is not at slack.com.
        smtp_url: The mail server as smtp:// or smtps://, with the login.
        mail_from: The sender of alerts.
        mail_to: Who is mailed about tables that have no owner to mail.
        webhook_url: Where alerts are posted as JSON.
        dagster_url: Dagster's own address, for the links in alerts.
        alert_on_branches: Whether branch deployments send alerts too.

    Example:
        .. code-block:: python

            resource = DqResource(store=dg.EnvVar("HISTORY_URL"), slack_token=dg.EnvVar("SLACK_TOKEN"))
            defs = build_dq_definitions(
                project=dbt_project, dbt_assets=my_dbt_assets, start_date="2026-01-01", resource=resource
            )
    """

    store: str | None = Field(
        default=None, repr=False, description="The history, as a SQLAlchemy URL. Default: DQ_STORE."
    )
    warehouse: str | None = Field(
        default=None, repr=False, description="A SQLAlchemy URL in place of the dbt profile."
    )
    target: str | None = Field(default=None, description="The dbt target, if it is not the DbtProject's.")
    vars: str | None = Field(default=None, description="dbt vars as YAML or JSON, as for --vars.")
    manifest: str | None = Field(
        default=None, description="A manifest to use as it is, instead of parsing in each run."
    )
    threads: int = Field(
        default=DEFAULT_THREADS,
        ge=1,
        le=MOST_THREADS,
        description="The most queries that a step runs at once.",
    )

    slack_webhook_url: str | None = Field(default=None, repr=False, description="A Slack incoming webhook.")
    slack_token: str | None = Field(default=None, repr=False, description="A Slack bot's token.")
    slack_channel: str | None = Field(default=None, description="The bot's channel, where owners name none.")
    slack_api_url: str | None = Field(default=None, description="Slack's Web API, if it is not at slack.com.")
    smtp_url: str | None = Field(default=None, repr=False, description="smtp:// or smtps://, with the login.")
    mail_from: str | None = Field(default=None, description="The sender of alerts.")
    mail_to: str | None = Field(default=None, description="Who is mailed about tables with no owner to mail.")
    webhook_url: str | None = Field(default=None, repr=False, description="Where alerts are posted as JSON.")
    dagster_url: str | None = Field(default=None, description="Dagster's own address, for links in alerts.")
    alert_on_branches: bool | None = Field(default=None, description="Send alerts in branch deployments too.")
