"""A private Airflow on SQLite. These tests need the extra `airflow`; `make test-airflow` installs it and runs them."""

import os
import subprocess
from importlib.util import find_spec

import pytest

from tests.support.postgres import free_port
from tests.support.site import PROGRAMS

collect_ignore_glob = [] if find_spec("airflow") else ["test_*.py"]


@pytest.fixture(scope="session")
def airflow_home(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("airflow"), free_port()
    (home / "dags").mkdir()
    settings = {
        "HOME": home,
        # On a busy machine, the default of five seconds is too short to wait for the scheduler's lock.
        "_DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db?timeout=120",
        "_CORE__LOAD_EXAMPLES": False,
        "_CORE__PARALLELISM": 2,
        "_CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "_API__HOST": "127.0.0.1",
        "_API__PORT": port,
        "_API_AUTH__JWT_SECRET": "only-for-tests-" * 5,
        "_SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.3,
        "_WORKERS__MIN_HEARTBEAT_INTERVAL": 1,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(f"AIRFLOW_{name}", str(value))
        patch.setenv("PATH", f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")
        subprocess.run([PROGRAMS / "airflow", "db", "migrate"], check=True, capture_output=True)
        yield home
