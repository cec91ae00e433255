"""What only Snowflake has: names in upper case, and its session."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import fakesnow.cursor
import pytest

import dq_dagster
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.engines import connect, credentials_from_url
from dq_dagster.warehouse.execution import Cancelled
from tests.support.branch import Branch
from tests.support.queries import eventually
from tests.support.site import day


@pytest.fixture
def received(monkeypatch):
    """What the server is sent."""
    statements, execute = [], fakesnow.cursor.FakeSnowflakeCursor.execute

    def noting(cursor, sql, *arguments, **keywords):
        statements.append(sql)
        return execute(cursor, sql, *arguments, **keywords)

    monkeypatch.setattr(fakesnow.cursor.FakeSnowflakeCursor, "execute", noting)
    return statements


def test_settings_in_lower_case_find_columns_in_upper_case(site):
    rows = [(day(0), 1, "NZ", "ann@example.com"), (day(0), 5, "NZ", "bob@example.com")]
    site.table("t", "CREATED_AT timestamp, AMOUNT int, COUNTRY text, EMAIL text", rows)
    site.monitor(
        "t",
        time_filter="created_at",
        dimensions=["country"],
        metrics={"column": {"amount": ["sum"]}},
        rules=[{"metric": "sum", "column": "amount", "max": 5}],
    )

    assert site.run_day(0).status in ("warn", "fail")
    assert site.values(0)["AMOUNT", "sum"] == 6


def test_a_diff_takes_its_key_and_private_columns_in_lower_case(site):
    base, current = [(1, "ann@example.com"), (2, "b")], [(1, "bob@example.com"), (2, "b")]
    settings = {"diff_key": "id", "private_columns": ["email"]}
    model = Branch(site).compare("ID int, EMAIL text", base, current, options={"samples": 5}, **settings)

    assert (model.values.key, model.values.changed, model.values.unchanged) == (("ID",), 1, 1)
    assert "example.com" not in repr(model)


def test_published_names_need_no_quotes(site):
    site.daily("t", [5])
    site.monitor("t", time_filter="at")
    site.run_day(0)
    dq_dagster.publish(**site.options())

    names = site.ask("""
        select table_name, column_name from information_schema.columns where table_schema = 'MAIN_RE'""")
    assert ("RE_DATA_METRICS", "VALUE") in names
    assert all(name == name.upper() for pair in names for name in pair)


@pytest.mark.parametrize(("options", "tag"), [({}, "dq run"), ({"query_tag": "it's ours"}, "it''s ours")])
def test_a_session_is_in_utc_and_tagged(site, received, options, tag):
    with closing(connect(Credentials("snowflake", {**site.target, **options}, command="run"))) as warehouse:
        warehouse.query("select 1")

    assert f"timezone = 'UTC', abort_detached_query = true, query_tag = '{tag}'" in received[0]
    assert received[1] == 'select 1\n/* {"app": "dq", "command": "run"} */'


@pytest.mark.parametrize("by_url", [False, True])
def test_the_driver_reports_nothing_and_asks_no_metadata_service(site, by_url, monkeypatch):
    reported = []
    monkeypatch.setattr(
        "snowflake.sqlalchemy.snowdialect.TelemetryClient", lambda **given: reported.append(given)
    )
    credentials = (
        credentials_from_url(site.url()) if by_url else RunContext.of(project_dir=site.folder).credentials
    )
    with closing(connect(credentials)) as warehouse, warehouse._cursor() as cursor:
        assert cursor.connection.platform_detection_timeout_seconds == 0
        assert cursor.connection._client_param_telemetry_enabled is False
    assert reported == []


def test_cancelling_cancels_the_sessions_query(site, received):
    with (
        closing(connect(Credentials("snowflake", site.target))) as warehouse,
        ThreadPoolExecutor() as threads,
    ):
        running = threads.submit(warehouse.query, "select 'endless'")
        eventually(lambda: any("endless" in sql for sql in received))
        warehouse.cancel()
        with pytest.raises(Cancelled):
            running.result()

        assert any(sql.startswith("select system$cancel_all_queries(") for sql in received)
