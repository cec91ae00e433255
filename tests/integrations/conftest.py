import pytest


@pytest.fixture
def instance():
    """Dagster's storage in memory. On disk it makes a database for each run, which takes longer than the run.

    `test_example` and the component's test run on SQLite, as `dagster dev` does.
    """
    import dagster as dg

    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as made:
        yield made
