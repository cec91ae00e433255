"""What every destination offers, and how it says that it failed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.model.incident import IncidentTable, now
from dq_dagster.model.member import Member, MemberKind
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.rendering.messages import Message

REQUEST_SECONDS = 10
_LONGEST_WAIT_SECONDS = 86400

#: What a failure holds up until the next drain: this message, all for its address, or all for its destination.
FailureScope = Literal["message", "address", "destination"]


class Undelivered(DqError):
    def __init__(
        self, reason: str, scope: FailureScope = "address", wait_seconds: float | None = None
    ) -> None:
        super().__init__(reason)
        self.scope, self.wait_seconds = scope, wait_seconds


class Envelope(NamedTuple):
    message: Message
    address: str
    #: The receipt of the message that this one answers.
    thread: str | None = None
    #: Where charts get their values. Without it a message has none.
    history: ScreenedHistory | None = None


class Destination(ABC):
    #: The history knows a destination by this and not by its URL, so what waits follows a changed URL.
    name: str
    has_threads = False
    #: Text that must appear in no error.
    secrets: Sequence[str] = ()

    def addresses(self, subject: IncidentTable) -> Sequence[str]:
        """Where news of a table goes."""
        return [""]

    def probe(self) -> str | None:
        """What signing in shows, without a message. None if the service has no such thing. Raises as `send` does."""
        return None

    @abstractmethod
    def send(self, envelope: Envelope) -> str | None:
        """Send a message, and return the receipt that a reply needs. Raises unless the service accepted it."""


class Preview(Destination):
    """Stands in for a destination in a dry run before any is set."""

    name = "preview"

    def send(self, envelope: Envelope) -> None:
        raise Undelivered("a preview cannot be sent")


def identifiers(members: Sequence[Member], kind: MemberKind) -> list[str]:
    return [member.identifier for member in members if member.kind == kind]


def parse_url(url: str, setting: str, schemes: Sequence[str], example: str) -> SplitResult:
    """Parse a destination's URL. The error for a wrong one does not repeat it, since it holds a secret."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isascii() or not url.isprintable() or " " in url:
        raise SettingsError(
            f"{setting} is not a URL like {example}. Percent-encode special characters in it."
        )
    return parts


def secrets_of(url: SplitResult) -> list[str]:
    """What to keep out of errors: the whole URL, its password, and each part that is long enough to be a key."""
    values = [item.partition("=")[2] for item in url.query.split("&")]
    keys = [part for part in (url.path, *url.path.split("/"), *values) if len(part) >= 8]
    return [url.geturl(), *keys, url.password or "", unquote(url.password or "")]


def http_failure(status: int, detail: str, headers: Mapping[str, Any]) -> Undelivered:
    # A proxy's error page says nothing that its status does not.
    detail = "" if detail.lstrip().startswith("<") else detail
    scope: FailureScope = "message" if status in (400, 413, 422) else "address"
    return Undelivered(f"HTTP {status} {detail}".strip(), scope, _retry_after(headers))


def _retry_after(headers: Mapping[str, Any]) -> float | None:
    value = next((str(value) for name, value in headers.items() if name.lower() == "retry-after"), "")
    try:
        seconds = float(value) if value.isdigit() else (parsedate_to_datetime(value) - now()).total_seconds()
    except (ValueError, TypeError):
        return None
    return min(seconds, _LONGEST_WAIT_SECONDS)
