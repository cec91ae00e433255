"""A JSON document, for pagers and other programs."""

import json
from base64 import b64encode
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote
from urllib.request import HTTPRedirectHandler, Request, build_opener

from dq_dagster.alerting.destinations.base import (
    REQUEST_SECONDS,
    Destination,
    Envelope,
    http_failure,
    parse_url,
    secrets_of,
)
from dq_dagster.model.incident import Notice
from dq_dagster.rendering.messages import Message, Section

_MOST_FINDINGS = 50


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow one with a GET, which succeeds without delivering anything."""

    def redirect_request(self, *arguments: Any, **keywords: Any) -> None:
        return None


class Webhook(Destination):
    name = "webhook"

    def __init__(self, url: str) -> None:
        parts = parse_url(url, "DQ_WEBHOOK_URL", ("https", "http"), "https://pager.example.com/hook")
        credentials, _, host = parts.netloc.rpartition("@")
        login = b64encode(unquote(credentials).encode()).decode()
        self._url, self.secrets = parts._replace(netloc=host).geturl(), [*secrets_of(parts), login]
        self._headers = {"Content-Type": "application/json", "User-Agent": "dq-dagster"}
        self._headers |= {"Authorization": f"Basic {login}"} if login else {}
        self._opener = build_opener(_NoRedirects)

    def send(self, envelope: Envelope) -> None:
        body = json.dumps(_document(envelope.message), allow_nan=False).encode()
        request = Request(self._url, body, {**self._headers, "Idempotency-Key": envelope.message.key})
        try:
            self._opener.open(request, timeout=REQUEST_SECONDS).close()
        except HTTPError as error:
            with error:
                detail = error.read(2000).decode(errors="replace")
            raise http_failure(error.code, detail, dict(error.headers)) from None


def _document(message: Message) -> dict[str, Any]:
    return {
        "id": message.key,
        "environment": message.environment,
        "title": message.title,
        "text": message.text,
        "incidents": [
            _incident(notice, Section([notice], message.dagster_url)) for notice in message.notices
        ],
    }


def _incident(notice: Notice, section: Section) -> dict[str, Any]:
    return {
        "id": notice.incident_id,
        "event": notice.event,
        "status": "resolved" if section.is_over else "open",
        "severity": section.severity,
        "one_off": all(problem.is_one_off for problem in notice.problems),
        "table": notice.subject.name,
        "table_id": notice.subject.id,
        "owners": [member.identifier for member in notice.subject.owners],
        "probably_follows": notice.origin and notice.origin[1],
        "exposures": notice.subject.exposures,
        "resolution": notice.resolution,
        "url": section.link,
        "findings": [problem.finding.to_dict() for problem, _ in section.problems[:_MOST_FINDINGS]],
        "findings_left_out": len(section.problems[_MOST_FINDINGS:]),
    }
