import threading
import time
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from playwright.sync_api import expect

import dq_dagster
from tests.support.branch import Branch, branch, duck_branch, postgres_for_branches  # noqa: F401
from tests.support.site import Site

PATIENCE_SECONDS = 120


class Client:
    """Asks a running server what its page would."""

    def __init__(self, url):
        self.url, self.root = url, url.partition("?")[0]
        [self.token] = parse_qs(urlsplit(url).query)["token"]
        self.http = requests.Session()
        self.http.trust_env = False
        # The server may close an idle connection just as it is used again.
        self.http.headers["Connection"] = "close"

    def ask(self, action, **body):
        response = self.http.post(self.root + action, json=body, headers={"X-Token": self.token})
        response.raise_for_status()
        return response.json()

    def board(self):
        return self.ask("changes", since=0)["value"]["entries"]

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition(board := self.board()):
            assert time.monotonic() < deadline, board
            time.sleep(0.02)
        return board

    def settled(self):
        return self.until(lambda board: all(entry.get("state") != "running" for entry in board.values()))

    def start(self, type, **params):
        return self.ask("run", title="a check", spec={"type": type, "params": params})["value"]

    def run(self, type, **params):
        run = self.start(type, **params)
        return self.settled()[f"run/{run}"]


@pytest.fixture(params=["duckdb", "postgres"])
def local_branch(request, tmp_path):
    """A branch on the two engines that every run of the tests has. The others' suites start no browser."""
    server = request.getfixturevalue("postgres_for_branches") if request.param == "postgres" else None
    return Branch(Site(tmp_path / "shop", server))


@pytest.fixture
def serve():
    """Starts `dq review` with some options, and gives a client of it."""
    with ExitStack() as stack:

        def start(**options):
            server = dq_dagster.review(**options)
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            return Client(server.url)

        yield start


@pytest.fixture
def visit(serve, page):
    """Opens the page on a new server, and waits for its results. `page` is closed before its server goes."""

    def start(**options):
        client = serve(**options)
        page.goto(client.url)
        expect(page.get_by_role("button", name="Compare again")).to_be_visible()
        return client

    yield start
    page.close()
