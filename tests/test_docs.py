"""The manual's examples, run as they are written, and its links."""

import re
import shlex

import dagster as dg
import pytest
import yaml
from click.testing import CliRunner
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

import dq_dagster
from dq_dagster.cli import dq
from examples import branch_diff
from tests.support.docs import GUIDES, PAGES, ROOT, examples
from tests.support.services import web_server
from tests.support.site import PROGRAMS, day

#: Their options are checked here. They need a person or a service, so their own tests run them.
ONLY_PARSED = ("dq review", "dq import", "dq diff --target ci --comment")
LEDGER = """
{{ config(tags=["finance"], meta={"dq_monitored": true, "dq_time_filter": "booked_on"}) }}
select 1 as id, date '2025-12-31' as booked_on"""
INPUTS_OF_MACROS = {
    "statuses": "select 1 as id, 'new' as status, now() as updated_at",
    "addresses": "select 'Calif.' as state",
    "raw_customers": "select 1 as id, 'ann lee' as name, 'ann@example.com' as email, now() as updated_at",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The example shop on a branch, with the manual's SQL as more models."""
    shop = tmp_path_factory.mktemp("manual") / "shop"
    branch_diff.copy_example(shop)
    settings = yaml.safe_load((shop / "dbt_project.yml").read_text())
    settings["vars"]["days"] = 20
    settings["models"]["shop"]["marts"] = {"payments": {"+tags": ["daily"]}}
    (shop / "dbt_project.yml").write_text(yaml.safe_dump(settings))
    # A rule that is sure to break, for the commands that need an incident.
    properties = shop / "models" / "marts" / "schema.yml"
    properties.write_text(properties.read_text().replace("column: email, max: 5", "column: email, min: 100"))
    (shop / "models" / "ledger.sql").write_text(LEDGER)
    branch_diff.run(shop, "dbt", "build", "--quiet", "--target", "prod", "--target-path", "target-base")
    branch_diff.make_branch(shop)
    calls = {f"example_{at}": sql for at, sql in enumerate(examples("sql", "{{ re_data.").values())}
    for name, sql in (INPUTS_OF_MACROS | calls).items():
        (shop / "models" / f"{name}.sql").write_text(sql)
    branch_diff.run(shop, "dbt", "build", "--quiet")
    shop.with_name("dbt_example").symlink_to(shop)
    shop.with_name("target").symlink_to(shop / "target")
    for name in ("prod-artifacts", "shop/state"):
        (shop.parent / name).symlink_to(shop / "target-base")
    return shop


@pytest.fixture
def shop(built, monkeypatch):
    monkeypatch.setenv("PATH", str(PROGRAMS), prepend=":")
    monkeypatch.setenv("DBT_PROJECT_DIR", str(built))
    monkeypatch.chdir(built.parent)
    return built


def commands(text):
    for line in re.findall(r"(?m)^(?: *- run: )?(dq .*)", text):
        yield from (shlex.split(part, comments=True) for part in line.split(" && "))


@pytest.fixture
def pager(monkeypatch):
    with web_server() as server:
        for name, value in server.variables("pager").items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_commands_run(shop, pager):
    blocks = examples("sh", "dq ") | examples("yaml", "- run: dq ")
    # tests/test_guides.py runs the guides' commands, in the project that they are written for.
    guides = tuple(str(guide.relative_to(ROOT)) for guide in GUIDES)
    blocks = {place: text for place, text in blocks.items() if not place.startswith(guides)}
    written = {tuple(words): place for place, text in blocks.items() for words in commands(text)}
    assert len(written) > 20
    for words, place in written.items():
        if shlex.join(words).startswith(ONLY_PARSED):
            dq.commands[words[1]].make_context(words[1], list(words[2:]))
            continue
        if words[1] == "incidents" and "12" in words:
            words = about_an_open_incident(words)
        result = CliRunner().invoke(dq, words[1:], catch_exceptions=False)
        assert result.exit_code in (0, 1), f"{place}: {shlex.join(words)}\n{result.output}"
    assert pager.pages


def about_an_open_incident(words):
    """The manual's incident 12 is one of orders."""
    [incident] = dq_dagster.read_incidents(select="orders")
    return [str(incident.id) if word == "12" else word for word in words]


@pytest.mark.parametrize("place", [place for place in examples("python") if "airflow" not in place])
def test_the_python_runs(shop, place):
    project = DbtProject(shop)

    @dbt_assets(manifest=project.manifest_path)
    def my_dbt_assets(): ...

    theirs = dg.Definitions([my_dbt_assets], resources={"dbt": DbtCliResource(project)})
    names = {"dbt_project": project, "my_dbt_assets": my_dbt_assets, "defs": theirs}
    names |= {"dbt_assets": dbt_assets, "DbtProject": DbtProject, "DbtCliResource": DbtCliResource}
    if "read_samples" in examples("python")[place]:
        dq_dagster.monitor(select="orders")
    exec(examples("python")[place], names)
    defs = names.get("defs", theirs)
    is_whole = my_dbt_assets in (defs.assets or [])
    dg.Definitions.validate_loadable(defs if is_whole else dg.Definitions.merge(theirs, defs))


@pytest.mark.parametrize(
    "place", [place for place, text in examples("yaml").items() if re.search(r"dq[_:]\w+:", text)]
)
def test_the_settings_are_accepted(duck, place):
    written = yaml.safe_load(examples("yaml")[place])
    meta = {key: value for key, value in written.items() if key.startswith("dq_")}
    model = written["models"][0] if isinstance(written.get("models"), list) else {}
    meta |= model.get("config", {}).get("meta", {})
    columns = "ordered_at timestamp, amount float8, email text, comment text, country text, salary int"
    duck.table("orders", columns, [(day(0), 5, "ann@example.com", "", "NZ", 1)])
    duck.sql("""
        create or replace table orders as
        select *, 1 as order_id, 1 as line, 1 as customer_id, 1 as coupon_id, 5 as price, 0 as discount, 5 as paid,
            ordered_at as shipped_at, date '1990-01-01' as born, {'city': 'Oslo'} as address, '{}'::json as payload
        from orders""")
    for other in ("payments", "stg_orders"):
        duck.monitor(other, time_filter="ordered_at", node={"relation_name": duck.relation("orders")})
    duck.configure(vars=written.get("vars", {}))
    settings = {key.removeprefix("dq_"): value for key, value in meta.items()}
    node = {"columns": {column["name"]: column for column in model.get("columns", ())}}
    node["constraints"] = [{"type": "foreign_key", "columns": ["customer_id"], "to": "ref('payments')"}]
    duck.monitor("orders", node=node, **{"time_filter": "ordered_at", "dimensions": ["country"], **settings})
    table = duck.run_day(0, select=["orders"])
    assert table.status != "error", table.reason
    assert duck.values(0)[None, "row_count"] == 1


def test_the_metric_macro_measures(duck):
    [macro] = examples("sql", "macro dq_metric_spread").values()
    duck.macro(macro)
    duck.daily("orders", [10])
    duck.monitor("orders", time_filter="at", metrics={"column": {"amount": ["spread"]}})
    duck.run_day(0)
    assert duck.values(0)["amount", "spread"] == 4


def test_the_checklist_runs(shop, tmp_path):
    [checklist] = examples("yaml", "type: row_count_diff").values()
    (tmp_path / "checks.yml").write_text(checklist)
    checks = dq_dagster.diff(select="orders", checklist=tmp_path / "checks.yml").checks
    assert [check.status for check in checks] == ["passed", "passed", "different"]


def test_the_make_targets_exist():
    targets = set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text()))
    named = {name for page in PAGES for name in re.findall(r"(?m)(?:^|`)make ([\w-]+)", page.read_text())}
    assert "demo" in named
    assert named <= targets


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    broken, reached = [], set()
    for page in PAGES:
        for address, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / address).resolve() if address else page
            reached.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {address}#{anchor}")
    assert broken == []
    assert set(PAGES) - reached == {ROOT / "README.md"}
