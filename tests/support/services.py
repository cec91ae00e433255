"""Slack, a pager and a mail server on loopback, with the limits and errors of the real ones."""

import json
import socket
import ssl
import threading
import time
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

HOOK_KEY, TOKEN, PAGER_KEY, PASSWORD = "k3yOfTheHook", "xoxb-not-a-real-token", "k3yOfThePager", "p@ss w0rd"


def block_kit_error(payload, longest_blocks):
    """What Slack would reject a message for."""
    blocks = payload.get("blocks", [])
    if not payload.get("text") or len(payload["text"]) > 40_000:
        return "msg_too_long"
    if len(json.dumps(blocks)) > longest_blocks:
        return "msg_blocks_too_long"
    longest = {"header": 150, "section": 3000}
    fits = all(
        0 < len(block["text"]["text"].encode("utf-16-le")) / 2 <= longest[block["type"]] for block in blocks
    )
    return None if fits and len(blocks) <= 50 else "invalid_blocks"


def words(payload):
    return "\n".join(block["text"]["text"] for block in payload["blocks"])


class Web(ThreadingHTTPServer):
    """Slack's webhook, Slack's Web API and a pager. `hook`, `posts` and `pages` hold what each accepted."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.hook, self.posts, self.pages = [], [], []
        #: By "hook", "pager", "lookup" or a channel: the (status, body, headers) of its next answers.
        self.errors = {}
        #: Called with each request's target before it is answered. It may return an error.
        self.on_request = lambda target: None
        self.members = {}
        #: In characters of JSON. Slack states no such limit, but has one.
        self.longest_blocks = 13_000
        #: Off unless a test sets it, so that the others need not wait.
        self.seconds_between_messages = 0
        self._last_message = {}

    def variables(self, *kinds):
        every = {
            "hook": {"DQ_SLACK_WEBHOOK_URL": f"{self.url}/services/T1/B1/{HOOK_KEY}"},
            "bot": {
                "DQ_SLACK_TOKEN": TOKEN,
                "DQ_SLACK_CHANNEL": "#data",
                "DQ_SLACK_API_URL": f"{self.url}/api",
            },
            "pager": {"DQ_WEBHOOK_URL": f"{self.url}/pager?key={PAGER_KEY}"},
        }
        return {name: value for kind in kinds for name, value in every[kind].items()}

    def answer(self, path, headers, fields):
        method = path.removeprefix("/api/")
        targets = {
            "/pager": "pager",
            "users.lookupByEmail": "lookup",
            "auth.test": "auth",
            "chat.postMessage": fields.get("channel"),
        }
        target = targets.get(method, "hook")
        if error := self.on_request(target) or (self.errors.get(target) and self.errors[target].pop(0)):
            return error
        if target == "pager":
            self.pages.append({**fields, "headers": dict(headers)})
            return 202, "", {}
        if target != "hook" and headers["Authorization"] != f"Bearer {TOKEN}":
            return slack_error("invalid_auth")
        if target == "auth":
            return 200, {"ok": True, "team": "Shop", "user": "dq"}, {}
        if target == "lookup":
            found = self.members.get(fields["email"])
            return (200, {"ok": True, "user": {"id": found}}, {}) if found else slack_error("users_not_found")
        if time.monotonic() - self._last_message.get(target, float("-inf")) < self.seconds_between_messages:
            return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "1"}
        self._last_message[target] = time.monotonic()
        if code := block_kit_error(fields, self.longest_blocks):
            return (400, code, {}) if target == "hook" else slack_error(code)
        if target == "hook":
            self.hook.append(fields)
            return 200, "ok", {}
        self.posts.append({**fields, "ts": f"1700000000.{len(self.posts):06}"})
        return 200, {"ok": True, "channel": "C1", "ts": self.posts[-1]["ts"]}, {}


def slack_error(code):
    return 200, {"ok": False, "error": code}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url, length = urlsplit(self.path), int(self.headers["Content-Length"] or 0)
        text = self.rfile.read(length)
        if len(text) < length:
            return
        is_json = "json" in (self.headers["Content-Type"] or "")
        fields = json.loads(text or "{}") if is_json else dict(parse_qsl(f"{url.query}&{text.decode()}"))
        self._reply(*self.server.answer(url.path, self.headers, fields))

    def do_GET(self):
        self._reply(200, "<html>Welcome</html>", {})

    def _reply(self, status, body, headers):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextmanager
def web_server():
    with Web() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Mailbox:
    def __init__(self):
        self.url, self.mails = None, []
        #: The reply to an address that is refused, and the replies to the next messages.
        self.refused, self.errors = {}, []

    def variables(self):
        return {"DQ_SMTP_URL": self.url, "DQ_MAIL_FROM": "Data quality <dq@example.com>"}

    @property
    def recipients(self):
        return sorted(mail["To"] for mail in self.mails)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refused:
            envelope.rcpt_tos.append(address)
        return self.refused.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if self.errors:
            return self.errors.pop(0)
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def mail_server(folder, security="starttls", certified_name="127.0.0.1"):
    """`security` is starttls, tls or none. With either of the first two it wants a login."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(certified_name).configure_cert(context)
    authority.cert_pem.write_to_path(folder / "authority.pem")

    def check_login(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == PASSWORD.encode(), handled=False)

    options = {
        "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
        "tls": {"ssl_context": context, "auth_require_tls": False},
        "none": {},
    }[security]
    mailbox, port = Mailbox(), free_port()
    controller = Controller(
        mailbox, "127.0.0.1", port, authenticator=check_login, ready_timeout=30, **options
    )
    scheme = "smtps" if security == "tls" else "smtp"
    mailbox.url = f"{scheme}://dq:{quote(PASSWORD)}@127.0.0.1:{port}?cafile={folder / 'authority.pem'}"
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
