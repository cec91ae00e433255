"""A JSON document, for pagers and other programs."""

import logging
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote_to_bytes

import requests
from pydantic import BaseModel

from dq_dagster.alerting.destinations.base import (
    REQUEST_SECONDS,
    Destination,
    Envelope,
    http_failure,
    parse_url,
    secrets_of,
)
from dq_dagster.model.incident import StretchJson, still_wrong
from dq_dagster.model.notice import Notice
from dq_dagster.rendering.messages import Message, MessageSection

_MOST_FINDINGS = 50
_LONGEST_ANSWER = 2000


class Webhook(Destination):
    name = "webhook"

    def __init__(self, url: str) -> None:
        parts = parse_url(url, "DQ_WEBHOOK_URL", ("https", "http"), "https://pager.example.com/hook")
        self.secrets = secrets_of(parts)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        user, password = (unquote_to_bytes(part or "") for part in (parts.username, parts.password))
        self._login: Any = (user, password) if user or password else None

    def send(self, envelope: Envelope) -> None:
        # Left to itself, requests trusts its own list of authorities, which lacks a company's private one.
        trusted = ssl.get_default_verify_paths()
        with (
            _kept_out_of_logs(self.secrets),
            requests.post(
                self._url,
                json=_document(envelope.message).model_dump(mode="json"),
                headers={"User-Agent": "dq-dagster", "Idempotency-Key": envelope.message.key},
                auth=self._login,
                verify=trusted.cafile or trusted.capath or True,
                timeout=REQUEST_SECONDS,
                # A redirect would be followed with a GET, which succeeds without delivering anything.
                allow_redirects=False,
                stream=True,
            ) as response,
        ):
            if response.status_code >= 300:
                answer = next(response.iter_content(_LONGEST_ANSWER), b"").decode(errors="replace")
                # The service may echo the login as it was sent.
                for login in str(response.request.headers.get("Authorization", "")).split()[1:]:
                    answer = answer.replace(login, "***")
                raise http_failure(response.status_code, answer, response.headers)


@contextmanager
def _kept_out_of_logs(secrets: Sequence[str]) -> Iterator[None]:
    """Keep the URL out of urllib3's log, which has the path of each request, and so often the key."""

    def has_no_secret(record: logging.LogRecord) -> bool:
        return not any(secret and secret in record.getMessage() for secret in secrets)

    loggers = [logging.getLogger(f"urllib3.{name}") for name in ("connection", "connectionpool")]
    for logger in loggers:
        logger.addFilter(has_no_secret)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(has_no_secret)


class _NewsJson(BaseModel):
    id: int
    key: str
    event: str
    status: str
    ended_as: str | None
    severity: str
    one_off: bool
    table: str
    table_id: str
    owners: list[str]
    probably_follows: str | None
    exposures: tuple[str, ...]
    resolution: str | None
    still_wrong: list[StretchJson]
    url: str | None
    findings: list[dict[str, Any]]
    findings_left_out: int
    commands: list[str]


class _MessageJson(BaseModel):
    id: str
    environment: str
    title: str
    text: str
    incidents: list[_NewsJson]


def _document(message: Message) -> _MessageJson:
    return _MessageJson(
        id=message.key,
        environment=message.environment,
        title=message.title,
        text=message.text,
        incidents=[_news(notice, MessageSection([notice], message)) for notice in message.notices],
    )


def _news(notice: Notice, section: MessageSection) -> _NewsJson:
    return _NewsJson(
        id=notice.incident_id,
        key=notice.incident_key,
        event=notice.event,
        status="resolved" if section.is_over else "open",
        ended_as=notice.ended_as,
        severity=section.severity,
        one_off=all(problem.is_schema_change for problem in notice.problems),
        table=notice.subject.name,
        table_id=notice.subject.id,
        owners=[member.identifier for member in notice.subject.every_owner],
        probably_follows=notice.origin[1] if notice.origin else None,
        exposures=notice.subject.exposures,
        resolution=notice.resolution,
        still_wrong=[StretchJson(start=start, end=end) for start, end in still_wrong(notice.problems)],
        url=section.link,
        findings=[problem.findings[0].to_dict() for problem in section.problems[:_MOST_FINDINGS]],
        findings_left_out=len(section.problems[_MOST_FINDINGS:]),
        commands=[command for _, command in section.commands],
    )
