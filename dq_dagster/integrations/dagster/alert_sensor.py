"""The sensor that follows up finished runs, and sends the alerts that are waiting."""

import dagster as dg

from dq_dagster.errors import SettingsError
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.integrations.dagster.missed_checks import missed_checks_job
from dq_dagster.integrations.dagster.owners import check_owners


def alert_sensor(setup: Setup, *, model_checks: bool) -> dg.SensorDefinition:
    try:
        saves_tests = setup.loaded.settings.save_test_history
    except SettingsError:
        # A wrong var fails the monitoring runs, and it is this sensor that announces that.
        saves_tests = False
    else:
        check_owners(setup)
    jobs = [_test_job(setup)] if saves_tests else []
    if makes_up_checks := model_checks and bool(setup.monitored):
        jobs.append(missed_checks_job(setup))

    @dg.sensor(
        name="dq_alerts",
        description="Tells the owners of tables of new incidents and of recoveries, once.",
        jobs=jobs or None,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def dq_alerts(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        from dq_dagster.integrations.dagster.alert_tick import run_alert_tick

        return run_alert_tick(context, setup, makes_up_checks=makes_up_checks)

    return dq_alerts


def _test_job(setup: Setup) -> dg.JobDefinition:
    from dq_dagster.integrations.dagster.dbt_test_job import dbt_test_job

    return dbt_test_job(setup)
