"""`same` needs evidence of a build. One project goes through real dbt commands, and is compared after each."""

import json
import shlex
import shutil
from contextlib import suppress

import pytest

import dq_dagster
from dq_dagster.diffing.checklist.approvals import fingerprint, request_for
from dq_dagster.diffing.checklist.checks import check_result
from dq_dagster.diffing.checklist.file import Check
from dq_dagster.rendering.diff.markdown import diff_markdown
from tests.support.branch import counts
from tests.support.site import Site

pytest_plugins = ["tests.support.branch"]

TABLE = "{{ config(materialized='table') }}"
ORDERS = TABLE + "select id, {{ taxed('amount') }} as gross from {{ ref('sales') }}"
MODELS = {
    "sales": TABLE + "select range as id, 10 * range as amount from range(6)",
    "orders": ORDERS,
    "totals": TABLE + "select count(*) as orders from {{ ref('orders') }}",
    "glue": "{{ config(materialized='ephemeral') }} select * from {{ ref('sales') }}",
    "fees": """{{ config(materialized='incremental', unique_key='id') }}
        with own as (select * from {{ ref('glue') }})
        select id, amount * {{ var('rate', 1) }} as fee from own
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}""",
}
MACRO = "{% macro taxed(x) %}{{ x }} * 2{% endmacro %}"
CHECKS = [
    {"name": "same", "params": {"model": "totals"}, "expect": "same"},
    {"name": "limit", "params": {"model": "totals"}, "expect": {"max_changed_rows": 100}},
    {
        "name": "query",
        "type": "query_diff",
        "params": {"sql_template": "select * from {{ ref('totals') }}"},
        "expect": "same",
    },
]
SLIM = ("--select", "state:modified+", "--defer", "--state", "target-base")


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    """The diff after each step, by the step's name."""
    site, results = Site(tmp_path_factory.mktemp("shop")), {}

    def step(name, *command, **options):
        if command:
            site.dbt(*command)
        results[name] = dq_dagster.diff(project_dir=site.folder, **options)
        return results[name]

    for name, sql in MODELS.items():
        site.write(f"models/{name}.sql", sql)
    site.write("macros/taxed.sql", MACRO)
    site.write("dq_checklist.yml", {"checks": CHECKS})
    site.dbt("build", "--target", "prod", "--target-path", "target-base")

    site.write("models/orders.sql", f"{ORDERS} where true")
    step("slim CI", "build", *SLIM)
    step("slim CI, test", "test", *SLIM)
    step("full build", "build")
    step("Fusion's build", target_path=as_fusion_writes(site))
    for file in (*site.folder.glob("m*/*.sql"), site.folder / "dbt_project.yml"):
        file.touch()
    step("fresh checkout")
    assert not (site.folder / ".dq").exists(), "The project was parsed again, though no text had changed."
    site.write(
        "models/s.yml", {"models": [{"name": "fees", "config": {"post_hook": "delete from {{ this }}"}}]}
    )
    site.write("models/fresh.sql", "select 1 as id")
    step("YAML and a new model, no command")
    for name in ("s.yml", "fresh.sql"):
        (site.folder / "models" / name).unlink()
    step("docs generate", "docs", "generate")
    (site.folder / "logs/dbt.log").rename(site.folder / "kept.log")
    step("docs generate, no log")
    (site.folder / "kept.log").rename(site.folder / "logs/dbt.log")
    step("parent alone", "run", "--select", "orders")
    site.sql("insert into main.totals values (1)")
    step("stale difference")
    step("child too", "run", "--select", "totals")

    site.write("models/sales.sql", f"{MODELS['sales']} where true")
    site.dbt("run", "--select", "sales")
    site.write("models/sales.sql", MODELS["sales"])
    step("parent's edit taken back", "run", "--select", "orders+")
    site.dbt("run", "--select", "+totals")

    site.write("macros/taxed.sql", MACRO.replace("2", "3"))
    step("edit")
    step("edit, parse", "parse")
    step("edit, run of another", "run", "--select", "fees")
    site.write("macros/taxed.sql", MACRO)
    site.write("models/orders.sql", f"{ORDERS} where cast('x' || id as int) > 0")
    with suppress(AssertionError):
        site.dbt("build", "--select", "orders+")
    step("failure")
    step("failure, compile", "compile")

    site.write("models/orders.sql", ORDERS)
    site.configure(vars={"rate": 2})
    step("var, no command")
    step("var, slim CI", "build", *SLIM)
    stale = step("var, incremental run", "run", "--select", "fees")
    step("var, advised command", *shlex.split(stale["fees"].build_command)[1:])
    site.configure()
    site.dbt("run", "--select", "fees", "--full-refresh", "--vars", "{rate: 3}")
    step("var of the build alone", "compile", "--select", "fees", "--full-refresh")
    return results


def as_fusion_writes(site):
    """Fusion cannot be installed here. Its run results lack these arguments, and may lack the timings."""
    folder = shutil.copytree(site.folder / "target", site.folder / "fusion")
    document = json.loads((folder / "run_results.json").read_text())
    document["args"] = {"command": "build"}
    document["results"] = [
        {key: result[key] for key in ("unique_id", "status")} for result in document["results"]
    ]
    (folder / "run_results.json").write_text(json.dumps(document))
    return folder


def verdicts(result):
    return {model.name: model.verdict for model in result.models}


@pytest.mark.parametrize(
    "step",
    [
        "slim CI",
        "slim CI, test",
        "full build",
        "fresh checkout",
        "docs generate",
        "child too",
        "Fusion's build",
    ],
)
def test_the_ordinary_ways_reach_same(after, step):
    result = after[step]

    assert verdicts(result).items() >= {"orders": "same", "totals": "same"}.items()
    assert (result.verdict, result.exit_code("different")) == ("same", 0)
    assert [check.status for check in result.checks] == ["passed"] * 3


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("docs generate, no log", "there is no record that dbt built it on the branch"),
        ("edit", "its code may have changed since dbt built it"),
        ("edit, parse", "its code may have changed since dbt built it"),
        ("edit, run of another", "its code may have changed since dbt built it"),
        ("failure", "dbt failed to build it on the branch"),
        ("failure, compile", "dbt failed to build it on the branch"),
    ],
)
def test_code_that_was_not_built_is_not_compared_and_meets_no_expectation(after, step, reason):
    result = after[step]

    assert result["orders"].reason == f"{reason}; run `dbt build --select orders+`"
    assert (result["totals"].verdict, result["totals"].build_command) == (
        "not_compared",
        "dbt build --select orders+",
    )
    assert (result.verdict, [check.status for check in result.checks]) == ("not_compared", ["failed"] * 3)


def test_what_no_dbt_command_has_read_yet_is_not_passed_over(after):
    result = after["YAML and a new model, no command"]

    assert verdicts(result) == {
        "fees": "not_compared",
        "fresh": "not_compared",
        "orders": "same",
        "totals": "same",
    }
    assert (result["fees"].modified, result["fresh"].change) == (("config",), "added")


def test_a_parent_that_still_holds_an_edit_that_was_taken_back_is_no_ground_for_same(after):
    assert after["parent's edit taken back"]["orders"].reason == (
        "it depends on sales, which may be out of date; run `dbt build --select sales+ --full-refresh`"
    )


def test_a_child_that_is_older_than_its_parent_is_not_compared(after):
    result = after["parent alone"]

    assert verdicts(result) == {"orders": "same", "totals": "not_compared"}
    assert (
        result["totals"].reason == "it was built before its parent orders; run `dbt build --select totals+`"
    )
    assert "✅ same: orders\n" in diff_markdown(result)


def test_a_difference_without_evidence_carries_its_caveat_everywhere(after):
    result = after["stale difference"]
    text, document = diff_markdown(result), result.to_dict()

    assert result["totals"].caveat.startswith("This may be stale: it was built before its parent orders")
    assert document["models"][0]["caveat"] == document["checks"][0]["caveat"] == result["totals"].caveat
    assert [(check.status, bool(check.caveat)) for check in result.checks] == [("failed", True)] * 3
    assert text.startswith("## Data diff: 1 of 2 models differs; 1 possibly stale")
    assert "| totals | downstream | 🔶 different, possibly stale |" in text
    assert 'of rows differ, possibly stale"]' in text


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("var, no command", "its code may have changed"),
        ("var, slim CI", "the branch deferred it"),
        ("var, incremental run", "it is incremental, and may hold rows of an earlier build"),
    ],
)
def test_a_var_in_an_incremental_model_is_not_passed_over(after, step, reason):
    fees = after[step]["fees"]

    assert (fees.modified, fees.verdict) == (("unknown",), "not_compared")
    assert fees.reason.startswith(reason)
    assert "--select fees+ --full-refresh" in fees.build_command


def test_a_var_that_only_the_build_was_given_is_not_passed_over(after):
    fees = after["var of the build alone"]["fees"]

    assert (fees.verdict, bool(fees.caveat)) == ("different", True)


def test_the_advised_command_settles_it(after):
    fees = after["var, advised command"]["fees"]

    assert (fees.verdict, fees.caveat, counts(fees)) == ("different", None, (0, 0, 5, 1))


def test_a_large_seed_a_partial_success_and_an_empty_build(duck):
    def write_seed(price):
        duck.write(
            "seeds/prices.csv",
            "id,price,text\n" + "".join(f"{n},{price},{'x' * 60_000}\n" for n in range(20)),
        )

    events = """{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='at_time',
        begin='2026-01-01', batch_size='day') }} select at_time, %s as n from {{ ref('days') }}"""
    days = "select timestamp '2026-01-01' + to_days(range::int) as at_time, range as n from range(2)"
    batches = ("--event-time-start", "2026-01-01", "--event-time-end", "2026-01-03")
    write_seed(1)
    duck.write("models/days.sql", "{{ config(event_time='at_time') }}" + days)
    duck.write("models/events.sql", events % "n")
    duck.dbt("build", *batches, "--target", "prod", "--target-path", "target-base")
    duck.dbt("build", *SLIM)
    assert dq_dagster.diff(project_dir=duck.folder).models == ()
    write_seed(2)
    assert verdicts(dq_dagster.diff(project_dir=duck.folder)) == {"prices": "not_compared"}
    duck.write("models/events.sql", events % "cast(repeat('x', n) || n as bigint)")
    with suppress(AssertionError):
        duck.dbt("build", *batches)
    result = dq_dagster.diff(project_dir=duck.folder)
    duck.dbt("run", "--select", "days", "--empty")
    empty = dq_dagster.diff(project_dir=duck.folder, select="days")

    assert verdicts(result) == {"prices": "different", "events": "not_compared"}
    assert result["events"].reason.startswith("dbt built only some of its batches on the branch")
    assert empty["days"].reason.startswith("dbt built it on the branch with --empty")


@pytest.fixture
def family(duck_branch):
    duck_branch.build("parent", "select 1 as id", "select 1 as id where true")
    duck_branch.build("child", "select * from {{ ref('parent') }}")
    return duck_branch


def test_a_child_that_read_the_base_in_place_of_its_changed_parent_is_not_compared(family):
    family.current["model.shop.child"]["compiled_code"] = 'select * from "shop"."prod"."parent"'

    assert family.diff()["child"].reason.startswith("it was built from the base's parent")


def test_a_child_of_a_parent_without_evidence_has_none(family):
    family.statuses["model.shop.parent"] = None

    assert family.diff()["child"].reason == (
        "it depends on parent, which may be out of date; run `dbt build --select parent+`"
    )


@pytest.mark.parametrize("rows", [[(1,)], [(2,)]])
def test_an_approval_does_not_hold_for_the_same_figures_without_evidence(duck_branch, rows):
    duck_branch.tables("id int", [(1,)], rows)
    check = Check(name="t", params={"model": "t"})
    with dq_dagster.open_comparison(**duck_branch.options()) as comparison:
        approved = fingerprint(check_result(comparison, check, request_for(check)))
    duck_branch.checklist({"params": {"model": "t"}, "approved": approved})

    assert duck_branch.diff().checks[0].approval == "approved"
    duck_branch.statuses["model.shop.t"] = None
    assert duck_branch.diff().checks[0].approval == "lapsed"


@pytest.mark.parametrize(
    ("arguments", "invocation", "ending"),
    [
        ({"target": "ci"}, None, "--target ci"),
        ({"target": "prod"}, "an earlier command's", "--target dev"),
        ({"vars": {"rate": 2, "api_token": "hush", "dq:url": "hush"}}, None, """--vars '{"rate": 2}'"""),
    ],
)
def test_the_advised_command_keeps_the_builds_options_but_no_secret_and_no_other_target(
    family, arguments, invocation, ending
):
    options = family.options()
    arguments = {"which": "run", "defer": False, "vars": {}, **arguments}
    results = {"metadata": {"invocation_id": invocation}, "args": arguments, "results": []}
    family.site.write("target/run_results.json", json.dumps(results))

    assert dq_dagster.diff(**options)["child"].build_command == f"dbt build --select parent+ {ending}"


def test_the_advised_command_also_builds_the_parents_that_an_empty_schema_lacks(duck_branch):
    duck_branch.build("parent", "select 1 as id")
    duck_branch.build("child", "select * from {{ ref('parent') }}", "select id from {{ ref('parent') }}")
    duck_branch.site.sql("drop table main.child; drop table main.parent")
    duck_branch.statuses = dict.fromkeys(duck_branch.current)

    assert duck_branch.diff()["child"].build_command == "dbt build --select @child"


def test_a_base_that_failed_to_build_is_no_ground_for_same(family):
    failed = {"args": {"which": "run"}, "results": [{"unique_id": "model.shop.child", "status": "error"}]}
    family.site.write("target-base/run_results.json", json.dumps(failed))

    assert family.diff()["child"].reason == "dbt failed to build it in the base"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"args": {"which": "build"}, "results": [{}]}',
        *(
            json.dumps({"args": arguments, "results": [{"unique_id": "model.shop.parent", "status": status}]})
            for arguments, status in (
                ({}, "success"),
                ({"which": "clone"}, "success"),
                ({"which": "run"}, "no-op"),
            )
        ),
    ],
)
def test_run_results_that_do_not_tell_of_a_build_are_no_evidence(family, text):
    options = family.options()
    family.site.write("target/run_results.json", text)

    assert set(verdicts(dq_dagster.diff(**options)).values()) == {"not_compared"}


def test_what_dbt_keeps_of_a_seed_or_a_snapshot_and_an_edit_inside_a_package(tmp_path):
    site = Site(tmp_path)
    snapshot = """{% snapshot history %}
        {{ config(unique_key='id', strategy='timestamp', updated_at='seen') }}
        select 1 as id, timestamp '2026-01-01' as seen, 10 as price {% endsnapshot %}"""
    site.write("seeds/codes.csv", "code\n1\n")
    site.write("snapshots/history.sql", snapshot)
    site.write("dbt_packages/tools/dbt_project.yml", {"name": "tools"})
    site.write("dbt_packages/tools/macros/rate.sql", "{% macro rate() %}2{% endmacro %}")
    site.write("models/fees.sql", TABLE + "select {{ tools.rate() }} as fee")
    site.dbt("build", "--target", "prod", "--target-path", "target-base")
    site.dbt("build")
    assert dq_dagster.diff(project_dir=site.folder, all=True).verdict == "same"

    site.configure(seeds={"+column_types": {"code": "varchar"}})
    site.write("snapshots/history.sql", snapshot.replace("10", "11"))
    site.dbt("build")
    site.write("dbt_packages/tools/macros/rate.sql", "{% macro rate() %}3{% endmacro %}")
    result = dq_dagster.diff(project_dir=site.folder)

    assert verdicts(result) == dict.fromkeys(("codes", "history", "fees"), "not_compared")
    assert result["codes"].build_command == "dbt build --select codes+ --full-refresh"
    assert "drop its table" in result["history"].reason
