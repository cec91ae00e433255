import pytest
from dagster_dbt import DbtProject

from benchmarks.detection import faults, incidents
from benchmarks.detection.product import findings
from benchmarks.detection.tables import calendar, load, with_key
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


@pytest.fixture(scope="module")
def departures():
    """The flights that left Kennedy airport: about 300 a day."""
    flights = load("flights")
    columns = ["ts", "carrier", "dest", "tailnum", "dep_delay", "distance", "air_time"]
    rows = flights.loc[flights.origin == "JFK", columns].reset_index(drop=True)
    return with_key(rows.assign(air_time=rows.air_time / 60))


@pytest.mark.parametrize(
    ("family", "least_recall"), [(incidents, 0.88), (faults, 0.75)], ids=["first", "further"]
)
def test_seeded_incidents_in_real_rows_are_caught_with_few_false_alerts(departures, family, least_recall):
    damaged, seeded = family.inject(departures, seed=0, gap=(4, 10))
    days = calendar(departures)
    counts = incidents.tally(findings(damaged, days).window, seeded, days[incidents.WARMUP :])
    score = incidents.score([counts])

    assert counts["incidents"] >= 30
    assert score["recall"] >= least_recall
    assert score["false_per_100"] <= 2.5
