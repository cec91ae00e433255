"""What needs Airflow's classes but no scheduler. Airflow is imported late, once its home is set."""

from types import SimpleNamespace

import pytest

from tests.support.alerts import ruled
from tests.support.branch import Branch
from tests.support.site import H, day

pytestmark = pytest.mark.usefixtures("airflow_home")


@pytest.fixture
def operators():
    from dq_dagster.integrations import airflow

    return airflow


def execute(operator, context=(), **arguments):
    task = operator(task_id="task", do_xcom_push=False, **arguments)
    return task.execute({"dag_run": SimpleNamespace(run_type="manual"), **dict(context)})


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, (True, "all_done_setup_success")), ({"trigger_rule": "one_failed"}, (False, "one_failed"))],
)
def test_the_scheduler_runs_a_notify_task_after_a_failure_mapped_or_not(operators, given, expected):
    from airflow.sdk import DAG
    from airflow.serialization.serialized_objects import DagSerialization

    with DAG("mapped") as dag:
        monitor = operators.DqMonitorOperator.partial(task_id="monitor").expand(target=["a", "b"])
        mapped = operators.DqNotifyOperator.partial(task_id="mapped", **given).expand(target=["a", "b"])
        monitor >> [mapped, operators.DqNotifyOperator(task_id="plain", store="kept-out", **given)]
    serialized = DagSerialization.to_dict(dag)
    seen = DagSerialization.from_dict(serialized)

    for task in map(seen.get_task, ("mapped", "plain")):
        assert (task.is_teardown, task.trigger_rule) == expected
    assert mapped.unmap({"target": "a"}).target == "a"
    assert "kept-out" not in str(serialized)


@pytest.mark.parametrize(("fail_on", "is_retried"), [("warn", False), ("error", True)])
def test_a_retry_cannot_pass_over_a_finding_that_is_reported_once(operators, duck, fail_on, is_retried):
    duck.daily("t", H)
    duck.monitor("t", time_filter="at")
    duck.run_day(26)
    duck.sql("alter table t drop column country")
    duck.monitor("gone")
    with pytest.raises(operators.AirflowException) as raised:
        execute(operators.DqMonitorOperator, start=day(27), end=day(28), fail_on=fail_on, **duck.options())

    assert isinstance(raised.value, operators.AirflowFailException) is not is_retried


def test_a_run_takes_up_the_days_that_were_missed(operators, duck):
    def run_for(offset):
        edges = {"data_interval_start": day(offset), "data_interval_end": day(offset + 1)}
        return execute(operators.DqMonitorOperator, edges, **duck.options())

    ruled(duck, "t", [*H, 1, 100, 100])
    assert run_for(27)["tables"] == {"pass": 1}
    with pytest.raises(operators.AirflowFailException, match=r"t \(1 row; the rule is at least 5\)"):
        run_for(29)
    summary = run_for(30)
    assert (summary["tables"], summary["troubled"]) == ({"pass": 1}, {})


def test_notifying_from_another_history_than_the_monitors_fails(operators, duck):
    with pytest.raises(operators.AirflowFailException, match="There is no history at"):
        execute(operators.DqNotifyOperator, dry_run=True, **duck.options())
    duck.daily("t", [3])
    duck.monitor("t")
    duck.run()

    assert execute(operators.DqNotifyOperator, dry_run=True, **duck.options()) == {"messages": {}}


def test_an_empty_template_keeps_the_projects_checklist(operators, duck):
    branch = Branch(duck)
    branch.tables("id int", [(1,)], [(1,)])
    duck.write("dq_checklist.yml", "checks: [")
    with pytest.raises(operators.AirflowException, match="1 check could not be run"):
        execute(operators.DqDiffOperator, checklist="", **branch.options())


@pytest.mark.parametrize(("until", "verdict"), [("auto", "same"), ("", "different")])
def test_a_diff_can_leave_out_newer_rows(operators, duck, until, verdict):
    branch, old = Branch(duck), [("2026-01-01 08:30",)]
    branch.tables("seen timestamp", old, [*old, ("2026-01-02 09:30",)], time_filter="seen")

    assert execute(operators.DqDiffOperator, until=until, **branch.options())["verdict"] == verdict
