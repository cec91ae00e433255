import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from dq_dagster.project.deployment import THROWAWAY_PLATFORMS
from tests import stand_ins
from tests.engines import servers
from tests.engines.gaps import GAPS
from tests.engines.mirrors import MIRRORS
from tests.stand_ins.gaps import GAPS as STAND_IN_GAPS
from tests.stand_ins.gaps import LEFT_OUT
from tests.support import postgres as postgres_server
from tests.support import warm_start
from tests.support.alert_fixtures import mailbox, pager, send_to, web  # noqa: F401
from tests.support.browser import browser, page  # noqa: F401
from tests.support.queries import sent, served  # noqa: F401
from tests.support.revealing import revealing  # noqa: F401
from tests.support.site import Site

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The tests must neither follow nor touch the settings of whoever runs them.
for name in list(os.environ):
    if name.startswith(("DQ_", "DBT_", "DAGSTER_", "GITHUB_")) or name in THROWAWAY_PLATFORMS:
        del os.environ[name]
os.environ.update(DBT_SEND_ANONYMOUS_USAGE_STATS="false", DAGSTER_DISABLE_TELEMETRY="1")
warm_start.enable()


def pytest_addoption(parser):
    parser.addoption(
        "--require-postgres", action="store_true", help="fail, not skip, if Postgres is not installed"
    )
    parser.addoption(
        "--require-browser", action="store_true", help="fail, not skip, if Chromium is not installed"
    )
    parser.addoption(
        "--engine",
        choices=[*MIRRORS, *stand_ins.STAND_INS],
        help="run the tests that are for every engine on this one alone",
    )


def pytest_generate_tests(metafunc):
    if "engine_name" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("--engine")
        scope = "module" if "module_site" in metafunc.fixturenames else "function"
        metafunc.parametrize("engine_name", [chosen] if chosen else ["duckdb", "postgres"], scope=scope)


def pytest_collection_modifyitems(config, items):
    chosen, kept, others = config.getoption("--engine"), [], []
    for item in items:
        needs = set(item.fixturenames) & {"engine_name", "mirror"}
        is_wanted = needs if chosen else "mirror" not in needs
        is_left_out = any(part in item.nodeid for part in LEFT_OUT.get(chosen, ()))
        (kept if is_wanted and not is_left_out else others).append(item)
        for name, reason in (GAPS | STAND_IN_GAPS).get(chosen, {}).items():
            if item.name.replace(f"[{chosen}-", "[").startswith(name):
                item.add_marker(pytest.mark.xfail(reason=reason))
    config.hook.pytest_deselected(items=others)
    items[:] = kept


@pytest.fixture(scope="session")
def postgres(request):
    programs = postgres_server.find_programs()
    if programs is None:
        stop = pytest.fail if request.config.getoption("--require-postgres") else pytest.skip
        stop("Postgres is not installed, so nothing was tested on it.")
    with postgres_server.running(programs) as server:
        yield server


@pytest.fixture(scope="session")
def mirror(request):
    """The engine that --engine names. Without that option a test that asks for it is left out."""
    engine = request.config.getoption("--engine")
    if engine in stand_ins.STAND_INS:
        with stand_ins.running(engine, request) as stand_in:
            yield stand_in
    else:
        with servers.running(engine) as port:
            yield MIRRORS[engine](port)


@pytest.fixture
def site(request, tmp_path, engine_name):
    """A project on each engine."""
    return _site_on(engine_name, tmp_path / "shop", request)


@pytest.fixture(scope="module")
def module_site(request, tmp_path_factory, engine_name):
    """A project on each engine, for all the tests of a file that does not use `site`."""
    return _site_on(engine_name, tmp_path_factory.mktemp("module") / "shop", request)


def _site_on(engine, folder, request):
    if engine in MIRRORS or engine in stand_ins.STAND_INS:
        return Site(folder, mirror=request.getfixturevalue("mirror"))
    return Site(folder, request.getfixturevalue("postgres") if engine == "postgres" else None)


@pytest.fixture
def duck(tmp_path):
    """A project on DuckDB, for behaviour that no engine affects."""
    return Site(tmp_path / "shop")


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store' / 'history.db'}"
    server = request.getfixturevalue("postgres")
    return server.url(server.new_database())


@pytest.fixture(scope="session")
def _empty_dagster_home(tmp_path_factory):
    """Making Dagster's databases takes longer than most tests, so each test gets a copy."""
    home = tmp_path_factory.mktemp("dagster")
    with _dagster_instance(home):
        return home


@pytest.fixture
def instance(tmp_path, _empty_dagster_home):
    """A Dagster instance on SQLite, as `dagster dev` has."""
    with _dagster_instance(shutil.copytree(_empty_dagster_home, tmp_path / "dagster")) as made:
        yield made


def _dagster_instance(home):
    import dagster as dg

    return dg.DagsterInstance.local_temp(str(home), overrides={"telemetry": {"enabled": False}})
