"""The diff op, job and sensor, on a real dbt project."""

import shutil
from pathlib import Path

import dagster as dg
import pytest
from dagster_dbt import DagsterDbtTranslator, DbtCliResource, DbtProject, dbt_assets

from dq_dagster import DiffConfig, DqResource, build_dq_diff_job, build_dq_diff_op, build_dq_diff_sensor
from tests.support.github import TOKEN, github
from tests.support.site import PROGRAMS, Site

pytest_plugins = ["tests.support.branch"]

ORDERS = "select range as id, 'walnut' as nut from range(10)"


class Prefixed(DagsterDbtTranslator):
    def get_asset_key(self, dbt_resource_props):
        return super().get_asset_key(dbt_resource_props).with_prefix("lake")


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """Production is built, and then the branch builds `orders` through Dagster. Its `totals` is a clone."""
    site = Site(tmp_path_factory.mktemp("shop"))
    site.write("models/orders.sql", "{{ config(meta={'dq_diff_key': 'id'}) }}" + ORDERS)
    site.write("models/totals.sql", "select count(*) as orders from {{ ref('orders') }}")
    site.dbt("build", "--target", "prod", "--target-path", "state")
    site.write(
        "models/orders.sql",
        "{{ config(meta={'dq_diff_key': 'id'}) }}"
        + ORDERS.replace("'walnut'", "if(range < 6, chr(112) || 'ecan', 'wal' || 'nut')"),
    )
    site.sql("create table main.totals as select * from prod.totals")
    site.dbt("parse")
    project = DbtProject(site.folder, state_path="state")

    @dbt_assets(manifest=project.manifest_path, project=project, dagster_dbt_translator=Prefixed())
    def models(context: dg.AssetExecutionContext, dbt: DbtCliResource):
        yield from dbt.cli(["build"], context=context).stream()

    with dg.instance_for_test() as instance:
        dbt = DbtCliResource(project, dbt_executable=str(PROGRAMS / "dbt"))
        build = dg.materialize([models], selection="lake/orders", resources={"dbt": dbt}, instance=instance)
        yield {"project": project, "dbt_assets": [models]}, instance, build


def run(deployment, *, defaults=None, project=None, **config):
    arguments, instance, _ = deployment
    job = build_dq_diff_job(**{**arguments, "project": project or arguments["project"]}, config=defaults)
    return job.execute_in_process(
        {"ops": {"dq_diff_op": {"config": config}}}, instance=instance, raise_on_error=False
    )


def observed(result):
    observations = result.asset_observations_for_node("dq_diff_op")
    return {
        item.asset_key.to_user_string(): {
            name.removeprefix("dq_diff/"): entry.value for name, entry in item.metadata.items()
        }
        for item in observations
    }


def failure(result):
    return result.failure_data_for_node("dq_diff_op").user_failure_data.description


def test_each_models_result_is_shown_on_its_own_asset(deployment):
    result = run(deployment)
    orders = observed(result)["lake/orders"]

    assert (result.job_def.name, result.output_for_node("dq_diff_op")) == ("dq_diff", "different")
    assert (orders["verdict"], orders["changed_rows"], orders["base_rows"]) == ("different", 6, 10)
    assert "| nut | 6 | 40% |" in orders["details"]
    assert "pecan" not in str(result.all_events)
    [output] = [event for event in result.all_events if event.is_successful_output]
    summary = output.step_output_data.metadata["summary"].value
    assert "### Details\n\n#### orders\n" in summary
    assert "<summary" not in summary


def test_a_branch_deployment_keeps_its_comment_and_trusts_no_clone(deployment, monkeypatch):
    variables = {"IS_BRANCH_DEPLOYMENT": "1", "GIT_REPO": "acme/shop", "PULL_REQUEST_ID": "7"}
    for name, value in variables.items():
        monkeypatch.setenv(f"DAGSTER_CLOUD_{name}", value)
    with github(monkeypatch) as comments:
        results = [run(deployment), run(deployment, fail_on="different")]
        refused = run(deployment, pull_request=8)

    assert [result.success for result in (*results, refused)] == [True, False, False]
    assert observed(results[0])["lake/totals"]["verdict"] == "not_compared"
    assert [comment["body"].splitlines()[1] for comment in comments] == [
        "## Data diff: 1 of 2 models differs; 1 not compared"
    ]
    assert "404" in failure(refused)
    assert TOKEN not in str(refused.all_events)


def test_a_missing_base_manifest_says_how_to_supply_one(deployment):
    project = DbtProject(deployment[0]["project"].project_dir)

    assert "`state_path`" in failure(run(deployment, project=project))
    result = run(
        deployment, project=project, defaults=DiffConfig(base="state", select="totals"), select="orders"
    )
    assert list(observed(result)) == ["lake/orders"]


def test_the_op_can_follow_another_in_a_job_of_ones_own(deployment):
    @dg.op
    def build():
        return "built"

    @dg.job
    def build_and_diff():
        build_dq_diff_op(**deployment[0])(after=build())

    assert build_and_diff.execute_in_process().output_for_node("dq_diff_op") == "different"


def test_the_sensor_is_opt_in_and_follows_only_dbt_builds(deployment, monkeypatch):
    arguments, instance, build = deployment
    job = build_dq_diff_job(**arguments)
    sensor = build_dq_diff_sensor(**arguments, job=job, auto_start=True)
    dg.Definitions.validate_loadable(dg.Definitions(jobs=[job], sensors=[sensor]))

    def tick(result):
        return sensor(
            dg.build_run_status_sensor_context(
                sensor.name, result.get_run_success_event(), instance, result.dagster_run
            )
        )

    assert (sensor.name, sensor.default_status.name) == ("dq_diff_on_build", "STOPPED")
    assert tick(build).run_key == build.run_id
    assert isinstance(tick(run(deployment)), dg.SkipReason)
    monkeypatch.setenv("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "1")
    assert [
        build_dq_diff_sensor(**arguments, auto_start=auto).default_status.name for auto in (False, True)
    ] == ["STOPPED", "RUNNING"]


def test_the_op_writes_the_review_page(deployment, tmp_path):
    [output] = [event for event in run(deployment).all_events if event.is_successful_output]
    usual = Path(output.step_output_data.metadata["page"].value)
    assert run(deployment, html=str(tmp_path / "review.html"), samples=1).success

    assert "of 2 models differ" in usual.read_text(encoding="utf-8")
    assert '"samples":[]' in usual.read_text(encoding="utf-8")
    assert '"current":{"nut":"pecan"}' in (tmp_path / "review.html").read_text(encoding="utf-8")
    assert "Could not write" in failure(run(deployment, html=str(tmp_path)))


def test_the_op_goes_by_the_builds_that_dagster_made(duck, instance):
    """Each dbt command of Dagster's has a folder of its own, which a later run's machine may not have."""
    table = "{{ config(materialized='table') }}"
    duck.write("models/orders.sql", f"{table} select 1 as id")
    duck.write("models/fees.sql", table + "select {{ var('rate', 1) }} as fee")
    duck.dbt("build", "--target", "prod", "--target-path", "state")
    duck.write("models/orders.sql", f"{table} select 1 as id where true")

    def deploy():
        duck.dbt("parse")
        project = DbtProject(duck.folder, state_path="state")

        @dbt_assets(manifest=project.manifest_path, project=project)
        def models(context: dg.AssetExecutionContext, dbt: DbtCliResource):
            yield from dbt.cli(["build", "--vars", "{rate: 2}"], context=context).stream()

        return {"project": project, "dbt_assets": [models]}

    def build(arguments, selection):
        dbt = DbtCliResource(arguments["project"], dbt_executable=str(PROGRAMS / "dbt"))
        dg.materialize(
            arguments["dbt_assets"], selection=selection, resources={"dbt": dbt}, instance=instance
        )

    def verdicts(arguments):
        found = observed(run((arguments, instance, None)))
        return {name: (metadata["verdict"], "caveat" in metadata) for name, metadata in found.items()}

    def remove_artifacts():
        for folder in (duck.folder / "target").glob("models-*"):
            shutil.rmtree(folder)

    deployed = deploy()
    assert verdicts(deployed) == {"orders": ("not_compared", False)}

    build(deployed, "orders")
    build(deployed, "fees")
    built = {"orders": ("same", False), "fees": ("different", False)}
    assert verdicts(deployed) == built
    shutil.copytree(duck.folder / "target", duck.folder / "kept")
    remove_artifacts()
    assert verdicts(deployed) == built

    duck.write("models/orders.sql", f"{table} select cast('x' as int) as id")
    deployed = deploy()
    assert verdicts(deployed)["orders"] == ("not_compared", False)
    shutil.copytree(duck.folder / "kept", duck.folder / "target", dirs_exist_ok=True)
    assert verdicts(deployed) == {**built, "orders": ("not_compared", False)}


def test_a_models_asset_says_where_its_rows_differ_and_which_monitors_trip(duck_branch, instance):
    rows = "select range as id, ['pecan', 'walnut'][1 + range % 2] as nut, {} as price from range(200)"
    settings = {
        "monitored": True,
        "diff_key": "id",
        "rules": [{"metric": "avg", "column": "price", "max": 20}],
    }
    duck_branch.build("t", rows.format(10), rows.format("if(range % 2 = 0, 1000, 10)"), **settings)
    duck_branch.declare("t", **settings)
    project = DbtProject(duck_branch.options()["project_dir"], state_path="target-base")

    @dg.asset(metadata={"dagster_dbt/unique_id": "model.shop.t"})
    def t(): ...

    resource = DqResource(manifest=str(project.manifest_path))
    deployed = {"project": project, "dbt_assets": [t], "resource": resource}, instance, None
    plain, with_samples = run(deployed), run(deployed, samples=1)

    assert observed(plain)["t"]["monitors"] == "tripped"
    assert "**Trips:** price averages 505" in observed(plain)["t"]["details"]
    assert "all of the changed rows lie in one value of nut" in observed(plain)["t"]["details"]
    assert "pecan" not in str(plain.all_events)
    assert "all of the changed rows have nut = pecan" in observed(with_samples)["t"]["details"]
