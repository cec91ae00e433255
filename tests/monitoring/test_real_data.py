from dagster_dbt import DbtProject

from dq_dagster import dq_selection
from tests.support.dagster import execute, real_dbt_assets, real_definitions
from tests.support.flights import add_flights


def test_a_year_of_flights_in_one_run_shows_the_blizzard_and_its_cause(duck, instance):
    add_flights(duck)
    duck.dbt("run")
    project = DbtProject(duck.folder)
    defs = real_definitions(project, [real_dbt_assets(project)], start_date="2013-01-01")
    result = execute(defs, instance, dq_selection(), "2013-01-01", "2013-12-31")
    counts = [
        event.materialization.metadata["row_count"].value
        for event in result.get_asset_materialization_events()
    ]
    failed = {check.partition: check for check in result.get_asset_check_evaluations() if not check.passed}

    assert (len(counts), sum(counts)) == (365, 336_776)
    assert failed["2013-02-08"].metadata["summary"].value.startswith("dep_time is null in 50.8% of rows; ")
    assert len(failed) < 15
