"""`dq diff` as people and scripts meet it: the terminal, JSON, markdown and the pull-request comment."""

import json
import re
import subprocess
import sys
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from dq_dagster import DqError
from dq_dagster.diffing.results import Graph, GraphNode
from dq_dagster.integrations.github import PullRequest
from dq_dagster.rendering.diff.markdown import diff_markdown
from tests.support.github import TOKEN, github

pytest_plugins = ["tests.support.branch"]


@pytest.fixture
def shop(duck_branch):
    base = [(n, n * 10, "walnut") for n in range(40)]
    current = [(n, n * 10 + (n < 5), "walnut" if n % 2 else "pecan") for n in range(2, 41)]
    duck_branch.tables(
        "id int, amount int, nut text",
        base,
        current,
        now="id int, total int, nut text",
        name="orders",
        diff_key="id",
    )
    duck_branch.tables("id int", [(1,)], [(1,)], name="calm", base_sql="select 1 from {{ ref('orders') }}")
    duck_branch.declare("unbuilt")
    return duck_branch


def test_json_is_one_strict_document(shop):
    finished = shop.dq("--json")
    document = json.loads(finished.stdout, parse_constant=pytest.fail)
    orders, values = document["models"][0], document["models"][0]["values"]

    assert (finished.returncode, finished.stderr, document["verdict"]) == (0, "", "different")
    assert [(model["name"], model["verdict"]) for model in document["models"]] == [
        ("orders", "different"),
        ("unbuilt", "not_compared"),
        ("calm", "same"),
    ]
    assert (orders["id"], orders["change"], orders["reason"], orders["rows"]) == (
        "model.shop.orders",
        "modified",
        None,
        {"base": 40, "current": 39},
    )
    assert (
        orders["schema"][0].items() >= {"kind": "renamed", "column": "total", "base_column": "amount"}.items()
    )
    assert [values[name] for name in ("key", "added", "removed", "changed", "unchanged")] == [
        ["id"],
        1,
        2,
        20,
        18,
    ]
    assert values["null_keys"] == values["duplicate_keys"] == {"base": 0, "current": 0}
    assert values["columns"]["nut"] == {"matched": 19, "mismatched": 19, "matched_percent": 50}


def test_the_terminal_shows_the_worst_first_and_ends_with_the_verdict(shop):
    finished = shop.dq("--fail-on", "different", "--code")
    lines = finished.stdout.splitlines()

    assert finished.returncode == 1
    assert lines[:4] == [
        "≠ orders  modified (SQL)",
        "  rows     40 → 39 (-2.5%)",
        "  values   20 changed, 1 added, 2 removed, 18 unchanged, by id",
        "  schema   renamed amount → total",
    ]
    assert re.search(r"nut +19 +50% .*'pecan' 0 → 20", finished.stdout)
    assert "  +select 2" in lines
    assert lines[-1] == "1 of 3 models differs; 1 not compared"


def test_what_was_not_compared_is_never_called_the_same(shop):
    result = shop.diff(exclude="orders")

    assert (result.verdict, result.exit_code(), result.exit_code("different")) == ("not_compared", 0, 2)
    assert diff_markdown(result).startswith("## Data diff: No difference in 1 of 2 models; 1 not compared")
    assert "Compared by row count only" in diff_markdown(shop.diff(diffs="row_count"))


def test_a_diff_loads_nothing_that_it_does_not_use(shop):
    script = f"""if True:
        import sys, dq_dagster
        assert dq_dagster.diff(project_dir={str(shop.options()["project_dir"])!r}).verdict == "different"
        heavy = ("pandas", "sqlalchemy", "dagster", "dbt", "requests")
        print([name for name in heavy if name in sys.modules])"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_results_are_frozen_and_convert_to_pandas(shop):
    result = shop.diff()

    assert result.to_pandas().set_index("name").loc["orders", ["base_rows", "changed"]].tolist() == [40, 20]
    assert result.columns_to_pandas()[["column", "mismatched"]].to_numpy().tolist() == [
        ["nut", 19],
        ["total", 3],
    ]
    with pytest.raises(FrozenInstanceError):
        result["orders"].verdict = "same"


def test_markdown_leads_with_figures_and_names_values_only_on_request(shop, tmp_path):
    assert shop.dq("--markdown", tmp_path / "out" / "diff.md").returncode == 0
    text = (tmp_path / "out" / "diff.md").read_text(encoding="utf-8")
    lines = text.splitlines()

    assert lines[0] == "## Data diff: 1 of 3 models differs; 1 not compared"
    assert lines[4].startswith(
        "| orders | modified (SQL) | 🔶 different | 40 → 39 (-2.5%) | 20 | 1 | 2 | "
        "renamed amount → total; nut differs in 50%"
    )
    assert "```mermaid\nflowchart LR" in text
    assert "n0 --> n2" in text
    assert not re.search("walnut|pecan|max ", text)
    assert "nut: walnut → pecan" in diff_markdown(shop.diff(samples=1))


def test_names_and_values_stay_text_in_markdown(duck_branch):
    nasty = "<img src=x> | [a](//b) @team `x` *y*\n# z"
    duck_branch.tables(
        f'id int, "{nasty}" text', [(1, "a")], [(1, nasty)], diff_key="id", sql=f"select 1\n```\n{nasty}"
    )
    duck_branch.current["model.shop.t"]["name"] = f'"] </summary>{nasty}'
    duck_branch.checklist({"name": nasty, "description": nasty})
    text = diff_markdown(duck_branch.diff(samples=1))
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [child for token in tokens for child in token.children or ()]

    assert {child.type for child in inline} <= {"text", "strong_open", "strong_close"}
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h2", "h3", "h3", "h3"]
    assert not re.search(
        "<img|@team", "".join(token.content for token in (*tokens, *inline) if token.type == "html_block")
    )
    assert not any("@team" in child.content for child in inline)
    [chart] = [token.content for token in tokens if token.info == "mermaid"]
    assert (chart.count('"'), "<img" in chart) == (2, False)


def test_mermaid_reads_the_graph_whatever_the_names(request, shop):
    folder = Path(__file__).parents[1] / "support" / "mermaid"
    if not (folder / "node_modules").is_dir():
        stop = pytest.fail if request.config.getoption("--require-browser") else pytest.skip
        stop("Mermaid is not installed. `make test` installs it where npm is.")
    result = shop.diff()
    names = ["end", 'a"] --> b["c', "<img src=x> | `x` #1; %% \\", "é\n" * 90, "click n0", "x"]
    changes = ["added", "removed", "modified", "renamed", "unchanged", "downstream"]
    odd = [
        GraphNode(f"odd{at}", name, "exposure" if at == 5 else "model", "shop", None, change)
        for at, (name, change) in enumerate(zip(names, changes, strict=True))
    ]
    graph = Graph((*result.lineage.nodes, *odd), (*result.lineage.edges, ("odd0", "odd5")))
    tokens = MarkdownIt().parse(diff_markdown(replace(result, lineage=graph)))
    [chart] = [token.content for token in tokens if token.info == "mermaid"]

    def parse(text):
        command = ["node", folder / "parse.js"]
        return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=False)

    parsed = json.loads(parse(chart).stdout)
    assert (len(parsed["nodes"]), len(parsed["edges"])) == (len(graph.nodes), len(graph.edges))
    assert {name for classes in parsed["nodes"].values() for name in classes} == set(changes[:5])
    assert "Parse error" in parse(chart.replace("#34;", '"') + 'n0["').stderr


def test_a_table_of_samples_counts_all_the_rows_that_it_leaves_out(shop):
    assert "| and 20 more |" in diff_markdown(shop.diff(samples=1))
    assert "and 20 more rows" in shop.dq("--samples", 1).stdout


def test_markdown_fits_in_a_comment_and_says_what_it_left_out(shop):
    result = shop.diff(samples=20)
    models = [
        replace(result["orders"], id=f"m{n}", name=f"{n}{'é' * 300}", code_diff="+x\n" * 500)
        for n in range(700)
    ]
    nodes = tuple(replace(result.lineage.nodes[0], id=model.id, name=model.name) for model in models)
    edges = tuple((f"m{one}", f"m{other}") for one in range(60) for other in range(one))
    text = diff_markdown(replace(result, models=tuple(models), lineage=Graph(nodes, edges)))

    assert len(text.encode()) <= 60_000
    assert text.count(" --> ") <= 500
    assert text.count("<details") == text.count("</details>") > 0
    assert re.search(
        r"\| and \d+ more \|.*leaves out 640 more nodes.*no room for the details of \d+ more", text, re.DOTALL
    )


def test_one_comment_is_kept_up_to_date(shop, monkeypatch):
    with github(monkeypatch) as comments:
        monkeypatch.setenv("GITHUB_REPOSITORY", "acme/shop")
        monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
        comments += [{"id": at, "body": "> <!-- dq diff: shop -->"} for at in range(150)]
        first, second = shop.dq("--comment"), shop.dq("--comment", "--select", "calm")

    assert (first.returncode, second.stderr, len(comments)) == (
        0,
        "Commented at https://example.com/150\n",
        151,
    )
    assert "No difference in calm" in comments[-1]["body"]


def test_a_comment_that_is_refused_is_an_error_after_the_result(shop, monkeypatch):
    with github(monkeypatch):
        with pytest.raises(DqError, match="DQ_GITHUB_REPOSITORY"):
            PullRequest.from_environment()
        with pytest.raises(DqError, match=r"404.*Check the repository"):
            PullRequest.from_environment("acme/shop", 8).keep_comment("text", "shop")
        for name, value in {
            "DQ_GITHUB_TOKEN": f"{TOKEN}x",
            "DQ_GITHUB_REPOSITORY": "acme/shop",
            "DQ_PULL_REQUEST": "7",
        }.items():
            monkeypatch.setenv(name, value)
        finished = shop.dq("--comment", "--json")

    assert (finished.returncode, json.loads(finished.stdout)["verdict"]) == (2, "different")
    assert "401" in finished.stderr
    assert TOKEN not in finished.stderr


def test_the_demo_prints_a_diff_of_the_example(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "branch_diff.py"
    output = subprocess.check_output([sys.executable, script, tmp_path / "demo"], text=True)

    assert "renamed first_ordered_at → customer_since" in output
    assert "✓ No order is gained or lost" in output
    assert "page = '/basket' has no rows" in output


def test_frequent_values_that_may_not_be_named_are_counted(shop):
    assert "the row count changed for 2 frequent values" in diff_markdown(shop.diff(diffs=["top_k"]))
