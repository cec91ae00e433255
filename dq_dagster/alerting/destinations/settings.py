"""Where alerts go. These hold secrets, so they come from the environment or from code, never from dbt files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace

from dq_dagster.alerting.destinations.base import Destination, parse_url
from dq_dagster.errors import SettingsError
from dq_dagster.project.deployment import branch_deployment
from dq_dagster.project.environment import EnvVars, read_variable

NO_DESTINATION = (
    "No destination is set. Set DQ_SLACK_WEBHOOK_URL, DQ_SLACK_TOKEN with DQ_SLACK_CHANNEL, "
    "DQ_SMTP_URL with DQ_MAIL_FROM, or DQ_WEBHOOK_URL."
)


@dataclass(frozen=True, kw_only=True)
class AlertSettings:
    """Where alerts are sent.

    Whatever is None is read from the environment variable of the same name, in capitals after DQ_.
    """

    slack_webhook_url: str | None = field(default=None, repr=False)
    slack_token: str | None = field(default=None, repr=False)
    slack_channel: str | None = None
    slack_api_url: str | None = None
    smtp_url: str | None = field(default=None, repr=False)
    mail_from: str | None = None
    #: Addresses, between commas, for the tables that have no owner to mail.
    mail_to: str | None = None
    webhook_url: str | None = field(default=None, repr=False)
    dagster_url: str | None = None
    alert_on_branches: bool | None = None

    def completed(self, env: EnvVars) -> "AlertSettings":
        given = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        unset = [name for name, value in given.items() if value is None]
        given |= {name: env.get(f"DQ_{name.upper()}", "").strip() or None for name in unset}
        on_branches = str(given["alert_on_branches"]).lower() in ("1", "true", "yes", "on")
        return replace(self, **{**given, "alert_on_branches": on_branches})

    @property
    def reason_for_silence(self) -> str | None:
        if branch_deployment() and not self.alert_on_branches:
            return "A branch deployment sends no alerts, unless DQ_ALERT_ON_BRANCHES is 1."
        return None

    def destinations(self, env: EnvVars) -> tuple[list[Destination], tuple[str, ...]]:
        """The destinations that are set, and an error for each that is set wrongly, which must not stop the others."""
        found: list[Destination] = []
        problems = []

        @contextmanager
        def noting_problems() -> Iterator[None]:
            try:
                yield
            except SettingsError as error:
                problems.append(str(error))

        for entry in fields(self):
            if getattr(self, entry.name) is None:
                with noting_problems():
                    # It is not set, so this can only find a misspelling.
                    read_variable(env, f"DQ_{entry.name.upper()}")
        # Their libraries are slow to import, so each is imported only if it is used.
        if self.slack_webhook_url:
            from dq_dagster.alerting.destinations.slack import SlackWebhook

            with noting_problems():
                found.append(SlackWebhook(self.slack_webhook_url))
        if self.slack_token:
            from dq_dagster.alerting.destinations.slack import SlackBot

            with noting_problems():
                found.append(SlackBot(self.slack_token, self.slack_channel, self.slack_api_url))
        if self.smtp_url:
            from dq_dagster.alerting.destinations.mail import Mail

            with noting_problems():
                found.append(Mail(self.smtp_url, self.mail_from, self.mail_to))
        if self.webhook_url:
            from dq_dagster.alerting.destinations.webhook import Webhook

            with noting_problems():
                found.append(Webhook(self.webhook_url))
        if self.dagster_url:
            with noting_problems():
                parse_url(
                    self.dagster_url, "DQ_DAGSTER_URL", ("http", "https"), "https://dagster.example.com"
                )
        return found, tuple(problems)
