"""Serving the review page to this machine's user, and to nobody else."""

import inspect
import json
import re
import secrets
import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.web.review.session import ACTIONS, TIMELESS_ACTIONS, Session

LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ReviewServer:
    """The review page's server.

    It listens from the moment it is made. `open_session` is called again when a page is loaded after a rebuild.
    """

    def __init__(self, open_session: Callable[[], Session], port: int = 0) -> None:
        self._open_session = open_session
        self._session = open_session()
        self._reopening = threading.Lock()
        self._token = secrets.token_urlsafe(24)
        try:
            self._socket = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise SettingsError(
                f"Could not listen on port {port}: {error.strerror}. Choose another --port."
            ) from None
        self.url = f"http://{LOOPBACK}:{self._socket.getsockname()[1]}/?token={self._token}"
        app = Starlette(routes=[Route("/", self._page), Route("/{action}", self._act, methods=["POST"])])
        # An access log would hold the token.
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=3,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until the server is interrupted or stopped."""
        try:
            self._server.run([self._socket])
        finally:
            self._session.cancel()

    def stop(self) -> None:
        self._server.should_exit = True

    def _page(self, request: Request) -> Response:
        if refusal := self._refusal(request, request.query_params.get("token", "")):
            return refusal
        try:
            with self._reopening:
                if self._session.is_stale:
                    self._session.cancel()
                    self._session = self._open_session()
        except DqError as error:
            return PlainTextResponse(f"{error}\n\nReload this page to try again.", 503, _HEADERS)
        return Response(
            self._session.page().encode(errors="replace"), headers=_HEADERS, media_type="text/html"
        )

    async def _act(self, request: Request) -> Response:
        if refusal := self._refusal(request, request.headers.get("x-token", "")):
            return refusal
        session, name = self._session, request.path_params["action"]
        if name not in ACTIONS:
            return PlainTextResponse("There is no such action.", 404, _HEADERS)
        try:
            action, arguments = getattr(session, name), await request.json()
            inspect.signature(action).bind(**arguments)
        except (ValueError, TypeError):
            return PlainTextResponse("The body is not this action's arguments in JSON.", 400, _HEADERS)
        answer: dict[str, object]
        if request.headers.get("x-session", session.id) != session.id and name not in TIMELESS_ACTIONS:
            answer = {"error": "dbt has run since this page was loaded. Reload it.", "is_stale": True}
        else:
            try:
                answer = {"value": await run_in_threadpool(action, **arguments)}
            except DqError as error:
                answer = {"error": str(error)}
        return Response(json.dumps(answer, allow_nan=False), headers=_HEADERS, media_type="application/json")

    def _refusal(self, request: Request, token: str) -> Response | None:
        """The response that refuses a request, or None if it may go on.

        Any port is accepted, since a tunnel may change it. Another host name would be a site that points its name
        here.
        """
        host = request.headers.get("host", "")
        if not re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host):
            reason = f"This page is served only as {LOOPBACK} or localhost."
        elif request.headers.get("origin", f"http://{host}") != f"http://{host}":
            reason = "Requests from other sites are refused."
        elif not secrets.compare_digest(token.encode(errors="replace"), self._token.encode()):
            reason = "Open the whole address that dq review printed, with its token."
        else:
            return None
        return PlainTextResponse(reason, 403, _HEADERS)
