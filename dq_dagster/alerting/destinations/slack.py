"""Slack, through an incoming webhook or as a bot."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError

from dq_dagster.alerting.destinations.base import (
    REQUEST_SECONDS,
    Destination,
    Envelope,
    FailureScope,
    Undelivered,
    http_failure,
    identifiers,
    parse_url,
    secrets_of,
)
from dq_dagster.alerting.destinations.slack_blocks import slack_payloads
from dq_dagster.errors import SettingsError
from dq_dagster.model.incident import IncidentTable
from dq_dagster.warehouse.connection import redact

logger = logging.getLogger(__name__)

#: Slack takes about one message a second in a channel.
SECONDS_BETWEEN_MESSAGES = 1.0
_SECONDS_FOR_LOOKUPS = 5.0

_NEW_TOKEN = "Check DQ_SLACK_TOKEN"
_ERRORS: dict[str, tuple[FailureScope, str]] = {
    "channel_not_found": ("address", "Check its name, and invite the bot if it is private"),
    "not_in_channel": ("address", "Invite the bot to the channel"),
    "is_archived": ("address", "Name another channel"),
    "invalid_auth": ("destination", _NEW_TOKEN),
    "token_revoked": ("destination", _NEW_TOKEN),
    "missing_scope": ("destination", "Give the bot the scope chat:write"),
}
#: Slack's answers to a message that it may accept in a shorter form.
_TOO_LONG = re.compile(r"msg_blocks_too_long|msg_too_long|invalid_blocks|too_many_attachments|^HTTP 413")

Receipt = TypeVar("Receipt")

# The SDK's own log may quote a webhook's URL, and it logs each failure that is reported here anyway.
_SILENT = logging.Logger("slack_sdk", logging.CRITICAL + 1)


class _Pace:
    def __init__(self) -> None:
        self._sent_at: dict[str, float] = {}

    def wait_for(self, channel: str) -> None:
        if channel in self._sent_at:
            time.sleep(max(self._sent_at[channel] + SECONDS_BETWEEN_MESSAGES - time.monotonic(), 0))

    def note(self, channel: str) -> None:
        self._sent_at[channel] = time.monotonic()


class SlackWebhook(Destination):
    name = "slack_webhook"

    def __init__(self, url: str) -> None:
        example = "https://hooks.slack.com/services/…"
        self.secrets = secrets_of(parse_url(url, "DQ_SLACK_WEBHOOK_URL", ("https", "http"), example))
        # The SDK's retries sleep without limit and may post twice. Ours wait for the next drain.
        self._client = WebhookClient(url, timeout=REQUEST_SECONDS, retry_handlers=[], logger=_SILENT)
        self._pace = _Pace()

    def send(self, envelope: Envelope) -> None:
        _post_what_fits(slack_payloads(envelope.message), self._post)

    def _post(self, payload: dict[str, Any]) -> None:
        self._pace.wait_for("")
        response = self._client.send_dict(payload)
        self._pace.note("")
        if response.status_code >= 300:
            raise http_failure(response.status_code, response.body, response.headers)
        # The SDK follows a redirect, and the page at its end answers 200 too.
        if not re.fullmatch(r'(?is)(ok)?|\{(?!.*"ok":\s*false).*\}', response.body.strip()):
            raise Undelivered("the answer was not Slack's 'ok'. Check DQ_SLACK_WEBHOOK_URL")


class SlackBot(Destination):
    name = "slack"
    has_threads = True

    def __init__(self, token: str, channel: str | None, api_url: str | None) -> None:
        if not channel:
            raise SettingsError(
                "DQ_SLACK_TOKEN needs DQ_SLACK_CHANNEL, for the tables whose owners name none."
            )
        if not (token.isascii() and token.isprintable()):
            raise SettingsError("DQ_SLACK_TOKEN is not a Slack token. Copy the one that starts with xoxb-.")
        base_url = api_url or WebClient.BASE_URL
        parse_url(base_url, "DQ_SLACK_API_URL", ("https", "http"), WebClient.BASE_URL)
        self.secrets, self._channel = [token], channel
        self._client = WebClient(
            token, f"{base_url.rstrip('/')}/", timeout=REQUEST_SECONDS, retry_handlers=[], logger=_SILENT
        )
        self._pace = _Pace()
        self._members: dict[str, str | None] = {}
        self._seconds_for_lookups = _SECONDS_FOR_LOOKUPS

    def addresses(self, subject: IncidentTable) -> Sequence[str]:
        own = identifiers(subject.owners, "slack_channel") or [self._channel]
        return list(dict.fromkeys([*own, *identifiers(subject.test_owners, "slack_channel")]))

    def probe(self) -> str:
        try:
            response = self._client.auth_test()
        except SlackApiError as error:
            raise _failure(error) from None
        return f"Signed in to {response['team']} as {response['user']}. --send-test tries the channel."

    def send(self, envelope: Envelope) -> str:
        payloads = slack_payloads(envelope.message, self._look_up)
        return _post_what_fits(payloads, lambda payload: self._post(envelope, payload))

    def _post(self, envelope: Envelope, payload: dict[str, Any]) -> str:
        self._pace.wait_for(envelope.address)
        try:
            response = self._client.chat_postMessage(
                channel=envelope.address, thread_ts=envelope.thread, **payload
            )
        except SlackApiError as error:
            raise _failure(error) from None
        finally:
            self._pace.note(envelope.address)
        return str(response["ts"])

    def _look_up(self, address: str) -> str | None:
        """A Slack member's ID for an email address.

        A failure is ignored, as the alert can show the address instead.
        """
        if address not in self._members and self._seconds_for_lookups > 0:
            began, self._members[address] = time.monotonic(), None
            try:
                self._members[address] = self._client.users_lookupByEmail(email=address)["user"]["id"]
            except (SlackApiError, OSError) as error:
                cause = error.response.get("error") if isinstance(error, SlackApiError) else "no answer"
                if cause != "users_not_found":
                    logger.warning(
                        "Slack did not look up %s (%s), so it is not mentioned. The bot needs the scope "
                        "users:read.email.",
                        address,
                        redact(str(cause), self.secrets),
                    )
            self._seconds_for_lookups -= time.monotonic() - began
        return self._members.get(address)


def _post_what_fits(payloads: Iterable[dict[str, Any]], post: Callable[[dict[str, Any]], Receipt]) -> Receipt:
    for payload in payloads:
        try:
            return post(payload)
        except Undelivered as error:
            if not _TOO_LONG.search(str(error)):
                raise
            refusal = str(error)
    raise Undelivered(refusal, "message")


def _failure(error: SlackApiError) -> Undelivered:
    response = error.response
    code = str(response.get("error")) if isinstance(response.data, dict) else ""
    if response.status_code != 200:
        return http_failure(response.status_code, code if code.isidentifier() else "", response.headers)
    scope, fix = _ERRORS.get(code, ("address", ""))
    return Undelivered(f"Slack answered {code}. {fix}", scope)
