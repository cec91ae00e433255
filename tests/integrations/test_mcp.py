"""`dq mcp`, as the SDK's own client sees it over standard input and output."""

import json
import os
import sqlite3
import sys
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from click.testing import CliRunner

import dq_dagster
from dq_dagster.cli import dq
from dq_dagster.integrations.mcp.replies import MOST_CHARACTERS, Cutter
from tests.support.branch import Branch
from tests.support.site import Site, day

mcp = pytest.importorskip("mcp", reason="The MCP SDK needs Python 3.11.")

SECRET = "ada@example.com"
META = {
    "monitored": True,
    "time_filter": "at",
    "private_columns": ["email"],
    "rules": [{"metric": "nulls_count", "column": "amount", "max": 0}],
}


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    @property
    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def ask(self, tool, **arguments):
        """The client has held the reply to the tool's schema."""
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result.content[0].text
        assert SECRET not in result.model_dump_json()
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert result.is_error
        return result.content[0].text


@contextmanager
def serving(site, *flags):
    program, *arguments = site.command("mcp", f"--manifest={site.folder / 'target/manifest.json'}", *flags)
    server = mcp.StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(mcp.Client(server)) as client:
        yield Agent(portal, client)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """On the last of 15 days, Germany's amounts are null. The base does not have that fault."""
    branch = Branch(Site(tmp_path_factory.mktemp("mcp") / "shop"))
    rows = f"""
        select timestamp '{day(0)}' + to_days((n // 120)::int) + to_minutes(n % 120 * 12) as "at", n as id,
            ['DE', 'US', 'NZ'][1 + n % 3] as country, reverse('{SECRET[::-1]}') as email, AMOUNT as amount
        from range(1800) numbers(n)"""
    faulty = "case when n < 1680 or n % 3 > 0 then 5 end"
    branch.build("orders", rows.replace("AMOUNT", "5"), rows.replace("AMOUNT", faulty), diff_key="id", **META)
    options = {**branch.options(), "manifest": branch.site.folder / "target/manifest.json"}
    dq_dagster.monitor(**options, start=day(0), end=day(15))
    return branch.site


@pytest.fixture(scope="module")
def agent(shop):
    with serving(shop, "--target=dev") as connected:
        yield connected


def test_by_default_every_tool_only_reads_and_has_a_schema(agent):
    assert set(agent.tools) == {"incidents", "why", "metrics", "state", "diff"}
    assert all(tool.annotations.read_only_hint and tool.output_schema for tool in agent.tools.values())
    assert "--allow-write" in agent.refusal("ack", incident=1)


def test_an_incident_is_what_the_command_prints(agent, shop):
    printed = shop.dq("incidents", "--json", f"--manifest={shop.folder / 'target/manifest.json'}")

    assert agent.ask("incidents") == {"incidents": json.loads(printed.stdout), "cut": None}


def test_why_names_the_segment_and_leaves_the_warehouse_free(agent, shop):
    reply = agent.ask("why", table="orders", metric="nulls_count", column="amount", by="country")

    assert reply["findings"][0]["causes"][0]["where"] == {"country": "DE"}
    shop.sql("create table written_meanwhile (n int)")


def test_metrics_come_newest_first_and_say_what_was_cut(agent):
    reply = agent.ask("metrics", select="orders", metric="row_count", start=str(day(0)), limit=2)

    assert [(value["window_start"][:10], value["value"]) for value in reply["metrics"]] == [
        (str(day(14)), 120),
        (str(day(13)), 120),
    ]
    assert reply["cut"].startswith("Left out: the last 13 of 15 values. Narrow it")
    assert len(json.dumps(agent.ask("metrics", limit=1000))) < 1.1 * MOST_CHARACTERS


def test_a_state_rests_on_evidence(agent):
    [failed] = agent.ask("state", table="orders", as_of=str(day(15)))["tables"]
    [before_any_run] = agent.ask("state", as_of=str(day(-500)))["tables"]

    assert (failed["status"], failed["findings"][0]["column"]) == ("fail", "amount")
    assert "No window has been measured." in before_any_run["reasons"]


def test_a_diff_shows_rows_without_their_private_values(agent, shop):
    reply = agent.ask("diff", samples=2, diffs=["value", "profile", "top_k"])

    assert (reply["verdict"], reply["models"][0]["values"]["changed"]) == ("different", 40)
    shop.sql("create table written_after_a_diff (n int)")


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("why", {"table": "order"}, "Did you mean 'orders'?"),
        ("why", {"table": "orders", "by": "email"}, "email is private"),
        ("why", {"table": "orders", "metric": "max_length", "column": "email"}, "private"),
        ("why", {"table": "orders", "by": "upper(country)"}, "unknown column"),
        ("why", {"table": "orders", "metric": "avg", "column": "(select 1)"}, "unknown column"),
        ("diff", {"query": "select 1"}, "diff has no argument 'query'. It takes select"),
        ("incidents", {"vars": "{}"}, "has no argument 'vars'"),
        ("incidents", {"target": "prod"}, "was started with the target dev"),
        ("metrics", {"start": "soon"}, "soon"),
        ("metrics", {"limit": 0}, "greater than or equal to 1"),
    ],
)
def test_a_refusal_names_the_fix(agent, tool, arguments, advice):
    assert advice in agent.refusal(tool, **arguments)


def test_a_flag_allows_ack_and_expected(shop, tmp_path):
    store = tmp_path / "copy.db"
    with sqlite3.connect(shop.folder / ".dq/history.db") as history, sqlite3.connect(store) as copy:
        history.backup(copy)
    with serving(shop, "--allow-write", f"--store=sqlite:///{store}") as agent:
        assert not agent.tools["ack"].annotations.read_only_hint
        [acknowledged] = agent.ask("ack", incident="orders")["incidents"]
        [ended] = agent.ask("expected", incident=acknowledged["id"], note="A trial")["incidents"]

        assert (acknowledged["acknowledged_by"], ended["ended_as"]) == ("an agent", "expected")
        assert agent.ask("incidents")["incidents"] == []


def test_an_entry_that_is_too_large_alone_is_shortened():
    cutter = Cutter("Ask for less.")
    huge = {"name": "wide", "code": "x" * 100_000, "values": {"added": 1, "rows": [{"a": "y" * 999}] * 99}}
    [entry] = cutter.fit([huge, huge], 2, "model")

    assert (entry["name"], entry["values"]["added"]) == ("wide", 1)
    assert len(json.dumps(entry)) <= MOST_CHARACTERS
    assert (
        cutter.cut == "Left out: part of `values`, part of `code` and the last 1 of 2 models. Ask for less."
    )


def test_without_the_sdk_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)
    result = CliRunner().invoke(dq, ["mcp"])

    assert (result.exit_code, result.stdout) == (2, "")
    assert "pip install 'dq-dagster[mcp]'" in result.stderr
