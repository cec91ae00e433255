"""The operators under a real scheduler. Airflow is imported only by its own processes, and late by one test."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

import dq_dagster
from tests.support.branch import Branch
from tests.support.docs import examples
from tests.support.queries import ENDLESS, eventually, sleeping
from tests.support.site import PROGRAMS, H, Site, day

ROOT = Path(__file__).parents[3]
HEAD = """
from datetime import datetime, timedelta
from airflow.sdk import DAG
from dq_dagster.integrations.airflow import *
"""


class Airflow:
    def __init__(self, home):
        self.home = home

    def __call__(self, *arguments):
        command = [PROGRAMS / "airflow", *map(str, arguments)]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        assert finished.returncode == 0, finished.stdout + finished.stderr

    def read(self, sql, *values):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database:
            return database.execute(sql, values).fetchall()

    def add(self, name, *tasks, **options):
        """An unscheduled DAG. Each task is Python."""
        defaults = {key: str(value) for key, value in options.items()}
        (self.home / "dags" / f"{name}.py").write_text(f"""{HEAD}
with DAG({name!r}, is_paused_upon_creation=False, default_args={defaults!r} | {{"retry_delay": timedelta(0)}}):
    {"; ".join(tasks)}
""")
        self("dags", "reserialize")

    def finished(self, dag, runs=1):
        """The states of its runs, once they are over."""
        sql = "select state from dag_run where dag_id = ? and state in ('success', 'failed') order by logical_date"
        for _ in range(runs):
            eventually(lambda seen=len(self.read(sql, dag)): len(self.read(sql, dag)) >= min(seen + 1, runs))  # noqa: B008
        return [state for (state,) in self.read(sql, dag)]

    def tasks(self, dag):
        found = self.read("select task_id, state, try_number from task_instance where dag_id = ?", dag)
        return {task: (state, tries) for task, state, tries in found}

    def summaries(self, dag, task):
        """From the tables of Airflow 3.4."""
        sql = """select value from xcom_v2 join task_instance on task_instance.id = task_instance_id
            join dag_run using (dag_id, run_id)
            where dag_id = ? and task_id = ? and key = 'return_value' order by logical_date"""
        return [json.loads(value) for (value,) in self.read(sql, dag, task)]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    built = shutil.ignore_patterns(".dq", "target", "logs", "dbt_packages", "*.duckdb")
    shutil.copytree(ROOT / "dbt_example", folder / "dbt_example", ignore=built)
    shutil.copytree(ROOT / "dbt_package", folder / "dbt_package")
    return folder / "dbt_example"


@pytest.fixture(scope="module")
def airflow(airflow_home, shop):
    def is_up():
        with suppress(OSError), urlopen(f"{os.environ['AIRFLOW__CORE__EXECUTION_API_SERVER_URL']}health"):
            return True

    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SHOP_PROJECT", str(shop))
        # The scheduler's log server would listen on every address.
        for command in (["api-server", "--apps", "execution"], ["scheduler", "--skip-serve-logs"]):
            log = stack.enter_context((airflow_home / f"{command[0]}.log").open("w"))
            server = stack.enter_context(
                subprocess.Popen([PROGRAMS / "airflow", *command], stdout=log, stderr=log)
            )
            stack.callback(server.terminate)
        eventually(is_up)
        yield Airflow(airflow_home)


def test_the_example_backfills_a_week_with_dagsters_verdicts(airflow, shop, instance, tmp_path):
    from dagster_dbt import DbtProject

    from tests.support.dagster import execute, real_dbt_assets, real_definitions

    for command in ("deps", "build"):
        subprocess.run([PROGRAMS / "dbt", command], cwd=shop, check=True, capture_output=True)
    today = datetime.now(timezone.utc).date()
    # The week has two planted incidents: missing emails, and a country without orders.
    days = [today - timedelta(days=ago) for ago in range(13, 6, -1)]
    shutil.copy(ROOT / "examples" / "airflow_dag.py", airflow.home / "dags")
    airflow("dags", "reserialize")
    # Airflow names a run after the moment at which its day is over.
    first, last = (date + timedelta(days=1) for date in (days[0], days[-1]))
    dag = "shop_data_quality"
    airflow(
        "backfill", "create", "--dag-id", dag, "--from-date", first, "--to-date", last, "--max-active-runs", 1
    )
    airflow("dags", "unpause", dag)

    project, store = DbtProject(shop), f"sqlite:///{tmp_path}/dagster.db"
    manifest = str(project.manifest_path)
    resource = dq_dagster.DqResource(store=store, manifest=manifest)
    definitions = real_definitions(project, [real_dbt_assets(project)], start_date=days[0], resource=resource)
    selection = definitions.get_job_def("dq_monitor_day").asset_layer.executable_asset_keys
    troubled = {str(date): {} for date in days}
    for check in execute(
        definitions, instance, list(selection), days[0], days[-1]
    ).get_asset_check_evaluations():
        table = check.asset_key.path[-1]
        if not check.passed and troubled[check.partition].get(table) != "fail":
            troubled[check.partition][table] = {"WARN": "warn", "ERROR": "fail"}[check.severity.value]
    # Unpausing also starts the newest scheduled run.
    states = airflow.finished(dag, 8)[:7]

    assert [summary["troubled"] for summary in airflow.summaries(dag, "monitor")[:7]] == [*troubled.values()]
    assert (troubled[str(days[1])]["orders"], troubled[str(days[6])]["orders"]) == ("fail", "warn")
    assert states == ["failed" if "fail" in tables.values() else "success" for tables in troubled.values()]
    ours, theirs = (
        {
            (item.table, item.column, item.metric, str(item.dimension), item.window_start): item.value
            for item in dq_dagster.read_metrics(project_dir=shop, store=url, start=days[0], end=last)
        }
        for url in (None, store)
    )
    assert len(ours) > 1000
    assert ours == pytest.approx(theirs)
    notified = airflow.read("select state from task_instance where dag_id = ? and task_id = 'notify'", dag)
    assert sorted(notified) == [("skipped",)] * 7 + [("success",)]


def test_a_finding_is_not_retried_is_announced_and_fails_the_run(airflow, duck):
    duck.daily("t", H)
    duck.monitor("t", time_filter="at", rules=[{"metric": "row_count", "min": 1000}])
    duck.monitor("gone")
    secret = "history-secret"
    airflow.add(
        "findings",
        "DqMonitorOperator(task_id='rule', select='{{ dag_run.conf.table }}', retries=1)"
        " >> DqNotifyOperator(task_id='notify', dry_run=True)",
        "DqMonitorOperator(task_id='broken', select='gone', retries=1)",
        "DqMonitorOperator(task_id='misspelt', select='nothing', retries=1)",
        **duck.options(),
        store=f"sqlite:///{duck.folder}/{secret}-{{{{ dag.dag_id }}}}.db",
    )
    airflow("dags", "trigger", "findings", "--conf", '{"table": "t"}', "--logical-date", day(20))

    assert airflow.finished("findings") == ["failed"]
    assert airflow.tasks("findings") == {
        "rule": ("failed", 1),
        "notify": ("success", 1),
        "broken": ("failed", 2),
        "misspelt": ("failed", 1),
    }
    assert airflow.summaries("findings", "rule") == [
        {"tables": {"fail": 1}, "findings": 1, "troubled": {"t": "fail"}}
    ]
    assert airflow.summaries("findings", "notify") == [{"messages": {"previewed": 1}}]
    [incident] = dq_dagster.read_incidents(
        **duck.options(), select="t", store=f"sqlite:///{duck.folder}/{secret}-findings.db"
    )
    assert incident.problems[0].finding.window_start.date() == day(19)
    rendered = str(airflow.read("select * from rtif_v2"))
    assert ("project_dir" in rendered, secret in rendered) == (True, False)


def test_a_diff_gates_a_run_that_has_no_interval(airflow, duck, tmp_path):
    branch = Branch(duck)
    branch.tables("id int, a text", [(1, "old-text")], [(1, "new-text")], diff_key="id")
    options = branch.options()
    file = tmp_path / "out" / "diff.md"
    task = f"DqDiffOperator(task_id='diff', fail_on='different', markdown={str(file)!r}, retries=1)"
    airflow.add("diffs", task, **options)
    airflow("dags", "trigger", "diffs")

    assert airflow.finished("diffs") == ["failed"]
    assert airflow.tasks("diffs") == {"diff": ("failed", 1)}
    assert airflow.summaries("diffs", "diff") == [
        {"verdict": "different", "models": {"different": 1}, "troubled": {"t": "different"}}
    ]
    assert "differ" in file.read_text()
    assert "new-text" not in "".join(log.read_text() for log in (airflow.home / "logs").rglob("*.log"))


def test_marking_a_task_failed_ends_its_query(airflow, postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    site.daily("t", [3])
    site.monitor("t", where=ENDLESS)
    airflow.add("endless", "DqMonitorOperator(task_id='monitor')", **site.options())
    airflow("dags", "trigger", "endless")
    eventually(lambda: sleeping(site))
    with closing(sqlite3.connect(airflow.home / "airflow.db", timeout=60)) as database, database:
        database.execute("update task_instance set state = 'failed' where dag_id = 'endless'")

    eventually(lambda: not sleeping(site))
    logs = airflow.home / "logs" / "dag_id=endless"
    # Only a task that ended its own query, before it was killed outright, says this.
    eventually(lambda: any("The run was cancelled." in log.read_text() for log in logs.rglob("*.log")))
    assert not dq_dagster.read_incidents(**site.options())


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Europe/Berlin"])
@pytest.mark.parametrize(
    "schedule", ["@daily", "30 2 * * *", "30 1 * * *", "0 6 * * 1-5", "@hourly", timedelta(hours=6)]
)
@pytest.mark.parametrize("first", ["2026-03-06", "2026-03-27", "2026-10-23", "2026-10-30"])
def test_the_intervals_of_a_plain_schedule_adjoin_when_the_clocks_change(airflow_home, zone, schedule, first):
    import pendulum
    from airflow.sdk import DAG
    from airflow.serialization.encoders import coerce_to_core_timetable
    from airflow.timetables.base import TimeRestriction

    from dq_dagster.integrations.airflow import data_interval

    dag = DAG("ticks", schedule=schedule, start_date=pendulum.parse(first, tz=zone))
    timetable, given, found = coerce_to_core_timetable(dag.timetable), None, []
    while not given or given.end < dag.start_date.add(days=5):
        given = timetable.next_dagrun_info(
            last_automated_data_interval=given, restriction=TimeRestriction(dag.start_date, None, True)
        ).data_interval
        edges = {"data_interval_start": given.start, "data_interval_end": given.end}
        found.append(data_interval({**edges, "dag": dag, "dag_run": SimpleNamespace(run_type="scheduled")}))

    assert [later[0].timestamp() for later in found[1:]] == [end.timestamp() for _, end in found[:-1]]


def test_the_manuals_dag_parses_and_loads_nothing_heavy(airflow_home):
    heavy = {"dagster", "dbt", "pandas", "sqlglot"}
    [dag] = examples("python", "airflow").values()
    script = f"import sys\n{dag}print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "set()"
