"""Email, over TLS with a verified certificate."""

import smtplib
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.utils import format_datetime, getaddresses, parseaddr
from urllib.parse import parse_qsl, unquote

from dq_dagster.alerting.destinations.base import (
    REQUEST_SECONDS,
    Destination,
    Envelope,
    Undelivered,
    identifiers,
    parse_url,
    secrets_of,
)
from dq_dagster.alerting.destinations.mail_body import charts_for, html_of
from dq_dagster.errors import SettingsError, unknown
from dq_dagster.model.incident import IncidentTable, now
from dq_dagster.project.config.owners import EMAIL

_EXAMPLE = "smtp://user:password@mail.example.com:587"

#: Mail to a relay here crosses no network, so it needs no TLS.
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


class Mail(Destination):
    """Sends alerts by email.

    `smtps://` is TLS from the first byte. `smtp://` must upgrade with STARTTLS, and never does without.
    """

    name = "email"

    def __init__(self, url: str, sender: str | None, fallback: str | None) -> None:
        self._url = parse_url(url, "DQ_SMTP_URL", ("smtp", "smtps"), _EXAMPLE)
        self.secrets = secrets_of(self._url)
        options = dict(parse_qsl(self._url.query))
        for name in options.keys() - {"cafile", "tls"}:
            raise SettingsError(f"DQ_SMTP_URL: {unknown('option', name, ('cafile', 'tls'))}")
        self._is_plain = options.get("tls") == "off"
        if self._is_plain and (self._url.username or self._url.scheme == "smtps"):
            raise SettingsError("DQ_SMTP_URL: tls=off is only for an smtp:// relay that takes no login.")
        self._cafile = options.get("cafile")
        if not sender or not sender.isprintable() or not EMAIL.fullmatch(parseaddr(sender)[1]):
            raise SettingsError("DQ_SMTP_URL needs DQ_MAIL_FROM, an address such as alerts@example.com.")
        self._sender = sender
        self._fallback = [address.lower() for _, address in getaddresses([fallback])] if fallback else []
        if not all(map(EMAIL.fullmatch, self._fallback)):
            raise SettingsError("DQ_MAIL_TO must be email addresses with commas between them.")

    def addresses(self, subject: IncidentTable) -> Sequence[str]:
        own, default, of_tests = (
            identifiers(members, "email")
            for members in (subject.owners, subject.default_owners, subject.test_owners)
        )
        return list(dict.fromkeys([*(own or default or self._fallback), *of_tests]))

    def probe(self) -> str:
        with self._session():
            return f"{'Signed in' if self._url.username else 'Connected'} to {self._url.hostname}"

    def send(self, envelope: Envelope) -> None:
        mail = self._compose(envelope)
        with self._session() as server:
            server.send_message(mail, to_addrs=[envelope.address])

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        try:
            with closing(self._connect()) as server:
                yield server
                # The server has accepted the mail by now, so an error on QUIT does not matter.
                with suppress(OSError):
                    server.quit()
        except smtplib.SMTPRecipientsRefused as error:
            [refusal] = error.recipients.values()
            raise Undelivered(f"the address was refused: {_reply(*refusal)}") from None
        except smtplib.SMTPDataError as error:
            raise Undelivered(
                f"it was refused: {_reply(error.smtp_code, error.smtp_error)}", "message"
            ) from None
        except smtplib.SMTPResponseException as error:
            reply = _reply(error.smtp_code, error.smtp_error)
            raise Undelivered(f"the server answered {reply}. Check DQ_SMTP_URL", "destination") from None
        except ssl.SSLCertVerificationError as error:
            raise Undelivered(
                f"the server's certificate is not trusted ({error.verify_message}). "
                "For a private authority, add ?cafile=PATH to DQ_SMTP_URL",
                "destination",
            ) from None

    def _connect(self) -> smtplib.SMTP:
        host, port = str(self._url.hostname), self._url.port
        # smtplib verifies nothing unless it is given a context.
        try:
            context = ssl.create_default_context(cafile=self._cafile)
        except OSError:
            raise Undelivered(
                "the cafile in DQ_SMTP_URL is not a file of certificates", "destination"
            ) from None
        server: smtplib.SMTP
        if self._url.scheme == "smtps":
            server = smtplib.SMTP_SSL(host, port or 465, timeout=REQUEST_SECONDS, context=context)
        else:
            server = smtplib.SMTP(host, port or (25 if self._is_plain else 587), timeout=REQUEST_SECONDS)
        try:
            server.ehlo_or_helo_if_needed()
            if self._url.scheme == "smtp" and not self._is_plain:
                if server.has_extn("starttls"):
                    server.starttls(context=context)
                elif self._url.username or host not in _THIS_MACHINE:
                    advice = "Use smtps://, or for a relay on a trusted network add ?tls=off to DQ_SMTP_URL"
                    raise Undelivered(f"the server offers no STARTTLS. {advice}", "destination")
            if self._url.username:
                server.login(unquote(self._url.username), unquote(self._url.password or ""))
        except BaseException:
            server.close()
            raise
        return server

    def _compose(self, envelope: Envelope) -> EmailMessage:
        message, mail = envelope.message, EmailMessage()
        # Python would decode an encoded word in a table's name, line breaks and all.
        mail["Subject"] = message.title.replace("=?", "= ?")
        mail["From"], mail["To"], mail["Date"] = self._sender, envelope.address, format_datetime(now())
        mail["Message-ID"] = f"<{message.key}@{parseaddr(self._sender)[1].partition('@')[2]}>"
        mail["Auto-Submitted"] = "auto-generated"
        charts = charts_for(message, envelope.history) if envelope.history else {}
        mail.set_content(message.text, cte="quoted-printable")
        mail.add_alternative(html_of(message, charts), subtype="html", cte="quoted-printable")
        *_, page = mail.iter_parts()
        for chart in charts.values():
            page.add_related(chart.png, "image", "png", cid=f"<{chart.id}>", disposition="inline")
        return mail


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
